"""Snapshots, which give a ChangeSet afterwards for whatever could not be rehearsed.

They only read the project. A repeat costs one `lstat` a path: folders that have not changed are
not listed again, and files that have not changed are not read again.
"""

import contextlib
import os
import secrets
import shutil
import stat
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct, field

from handrail_tools import system
from handrail_tools.changes.changeset import ChangeSet, FileChange, FileState, Held, state_of
from handrail_tools.changes.land import Lander
from handrail_tools.changes.limits import PATH_LIMIT, SIZE_LIMIT
from handrail_tools.changes.outputs import is_build_output
from handrail_tools.changes.units import with_guards
from handrail_tools.contract.words import byte_size
from handrail_tools.errors import ToolError, explain
from handrail_tools.workspace.ignore import IgnoreRules

FILE_SIZE_LIMIT = 1 << 30
IGNORED_PATH_LIMIT = 20_000
IGNORED_SIZE_LIMIT = 256 << 20
SPARE_SPACE = 1 << 30
SECONDS_LIMIT = 60
_ALIVE_SECONDS = 2
_WORTH_ASKING_GIT = 4 << 20

Stamp = tuple[int, int, int, int]
_UNTRUSTED: Stamp = (0, 0, 0, 0)


class Folder(Struct, array_like=True, gc=False):
    stamp: Stamp = field(name="stamp")
    mode: int = field(name="mode")
    size: int = field(name="size")
    folders: list[bytes] = field(name="folders")
    files: dict[bytes, tuple[Stamp, FileState]] = field(name="files")
    """By absolute path, as are the folders."""


Tree = dict[bytes, Folder]
SNAPSHOT_DECODER = msgspec.msgpack.Decoder(Tree)


@dataclass(frozen=True)
class Snapshot:
    tree: Tree
    skipped: frozenset[bytes]
    mark: int

    def stamp(self, path: bytes) -> Stamp:
        folder = self.tree.get(os.path.dirname(path))
        return folder.files[path][0] if folder and path in folder.files else _UNTRUSTED

    def unprotected(self, root: Path) -> list[str]:
        return sorted(Path(os.fsdecode(path)).relative_to(root).as_posix() for path in self.skipped)


class Snapshots:
    def __init__(self, lander: Lander) -> None:
        self._lander = lander
        self._file = lander.folder / "snapshot"
        self._tree: Tree = {}
        self._too_large: set[bytes] = set()
        self._lock = threading.Lock()

    def take(self, stop: threading.Event | None = None) -> Snapshot:
        """Raises ToolError, with the reason, rather than give one that is wrong."""
        try:
            with self._lock, self._lander.locked():
                return self._take(stop or threading.Event())
        except OSError as error:
            raise ToolError(explain(error)) from error

    def hold(self, latest: Snapshot) -> Held:
        """Keep the latest snapshot, though others follow it, until `release` or old age."""
        holder = self._file.with_name(f"snapshot-{secrets.token_hex(4)}")
        with contextlib.suppress(OSError):
            holder.hardlink_to(self._file)
        self.note_alive(held := Held(holder.name, latest.skipped, latest.mark))
        return held

    def release(self, held: Held) -> None:
        for file in (self._file.with_name(held.name), self._pulse(held)):
            with contextlib.suppress(OSError):
                file.unlink()

    def note_alive(self, held: Held) -> None:
        """Call this each second, so that `salvage` can tell the command's work from later work."""
        with contextlib.suppress(OSError):
            self._pulse(held).touch()

    def last_alive(self, held: Held) -> float | None:
        """None once it has been released, or cleaned away."""
        with contextlib.suppress(OSError):
            self._file.with_name(held.name).stat()
            return self._pulse(held).stat().st_mtime
        return None

    def _pulse(self, held: Held) -> Path:
        # The holder's own time is shared with every other link to that snapshot.
        return self._file.with_name(f"{held.name}.alive")

    def salvage(self, held: Held, last_alive: float) -> ChangeSet:
        """What had changed by then. Raises ToolError or OSError."""
        try:
            tree = SNAPSHOT_DECODER.decode(self._file.with_name(held.name).read_bytes())
        except msgspec.DecodeError:
            raise ToolError("its snapshot is damaged") from None
        before = Snapshot(tree, held.skipped, held.mark)
        return self.changes_since(before, last_alive + _ALIVE_SECONDS)[0]

    def changes_since(
        self, before: Snapshot, until: float | None = None
    ) -> tuple[ChangeSet, list[str]]:
        """What has changed, but for Handrail's own landings, and what could not be followed."""
        after, workspace = self.take(), self._lander.workspace
        skipped = before.skipped | after.skipped
        old, new = (dict(_differing(a, b, skipped)) for a, b in ((before, after), (after, before)))
        names = {workspace.name(Path(os.fsdecode(path))): path for path in old.keys() | new.keys()}
        landings = [c for each in self._lander.list_applied(before.mark) for c in each.real]
        landed, replaced = (
            {c.path: c.after for c in landings},
            {c.path: c.before for c in landings[::-1]},
        )
        changes = []
        for name, path in sorted(names.items()):
            then, now = before.stamp(path), after.stamp(path)
            states = landed.get(name, old.get(path)), new.get(path)
            if until is not None and name in replaced:
                # The landing came after the call, and found what the call had left.
                states = old.get(path), replaced[name]
            elif until is not None and states[1] and _is_later_work(path, before, after, until):
                continue
            is_touched = then[0] != now[0] and name not in landed and is_build_output(name)
            if (states[0] != states[1] or is_touched) and name != ".":
                changes.append(FileChange(name, *states, now[0], then[0], splits=then[3] != now[3]))
        lost = (os.fsdecode(path) for path in sorted(before.skipped) if not os.path.lexists(path))
        found = ChangeSet(tuple(changes), tuple(workspace.name(Path(path)) for path in lost))
        guarded = with_guards(found, workspace, self._lander.store.blobs)
        return guarded, Snapshot({}, skipped, 0).unprotected(workspace.root)

    def _take(self, stop: threading.Event) -> Snapshot:
        # The file is what keeps the blobs from being cleaned away, so without it none is trusted.
        if not self._file.exists():
            self._tree = {}
        elif not self._tree:
            with contextlib.suppress(msgspec.DecodeError):
                self._tree = SNAPSHOT_DECODER.decode(self._file.read_bytes())
        scan = _Scan(self._lander, self._tree, self._too_large, stop)
        try:
            tree = scan.run()
        except _OverBudgetError:
            # An ignored folder that was small when first kept may have grown since.
            scan = _Scan(self._lander, self._tree, self._too_large, stop)
            try:
                tree = scan.run(recheck_ignored=True)
            except _OverBudgetError:
                limits = f"{PATH_LIMIT:,} files or {byte_size(SIZE_LIMIT)}"
                raise ToolError(f"the project has over {limits}") from None
        if scan.changed or tree.keys() != self._tree.keys():
            (temporary := self._file.with_suffix(".new")).write_bytes(msgspec.msgpack.encode(tree))
            temporary.replace(self._file)
        else:
            self._file.touch()
        self._tree = tree
        return Snapshot(tree, frozenset(scan.skipped), self._lander.applied.get_offset())


