"""A scrolling view of any length that lays out only what is visible."""
