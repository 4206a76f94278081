"""Which running Handrail owns which containers, so that those of a dead one can be found."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

OURS = "handrail.installation"
OWNER = "handrail.owner"
PROJECT = "handrail.project"
ROLE = "handrail.role"
_RETRY_SECONDS = 30 * 86_400


class Claim:
    """A record that names an engine, locked for as long as its owner lives."""

    def __init__(self, record: Path) -> None:
        self.owner = record.stem
        self._record = record
        self._lock = FileLock(record.with_suffix(".lock"), blocking=False, thread_local=False)
        self._lock.acquire()

    @classmethod
    def make(cls, folder: Path, engine: str) -> Claim:
        claim = cls(folder / f"{secrets.token_hex(8)}.owner")
        claim._record.write_bytes(os.fsencode(engine))
        return claim

    @property
    def engine(self) -> str:
        return os.fsdecode(self._record.read_bytes())

    def release(self, *, settled: bool) -> None:
        """An unsettled claim stays, for the next start to try again."""
        with contextlib.suppress(OSError):
            if settled or time.time() - self._record.stat().st_mtime > _RETRY_SECONDS:
                self._record.unlink()
        self._lock.release()
        with contextlib.suppress(OSError):
            if not self._record.exists():
                os.unlink(self._lock.lock_file)


def abandoned_claims(folder: Path) -> Iterator[Claim]:
    for record in folder.glob("*.owner"):
        with contextlib.suppress(Timeout):
            yield Claim(record)


def installation_id(folder: Path) -> str:
    """Tells this data folder's volumes from those of others who share the engine."""
    file = folder / "id"
    with FileLock(file.with_suffix(".lock")):
        if not (file.exists() and file.read_text()):
            file.write_text(secrets.token_hex(8))
        return file.read_text()
