"""Which of the user's uncommitted changes a command would discard."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Sequence
from pathlib import Path

from handrail_tools.changes.authorship import ConversationChanges
from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileChange, FileState
from handrail_tools.changes.diff import TEXT_LIMIT
from handrail_tools.changes.git_state import is_git_index, split_git
from handrail_tools.changes.reverted_edits import reverts_an_edit
from handrail_tools.workspace.git import find_working_tree
from handrail_tools.workspace.git_blobs import (
    compute_blob_ids,
    find_existing_objects,
    get_object_id_length,
    list_committed_blobs,
    list_staged_blobs,
    list_staged_changes,
    read_git_blobs,
)
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.paths import Workspace


def find_discarded_work(
    changes: Sequence[FileChange],
    workspace: Workspace,
    blobs: BlobStore,
    conversation: ConversationChanges,
    added_objects: Container[str],
) -> list[str]:
    """Return the names of files whose uncommitted or staged content would be nowhere afterwards.

    `added_objects` are the ids of those that new commits and stashes keep.
    """
    indexes: dict[Path, FileChange] = {}
    rewrites: dict[Path, list[FileChange]] = defaultdict(list)
    rules = IgnoreRules()
    for change in changes:
        if is_git_index(change.path):
            indexes[find_working_tree((workspace.root / change.path).parent)] = change
        elif _is_rewrite(change) and not split_git(change.path)[0]:
            repository = rules.repository((workspace.root / change.path).parent)
            if repository is not None:
                rewrites[repository.top].append(change)
    names: set[str] = set()
    for top in rewrites.keys() | indexes.keys():
        tree = _WorkingTree(top, workspace, blobs, indexes.get(top), added_objects)
        # An ignored file counts only if git starts to track it, as when a checkout overwrites it.
        tracked = tree.list_staged_afterwards(()) if top in indexes and rewrites[top] else {}
        relevant = [
            change
            for change in rewrites[top]
            if tree.get_git_name(change.path) in tracked
            or not rules.ignores(workspace.root / change.path, is_folder=False)
        ]
        names.update(tree.find_discarded_edits(relevant, conversation))
        names.update(tree.find_discarded_staging(conversation))
    return sorted(names)


class _WorkingTree:
    def __init__(
        self,
        top: Path,
        workspace: Workspace,
        blobs: BlobStore,
        index_change: FileChange | None,
        added_objects: Container[str],
    ) -> None:
        self._top = top
        self._workspace = workspace
        self._blobs = blobs
        self._index_change = index_change
        self._added_objects = added_objects
        self._id_length = 0

    def find_discarded_edits(
        self, rewrites: Sequence[FileChange], conversation: ConversationChanges
    ) -> Iterator[str]:
        """Find edited files that return to a version from git, wholly or in one hunk."""
        by_name = {self.get_git_name(change.path): change for change in rewrites}
        committed = list_committed_blobs(self._top, by_name) if by_name else {}
        self._id_length = len(next(iter(committed.values()), ""))
        dirty: dict[str, tuple[FileState, FileState, FileState]] = {}
        for name, change in by_name.items():
            assert change.before is not None and change.after is not None
            if committed.get(name) in self._compute_ids(change.before):
                continue
            states = conversation.list_earlier_states(change.path, change.before)
            original = states[-1]
            is_own_edit = (
                original is None
                or original.digest == change.after.digest
                or any(committed.get(name) in self._compute_ids(s) for s in states[1:] if s)
            )
            if original is not None and not is_own_edit:
                dirty[name] = original, change.before, change.after
        if not dirty:
            return
        staged = self.list_staged_afterwards(dirty)
        after_ids = {name: self._compute_ids(states[2]) for name, states in dirty.items()}
        existing = find_existing_objects(self._top, set().union(*after_ids.values()))
        readable = {name for name, states in dirty.items() if all(map(self._is_readable, states))}
        bases = read_git_blobs(self._top, {committed[n] for n in readable if n in committed})
        for name, (original, before, after) in dirty.items():
            before_ids = self._compute_ids(before)
            if staged.get(name) in before_ids or any(i in self._added_objects for i in before_ids):
                continue
            is_checked_out = by_name[name].is_checked_out
            base = bases.get(committed.get(name, ""))
            if not existing.isdisjoint(after_ids[name]):
                is_reverted = True
            elif base is not None and name in readable:
                contents = (self._blobs.get(state.digest) for state in (original, before, after))
                is_reverted = reverts_an_edit(base, *contents, is_checked_out=is_checked_out)
            else:
                is_reverted = is_checked_out
            if is_reverted:
                yield by_name[name].path

    def find_discarded_staging(self, conversation: ConversationChanges) -> Iterator[str]:
        """Find staged versions that are unstaged although the working file differs from them."""
        if self._index_change is None:
            return
        staged_before = list_staged_changes(self._top)
        staged_after = self.list_staged_afterwards(()) if staged_before else {}
        replacements = {staged_after[name] for name in staged_before if name in staged_after}
        # A blob that git had before comes from a reset or checkout, and a new one from `git add`.
        new_ids = replacements - find_existing_objects(self._top, replacements)
        retained = set(staged_after.values())
        for name, blob_id in staged_before.items():
            is_restaged = staged_after.get(name) in new_ids
            if is_restaged or blob_id in retained or blob_id in self._added_objects:
                continue
            self._id_length = len(blob_id)
            path = self._top / name
            ids = compute_blob_ids(str(path), len(blob_id)) if path.is_file() else set()
            for state in conversation.list_known_states(self._workspace.name(path)):
                ids |= self._compute_ids(state)
            if blob_id not in ids:
                yield self._workspace.name(path)

    def list_staged_afterwards(self, names: Collection[str]) -> dict[str, str]:
        if self._index_change is None:
            return list_staged_blobs(self._top, names)
        if (index := self._index_change.after) is None or index.kind != "file":
            return {}
        variables = {"GIT_INDEX_FILE": self._blobs.path(index.digest)}
        return list_staged_blobs(self._top, names, variables)

    def _is_readable(self, state: FileState) -> bool:
        return self._blobs.contains(state.digest) and self._blobs.size(state.digest) <= TEXT_LIMIT

    def _compute_ids(self, state: FileState) -> set[str]:
        if not state.digest or not self._blobs.contains(state.digest):
            return set()
        self._id_length = self._id_length or get_object_id_length(self._top)
        return compute_blob_ids(self._blobs.path(state.digest), self._id_length)

    def get_git_name(self, name: str) -> str:
        return "/".join((self._workspace.root / name).parts[len(self._top.parts) :])


def _is_rewrite(change: FileChange) -> bool:
    before, after = change.before, change.after
    if before is None or after is None:
        return False
    return before.kind == after.kind and before.digest != after.digest
