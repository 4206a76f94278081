"""Handrail as a real process."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "handrail"]


def handrail(project, *arguments, under=(), command=COMMAND, **options):
    """`under` is a program that starts it. Whatever happens, it must print no traceback."""
    done = subprocess.run(
        [*under, *command, *arguments],
        cwd=project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert "fault of its own" not in done.stderr, done.stderr
    return done
