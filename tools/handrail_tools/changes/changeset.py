"""The one description of a change to files, whatever proposed it."""

import os
import stat
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from handrail_tools import system
from handrail_tools.changes.blobs import BlobStore, digest_of, digest_of_file
from handrail_tools.errors import ToolError
from handrail_tools.workspace.paths import Workspace


class FileState(Struct, frozen=True, array_like=True, gc=False):
    kind: Literal["file", "link", "folder", "pipe", "socket"] = field(name="kind")
    digest: str = field(name="digest", default="")
    """Names the blob with a file's content or a link's target."""
    mode: int = field(name="mode", default=0)


class FileChange(Struct, frozen=True, array_like=True, gc=False):
    """One whose sides are equal is a guard: it changes nothing, but must still hold.

    A guard with a time only sets that time.
    """

    path: str = field(name="path")
    """As `Workspace.name` gives it. No folder on the way is a link."""
    before: FileState | None = field(name="before")
    after: FileState | None = field(name="after")
    modified: int = field(name="modified", default=0)
    """The time to give the file, in nanoseconds, so that a build is not done again. 0 is now."""
    was_modified: int = field(name="was_modified", default=0)
    splits: bool = field(name="splits", default=False)
    """The file was replaced, not written to, so its other hard links keep the old content."""
    other_names: int = field(name="other_names", default=0)
    """How many hard links change with it."""
    is_checked_out: bool = field(name="is_checked_out", default=False)
    """While the command ran, the file had a content that git already stored."""


class ChangeSet(Struct, frozen=True):
    changes: tuple[FileChange, ...] = field(name="changes")
    lost: tuple[str, ...] = field(name="lost", default=())
    """Paths that went with no copy kept. What was added may be all that is left of them."""

    @property
    def real(self) -> list[FileChange]:
        return [change for change in self.changes if change.before != change.after]

    def then(self, later: ChangeSet) -> ChangeSet:
        merged = {change.path: change for change in self.changes}
        for change in later.changes:
            first = merged.get(change.path, change)
            if first.after != change.before and first.after != change.after:
                raise ToolError(
                    f"An earlier call in this reply makes {change.path} something else."
                )
            merged[change.path] = FileChange(change.path, first.before, change.after)
        return ChangeSet(tuple(merged.values()))

    def digests(self) -> set[str]:
        states = (state for change in self.real for state in (change.before, change.after))
        return {state.digest for state in states if state and state.digest}


NO_CHANGES = ChangeSet(())


def renames(changes: Sequence[FileChange]) -> dict[str, FileChange]:
    """For each new file that has just what a deleted one had, that deletion.

    Where more of one content goes than comes, or fewer, which went where cannot be told.
    """
    gone: dict[FileState, list[FileChange]] = defaultdict(list)
    come: dict[FileState, list[str]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: change.path):
        if change.before and not change.after:
            gone[change.before].append(change)
        elif change.after and not change.before:
            come[change.after].append(change.path)
    return {
        path: source
        for state, paths in come.items()
        if state.digest not in ("", digest_of(b"")) and len(paths) == len(gone[state])
        for path, source in zip(paths, gone[state], strict=True)
    }


def is_folder(state: FileState | None) -> bool:
    return state is not None and state.kind == "folder"


def has_same_content(first: FileState | None, second: FileState | None) -> bool:
    """Like equality, but for the mode, which some file systems do not store."""
    if first is None or second is None:
        return first is second
    return (first.kind, first.digest) == (second.kind, second.digest)


def parent_of(name: str) -> str:
    """Empty for what lies at the top of the project, or of the file system."""
    return name.rpartition("/")[0]


def state_of(path: str | bytes | Path, keep: BlobStore | None = None) -> FileState | None:
    """What is at `path` now, without following a link there. `keep` gets its content."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError, NotADirectoryError:
        return None
    if stat.S_ISLNK(mode):
        target = os.readlink(os.fsencode(path))
        return FileState("link", keep.put(target) if keep else digest_of(target))
    if stat.S_ISDIR(mode):
        return FileState("folder", mode=system.permission_bits(mode, folder=True))
    if stat.S_ISREG(mode):
        digest = keep.put_file(path) if keep else digest_of_file(path)
        return FileState("file", digest, system.permission_bits(mode))
    return FileState("pipe" if stat.S_ISFIFO(mode) else "socket", mode=stat.S_IMODE(mode))


NEW_FOLDER = FileState("folder", mode=system.permission_bits(0o777 & ~system.UMASK, folder=True))


def propose_content(
    workspace: Workspace, blobs: BlobStore, path: Path, old: bytes | None, new: bytes
) -> ChangeSet:
    """The ChangeSet that makes a file hold `new`, with any folders that it needs."""
    mode = system.permission_bits(path.stat().st_mode if path.exists() else 0o666 & ~system.UMASK)
    before = None if old is None else FileState("file", blobs.put(old), mode)
    changes = [FileChange(workspace.name(path), before, FileState("file", blobs.put(new), mode))]
    for parent in path.parents if old is None else ():
        if parent.is_dir():
            break
        if os.path.lexists(parent):
            raise ToolError(f"{workspace.name(parent)} is a file, so nothing can be put inside it.")
        changes.insert(0, FileChange(workspace.name(parent), None, NEW_FOLDER))
    return ChangeSet(tuple(changes))


class Held(Struct, frozen=True):
    """All that is needed to find a snapshot again after a crash."""

    name: str = field(name="name")
    skipped: frozenset[bytes] = field(name="skipped")
    mark: int = field(name="mark")
