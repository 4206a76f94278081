"""One folder's entries, as `list_dir` and the file tree both show them."""

import os
from dataclasses import dataclass
from pathlib import Path

from handrail_tools.workspace.ignore import IgnoreRules


@dataclass(frozen=True)
class Entry:
    path: Path
    is_folder: bool
    is_link: bool
    ignored: bool


def list_folder(folder: Path, rules: IgnoreRules, limit: int) -> tuple[list[Entry], int]:
    """The first `limit` entries, folders first, and the number left out."""
    with os.scandir(folder) as scan:
        found = sorted(scan, key=lambda item: (not _is_folder(item), item.name.lower(), item.name))
    entries = [
        Entry(
            path=folder / item.name,
            is_folder=_is_folder(item),
            is_link=item.is_symlink(),
            ignored=rules.ignores(folder / item.name, is_folder=item.is_dir(follow_symlinks=False)),
        )
        for item in found[:limit]
    ]
    return entries, len(found) - len(entries)


def _is_folder(item: os.DirEntry[str]) -> bool:
    # `DirEntry.is_dir` raises on a link that loops.
    return os.path.isdir(item.path) if item.is_symlink() else item.is_dir()
