"""File contents, kept outside the project under the hash of their bytes."""

import hashlib
import io
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from handrail_tools.errors import ToolError

CHUNK_SIZE = 1 << 20
_ZERO_BLOCK = bytes(4096)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of_file(path: str | bytes | Path) -> str:
    with open(path, "rb") as file:
        return digest_of_stream(file)


def digest_of_stream(file: IO[bytes]) -> str:
    return _copy(file, None)


def have_same_bytes(first_path: str, second_path: str) -> bool:
    with open(first_path, "rb") as first, open(second_path, "rb") as second:
        while (chunk := first.read(CHUNK_SIZE)) == second.read(CHUNK_SIZE):
            if not chunk:
                return True
    return False


@dataclass(frozen=True)
class BlobStore:
    folder: Path

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        return digest if self._renew(digest, len(data)) else self._add(io.BytesIO(data))

    def put_file(self, path: str | bytes | Path) -> str:
        with open(path, "rb") as file:
            return self.put_stream(file)

    def put_stream(self, file: IO[bytes]) -> str:
        digest = _copy(file, None)
        if self._renew(digest, file.tell()):
            return digest
        file.seek(0)
        return self._add(file)

    def get(self, digest: str) -> bytes:
        self.copy_to(digest, data := io.BytesIO())
        return data.getvalue()

    def copy_to(self, digest: str, target: IO[bytes] | None) -> None:
        """Verify the blob while copying it to the empty `target`. Zero blocks become holes."""
        self.size(digest)
        with open(self.path(digest), "rb") as file:
            if _copy(file, target) != digest:
                raise ToolError(f"Handrail's copy of a file is damaged: {self.path(digest)}")

    def size(self, digest: str) -> int:
        try:
            return os.stat(self.path(digest)).st_size
        except FileNotFoundError:
            raise ToolError("Handrail no longer has its copy of these files.") from None

    def contains(self, digest: str) -> bool:
        return os.path.exists(self.path(digest))

    def path(self, digest: str) -> str:
        return os.path.join(self.folder, digest[:2], digest[2:])

    def _renew(self, digest: str, size: int) -> bool:
        """Mark a blob as in use. A power cut can leave one short, which must not pass for whole."""
        try:
            os.utime(self.path(digest))
            return os.stat(self.path(digest)).st_size == size
        except FileNotFoundError:
            return False

    def _add(self, source: IO[bytes]) -> str:
        temporary = os.path.join(self.folder, "new", secrets.token_hex(8))
        os.makedirs(os.path.dirname(temporary), exist_ok=True)
        try:
            with open(temporary, "xb") as file:
                digest = _copy(source, file)
            os.makedirs(os.path.dirname(self.path(digest)), exist_ok=True)
            os.replace(temporary, self.path(digest))
        except OSError:
            Path(temporary).unlink(missing_ok=True)
            raise
        return digest


def _copy(source: IO[bytes], target: IO[bytes] | None) -> str:
    hasher = hashlib.sha256()
    while chunk := source.read(CHUNK_SIZE):
        hasher.update(chunk)
        if target is not None:
            _write_sparse(target, chunk)
    return hasher.hexdigest()


def _write_sparse(target: IO[bytes], chunk: bytes) -> None:
    if isinstance(target, io.BytesIO) or _ZERO_BLOCK not in chunk:
        target.write(chunk)
        return
    start = target.tell()
    if chunk.count(0) < len(chunk):
        for offset in range(0, len(chunk), len(_ZERO_BLOCK)):
            block = chunk[offset : offset + len(_ZERO_BLOCK)]
            if block != _ZERO_BLOCK:
                target.seek(start + offset)
                target.write(block)
    target.truncate(target.seek(start + len(chunk)))
