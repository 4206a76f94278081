"""A project folder: its paths, ignore rules and text."""
