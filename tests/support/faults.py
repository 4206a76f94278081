"""Kills, a full disk and another program's actions, at chosen file system calls."""

import contextlib
import errno
import itertools
import os
from pathlib import Path

import pytest

from handrail_tools import open_files, renaming, system
from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.store import AppliedList
from handrail_tools.changes.transaction import in_place
from handrail_tools.errors import ToolError

ALLOCATING_CALLS = [
    *((os, name) for name in ("mkdir", "symlink")),
    (Path, "write_bytes"),
    (BlobStore, "copy_to"),
    (AppliedList, "append"),
]
OTHER_CALLS = [
    *((os, name) for name in ("rename", "replace", "unlink", "rmdir", "chmod", "utime")),
    (renaming, "_rename_with_flag"),
]
READING_CALLS = [(os, "listdir"), (open_files.WriterDetector, "is_open_for_writing")]


class Killed(BaseException):
    """The process dies. Every later call raises this too, so no handler can clean up."""


@contextlib.contextmanager
def inject_faults(fault=None, step_index=0, on_step=None, *, can_exchange=True):
    """Inject `fault` ("kill" or "full disk") from the step with `step_index` onwards.

    There is a step before and after each call. `on_step(index)` runs at each, unpatched.
    """
    indexes = itertools.count()
    is_paused = False

    def take_step(allocates):
        nonlocal is_paused
        index = next(indexes)
        if fault == "kill" and index >= step_index:
            raise Killed
        if on_step is not None:
            is_paused = True
            try:
                on_step(index)
            finally:
                is_paused = False
        if fault == "full disk" and allocates and index >= step_index:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def wrap(function, *, allocates):
        def call(*arguments, **options):
            if is_paused or str(arguments[0]).endswith("/lock") or options.get("dir_fd"):
                return function(*arguments, **options)
            is_new = allocates and not (function is real_mkdir and os.path.isdir(arguments[0]))
            take_step(is_new and not (function is real_copy and arguments[2] is None))
            result = function(*arguments, **options)
            take_step(allocates=False)
            return result

        return call

    def overwrite_in_two_steps(file, source_path):
        content = Path(source_path).read_bytes()
        file.seek(0)
        file.write(content[: len(content) // 2])
        file.flush()
        take_step(allocates=len(content) > os.fstat(file.fileno()).st_size)
        real_overwrite(file, source_path)

    real_mkdir, real_copy, real_overwrite = os.mkdir, BlobStore.copy_to, in_place.overwrite_content
    real_rename = renaming._rename_with_flag

    def rename_without_exchange(source, target, flag):
        return flag != renaming._EXCHANGE_FLAG and real_rename(source, target, flag)

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed, ToolError, OSError):
        patch.setattr(open_files, "RETRY_DELAYS", ())
        patch.setattr(system, "flush_to_disk", lambda *_: None)
        patch.setattr(os, "fsync", lambda _: None)
        patch.setattr(in_place, "overwrite_content", overwrite_in_two_steps)
        if not can_exchange:
            patch.setattr(renaming, "_rename_with_flag", rename_without_exchange)
        for owner, name in ALLOCATING_CALLS + OTHER_CALLS + READING_CALLS * bool(on_step):
            allocates = (owner, name) in ALLOCATING_CALLS
            patch.setattr(owner, name, wrap(getattr(owner, name), allocates=allocates))
        yield
