"""The list_dir tool."""

import os
from collections import deque
from pathlib import Path
from typing import Annotated

from annotated_types import Ge

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import PathArgument, tool
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError
from handrail_tools.files.load import require
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.listing import Entry, list_folder

_ENTRY_LIMIT = 500


@tool(annotations=["read-only"])
def list_dir(
    context: ToolContext, path: PathArgument = ".", depth: Annotated[int, Ge(1)] = 1
) -> ToolResult:
    """List a folder, dotfiles included. Folders end in /.

    What git ignores is marked and not entered; give an ignored folder as the path to see inside.

    Args:
        depth: How many levels to show.
    """
    top = context.workspace.resolve(path)
    require(context.workspace, top)
    if not top.is_dir():
        raise ToolError(f"{context.workspace.name(top)} is a file. Use read_file.")
    rules = IgnoreRules()
    see_all = rules.is_inside_ignored(top)
    rows: dict[Path, str] = {}
    # Level by level, so that the limit cuts the deepest entries and not the last folders.
    waiting = deque([(top, 1)])
    cut = False
    while waiting and not cut:
        folder, level = waiting.popleft()
        try:
            entries, left_out = list_folder(folder, rules, _ENTRY_LIMIT - len(rows))
        except PermissionError:
            if folder == top:
                raise
            rows[folder] += " (permission denied)"
            continue
        cut = left_out > 0
        for entry in entries:
            ignored = entry.ignored and not see_all
            rows[entry.path] = _describe(entry, top) + (" (ignored)" if ignored else "")
            if entry.is_folder and level < depth and not (ignored or entry.is_link):
                waiting.append((entry.path, level + 1))
    lines = [rows[entry] for entry in sorted(rows, key=lambda path: path.parts)]
    if cut:
        lines.append(f"[Cut at {_ENTRY_LIMIT} entries. List a subfolder, or use glob.]")
    summary = counted(len(rows), "entry", "entries")
    return ToolResult("\n".join(lines) or "The folder is empty.", summary=summary)


def _describe(entry: Entry, top: Path) -> str:
    name = "/".join(entry.path.parts[len(top.parts) :])
    if entry.is_link:
        return f"{name} -> {os.readlink(entry.path)}"
    return f"{name}/" if entry.is_folder else name
