"""Getting a file's bytes, with errors that say what to try."""

import difflib
import os
import stat
from pathlib import Path

from handrail_tools.errors import ToolError
from handrail_tools.workspace.paths import Workspace

SIZE_LIMIT = 64 * 1024 * 1024


def load(workspace: Workspace, path: Path) -> bytes:
    name = workspace.name(path)
    status = require(workspace, path)
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{name} is a folder. Use list_dir.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{name} is a device, pipe or socket, not a regular file.")
    if status.st_size > SIZE_LIMIT:
        raise ToolError(
            f"{name} is {status.st_size >> 20:,} MB, over the limit of {SIZE_LIMIT >> 20} MB. "
            "Use grep, or a command such as tail."
        )
    return path.read_bytes()


def require(workspace: Workspace, path: Path) -> os.stat_result:
    try:
        return path.stat()
    except FileNotFoundError, NotADirectoryError:
        hint = "Use glob to find it."
        if workspace.contains(path) and path.parent.is_dir():
            names = {name.lower(): name for name in os.listdir(path.parent)[:2000]}
            for close in difflib.get_close_matches(path.name.lower(), names, n=1, cutoff=0.75):
                hint = f"Did you mean {workspace.name(path.with_name(names[close]))}?"
        raise ToolError(f"File not found: {workspace.name(path)}\n{hint}") from None
