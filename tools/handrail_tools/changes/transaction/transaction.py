"""Running, committing and rolling back one transaction. The caller holds the project's lock."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from handrail_tools import system
from handrail_tools.changes.changeset import ChangeSet, is_folder
from handrail_tools.changes.disk import Disk, TolerantDisk
from handrail_tools.changes.moves import iterate_ancestors
from handrail_tools.changes.store import AppliedList, ChangeStore
from handrail_tools.changes.transaction.context import ConflictError, StepContext, get_status
from handrail_tools.changes.transaction.journal import Journal, JournalFile, Phase
from handrail_tools.changes.transaction.planning import Planner
from handrail_tools.changes.transaction.rollback import read_head_commits, revert_steps
from handrail_tools.changes.transaction.staging import create_staging_directory
from handrail_tools.changes.transaction.steps import AnyStep, Create, Overwrite, Replace
from handrail_tools.errors import ToolError
from handrail_tools.workspace.paths import Workspace


class Transaction:
    def __init__(
        self,
        workspace: Workspace,
        store: ChangeStore,
        changes: ChangeSet,
        journal: Journal | None = None,
    ) -> None:
        """Give `journal` to continue a transaction that another process began."""
        self.context = StepContext(workspace, store.blobs)
        self._workspace = workspace
        self._store = store
        self._changes = changes
        self._journal = journal
        self._directory = store.project_folder(workspace.root)
        self._file = JournalFile(self._directory)
        self._applied = AppliedList(self._directory)

    def apply(self, name: str, disk: Disk) -> None:
        """Run every step of the ChangeSet stored as `name`. Follow with `commit` or `revert`."""
        planner = Planner(self._changes, disk, self.context, str(self._directory))
        is_single = len(self._changes.real) <= 1
        head_commits = {} if is_single else read_head_commits(self._changes, self._workspace)
        journal = Journal(
            changeset=name,
            applied_offset=self._applied.get_offset(),
            staging_directories=tuple(sorted(planner.area.directories)),
            unlocks=tuple(planner.unlocks),
            finalizers=tuple(planner.finalizers),
            head_commits=head_commits,
        )
        self._write_journal(journal)
        self._run_steps(journal.unlocks)
        with _report_errors_at(self._changes.changes[-1].path):
            for directory in journal.staging_directories:
                create_staging_directory(directory)
            journal = msgspec.structs.replace(journal, steps=tuple(planner.stage_steps()))
        self._write_journal(journal)
        self._flush(journal)
        self._run_steps(journal.steps)
        self._verify_guards()

    def commit(self) -> None:
        assert self._journal is not None
        self._applied.truncate(self._journal.applied_offset)
        self._applied.append(self._journal.changeset)
        self._file.set_phase("committed")

    def revert(self) -> ChangeSet:
        """Roll back, and return the changes that remain because of another program's work."""
        if self._journal is None:
            return ChangeSet(())
        retained = revert_steps(self._journal, self._changes, self._workspace, self.context)
        self._applied.truncate(self._journal.applied_offset)
        disk = TolerantDisk(self._workspace)
        remaining = (
            change
            for change in self._changes.real
            if not retained.isdisjoint([change.path, *iterate_ancestors(change.path)])
            if disk.state(change.path) != change.before
        )
        return ChangeSet(tuple(remaining))

    def has_foreign_slots(self) -> bool:
        steps = self._journal.steps if self._journal else ()
        return any(step.list_foreign_slots(self.context) for step in steps)

    def close(self, phase: Phase) -> None:
        """Delete the staging directories and the journal. Nothing unexpected in a slot is lost."""
        if self._journal is None:
            return
        if phase == "reverted" and self._file.find_phase() == "open":
            self._file.set_phase(phase)
        for step in self._journal.steps:
            for slot in step.list_foreign_slots(self.context):
                self._return_foreign_slot(slot, step.name, phase)
        for directory in self._journal.staging_directories:
            system.remove_tree(directory)
        if phase == "committed":
            for step in self._journal.finalizers:
                with contextlib.suppress(OSError, ConflictError):
                    step.apply(self.context)
        else:
            for step in reversed(self._journal.unlocks):
                step.revert(self.context)
        self._file.delete(phase)

    def _return_foreign_slot(self, slot: str, name: str, phase: Phase) -> None:
        assert self._journal is not None
        overwritten = (s.name for s in self._journal.steps if isinstance(s, Overwrite))
        statuses = filter(None, (get_status(self.context.get_path(n)) for n in overwritten))
        if phase == "committed" and any(os.path.samestat(os.lstat(slot), s) for s in statuses):
            os.unlink(slot)  # This transaction wrote it through another hard link.
            return
        self.context.restore_slot(slot, name)
        if phase == "committed":
            self.context.conflict_copies.setdefault(name, name)

    def _write_journal(self, journal: Journal) -> None:
        self._file.write(journal)
        self._journal = journal

    def _run_steps(self, steps: Iterable[AnyStep]) -> None:
        for step in steps:
            with _report_errors_at(step.name):
                step.apply(self.context)

    def _flush(self, journal: Journal) -> None:
        """Make durable what recovery needs after a power failure."""
        steps = journal.steps
        if len(steps) == 1 and isinstance(steps[0], Create):
            return  # It replaces nothing.
        staged = [
            step.slot
            for step in steps
            if isinstance(step, Create | Replace) and step.after.kind == "file"
        ]
        system.flush_to_disk(staged, self._workspace.root)
        # One rename is atomic, and leaves nothing to recover.
        if len(steps) > 1 or any(isinstance(step, Overwrite) for step in steps):
            records: list[str | Path] = [
                *map(self._store.blobs.path, self._changes.digests()),
                self._store.changesets.path(journal.changeset),
                self._file.get_path("open"),
            ]
            system.flush_to_disk(records, self._directory)

    def _verify_guards(self) -> None:
        disk = Disk(self._workspace)
        for change in self._changes.changes:
            is_guard = change.before == change.after and not change.modified
            if (
                is_guard
                and not is_folder(change.before)
                and disk.state(change.path) != change.before
            ):
                raise ConflictError(change.path)


@contextlib.contextmanager
def _report_errors_at(name: str) -> Iterator[None]:
    """Convert an OSError, whose own path may be a slot, to a ToolError that names `name`."""
    try:
        yield
    except FileNotFoundError, FileExistsError, NotADirectoryError:
        raise ConflictError(name) from None
    except OSError as error:
        raise ToolError(f"{error.strerror or os.strerror(error.errno or 0)}: {name}.") from error
