"""Telling that nothing in a folder has changed, from what the file system says of it."""

import os
import time
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
lazy import psutil

from handrail_tools import system

CLOCK_STEP_SECONDS = 2.0
"""Two writes that are closer than this may get the same time."""
_WORTH_OPENING = 6
# Elsewhere, times may be coarse, cached from another machine, or not kept at all.
_LOCAL = {"ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "apfs"}


class Folder(Struct, frozen=True, array_like=True, gc=False):
    """One folder as it was when its text was copied. Names are from the project's root."""

    files: bytes
    """Their own names, with NULs between."""
    stamp: int
    """The hash of the directory's own stamp and its files' ctimes, or 0 if it has no copy."""
    shard: str


def stamp_of(status: os.stat_result) -> int:
    return hash((status.st_dev, status.st_ino, status.st_ctime_ns, status.st_mtime_ns))


def times_in(folder: bytes, files: bytes) -> tuple[int, ...]:
    """Each file's ctime. No program can set one, and every write, rename or chmod moves it."""
    look, names = os.lstat, files.split(b"\0") if files else ()
    if len(names) < _WORTH_OPENING:
        return tuple([look(folder + name).st_ctime_ns for name in names])
    descriptor = os.open(folder, system.FOLDER_FLAGS)
    try:
        return tuple([look(name, dir_fd=descriptor).st_ctime_ns for name in names])
    finally:
        os.close(descriptor)


def stamp_if_settled(status: os.stat_result, as_of: float) -> int:
    """Return the stamp, or 0 if a write after `as_of` could leave it the same."""
    # On Windows, st_ctime is the time of creation.
    limit = as_of - CLOCK_STEP_SECONDS
    return stamp_of(status) if status.st_ctime < limit and status.st_mtime < limit else 0


def stamp_of_file(path: str | Path, as_of: float) -> int:
    """0 if there is none. A file that was still changing at `as_of` never gets one stamp twice."""
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return stamp_if_settled(status, as_of) or time.time_ns()


def has_reliable_file_times(directory: Path) -> bool:
    """Return whether every write to a file in `directory` changes its ctime."""
    return _get_file_system(directory) in _LOCAL


def has_reliable_directory_times(directory: Path) -> bool:
    """Return whether adding, removing or renaming an entry changes its directory's stamp."""
    return _get_file_system(directory) in {*_LOCAL, "tmpfs", "NTFS"}


@lru_cache(maxsize=64)
def _get_file_system(directory: Path) -> str:
    partitions = psutil.disk_partitions(all=True)
    mounts = [mount for mount in partitions if directory.is_relative_to(mount.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
