"""Finishing or rolling back a transaction that was interrupted, and reporting the result."""

import contextlib
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct, field

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import (
    ChangeSet,
    FileChange,
    has_same_content,
    is_folder,
    state_of,
)
from handrail_tools.changes.disk import TolerantDisk
from handrail_tools.changes.git_state import is_same_index
from handrail_tools.changes.moves import Moves
from handrail_tools.changes.store import ChangeStore
from handrail_tools.changes.transaction.journal import JournalFile
from handrail_tools.changes.transaction.transaction import Transaction
from handrail_tools.contract.words import counted, listed
from handrail_tools.errors import ToolError
from handrail_tools.workspace.paths import Workspace

INTERRUPTED = "A change to this project was interrupted."
_MAX_LISTED_COPIES = 10


class Recovery(Struct, frozen=True):
    """What recovery did about one interrupted ChangeSet. ChangeSets are given by name."""

    interrupted: str = field(name="interrupted")
    summary: str = field(name="summary")
    time: float = field(name="time")
    reverted: str = field(name="reverted", default="")
    """What recovery changed, if anything."""
    remaining: str = field(name="remaining", default="")
    """The part of `interrupted` that is still in the project, if any."""


class RecoveryLog:
    """One file for each recovery. Its suffix says whether the user has seen it."""

    def __init__(self, project_directory: Path) -> None:
        self._directory = project_directory / "recoveries"

    def save(self, recovery: Recovery) -> None:
        self._directory.mkdir(exist_ok=True)
        temporary = self._directory / "new"
        temporary.write_bytes(json.dumps(msgspec.to_builtins(recovery)).encode())
        temporary.replace(self._directory / f"{recovery.interrupted}.unreported")

    def find(self, interrupted: str) -> Recovery | None:
        return next(reversed(self._read_matching(f"{interrupted}.*")), None)

    def list_unreported(self) -> list[Recovery]:
        return self._read_matching("*.unreported")

    def mark_reported(self, recovery: Recovery) -> None:
        path = self._directory / f"{recovery.interrupted}.unreported"
        with contextlib.suppress(FileNotFoundError):
            path.replace(path.with_suffix(".reported"))

    def _read_matching(self, pattern: str) -> list[Recovery]:
        recoveries = []
        for path in self._directory.glob(pattern):
            with contextlib.suppress(FileNotFoundError, ValueError):
                recoveries.append(msgspec.convert(json.loads(path.read_bytes()), Recovery))
        return sorted(recoveries, key=lambda recovery: recovery.time)


def recover_transaction(workspace: Workspace, store: ChangeStore) -> None:
    """The caller holds the project's lock."""
    directory = store.project_folder(workspace.root)
    file, log = JournalFile(directory), RecoveryLog(directory)
    if (phase := file.find_phase()) is None:
        return
    if (journal := file.read(phase)) is None:
        file.delete(phase)
        return
    name = journal.changeset
    changes = load_if_intact(store, name) if phase == "open" else ChangeSet(())
    transaction = Transaction(workspace, store, changes, journal)
    conflict_copies = transaction.context.conflict_copies
    if phase != "open":
        transaction.close(phase)
        if conflict_copies or (phase == "reverted" and log.find(name) is None):
            outcome = "It was rolled back." if phase == "reverted" else "It was applied."
            summary = " ".join([INTERRUPTED, outcome, *describe_conflict_copies(conflict_copies)])
            log.save(Recovery(name, summary, time.time()))
        return
    applied = find_applied(_update_renamed(changes, workspace, store.blobs), workspace, store.blobs)
    is_complete = bool(journal.steps and applied) and len(applied) == len(changes.real)
    if is_complete and not transaction.has_foreign_slots():
        transaction.commit()
        transaction.close("committed")
        log.save(build_completed_recovery(name))
        return
    with contextlib.suppress(OSError, ToolError):
        applied = store.load(file.remember_applied(store.save(ChangeSet(tuple(applied))))).real
    remaining = transaction.revert()

    def save_report() -> None:
        log.save(build_recovery(name, applied, remaining, conflict_copies, workspace, store))

    # On a full disk there may be no space for the report until the staged files are deleted.
    with contextlib.suppress(OSError):
        save_report()
    transaction.close("reverted")
    save_report()


