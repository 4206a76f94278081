"""Reverting the steps of a transaction, except in units that another program has used since."""

import os
import posixpath

from handrail_tools.changes.changeset import ChangeSet, has_same_content, is_folder
from handrail_tools.changes.databases import database_of, databases_in
from handrail_tools.changes.disk import TolerantDisk
from handrail_tools.changes.git_state import (
    is_object,
    is_same_index,
    ref_files,
    repositories_with_moved_refs,
    split_git,
)
from handrail_tools.changes.moves import iterate_ancestors
from handrail_tools.changes.transaction.context import StepContext
from handrail_tools.changes.transaction.journal import Journal
from handrail_tools.changes.transaction.steps import Create, MoveOut, Overwrite, Remove, Rename
from handrail_tools.changes.units import unit_of
from handrail_tools.workspace.git import ask_git, find_working_tree, read_head_commit
from handrail_tools.workspace.paths import Workspace


def revert_steps(
    journal: Journal, changes: ChangeSet, workspace: Workspace, context: StepContext
) -> set[str]:
    """Return the names at which a step's effect may remain."""
    overwritten = {step.name for step in journal.steps if isinstance(step, Overwrite)}
    units_in_use = find_units_in_use(changes, workspace, context, ignored=overwritten)
    created = {change.path for change in changes.real if not is_folder(change.before)}
    # A commit that this transaction made is no reason to keep anything.
    moved = {unit_of(name) for name in repositories_with_moved_refs(changes.real)} - units_in_use
    own_tops = {find_working_tree(workspace.root / name) for name in moved}
    if any(map(os.path.isabs, moved)):
        own_tops.add(workspace.root)  # It is in a linked worktree, or below its repository's top.
    committed = {
        name
        for top, commit in journal.head_commits.items()
        if workspace.root / top not in own_tops
        for name in _list_committed_since(commit, top, workspace)
    }
    retained = set()
    for step in reversed(journal.steps):
        git_directory, inner = split_git(step.name)
        is_in_use = unit_of(step.name) in units_in_use or step.name in committed
        if isinstance(step, Create) and is_object(inner) and git_directory not in created:
            continue  # Git may already rely on any object, and an unreferenced one is harmless.
        # A repository in use loses nothing, but still gets back what was removed from it.
        is_restoration = bool(git_directory) and isinstance(step, Remove | MoveOut)
        # `git clean -x`, for one, deletes the staging directory with the originals in it.
        has_lost_slot = bool(step.slot) and not os.path.isdir(os.path.dirname(step.slot))
        is_needed = is_in_use and not is_restoration and not step.list_foreign_slots(context)
        if is_needed and not has_lost_slot and not step.has_run(context):
            continue
        if has_lost_slot or is_needed or not step.revert(context):
            retained.add(step.name)
            if isinstance(step, Rename):
                retained.add(step.source)
    return retained


def read_head_commits(changes: ChangeSet, workspace: Workspace) -> dict[str, str]:
    """Return HEAD's commit for the project ("") and each nested repository with a changed path."""
    directories = {parent for c in changes.real for parent in iterate_ancestors(c.path)}
    nested = (d for d in directories if os.path.lexists(os.path.join(workspace.root, d, ".git")))
    return {top: read_head_commit(workspace.root / top) for top in ("", *nested)}


def _list_committed_since(commit: str, top: str, workspace: Workspace) -> set[str]:
    """Return the files below `top` that differ between `commit` and HEAD, and their directories."""
    directory = workspace.root / top
    if read_head_commit(directory) == commit:
        return set()
    command = ("diff-tree", "--relative", commit) if commit else ("ls-tree",)
    output = ask_git(directory, command[0], "-r", "-z", "--name-only", *command[1:], "HEAD") or ""
    names = (posixpath.join(top, name) for name in output.split("\0")[:-1])
    return {path for name in names for path in (name, *iterate_ancestors(name))}


def find_units_in_use(
    changes: ChangeSet, workspace: Workspace, context: StepContext, *, ignored: set[str]
) -> set[str]:
    """Return the repositories and databases that have a file in neither of its two states."""
    disk, databases = TolerantDisk(workspace), databases_in(workspace, changes)
    units = set()
    for change in changes.changes:
        is_database = database_of(change.path) in databases
        if not (is_database or split_git(change.path)[0]) or change.path in ignored:
            continue
        state = disk.state(change.path)
        is_intermediate = is_folder(state) or (state is None and change.before != change.after)
        is_open = is_database and context.is_open_for_writing(context.get_path(change.path))
        is_known = any(
            has_same_content(state, known)
            or is_same_index(workspace, context.blobs, change.path, known)
            for known in (change.before, change.after)
        )
        if is_open or not (is_known or is_intermediate):
            units.add(unit_of(change.path))
    listed = {change.path for change in changes.changes}
    for git_directory in repositories_with_moved_refs(changes.real):
        for name in ref_files(workspace, git_directory):
            if name not in listed and (workspace.root / name).exists():
                units.add(unit_of(name))
    return units
