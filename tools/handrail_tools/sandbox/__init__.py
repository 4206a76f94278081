"""Rehearsal: running a command on a private copy-on-write view of the project."""
