"""Recovering from the journal of store format 3, which names a ChangeSet but none of its steps."""

import os
from collections.abc import Callable

from handrail_tools.changes.changeset import ChangeSet, is_folder, parent_of
from handrail_tools.changes.disk import Disk, TolerantDisk
from handrail_tools.changes.git_state import is_object, split_git
from handrail_tools.changes.recovery import (
    RecoveryLog,
    build_completed_recovery,
    build_recovery,
    find_applied,
    load_if_intact,
)
from handrail_tools.changes.store import AppliedList, ChangeStore
from handrail_tools.changes.transaction.context import StepContext
from handrail_tools.changes.transaction.rollback import find_units_in_use
from handrail_tools.changes.transaction.steps import Overwrite
from handrail_tools.changes.units import unit_of
from handrail_tools.workspace.paths import Workspace

JOURNAL_NAME = "journal"
_TEMPORARY_NAME = ".handrail-landing.tmp"


def recover_format3_journal(
    workspace: Workspace, store: ChangeStore, apply: Callable[[ChangeSet], object]
) -> None:
    """The file has the ChangeSet's name, a line end, then each path written in place and a NUL."""
    directory = store.project_folder(workspace.root)
    path = directory / JOURNAL_NAME
    if not path.exists():
        return
    first_line, line_end, overwritten = path.read_bytes().partition(b"\n")
    if line_end:
        name = first_line.strip().decode()  # On Windows the line ends with CRLF.
        changes = load_if_intact(store, name)
        _delete_temporary_files(changes, workspace)
        applied = find_applied(changes, workspace, store.blobs)
        applied_list = AppliedList(directory)
        applied_list.remove_last(name)
        if applied and len(applied) == len(changes.real):
            applied_list.append(name)
            recovery = build_completed_recovery(name)
        else:
            partial_name = os.fsdecode(overwritten[:-1]).rpartition("\0")[2]
            remaining = _revert(changes, partial_name, workspace, store, apply)
            recovery = build_recovery(name, applied, remaining, {}, workspace, store)
        RecoveryLog(directory).save(recovery)
    path.unlink()


def _delete_temporary_files(changes: ChangeSet, workspace: Workspace) -> None:
    disk = Disk(workspace)
    for directory in {parent_of(change.path) for change in changes.real}:
        if is_folder(disk.state(directory)):
            (workspace.root / directory / _TEMPORARY_NAME).unlink(missing_ok=True)


def _revert(
    changes: ChangeSet,
    partial_name: str,
    workspace: Workspace,
    store: ChangeStore,
    apply: Callable[[ChangeSet], object],
) -> ChangeSet:
    """Revert each path that has its `after` state. Return the changes that remain."""
    context = StepContext(workspace, store.blobs)
    for change in changes.real:
        if change.path == partial_name and change.before and change.after:
            step = Overwrite(partial_name, "", change.before, change.after, is_append=False)
            step.restore_content(context, lambda: None, is_partial=True)
    units_in_use = find_units_in_use(changes, workspace, context, ignored=set())
    disk = TolerantDisk(workspace, store.blobs)
    goal = {}
    remaining = []
    for change in changes.changes:
        state = disk.state(change.path)
        git_directory, inner = split_git(change.path)
        if state == change.before or (is_object(inner) and change.before is None):
            continue
        is_revertible = state in (change.after, None) or is_folder(state)
        is_restoration = bool(git_directory) and state is None
        if is_restoration or (is_revertible and unit_of(change.path) not in units_in_use):
            goal[change.path] = change.before
        else:
            remaining.append(change)
    if (inverse := disk.changes_to(goal)[0]).changes:
        apply(inverse)
    return ChangeSet(tuple(remaining))
