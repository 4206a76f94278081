"""Writing to an existing inode, for a file whose hard links, owner or writers must be kept."""

import os
from typing import BinaryIO

lazy from rapidfuzz.distance import Prefix

from handrail_tools.changes.blobs import CHUNK_SIZE


def is_append(old_path: str, new_path: str) -> bool:
    with open(old_path, "rb") as old, open(new_path, "rb") as new:
        return _find_difference(old, new, 0) == _get_size(old)


def append_suffix(file: BinaryIO, source_path: str, offset: int) -> None:
    with open(source_path, "rb") as source:
        source.seek(offset)
        while chunk := source.read(CHUNK_SIZE):
            file.write(chunk)
    _flush(file)


def overwrite_content(file: BinaryIO, source_path: str) -> None:
    """Write the chunks that differ, in order. Truncating last keeps the old blocks allocated."""
    offset = 0
    with open(source_path, "rb") as source:
        while chunk := source.read(CHUNK_SIZE):
            file.seek(offset)
            if file.read(len(chunk)).ljust(len(chunk), b"\0") != chunk:
                file.seek(offset)
                file.write(chunk)
            offset += len(chunk)
    file.truncate(offset)
    _flush(file)


def is_partly_overwritten(file: BinaryIO, old_path: str, new_path: str) -> bool:
    """Return whether `file` can result from overwriting `old` with `new`, and back, in part."""
    with open(old_path, "rb") as old, open(new_path, "rb") as new:
        size, old_size, new_size = _get_size(file), _get_size(old), _get_size(new)
        offset = 0
        for other in (old, new, old):
            offset = _find_difference(file, other, offset)
        return offset == size and size >= min(old_size, new_size)


def _find_difference(first: BinaryIO, second: BinaryIO, offset: int) -> int:
    """Return the first offset from `offset` at which the files differ or either ends."""
    first.seek(offset)
    second.seek(offset)
    while (chunk := first.read(CHUNK_SIZE)) == (other := second.read(CHUNK_SIZE)) and chunk:
        offset += len(chunk)
    return offset + Prefix.similarity(chunk, other)


def _get_size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _flush(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())