class _OverBudgetError(Exception):
    pass


class _Scan:
    """Measures everything before it copies anything, so a limit is met before the disk fills."""

    def __init__(
        self, lander: Lander, known: Tree, too_large: set[bytes], stop: threading.Event
    ) -> None:
        self._stop = stop
        self._lander = lander
        self._known = known
        self._too_large = too_large
        self._own_data = os.fsencode(lander.store.folder)
        self._apart = {self._own_data, *map(os.fsencode, lander.workspace.apart)}
        self._rules = IgnoreRules()
        self._deadline = time.monotonic() + SECONDS_LIMIT
        self._started = time.time_ns()
        self._tree: Tree = {}
        self._unread: list[tuple[bytes, bytes, os.stat_result]] = []
        self._paths = self._size = 0
        self._recheck_ignored = False
        self.skipped: set[bytes] = set()
        self.changed = False

    def run(self, *, recheck_ignored: bool = False) -> Tree:
        self._recheck_ignored = recheck_ignored
        ignored: list[bytes] = []
        self._walk(os.fsencode(self._lander.workspace.root), PATH_LIMIT, SIZE_LIMIT, ignored)
        limits_with_ignored = self._paths + IGNORED_PATH_LIMIT, self._size + IGNORED_SIZE_LIMIT
        for top in sorted(ignored):
            self._walk_ignored(top, *limits_with_ignored)
        needed = sum(status.st_size for *_, status in self._unread)
        if needed and shutil.disk_usage(self._own_data).free < needed + SPARE_SPACE:
            raise ToolError("the disk is too full to keep a copy")
        for folder, path, status in self._unread:
            self._read(self._tree[folder], path, status)
        return self._tree

    def _walk_ignored(self, top: bytes, paths: int, size: int) -> None:
        tree, self._tree = self._tree, {}
        totals, unread = (self._paths, self._size), len(self._unread)
        try:
            if top in self._too_large:
                raise _OverBudgetError
            self._walk(top, paths, size, None)
            tree |= self._tree
        except _OverBudgetError:
            self._too_large.add(top)
            self.skipped.add(top)
            self._paths, self._size = totals
            del self._unread[unread:]
        self._tree = tree

    def _walk(self, top: bytes, paths: int, size: int, ignored: list[bytes] | None) -> None:
        waiting = [top]
        while waiting:
            path = waiting.pop()
            try:
                folder = self._tree[path] = self._visit(path)
            except FileNotFoundError, NotADirectoryError:
                continue
            except PermissionError:
                self.skipped.add(path)
                continue
            self._paths += 1 + len(folder.files)
            self._size += folder.size
            if self._paths > paths or self._size > size:
                raise _OverBudgetError
            self._check_time()
            for child in folder.folders:
                if child not in self._apart:
                    is_ignored = ignored is not None and self._is_ignored_folder(child)
                    (ignored if is_ignored and ignored is not None else waiting).append(child)

    def _is_ignored_folder(self, path: bytes) -> bool:
        # A folder that is already kept stays kept, which spares a repeat from reading any rules.
        if (path in self._known and not self._recheck_ignored) or b"/.git/" in path.replace(
            b"\\", b"/"
        ) + b"/":
            return False
        return self._rules.is_inside_ignored(Path(os.fsdecode(path)))

    def _visit(self, path: bytes) -> Folder:
        lstat, known = os.lstat, self._known.get(path)
        status = lstat(path)
        if known is not None and known.stamp == _stamp(status):
            # Git never rewrites an object, so an unchanged folder of them needs no closer look.
            if path[-16:-2].replace(b"\\", b"/") == b"/.git/objects/":
                return known
            with contextlib.suppress(FileNotFoundError):
                for file, (stamp, _) in known.files.items():
                    s = lstat(file)
                    if stamp != (s.st_mtime_ns, s.st_ctime_ns, s.st_size, s.st_ino):
                        break
                else:
                    return known
        self.changed = True
        mode = system.permission_bits(status.st_mode, folder=True)
        folder = Folder(self._trusted(status), mode, 0, [], {})
        for name in os.listdir(path):
            with contextlib.suppress(FileNotFoundError):
                self._add(folder, path, os.path.join(path, name), known)
        return folder

    def _add(self, folder: Folder, parent: bytes, path: bytes, known: Folder | None) -> None:
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            folder.folders.append(path)
        elif known and path in known.files and known.files[path][0] == _stamp(status):
            folder.files[path] = known.files[path]
            folder.size += status.st_size
        elif status.st_size > _WORTH_ASKING_GIT and status.st_size > self._limit_for(path):
            self._skip(folder, path)
        else:
            folder.files[path] = _UNTRUSTED, FileState("file")
            folder.size += status.st_size
            self._unread.append((parent, path, status))

    def _limit_for(self, path: bytes) -> int:
        file = Path(os.fsdecode(path))
        ignored = ".git" not in file.parts and self._rules.ignores(file, is_folder=False)
        return IGNORED_SIZE_LIMIT if ignored else FILE_SIZE_LIMIT

    def _read(self, folder: Folder, path: bytes, status: os.stat_result) -> None:
        self._check_time()
        del folder.files[path]
        try:
            if state := state_of(path, self._lander.store.blobs):
                folder.files[path] = self._trusted(status), state
        except PermissionError, FileNotFoundError:
            self._skip(folder, path)

    def _skip(self, folder: Folder, path: bytes) -> None:
        folder.stamp = _UNTRUSTED  # So that the next scan finds it, and names it, again.
        self.skipped.add(path)

    def _trusted(self, status: os.stat_result) -> Stamp:
        """A second write within the same tick of the file system's clock would leave no trace."""
        latest = max(status.st_mtime_ns, status.st_ctime_ns)
        tick = 20_000_000 if latest % 10_000_000 else 2_000_000_000
        settled = abs(self._started - latest) > tick
        return _stamp(status) if settled else (status.st_mtime_ns, 0, 0, status.st_ino)

    def _check_time(self) -> None:
        if self._stop.is_set() or time.monotonic() > self._deadline:
            raise ToolError(f"copying the project takes over {SECONDS_LIMIT} s")


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _is_later_work(path: bytes, before: Snapshot, after: Snapshot, until: float) -> bool:
    """A folder that is moved here gets a new time, but the files in it do not."""
    while os.lstat(path).st_ctime <= until:
        path = os.path.dirname(path)
        old, new = before.tree.get(path), after.tree.get(path)
        if new is None or (old is not None and old.stamp[3] == new.stamp[3]):
            return False
    return True


def _differing(
    one: Snapshot, other: Snapshot, skipped: frozenset[bytes]
) -> Iterator[tuple[bytes, FileState]]:
    """The states in `one`, for the folders that it does not share with `other`."""
    inside = tuple(os.path.join(path, b"") for path in skipped)
    for path, folder in one.tree.items():
        if other.tree.get(path) is not folder and not os.path.join(path, b"").startswith(inside):
            yield path, FileState("folder", mode=folder.mode)
            yield from ((f, state) for f, (_, state) in folder.files.items() if f not in skipped)
