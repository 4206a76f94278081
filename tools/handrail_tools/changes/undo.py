"""Working out how to take ChangeSets back, from the project as it is now."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import msgspec

from handrail_tools.changes.changeset import (
    ChangeSet,
    FileChange,
    FileState,
    has_same_content,
    is_folder,
)
from handrail_tools.changes.disk import Disk
from handrail_tools.changes.git_state import is_object, is_ref_or_index, is_same_index, split_git
from handrail_tools.changes.moves import Moves
from handrail_tools.changes.outputs import is_build_output
from handrail_tools.changes.store import ChangeStore
from handrail_tools.changes.units import unit_of
from handrail_tools.contract.words import listed
from handrail_tools.errors import ToolError
from handrail_tools.workspace.lines import merge
from handrail_tools.workspace.paths import Workspace, is_protected

_MERGE_LIMIT = 8 * 1024 * 1024


class UndoPlan:
    """Changes nothing, but keeps a copy of what is there now, so that an undo can be undone."""

    def __init__(
        self, workspace: Workspace, store: ChangeStore, landed: Sequence[ChangeSet]
    ) -> None:
        self._workspace = workspace
        self._blobs = store.blobs
        self._disk = Disk(workspace, store.blobs)
        self._goal: dict[str, FileState | None] = {}
        self._times: dict[str, int] = {}
        self._touched: dict[str, FileState] = {}
        self._split: set[str] = set()
        self._move_targets: dict[str, list[str]] = defaultdict(list)
        self._left_objects: set[str] = set()
        self.conflicts: set[str] = set()
        """Units that have changed since, in a way that taking them back would lose."""
        self.tied_to_git: set[str] = set()
        """Files that are conflicts only because git cannot go back with them."""
        self.merged: set[str] = set()
        """Files that keep later edits."""
        self.notes: list[str] = []
        self.untouched: set[str] = set()
        """Units that cannot be taken back at all. The notes say why."""
        for changes in reversed(landed):
            repositories: dict[str, list[FileChange]] = defaultdict(list)
            moves = _list_file_moves(changes)
            mtimes = {source: self._get_mtime(target) for target, source in moves.items()}
            for change in self._carry_later_edits(changes, moves):
                git_folder = split_git(change.path)[0]
                if change.splits:
                    self._split.add(change.path)
                if changes.lost and change.after and not change.before:
                    self.conflicts.add(unit_of(change.path))
                if git_folder and (change.path != git_folder or _either_is_folder(change)):
                    repositories[git_folder].append(change)
                elif change.before != change.after or not change.modified:
                    self._take_back(change)
                elif is_build_output(change.path):
                    self._take_back_time(change)
            for git_folder, inside in repositories.items():
                self._take_back_repository(git_folder, inside)
            self._link_moves(moves, mtimes)
            if changes.lost:
                self.notes.append(
                    f"No copy was kept of {listed(changes.lost)}, so it cannot be restored. "
                    "New files may be what became of it."
                )
        self._protect_working_files(landed)
        self._leave_evicted()
        # A worktree that stays needs the file that leads to its repository.
        for name in list(self._goal) if self.untouched else ():
            if name.endswith("/.git") and not is_folder(self._disk.state(name)):
                self._goal[name] = self._goal[name] or self._disk.state(name)
        for name in self._disk.changes_to(self._goal)[1]:
            self._leave(name, f"{name} cannot be restored: something else is in its way.")

    def changes(self, leaving: Collection[str] = ()) -> ChangeSet:
        """The undo, without the units in `leaving`. Conflicts are overwritten unless left."""
        goal = {
            name: state
            for name, state in self._goal.items()
            if unit_of(name) not in leaving and split_git(name)[0] not in leaving
        }
        reached = self._reach(goal).changes
        touched = (
            FileChange(name, state, state)
            for name, state in self._touched.items()
            if reached and name not in self._goal
        )
        return ChangeSet(tuple(map(self._with_details, (*reached, *touched))))

    def _reach(self, goal: dict[str, FileState | None]) -> ChangeSet:
        """A renamed file that cannot get its old name back keeps its new one."""
        while True:
            changes, blocked = self._disk.changes_to(goal)
            reached = goal.keys() - blocked
            pending = [source for source in self._move_targets if source not in reached]
            stranded = set()
            for source in pending:
                for target in self._move_targets.get(source, ()):
                    if target in goal and target not in stranded:
                        stranded.add(target)
                        pending.append(target)
            if not stranded:
                return changes
            goal = {name: state for name, state in goal.items() if name not in stranded}

    def _with_details(self, change: FileChange) -> FileChange:
        name = change.path
        times = self._times.get(name, 0), self._read_mtime(name)
        return FileChange(name, change.before, change.after, *times, splits=name in self._split)

    def _read_mtime(self, name: str) -> int:
        with contextlib.suppress(OSError):
            return (self._workspace.root / name).lstat().st_mtime_ns
        return 0

    def _get_mtime(self, name: str) -> int:
        return self._times.get(name, 0) if name in self._goal else self._read_mtime(name)

    def _carry_later_edits(self, changes: ChangeSet, moves: dict[str, str]) -> list[FileChange]:
        """Return `changes` as if each renamed file had always had its current content."""
        by_path = {change.path: change for change in changes.changes}
        for target, source in moves.items():
            state, expected = self._now(target), by_path[target].after
            is_edited = state and expected and state != expected and state.kind == expected.kind
            if is_edited and self._now(source) == by_path[source].after:
                by_path[source] = msgspec.structs.replace(by_path[source], before=state)
                by_path[target] = msgspec.structs.replace(by_path[target], after=state)
                self.merged.add(source)
        return list(by_path.values())

    def _link_moves(self, moves: dict[str, str], mtimes: dict[str, int]) -> None:
        """Give both ends of each rename one mtime, so that its inverse is applied as a rename."""
        for target, source in moves.items():
            if self._goal.get(source):
                self._times[source] = mtimes[source]
                self._split.add(target)
                self._move_targets[source].append(target)
            if unit_of(source) in self.conflicts:
                self.conflicts.add(unit_of(target))  # It is the file's only name.

    def _leave_evicted(self) -> None:
        """Leave each unit that needs a content that the store no longer has."""
        names = sorted(
            name
            for name, state in self._goal.items()
            if state and state.digest and not self._blobs.contains(state.digest)
        )
        if not names:
            return
        units = set(map(unit_of, names))
        self._goal = {n: state for n, state in self._goal.items() if unit_of(n) not in units}
        if not self._disk.changes_to(self._goal)[0].changes:
            raise ToolError("Handrail no longer has its copy of these files.")
        self.untouched |= units
        self.notes.append(
            f"Handrail no longer has a copy of {listed(names)}, so it stays as it is."
        )

    def _now(self, name: str) -> FileState | None:
        return self._goal[name] if name in self._goal else self._disk.state(name)

    def _take_back(self, change: FileChange) -> None:
        name, now = change.path, self._now(change.path)
        if now == change.before or (is_folder(now) and change.before == change.after):
            return
        target = change.before
        if is_folder(now) and is_folder(change.before) and now != change.after:
            return  # It has been made again, or given a mode, by somebody else.
        is_as_created = change.before is None and has_same_content(now, change.after)
        if not (
            now == change.after or is_as_created or (is_folder(now) and is_folder(change.after))
        ):
            if merged := self._merge(change, now):
                target = merged
                self.merged.add(name)
            else:
                self.conflicts.add(unit_of(name))
        self._goal[name] = target
        self._times[name] = self._time_for(change) if target == change.before else 0

    def _take_back_time(self, change: FileChange) -> None:
        """A build tool must not take restored output for current because of a newer stamp file."""
        if change.after and self._now(change.path) == change.after:
            self._times[change.path] = change.was_modified
            self._touched[change.path] = change.after

    def _protect_working_files(self, landed: Sequence[ChangeSet]) -> None:
        """Without the stash or branch that they came from, restoring the files loses work."""
        names: set[str] = set()
        for index, changes in enumerate(landed):
            for swap in filter(_swaps_working_files, changes.real):
                git_directory, inner = split_git(swap.path)
                if git_directory in self.untouched:
                    # A dropped stash can still be applied later. A switch affects only the past.
                    affected = landed[: index + 1] if inner.endswith("HEAD") else landed
                    prefix = self._get_working_tree_prefix(git_directory)
                    paths = (change.path for other in affected for change in other.real)
                    names.update(path for path in paths if path.startswith(prefix))
        names = {name for name in names if name in self._goal and not split_git(name)[0]}
        self.tied_to_git |= names - self.conflicts
        self.conflicts.update(map(unit_of, names))

    def _get_working_tree_prefix(self, git_directory: str) -> str:
        """Return "" if its working trees may be anywhere in the project."""
        has_worktrees = (self._workspace.root / git_directory / "worktrees").is_dir()
        is_anywhere = has_worktrees or os.path.isabs(git_directory)
        return "" if is_anywhere else git_directory.removesuffix(".git")

    def _time_for(self, change: FileChange) -> int:
        """A source must look new, or its build stays stale. Old output must not look new."""
        if not (change.was_modified and change.before and change.before.kind == "file"):
            return 0
        if change.after is None or is_build_output(change.path):
            return change.was_modified
        if not (change.before.mode & 0o100 and self._blobs.contains(change.before.digest)):
            return 0
        with open(self._blobs.path(change.before.digest), "rb") as file:
            return change.was_modified if b"\0" in file.read(8192) else 0

    def _merge(self, change: FileChange, now: FileState | None) -> FileState | None:
        states = [s for s in (change.after, now, change.before) if s and s.kind == "file"]
        if len(states) < 3 or change.before == change.after:
            return None
        base, ours, theirs = states
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        if base.digest in (ours.digest, theirs.digest):
            return FileState("file", (theirs if base.digest == ours.digest else ours).digest, mode)
        if not all(self._blobs.contains(state.digest) for state in states):
            return None
        if any(self._blobs.size(state.digest) > _MERGE_LIMIT for state in states):
            return None
        contents = [self._blobs.get(state.digest) for state in states]
        merged = None if any(b"\0" in data for data in contents) else merge(*contents)
        return None if merged is None else FileState("file", self._blobs.put(merged), mode)

    def _take_back_repository(self, git_folder: str, changes: list[FileChange]) -> None:
        known = {change.path: change for change in changes}
        made = git_folder in known and not is_folder(known[git_folder].before)
        moved = {change.path for change in changes if not self._still_holds(change)}
        if made and (moved or self._has_gained_files(git_folder, known)):
            self._leave(git_folder, f"{git_folder} has been used since it was made, so it stays.")
            return
        if made:
            self._goal |= dict.fromkeys(self._everything_in(git_folder)) | {
                c.path: c.before for c in changes
            }
            return
        refs_moved = any(is_ref_or_index(split_git(name)[1]) for name in moved)
        if refs_moved:
            self._leave(
                git_folder,
                f"A branch, HEAD or the index in {git_folder} has moved or been repacked since, "
                "so git is left as it is and only files are restored.",
            )
        for change in changes:
            inner = split_git(change.path)[1]
            if is_object(inner):
                # Later commits may need any object, so they are only ever put back.
                if change.before and self._now(change.path) is None:
                    self._goal[change.path] = change.before
                self._left_objects.add(change.path)
            elif is_protected(change.path) and inner and not inner.startswith("worktrees/"):
                self._take_back(change)
            elif not refs_moved and change.path not in moved and change.before != change.after:
                self._goal[change.path] = change.before

    def _still_holds(self, change: FileChange) -> bool:
        now = self._now(change.path)
        if now in (change.after, change.before) or (is_folder(now) and is_folder(change.after)):
            return True
        other = now if change.path in self._goal else None
        return is_same_index(self._workspace, self._blobs, change.path, change.after, other)

    def _has_gained_files(self, git_folder: str, known: Collection[str]) -> bool:
        # Objects that a later step of this plan had to leave do not count as use.
        return any(
            name not in known and self._now(name) and name not in self._left_objects
            for name in self._everything_in(git_folder)
        )

    def _everything_in(self, folder: str) -> Iterator[str]:
        for child in self._disk.children(folder) if is_folder(self._disk.state(folder)) else ():
            yield child
            yield from self._everything_in(child)

    def _leave(self, name: str, text: str) -> None:
        self.untouched.add(unit_of(name))
        if text not in self.notes:
            self.notes.append(text)


def _list_file_moves(changes: ChangeSet) -> dict[str, str]:
    """Map the target of each renamed file to its source. Git's own files are judged together."""
    real = [change for change in changes.real if not split_git(change.path)[0]]
    moves, files = Moves(real), {c.path for c in real if c.after and not is_folder(c.after)}
    return {t: s for t, s in (moves.files | moves.contents).items() if t in files}


def _swaps_working_files(change: FileChange) -> bool:
    """Return whether `change` can be part of a stash operation or a switch of branch."""
    inner = split_git(change.path)[1]
    return inner.endswith(("refs/stash", "reftable/tables.list")) or (
        inner.rpartition("/")[2] == "HEAD" and "logs/" not in inner
    )


def _either_is_folder(change: FileChange) -> bool:
    return is_folder(change.before) or is_folder(change.after)
