"""The chat pane and the composer."""