def load_if_intact(store: ChangeStore, name: str) -> ChangeSet:
    """Return no changes if a power failure truncated them. The journal's steps do not need them."""
    try:
        return store.load(name)
    except ToolError:
        return ChangeSet(())


def _update_renamed(changes: ChangeSet, workspace: Workspace, blobs: BlobStore) -> ChangeSet:
    """Give both ends of each finished rename the content that the file has now."""
    by_path = {change.path: change for change in changes.real}
    moves, disk = Moves(changes.real), TolerantDisk(workspace)
    for target, source in (moves.files | moves.contents).items():
        state = disk.state(target)
        is_finished = by_path[source].after is None and disk.state(source) is None
        if is_finished and state and state.kind == "file" and state != by_path[target].after:
            with contextlib.suppress(OSError):
                state = state_of(workspace.root / target, blobs)
                by_path[source] = msgspec.structs.replace(by_path[source], before=state)
                by_path[target] = msgspec.structs.replace(by_path[target], after=state)
    return ChangeSet(tuple(by_path.values()))


def find_applied(changes: ChangeSet, workspace: Workspace, blobs: BlobStore) -> list[FileChange]:
    """Return the changes whose path has its `after` state, whoever wrote that."""
    disk = TolerantDisk(workspace)

    def is_applied(change: FileChange) -> bool:
        state = disk.state(change.path)
        if has_same_content(change.before, change.after):
            return state == change.after
        return has_same_content(state, change.after) or is_same_index(
            workspace, blobs, change.path, change.after
        )

    return list(filter(is_applied, changes.real))


def build_completed_recovery(name: str) -> Recovery:
    summary = f"{INTERRUPTED} The project already has all of it, so nothing was reverted."
    return Recovery(name, summary, time.time(), remaining=name)


def build_recovery(
    name: str,
    applied: list[FileChange],
    remaining: ChangeSet,
    conflict_copies: Mapping[str, str],
    workspace: Workspace,
    store: ChangeStore,
) -> Recovery:
    """Compare the project with `applied`, which `find_applied` returned before the rollback."""
    disk = TolerantDisk(workspace)
    reverted = tuple(
        FileChange(c.path, c.after, c.before, c.was_modified, c.modified, c.splits)
        for c in applied
        if disk.state(c.path) == c.before
    )
    if paths := _list_files(ChangeSet(reverted)):
        outcome = f"Handrail reverted the {counted(len(paths), 'file')} that it had changed"
        outcome += f": {listed(paths)}."
    elif load_if_intact(store, name).changes:
        outcome = "No file was reverted."
    else:
        outcome = (
            "Its record is damaged. Handrail reverted each file that was as it had written it."
        )
    return Recovery(
        interrupted=name,
        summary=" ".join([INTERRUPTED, outcome, *describe_leftovers(remaining, conflict_copies)]),
        time=time.time(),
        reverted=store.save(ChangeSet(reverted)) if paths else "",
        remaining=store.save(remaining) if remaining.changes else "",
    )


def describe_leftovers(remaining: ChangeSet, conflict_copies: Mapping[str, str]) -> list[str]:
    sentences = describe_conflict_copies(conflict_copies)
    if paths := _list_files(remaining):
        sentences.insert(0, f"Not reverted, because of later changes: {listed(paths)}.")
    return sentences


def describe_conflict_copies(conflict_copies: Mapping[str, str]) -> list[str]:
    sentences = [
        f"{name} was written meanwhile, so it was kept."
        if copy == name
        else f"Another version of {name} is in {copy.replace(os.sep, '/')}."
        for name, copy in sorted(conflict_copies.items())
    ]
    if (excess := len(sentences) - _MAX_LISTED_COPIES) > 0:
        sentences[_MAX_LISTED_COPIES:] = [f"There are {excess:,} more such copies."]
    return sentences


def _list_files(changes: ChangeSet) -> list[str]:
    return sorted(c.path for c in changes.real if not is_folder(c.after or c.before))
