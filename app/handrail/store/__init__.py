"""What Handrail keeps: the log, settings and secrets."""
