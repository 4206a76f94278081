"""A database and its side files are one unit, and are never replaced while in use."""

import contextlib
import os

from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.errors import ToolError
from handrail_tools.open_files import find_holder
from handrail_tools.workspace.paths import Workspace

_SIDE_FILES = ("-wal", "-shm", "-journal", ".wal")
_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".duckdb")


def database_of(name: str) -> str:
    """The file that `name` is a side file of, or else `name`."""
    return next((name.removesuffix(end) for end in _SIDE_FILES if name.endswith(end)), name)


def members(database: str) -> list[str]:
    return [database, *(database + end for end in _SIDE_FILES)]


def databases_in(workspace: Workspace, changes: ChangeSet) -> set[str]:
    found = set()
    for change in changes.real:
        name = database_of(change.path)
        was_file = change.before is not None and change.before.kind == "file"
        if (
            name != change.path
            or name.endswith(_SUFFIXES)
            or (was_file and _is_sqlite(workspace, name))
        ):
            found.add(name)
    return found


def require_closed(workspace: Workspace, changes: ChangeSet) -> None:
    """Replacing the files of an open database silently loses its committed rows."""
    names = [name for found in databases_in(workspace, changes) for name in members(found)]
    paths = (str(workspace.root / name) for name in names)
    if holder := find_holder(set(filter(os.path.exists, paths))):
        name = workspace.name(workspace.root / database_of(holder[0]))
        raise ToolError(
            f"The database {name} is open in {holder[1]}, so nothing was written. "
            "Close it there, or set direct."
        )


def _is_sqlite(workspace: Workspace, name: str) -> bool:
    with contextlib.suppress(OSError), open(os.path.join(workspace.root, name), "rb") as file:
        return file.read(16) == b"SQLite format 3\0"
    return False
