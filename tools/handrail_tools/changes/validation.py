"""Checking a command's changes against what it saw, for the sandbox and for containers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet, is_folder, parent_of
from handrail_tools.changes.databases import require_closed
from handrail_tools.changes.moves import iterate_ancestors
from handrail_tools.changes.transaction.context import get_status
from handrail_tools.changes.units import with_guards
from handrail_tools.errors import HiddenSecretError, ToolError
from handrail_tools.workspace.git import read_head
from handrail_tools.workspace.paths import Workspace
from handrail_tools.workspace.spelling import StoredNames


class Baseline(ABC):
    """The project as it was when a command started. Names are as `Workspace.name` returns them."""

    hidden: Collection[str] = ()
    """The secrets files that the command could not see."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.head = read_head(workspace.root)

    @abstractmethod
    def is_unchanged(self, name: str, status: os.stat_result | None, *, is_removed: bool) -> bool:
        """Return whether `status` describes the entry that the command saw at `name`.

        A directory's entries need not be compared unless the command removed it.
        """

    def is_excluded(self, name: str) -> bool:
        """Return whether an entry at `name` was left out of the command's view."""
        return False

    def require_visible(self, name: str) -> None:
        if name in self.hidden:
            raise HiddenSecretError(f"It would replace {name}, which it could not see.")


def validate_changes(
    changes: ChangeSet, baseline: Baseline, blobs: BlobStore, also_removed: Iterable[str] = ()
) -> ChangeSet:
    """Return `changes` with its guards, or raise ToolError if the command saw something else.

    Call it after each `before` state has been read. `also_removed` has the names that the command
    removed without a resulting change.
    """
    workspace = baseline.workspace
    names = dict.fromkeys(also_removed, True)
    if not (changes.real or names):
        return changes
    guarded = with_guards(changes, workspace, blobs)
    require_closed(workspace, changes)
    if read_head(workspace.root) != baseline.head:
        raise ToolError("The git branch changed while it ran. Run it again.")
    for change in guarded.changes:
        if change.before != change.after or not change.modified:
            names[change.path] = not is_folder(change.after)
    for directory in {parent_of(name) for name in names} - {""}:
        for ancestor in (directory, *iterate_ancestors(directory)):
            names.setdefault(ancestor, False)
    stored_names = StoredNames()
    aliases: set[str] = set()
    for name, is_removed in sorted(names.items()):
        baseline.require_visible(name)
        path = os.path.join(workspace.root, name)
        status = get_status(path)
        if parent_of(name) in aliases or stored_names.is_alias(path):
            # Its other spelling is a different entry, which the command must have removed.
            stored = name.removesuffix(os.path.basename(path)) + stored_names.get_stored_name(path)
            if stored not in names and parent_of(name) not in aliases:
                raise ToolError(f"It would create {name}, which here is the same file as {stored}.")
            aliases.add(name)
            status = None
        if status is not None and baseline.is_excluded(name):
            raise ToolError(f"It would affect {name}, which it could not see.")
        if not baseline.is_unchanged(name, status, is_removed=is_removed):
            raise ToolError(
                f"{name} changed while it ran. Run it again, or set direct if a running "
                "program keeps changing it."
            )
    return guarded
