"""Renames that never overwrite their target, on each operating system."""

import errno
import os
import sys
from functools import cache
from typing import Any
lazy import ctypes

_AT_FDCWD = -100
_UNSUPPORTED_ERRORS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
# RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS; RENAME_NOREPLACE and RENAME_EXCL.
_EXCHANGE_FLAG = 2
_NO_REPLACE_FLAG = 4 if sys.platform == "darwin" else 1


def exchange_paths(first: str, second: str) -> bool:
    """Swap two directory entries atomically. Return False if the file system cannot."""
    return _rename_with_flag(first, second, _EXCHANGE_FLAG)


def rename_without_replacing(source: str, target: str) -> None:
    """Raise FileExistsError if `target` exists.

    The check is atomic on Windows, and wherever the file system supports the flag.
    """
    if _rename_with_flag(source, target, _NO_REPLACE_FLAG):
        return
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
    os.rename(source, target)


def get_mount_id(directory: str) -> tuple[int, str]:
    """Return a value that is equal for two directories only if a rename between them can work."""
    device = os.stat(directory).st_dev
    if sys.platform != "linux":
        return device, ""
    # Two bind mounts of one file system have the same device number.
    descriptor = os.open(directory, os.O_PATH)
    try:
        with open(f"/proc/self/fdinfo/{descriptor}") as info:
            return device, next((line for line in info if line.startswith("mnt_id:")), "")
    except FileNotFoundError:
        return device, ""
    finally:
        os.close(descriptor)


def _rename_with_flag(source: str, target: str, flag: int) -> bool:
    function = _load_rename_function()
    if function is None:
        return False
    if sys.platform == "darwin":
        result = function(os.fsencode(source), os.fsencode(target), flag)
    else:
        result = function(_AT_FDCWD, os.fsencode(source), _AT_FDCWD, os.fsencode(target), flag)
    if result == 0:
        return True
    code = ctypes.get_errno()
    if code in _UNSUPPORTED_ERRORS:
        return False
    raise OSError(code, os.strerror(code), target)


@cache
def _load_rename_function() -> Any:
    name = {"linux": "renameat2", "darwin": "renamex_np"}.get(sys.platform)
    return getattr(ctypes.CDLL(None, use_errno=True), name, None) if name else None
