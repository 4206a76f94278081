"""The record from which another process can finish or roll back a transaction."""

import json
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct, field

from handrail_tools.changes.transaction.steps import AnyStep, SetMode

Phase = Literal["open", "committed", "reverted"]


class Journal(Struct, frozen=True):
    changeset: str = field(name="changeset")
    applied_offset: int = field(name="applied_offset")
    """The size of the project's list of applied ChangeSets before this one."""
    staging_directories: tuple[str, ...] = field(name="staging_directories")
    unlocks: tuple[SetMode, ...] = field(name="unlocks")
    finalizers: tuple[AnyStep, ...] = field(name="finalizers")
    steps: tuple[AnyStep, ...] = field(name="steps", default=())
    """Empty until staging is complete."""
    head_commits: dict[str, str] = field(name="head_commits", default_factory=dict)
    """As `read_head_commits` returned them at the start."""


class JournalFile:
    """The phase is the file's suffix, so that changing it needs no disk space."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get_path(self, phase: Phase) -> Path:
        return self._directory / f"transaction.{phase}"

    def find_phase(self) -> Phase | None:
        phases: tuple[Phase, ...] = get_args(Phase)
        return next((phase for phase in phases if self.get_path(phase).exists()), None)

    def read(self, phase: Phase) -> Journal | None:
        """Return None if a power failure truncated it, which precedes any multi-step change."""
        try:
            return msgspec.convert(json.loads(self.get_path(phase).read_bytes()), Journal)
        except json.JSONDecodeError, UnicodeDecodeError:
            return None

    def write(self, journal: Journal) -> None:
        temporary = self._directory / "transaction.new"
        try:
            # Unlike msgspec's, this JSON preserves a file name that is not UTF-8.
            temporary.write_bytes(json.dumps(msgspec.to_builtins(journal)).encode())
            temporary.replace(self.get_path("open"))
        except OSError:
            temporary.unlink(missing_ok=True)
            raise

    def set_phase(self, phase: Phase) -> None:
        self.get_path("open").replace(self.get_path(phase))

    def remember_applied(self, name: str) -> str:
        """Return the first `name` given since the journal was written.

        It is the part that had been applied when recovery first began, which a second recovery
        can no longer find from the project.
        """
        path = self._directory / "transaction.applied"
        if not (path.exists() and path.stat().st_size):
            path.write_bytes(name.encode())
        return path.read_bytes().decode()

    def delete(self, phase: Phase) -> None:
        (self._directory / "transaction.applied").unlink(missing_ok=True)
        self.get_path(phase).unlink(missing_ok=True)
