"""Which files a command reset to a version from git, even if it changed them again afterwards."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from handrail_tools.changes.changeset import FileChange
from handrail_tools.workspace.git import ask_git, find_working_tree
from handrail_tools.workspace.git_blobs import find_existing_objects, limit_path_arguments

_ENTRY = re.compile(r"\d+ (\w+) 0\t([^\0]*)\0  ctime: .*\n  mtime: (.*)\n")


def mark_checkouts(
    changes: Sequence[FileChange], root: Path, index_path: str, written_index_path: str
) -> list[FileChange]:
    """Git records a file's mtime in the index only while the file has the staged content."""
    top = find_working_tree(Path(index_path).parent)
    rewritten = {
        (root / change.path).relative_to(top).as_posix(): change.path
        for change in changes
        if change.before and change.after and change.before.digest != change.after.digest
        if (root / change.path).is_relative_to(top) and ".git/" not in change.path
    }
    if not rewritten:
        return list(changes)
    old, new = (
        _list_entries(top, index, [*rewritten]) for index in (index_path, written_index_path)
    )
    refreshed = {
        name: blob_id
        for name, (blob_id, mtime) in new.items()
        if name in rewritten and mtime != "0:0" and (blob_id, mtime) != old.get(name)
    }
    existing = find_existing_objects(top, refreshed.values())
    paths = {rewritten[name] for name, blob_id in refreshed.items() if blob_id in existing}
    return [
        msgspec.structs.replace(change, is_checked_out=True) if change.path in paths else change
        for change in changes
    ]


def _list_entries(top: Path, index_path: str, names: list[str]) -> dict[str, tuple[str, str]]:
    """Return each file's blob id and recorded mtime."""
    arguments = "ls-files", "--stage", "--debug", "-z", "--", *limit_path_arguments(names)
    output = ask_git(top, *arguments, variables={"GIT_INDEX_FILE": index_path}) or ""
    return {name: (blob_id, mtime) for blob_id, name, mtime in _ENTRY.findall(output)}
