"""`handrail [FOLDER]`."""

import os
import sys

from handrail.agent.options import Options


def open_window(folder: str | None, prompt: str | None, options: Options, *, tour: bool) -> int:
    # Without a display, Qt aborts the process with a message about plugins.
    displays = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, displays)):
        return _refuse(
            "There is no display for the window. In a terminal, use: handrail run PROMPT"
        )
    try:
        from handrail.ui.application import run_application
    except ImportError as error:
        return _refuse(f"Qt cannot be loaded ({error}). Run: python packaging/bootstrap.py app")
    return run_application(folder, prompt, options, tour=tour)


def _refuse(message: str) -> int:
    print(f"handrail: {message}", file=sys.stderr)
    return 2
