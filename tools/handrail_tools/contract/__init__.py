"""What a tool is, and what it returns."""
