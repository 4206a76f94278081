"""Staging directories, and the new files that are written to them before any path changes."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

from handrail_tools import system
from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileState
from handrail_tools.changes.git_state import split_git
from handrail_tools.renaming import get_mount_id
from handrail_tools.workspace.paths import STAGING_PREFIX


class StagingArea:
    """Assigns slots. Most projects need one staging directory, at their root."""

    def __init__(self, root: str, unstable: set[str]) -> None:
        """`unstable` has the directories that the transaction creates, removes or renames."""
        self.directories: set[str] = set()
        self._root = root
        self._unstable = unstable
        self._name = STAGING_PREFIX + secrets.token_hex(4)
        self._slot_count = 0
        self._hosts: dict[str, str] = {}
        self._mount_ids: dict[str, object] = {}

    def assign_slot(self, path: str) -> str:
        """Return an unused path that can be renamed to and from `path`."""
        return self.assign_slot_in(self._find_host(os.path.dirname(path)))

    def assign_slot_in(self, host: str) -> str:
        self.directories.add(directory := os.path.join(host, self._name))
        self._slot_count += 1
        return os.path.join(directory, str(self._slot_count))

    def can_rename(self, source: str, target: str) -> bool:
        first, second = (self._find_host(os.path.dirname(path)) for path in (source, target))
        return first == second or self._get_mount_id(first) == self._get_mount_id(second)

    def _find_host(self, directory: str) -> str:
        """Return the highest directory in which a new file gets what it would in `directory`."""
        if directory not in self._hosts:
            parent = os.path.dirname(directory)
            is_below_root = directory != self._root and Path(directory).is_relative_to(self._root)
            is_inside_git = bool(split_git(Path(directory).as_posix())[1])
            can_ascend = directory in self._unstable or (
                (is_below_root or is_inside_git) and self._is_equivalent_host(parent, directory)
            )
            self._hosts[directory] = self._find_host(parent) if can_ascend else directory
        return self._hosts[directory]

    def _is_equivalent_host(self, parent: str, directory: str) -> bool:
        return (
            os.access(parent, os.W_OK)
            and self._get_mount_id(parent) == self._get_mount_id(directory)
            and system.get_inherited_attributes(parent)
            == system.get_inherited_attributes(directory)
        )

    def _get_mount_id(self, directory: str) -> object:
        if directory not in self._mount_ids:
            self._mount_ids[directory] = get_mount_id(directory)
        return self._mount_ids[directory]


def create_staging_directory(directory: str) -> None:
    # On Windows, 0o700 would stop staged files from inheriting the project's ACL.
    os.mkdir(directory, 0o700 if os.name == "posix" else 0o777)
    with contextlib.suppress(OSError):  # A deletion must still work on a full disk.
        Path(directory, ".gitignore").write_bytes(b"*\n")


def stage_entry(slot: str, state: FileState, mtime: int, blobs: BlobStore) -> tuple[FileState, int]:
    """Make `slot` have `state`, and `mtime` unless that is 0. Return both as they read back.

    They differ on a file system that has no modes or coarse times, such as exFAT.
    A file may already exist there, empty, with the owner and attributes that it must keep.
    """
    if state.kind == "folder":
        os.mkdir(slot)
        # A new directory keeps the setgid bit that it inherits in a shared project.
        os.chmod(slot, state.mode | stat.S_IRWXU | os.stat(slot).st_mode & stat.S_ISGID)
    elif state.kind == "link":
        os.symlink(os.fsdecode(blobs.get(state.digest)), slot)
    elif state.kind == "pipe":
        system.make_pipe(Path(slot), state.mode)
    else:
        with open(slot, "wb") as file:
            blobs.copy_to(state.digest, file)
        if mtime:
            os.utime(slot, ns=(mtime, mtime))
        if system.permission_bits(os.stat(slot).st_mode) != state.mode:
            os.chmod(slot, state.mode)
    status = os.lstat(slot)
    if state.kind == "file":
        state = FileState("file", state.digest, system.permission_bits(status.st_mode))
    return state, status.st_mtime_ns


def stage_identity(path: str, slot: str) -> bool:
    """Create `slot` with the owner and attributes of `path`. Return False if that is forbidden."""
    Path(slot).touch(0o600, exist_ok=False)
    try:
        system.copy_identity(Path(path), Path(slot))
    except PermissionError:
        return False
    os.chmod(slot, 0o600)
    return True
