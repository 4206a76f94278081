"""The one way that Handrail writes to a project."""

import contextlib
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from handrail_tools.changes.changeset import ChangeSet, FileState, is_folder, parent_of
from handrail_tools.changes.databases import require_closed
from handrail_tools.changes.disk import Disk
from handrail_tools.changes.format3_journal import JOURNAL_NAME, recover_format3_journal
from handrail_tools.changes.git_state import is_same_index
from handrail_tools.changes.moves import Moves
from handrail_tools.changes.recovery import (
    RecoveryLog,
    describe_conflict_copies,
    describe_leftovers,
    recover_transaction,
)
from handrail_tools.changes.store import AppliedList, ChangeStore
from handrail_tools.changes.transaction.context import ConflictError
from handrail_tools.changes.transaction.journal import JournalFile
from handrail_tools.changes.transaction.transaction import Transaction
from handrail_tools.errors import ToolError, explain
from handrail_tools.workspace.paths import Workspace

_LOCK_WAIT_SECONDS = 30


class RolledBackError(ToolError):
    def __init__(self, message: str, remaining: ChangeSet) -> None:
        super().__init__(message)
        self.remaining = remaining
        """The changes that another program built on before they could be reverted."""


class Lander:
    """Applies ChangeSets to one project, under a lock that every process shares.

    Whoever takes the lock first recovers any transaction that was interrupted.
    """

    def __init__(self, workspace: Workspace, store: ChangeStore) -> None:
        self.workspace = workspace
        self.store = store

    @cached_property
    def folder(self) -> Path:
        return self.store.project_folder(self.workspace.root)

    @cached_property
    def recoveries(self) -> RecoveryLog:
        return RecoveryLog(self.folder)

    @cached_property
    def applied(self) -> AppliedList:
        return AppliedList(self.folder)

    def land(self, changes: ChangeSet) -> list[str]:
        """Make every change and return notes for the user, or roll back and raise ToolError."""
        with self.locked():
            return self._apply(changes)

    def recover(self) -> None:
        """Recover any interrupted transaction. The result is added to `recoveries`."""
        if JournalFile(self.folder).find_phase() or (self.folder / JOURNAL_NAME).exists():
            with self.locked():
                pass

    def list_applied(self, offset: int) -> list[ChangeSet]:
        """Return what has been applied since `applied.get_offset` returned `offset`."""
        return [self.store.load(name) for name in self.applied.list_names(offset)]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with FileLock(self.folder / "lock", timeout=_LOCK_WAIT_SECONDS):
                self.workspace.require_root()
                with _report_failed_rollback():
                    recover_transaction(self.workspace, self.store)
                    recover_format3_journal(self.workspace, self.store, self._apply)
                yield
        except Timeout:
            raise ToolError("Another Handrail is changing this project. Try again.") from None

    def _apply(self, changes: ChangeSet) -> list[str]:
        if not changes.changes:
            return []
        disk = Disk(self.workspace)
        try:
            current = self._check_preconditions(changes, disk)
        except ConflictError as error:
            raise ToolError(f"{error} Nothing was changed.") from None
        transaction = Transaction(self.workspace, self.store, current)
        conflict_copies = transaction.context.conflict_copies
        try:
            transaction.apply(self.store.save(changes), disk)
            transaction.commit()
        except (OSError, ToolError) as error:
            with _report_failed_rollback():
                remaining = transaction.revert()
                transaction.close("reverted")
            leftovers = describe_leftovers(remaining, conflict_copies)
            outcome = "Nothing else was changed." if leftovers else "Nothing was changed."
            message = " ".join([f"{explain(error).rstrip('.')}.", *leftovers, outcome])
            raise RolledBackError(message, remaining) from error
        # The change is applied. If its clean-up fails, the next holder of the lock repeats that.
        with contextlib.suppress(OSError):
            transaction.close("committed")
        return describe_conflict_copies(conflict_copies)

    def _check_preconditions(self, changes: ChangeSet, disk: Disk) -> ChangeSet:
        """Refuse a stale ChangeSet before any path is touched. Each step checks its path again.

        What has been written since in a file or directory that is renamed moves with it.
        In the result, git's index has its current state, if it was only refreshed.
        """
        listed = {change.path: change for change in changes.changes}
        list_moved = cache(lambda: Moves(changes.real).list_certain_sources(changes.real))
        for change in changes.changes:
            state = disk.state(change.path)
            if state == change.before:
                is_removed = is_folder(state) and not is_folder(change.after)
                for child in disk.children(change.path) if is_removed else ():
                    if child not in listed and change.path not in list_moved():
                        raise ConflictError(child)
            elif is_same_index(self.workspace, self.store.blobs, change.path, change.before):
                refreshed = Disk(self.workspace, self.store.blobs).state(change.path)
                listed[change.path] = msgspec.structs.replace(change, before=refreshed)
            elif not (_is_rewritten(change.before, state) and change.path in list_moved()):
                raise ConflictError(change.path)
        for change in changes.real:
            # A directory that has become a link would send the write to an unapproved path.
            parent = parent_of(change.path)
            if parent not in listed and not is_folder(disk.state(parent)):
                raise ConflictError(change.path)
        require_closed(self.workspace, changes)
        for digest in changes.digests():
            self.store.blobs.size(digest)
        return ChangeSet(tuple(listed.values()))


def _is_rewritten(before: FileState | None, state: FileState | None) -> bool:
    return bool(before and state and (before.kind, before.mode) == (state.kind, state.mode))


@contextlib.contextmanager
def _report_failed_rollback() -> Iterator[None]:
    try:
        yield
    except (OSError, ToolError) as error:
        raise ToolError(
            f"A change to this project was interrupted, and cannot be rolled back yet "
            f"({explain(error)}). Handrail will try again before it changes anything else."
        ) from error
