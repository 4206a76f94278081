"""Parsing and running shell lines."""
