"""Running commands in containers, on any engine."""
