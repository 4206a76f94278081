"""The engine: the loop, its log and its gate."""
