"""What a ChangeSet would lose: the user's files, commits, stashes or uncommitted changes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from handrail_tools.changes.authorship import ConversationChanges
from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet, FileChange, parent_of, renames
from handrail_tools.changes.git_history import HistoryEffect, find_history_effects
from handrail_tools.changes.git_state import is_object, split_git
from handrail_tools.changes.outputs import Outputs, is_cache
from handrail_tools.changes.uncommitted import find_discarded_work
from handrail_tools.workspace.paths import Workspace

# What users write in a git directory themselves, as opposed to git's own state.
_USER_FILE_IN_GIT = re.compile(r"(?:.*/)?info/(?!refs$|packs$).+|hooks/.+|config")
_DERIVED_OBJECT_FILE = re.compile(
    r"(?:.*/)?objects/(?:info/.+|pack/multi-pack-index.*|[^/]+\.lock)"
)


@dataclass(frozen=True)
class Losses:
    deletes_files: bool
    history: Mapping[str, HistoryEffect]
    """By `.git` directory."""
    discarded: Sequence[str]
    """The files whose uncommitted changes are discarded."""

    @property
    def is_destructive(self) -> bool:
        drops_commits = any(effect.losses for effect in self.history.values())
        return self.deletes_files or drops_commits or bool(self.discarded)


def find_losses(
    changes: ChangeSet,
    workspace: Workspace,
    blobs: BlobStore,
    conversation: ConversationChanges,
    outputs: Outputs | None,
) -> Losses:
    """`outputs` is given for a command's changes, and not for edits. It reads the disk."""
    history = find_history_effects(changes, workspace, blobs)
    relevant = [c for c in changes.real if not (outputs and outputs.is_routine(c.path))]
    discarded: list[str] = []
    if outputs is not None:
        added = set().union(*(effect.added_objects for effect in history.values()))
        discarded = find_discarded_work(relevant, workspace, blobs, conversation, added)
    return Losses(_deletes_files(relevant, conversation, outputs), history, discarded)


def _deletes_files(
    changes: list[FileChange], conversation: ConversationChanges, outputs: Outputs | None
) -> bool:
    # A file that moves to where no diff shows it, such as into .git, is as good as deleted.
    moved = {
        source.path
        for to, source in renames(changes).items()
        if not (outputs and (split_git(to)[0] or outputs.ignored_folder(parent_of(to))))
    }
    parents = {parent_of(change.path) for change in changes}
    for change in changes:
        if change.before is None or change.path in moved or change.path in parents:
            continue
        is_deleted = change.after is None or change.after.kind != change.before.kind
        if inner := split_git(change.path)[1]:
            is_lost = _is_lost_from_git(change, inner, is_deleted=is_deleted)
        else:
            is_lost = is_deleted and not is_cache(change.path)
        if is_lost and not conversation.has_made(change.path, change.before):
            return True
    return False


def _is_lost_from_git(change: FileChange, inner: str, *, is_deleted: bool) -> bool:
    """Refs and the index are judged through git. An object may be lost by any change to it."""
    assert change.before is not None
    if change.before.kind == "folder":
        return is_deleted and is_object(inner) and "/" not in inner
    if is_object(inner) and not _DERIVED_OBJECT_FILE.fullmatch(inner):
        return change.after is None or change.after.digest != change.before.digest
    return is_deleted and _USER_FILE_IN_GIT.fullmatch(inner) is not None
