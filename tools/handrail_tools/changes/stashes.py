"""Whether a stash that is dropped lives on in the working tree, as after a pop."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileState
from handrail_tools.changes.diff import TEXT_LIMIT
from handrail_tools.changes.git_preview import GitDirectory, UnreadableRepositoryError
from handrail_tools.changes.reverted_edits import reverts_an_edit
from handrail_tools.workspace.git import find_repository
from handrail_tools.workspace.git_blobs import (
    DiffEntry,
    compute_blob_ids,
    list_staged_blobs,
    parse_raw_diff,
)


@dataclass(frozen=True)
class FutureWorkingTree:
    """The working tree at `top`, with `states` in place of what those paths have now."""

    top: Path
    states: Mapping[Path, FileState | None]
    blobs: BlobStore

    def list_restored_commits(self, repository: GitDirectory, stash: str) -> list[str]:
        """Return the commits that make up `stash` if this tree has all of it, or else none."""
        base, index, *untracked = repository.list_lines("rev-parse", f"{stash}^@")
        entries = _compare_trees(repository, base, stash)
        working_ids = {entry.name: entry.new_id for entry in entries}
        staged = _compare_trees(repository, base, index)
        staged_only = {e.name: e.new_id for e in staged if working_ids.get(e.name) != e.new_id}
        if staged_only and not staged_only.items() <= self._list_staged(staged_only).items():
            return []
        for commit in untracked:
            entries += _compare_trees(repository, "--root", "--no-commit-id", commit)
        is_restored = all(self._has_change(repository, entry) for entry in entries)
        return [stash, index, *untracked] if is_restored else []

    def _list_staged(self, names: Collection[str]) -> dict[str, str]:
        repository = find_repository(self.top)
        index = repository and self.states.get(Path(os.path.normpath(repository[1] / "index")))
        variables = {"GIT_INDEX_FILE": self.blobs.path(index.digest)} if index else None
        return list_staged_blobs(self.top, names, variables)

    def _has_change(self, repository: GitDirectory, entry: DiffEntry) -> bool:
        path = str(self.top / entry.name)
        mode = os.stat(path).st_mode if os.path.isfile(path) else 0
        if self.top / entry.name in self.states:
            state = self.states[self.top / entry.name]
            path = self.blobs.path(state.digest) if state and state.digest else ""
            mode = state.mode if state else 0
        if not os.path.isfile(path):
            return not entry.new_id.strip("0")
        changes_mode = {entry.old_mode, entry.new_mode} == {"100644", "100755"}
        if changes_mode and bool(mode & 0o100) != (entry.new_mode == "100755"):
            return False
        if entry.new_id in compute_blob_ids(path, len(entry.new_id)):
            return True
        if self.top / entry.name not in self.states:
            return False  # Only a file that this change writes can be a merge with the stash.
        old, new = (repository.query("cat-file", "blob", i) for i in (entry.old_id, entry.new_id))
        if old is None or new is None or "\0" in new or os.path.getsize(path) > TEXT_LIMIT:
            return False
        stashed, result = os.fsencode(new), Path(path).read_bytes()
        return not reverts_an_edit(os.fsencode(old), stashed, stashed, result, is_checked_out=True)


def _compare_trees(repository: GitDirectory, *arguments: str) -> list[DiffEntry]:
    output = repository.query("diff-tree", "-r", "-z", "--no-renames", *arguments)
    if output is None:
        raise UnreadableRepositoryError(f"git diff-tree failed in {repository.path}.")
    return parse_raw_diff(output)
