"""Files on this machine as a tar stream, made as it is sent."""

import os
import stat
import tarfile
import threading
from collections.abc import Iterable, Iterator

from handrail_tools import system
from handrail_tools.errors import ToolError

_PIECE = 1 << 20


def archive_of(files: Iterable[tuple[str, str]], stop: threading.Event) -> Iterator[bytes]:
    """`files` pairs each path with its name in the archive. Links stay links."""
    waiting = bytearray()
    for path, name in files:
        try:
            for piece in _member(path, name):
                waiting += piece
                if stop.is_set():
                    raise ToolError("The copy was stopped.")
                if len(waiting) >= _PIECE:
                    yield bytes(waiting)
                    waiting.clear()
        except OSError as error:
            # As an OSError, it would pass for a broken connection.
            raise ToolError(f"Cannot copy {path}: {error.strerror}. Run it again.") from error
    yield bytes(waiting) + bytes(2 * tarfile.BLOCKSIZE)


def _member(path: str, name: str) -> Iterator[bytes]:
    status, info = os.lstat(path), tarfile.TarInfo(name)
    info.mode, info.mtime = system.mode_in_container(status.st_mode), max(int(status.st_mtime), 0)
    if stat.S_ISDIR(status.st_mode):
        info.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        info.type, info.linkname = tarfile.SYMTYPE, os.readlink(path).replace(os.sep, "/")
    else:
        info.size = status.st_size
    yield info.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
    if left := info.size:
        with open(path, "rb") as file:
            while left:
                # A file that shrinks meanwhile has a new stamp, and so is copied again next time.
                piece = file.read(min(left, _PIECE)) or bytes(min(left, _PIECE))
                left -= len(piece)
                yield piece
        yield bytes(-info.size % tarfile.BLOCKSIZE)
