"""The programs by which each desktop opens a file for editing, or shows a notification."""

import html
import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from handrail_tools import system
from handrail_tools.errors import ToolError

# The system's own choice for a file is not among them, since that may be to run it.
_EDITORS = [
    *(f"{name} --goto {{file}}:{{line}}" for name in ("code", "cursor", "codium")),
    *(f"{name} {{file}}:{{line}}" for name in ("zed", "subl", "kate")),
    *(f"{name} {{file}}" for name in ("gnome-text-editor", "gedit", "mousepad", "notepad")),
    *["open -t {file}"] * (sys.platform == "darwin"),
]


def open_in_editor(command: str, file: Path, line: int) -> None:
    """With no `command`, the first well-known editor that is installed."""
    for each in [command] if command.strip() else _EDITORS:
        try:
            words = shlex.split(each.replace("\\", "\\\\") + " {file}" * ("{file}" not in each))
        except ValueError as error:
            raise ToolError(f"The editor's command cannot be read: {error}.") from None
        program = system.find_server_program(words[0], os.environ.get("PATH", ""), Path.home())
        # Windows gives a script's arguments to its shell, which would act on a file's name.
        is_safe = not (program or "").endswith((".cmd", ".bat")) or set('&|^%!<>"').isdisjoint(
            str(file)
        )
        if program and is_safe:
            given = (w.replace("{line}", str(line)).replace("{file}", str(file)) for w in words[1:])
            return _start([program, *given])
    wanted = f"{command} was not found" if command else "No editor was found"
    raise ToolError(f"{wanted}. Name yours in the settings, under General.")


def notify(title: str, text: str) -> bool:
    """False if it is left to Qt, whose notifications need a tray that not every Linux has."""
    if program := system.find_program("notify-send", os.get_exec_path()):
        _start([str(program), "--app-name=Handrail", "--", title, html.escape(text, quote=False)])
    return program is not None


def _start(command: Sequence[str]) -> None:
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        command, cwd=Path.home(), stdin=quiet, stdout=quiet, stderr=quiet, **system.NO_CONSOLE
    )
    threading.Thread(target=process.wait, daemon=True).start()
