"""Detecting files that other programs have open, on each operating system."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, BinaryIO
lazy import ctypes

lazy import psutil

# An editor's save, or a child process between fork and exec, holds a file only briefly.
RETRY_DELAYS = (0.002, 0.01, 0.04)
# These refuse a lease whenever the server has not delegated the file.
_NETWORK_FILE_SYSTEMS = ("nfs", "nfs4", "cifs", "smb3")
_PROC_PIDFDVNODEPATHINFO = 2
_FWRITE = 2


class WriterDetector:
    """Uses a lease where the system grants one, and otherwise one cached scan of all processes."""

    def is_open_for_writing(self, path: str) -> bool:
        """`path` is a regular file. On Windows it is the rename or write itself that fails."""
        if sys.platform == "win32":
            return False
        with contextlib.suppress(PermissionError), open(path, "rb", buffering=0) as file:
            try:
                if _acquire_lease(file, exclusive=False):
                    return False
            except BlockingIOError:
                return True
        status = os.stat(path)
        return (status.st_dev, status.st_ino) in self._written_inodes

    @contextlib.contextmanager
    def open_exclusively(self, path: str) -> Iterator[BinaryIO]:
        """Open `path` for update, or raise BlockingIOError if it is in use.

        Where the system grants a lease, other programs' `open` calls wait until the block ends.
        """
        if self.is_open_for_writing(path):
            raise BlockingIOError
        with open(path, "r+b") as file:
            _acquire_lease(file, exclusive=True)
            yield file

    @cached_property
    def _written_inodes(self) -> set[tuple[int, int]]:
        inodes = set()
        for process, file in _iterate_open_files():
            with contextlib.suppress(OSError):
                if _is_writable(process.pid, file):
                    status = os.stat(file.path)
                    inodes.add((status.st_dev, status.st_ino))
        return inodes


def find_holder(paths: Collection[str]) -> tuple[str, str] | None:
    """Return one of `paths` that is open, and a description of the process that has it open."""
    for process, file in _iterate_open_files() if paths else ():
        if file.path in paths:
            with contextlib.suppress(psutil.Error):
                return file.path, f"{process.name()} (process {process.pid})"
    return None


def _acquire_lease(file: BinaryIO, *, exclusive: bool) -> bool:
    """Return False if leases are unavailable. Closing `file` releases the lease.

    Raises BlockingIOError if the file is open elsewhere: for writing, or with `exclusive`, at all.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    # The default signal for a contended lease is SIGIO, which would terminate this process.
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
    for delay in (0, *RETRY_DELAYS):
        if delay:
            time.sleep(delay)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK if exclusive else fcntl.F_RDLCK)
        except BlockingIOError:
            if not delay and _is_on_network(file):
                return False
        except OSError:
            return False
        else:
            return True
    raise BlockingIOError


def _is_on_network(file: BinaryIO) -> bool:
    if sys.platform != "linux":
        return False
    device = os.fstat(file.fileno()).st_dev
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        rows = [line.split() for line in mounts]
    device_name = f"{os.major(device)}:{os.minor(device)}"
    return any(
        row[2] == device_name and row[row.index("-") + 1] in _NETWORK_FILE_SYSTEMS for row in rows
    )


def _iterate_open_files() -> Iterator[tuple[Any, Any]]:
    for process in psutil.process_iter():
        try:
            files = process.open_files()
        except psutil.Error, OSError:
            continue
        for file in files:
            yield process, file


def _is_writable(pid: int, file: Any) -> bool:
    if sys.platform == "darwin":
        # psutil has no access mode here. The structure's first member is the open flags.
        info = (ctypes.c_uint32 * 1024)()
        query = ctypes.CDLL(None).proc_pidfdinfo
        query(pid, file.fd, _PROC_PIDFDVNODEPATHINFO, info, ctypes.sizeof(info))
        return bool(info[0] & _FWRITE)
    return bool(getattr(file, "mode", "w") != "r")
