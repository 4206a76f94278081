"""Reading, listing and editing files."""
