"""Turning a ChangeSet into steps."""

import os
import re
import stat
from collections.abc import Iterator

from handrail_tools.changes.changeset import ChangeSet, FileChange, FileState, is_folder, parent_of
from handrail_tools.changes.disk import Disk
from handrail_tools.changes.moves import Moves, iterate_ancestors
from handrail_tools.changes.transaction import in_place
from handrail_tools.changes.transaction.context import FileInUseError, StepContext
from handrail_tools.changes.transaction.staging import StagingArea, stage_entry, stage_identity
from handrail_tools.changes.transaction.steps import (
    AnyStep,
    Create,
    MoveIn,
    MoveOut,
    Overwrite,
    Remove,
    Rename,
    Replace,
    SetMode,
    SetTime,
)
from handrail_tools.errors import ToolError
from handrail_tools.workspace.spelling import fold_name

# Here a file's other hard links are in some tool's store, which must not change with it.
_SHARED_WITH_A_STORE = re.compile(r"(?:^|/)(?:node_modules|site-packages|target|\.git)/")


class Planner:
    """Construction only reads the disk. `stage_steps` writes to the staging directories."""

    def __init__(
        self, changes: ChangeSet, disk: Disk, context: StepContext, data_directory: str
    ) -> None:
        self._context = context
        self._changes = {change.path: change for change in changes.changes}
        real = sorted(changes.real, key=lambda change: change.path)
        unstable = (c.path for c in real if is_folder(c.before) != is_folder(c.after))
        self.area = StagingArea(context.get_path(""), set(map(context.get_path, unstable)))
        moves = Moves(real)
        self._moves = self._select_possible(moves.directories | moves.files)
        self._sources = set(self._moves.values())
        carried = {
            target: source
            for target, source in moves.contents.items()
            if not self._moves.keys().isdisjoint(iterate_ancestors(target))
        }
        implied = {*carried, *carried.values()}
        self._explicit = [change for change in real if change.path not in implied]
        self._require_no_writers(moves.ambiguous_sources, carried)
        self._created_keys = {fold_name(c.path) for c in self._explicit if self._is_created(c)}
        self._removal_slots = {
            change.path: self.area.assign_slot(context.get_path(change.path))
            for change in self._explicit
            if self._is_vacated(change)
            if change.path not in self._sources or self._is_obstructing(change.path)
        }
        self._content_slots = {
            change.path: self._assign_content_slot(change, data_directory)
            for change in self._explicit
            if self._needs_content(change)
        }
        self.unlocks = list(self._plan_unlocks(disk))
        """They run before staging."""
        self.finalizers: list[AnyStep] = [
            *self._plan_times(self._moves | carried),
            *self._plan_locks(),
        ]
        """They run after the commit."""

    def stage_steps(self) -> list[AnyStep]:
        """Return the steps in order: additions, replacements, then removals, where possible.

        So in a repository, an object exists for as long as a ref or a pack index refers to it.
        """
        obstructing: list[AnyStep] = []
        removals: list[AnyStep] = []
        for change in reversed(self._explicit):
            if change.path in self._removal_slots:
                is_early = self._is_obstructing(change.path)
                (obstructing if is_early else removals).append(self._plan_removal(change))
        additions: list[AnyStep] = []
        replacements: list[AnyStep] = []
        overwrites: list[AnyStep] = []
        for change in self._explicit:
            if change.after is None or change.after.kind == "socket":
                continue
            if self._is_created(change):
                additions += self._stage_addition(change, change.after)
                continue
            assert change.before is not None
            steps = self._stage_update(change, change.before, change.after)
            is_in_place = any(isinstance(step, Overwrite) for step in steps)
            (overwrites if is_in_place else replacements).extend(steps)
        # A write in place cannot always be reverted, so it follows every step that can fail.
        return [*obstructing, *additions, *replacements, *removals, *overwrites]

    def _select_possible(self, moves: dict[str, str]) -> dict[str, str]:
        get_path = self._context.get_path
        return {t: s for t, s in moves.items() if self.area.can_rename(get_path(s), get_path(t))}

    def _require_no_writers(self, ambiguous_sources: set[str], carried: dict[str, str]) -> None:
        """Equal sources may be paired with the wrong targets, which would misdirect a writer."""
        for name in (*self._sources, *carried.values()) if ambiguous_sources else ():
            is_ambiguous = not ambiguous_sources.isdisjoint([name, *iterate_ancestors(name)])
            if is_ambiguous and self._context.is_open_for_writing(self._context.get_path(name)):
                raise ToolError(
                    f"{name} is open for writing, and cannot be told apart from another file "
                    "that is renamed with it. Rename them in separate commands."
                )

    def _is_obstructing(self, name: str) -> bool:
        """Return whether a new entry needs the name, or that of an ancestor."""
        return not self._created_keys.isdisjoint(map(fold_name, [name, *iterate_ancestors(name)]))

    def _is_vacated(self, change: FileChange) -> bool:
        """Return whether the entry at this path leaves it by a step of its own."""
        if change.before is None:
            return False
        is_moved = change.path in self._sources or change.path in self._moves
        return is_moved or change.after is None or change.after.kind != change.before.kind

    def _is_created(self, change: FileChange) -> bool:
        return change.after is not None and (change.before is None or self._is_vacated(change))

    def _needs_content(self, change: FileChange) -> bool:
        if change.after is None or change.path in self._moves:
            return False
        if change.before is None or self._is_created(change):
            return True
        if change.after.digest != change.before.digest:
            return True
        is_file = change.after.kind == "file"
        return is_file and change.splits and self._count_links(change.path) > 1

    def _assign_content_slot(self, change: FileChange, data_directory: str) -> str:
        path = self._context.get_path(change.path)
        is_update = not self._is_created(change)
        if is_update and _is_file(change.after) and not _can_modify(os.path.dirname(path)):
            return self.area.assign_slot_in(data_directory)  # It is written in place.
        return self.area.assign_slot(path)

    def _plan_removal(self, change: FileChange) -> AnyStep:
        assert change.before is not None
        name, slot = change.path, self._removal_slots[change.path]
        if name in self._sources:
            return MoveOut(name, slot)
        path = self._context.get_path(name)
        if self._context.is_open_for_writing(path):
            raise FileInUseError(name, path)
        return Remove(name, slot, change.before)

    def _stage_addition(self, change: FileChange, after: FileState) -> list[AnyStep]:
        name, context = change.path, self._context
        if source := self._moves.get(name):
            inode = os.lstat(context.get_path(source)).st_ino
            slot = self._removal_slots.get(source, "")
            steps: list[AnyStep] = [(MoveIn if slot else Rename)(name, slot, source, inode)]
            moved = self._changes[source].before
            if moved is not None and moved.mode != after.mode:
                steps.append(SetMode(name, "", moved.mode, after.mode))
            return steps
        slot = self._content_slots[name]
        return [Create(name, slot, *stage_entry(slot, after, change.modified, context.blobs))]

    def _stage_update(
        self, change: FileChange, before: FileState, after: FileState
    ) -> list[AnyStep]:
        name, context = change.path, self._context
        if name not in self._content_slots:
            extra = stat.S_IRWXU if is_folder(after) else 0
            return [SetMode(name, "", before.mode | extra, after.mode | extra)]
        path, slot = context.get_path(name), self._content_slots[name]
        if after.kind == "file":
            is_open = context.is_open_for_writing(path)
            splits = change.splits or _SHARED_WITH_A_STORE.search(name)
            is_linked = self._count_links(name) > 1 and not splits
            is_replaceable = stage_identity(path, slot) and _can_modify(os.path.dirname(path))
            if is_open or is_linked or not is_replaceable:
                return list(self._plan_overwrite(name, before, after, is_open=is_open))
        return [
            Replace(name, slot, before, *stage_entry(slot, after, change.modified, context.blobs))
        ]

    def _plan_overwrite(
        self, name: str, before: FileState, after: FileState, *, is_open: bool
    ) -> Iterator[AnyStep]:
        blobs, path = self._context.blobs, self._context.get_path(name)
        for state in (before, after):
            blobs.copy_to(state.digest, None)
        is_append = in_place.is_append(blobs.path(before.digest), blobs.path(after.digest))
        if is_open and not is_append:
            raise FileInUseError(name, path)
        mode = before.mode
        if not os.access(path, os.W_OK):
            mode |= stat.S_IWUSR if os.name == "posix" else 0o222
            yield SetMode(name, "", before.mode, mode)
        yield Overwrite(name, self._content_slots[name], before, after, is_append)
        if mode != after.mode:
            yield SetMode(name, "", mode, after.mode)

    def _plan_unlocks(self, disk: Disk) -> Iterator[SetMode]:
        """Make writable each read-only directory whose entries, or whose own entry, change."""
        names = {name for c in self._explicit for name in (c.path, parent_of(c.path))}
        for name in sorted(names - {""}):
            state = disk.state(name)
            if state and _is_locked(state) and _is_owned(self._context.get_path(name)):
                yield SetMode(name, "", state.mode, state.mode | stat.S_IRWXU)

    def _plan_locks(self) -> Iterator[SetMode]:
        modes = {step.name: step.before for step in self.unlocks if step.name not in self._changes}
        for change in self._changes.values():
            if change.after and _is_locked(change.after):
                modes[change.path] = change.after.mode
        for name in sorted(modes, reverse=True):
            yield SetMode(name, "", modes[name] | stat.S_IRWXU, modes[name])

    def _plan_times(self, moves: dict[str, str]) -> Iterator[SetTime]:
        """Set the mtime of each file that keeps its inode and content."""
        for change in self._changes.values():
            is_written = change.path in self._content_slots
            old_mtime = self._changes[moves.get(change.path, change.path)].was_modified
            if _is_file(change.after) and not is_written and change.modified not in (0, old_mtime):
                yield SetTime(change.path, "", old_mtime, change.modified)

    def _count_links(self, name: str) -> int:
        return os.lstat(self._context.get_path(name)).st_nlink


def _is_file(state: FileState | None) -> bool:
    return state is not None and state.kind == "file"


def _is_locked(state: FileState) -> bool:
    """Return whether even a directory's owner must change its mode to change its entries."""
    return is_folder(state) and state.mode & stat.S_IRWXU != stat.S_IRWXU


def _is_owned(path: str) -> bool:
    return not hasattr(os, "geteuid") or os.geteuid() in (0, os.lstat(path).st_uid)


def _can_modify(directory: str) -> bool:
    return os.access(directory, os.W_OK) or _is_owned(directory)
