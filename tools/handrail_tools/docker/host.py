"""The files of the project that a volume gets."""

import os
import stat
import time
from collections.abc import Container, Iterable
from typing import NamedTuple

from handrail_tools.changes.limits import LIMITS, PATH_LIMIT, SIZE_LIMIT
from handrail_tools.changes.outputs import is_cache
from handrail_tools.changes.validation import Baseline
from handrail_tools.errors import ToolError
from handrail_tools.sandbox.uncommitted_secrets import SecretClassifier
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.paths import Workspace, is_secret


class Stamp(NamedTuple):
    mode: int
    size: int
    modified: int
    changed: int
    inode: int

    @property
    def essence(self) -> tuple[int, ...]:
        """A folder's times move with its contents, which are compared one by one."""
        return (self.mode,) if stat.S_ISDIR(self.mode) else self


def stamp_of(path: str) -> Stamp | None:
    try:
        return _build_stamp(os.lstat(path))
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return None


def _build_stamp(s: os.stat_result) -> Stamp:
    return Stamp(s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)


class HostFiles(Baseline):
    """Making one walks the project, so do it in a thread."""

    def __init__(
        self,
        workspace: Workspace,
        private: Iterable[str],
        *,
        secrets: bool,
        known_digests: Container[str] = (),
    ) -> None:
        super().__init__(workspace)
        self.rules = IgnoreRules(workspace.root)
        self.stamps: dict[str, Stamp] = {}
        """Each folder comes before its contents."""
        self.ignored: set[str] = set()
        self.unreadable: list[str] = []
        self._top = os.path.join(workspace.root, "")
        found = self._walk({workspace.name(workspace.resolve(folder)) for folder in private})
        self.hidden: tuple[str, ...] = ()
        if found and not secrets:
            files = [workspace.root / name for name in found]
            uncommitted = SecretClassifier().classify([], files, known_digests).files
            self.hidden = tuple(sorted(map(workspace.name, uncommitted)))
        for name in self.hidden:
            del self.stamps[name]

    def is_unchanged(self, name: str, status: os.stat_result | None, *, is_removed: bool) -> bool:
        copied = self.stamps.get(name)
        if copied is None or status is None:
            return copied is None and status is None
        if stat.S_ISDIR(copied.mode) and not is_removed:
            return (copied.mode, copied.inode) == (status.st_mode, status.st_ino)
        return copied == _build_stamp(status)

    def is_excluded(self, name: str) -> bool:
        return name not in self.stamps

    def path(self, name: str) -> str:
        return self._top + name

    def readable(self, names: list[str]) -> list[str]:
        """Leaves the rest out from here on."""
        for name in names:
            if not (stat.S_ISLNK(self.stamps[name].mode) or os.access(self.path(name), os.R_OK)):
                self.unreadable.append(name)
                del self.stamps[name]
        return [name for name in names if name in self.stamps]

    def wait_for_the_clock(self, names: list[str]) -> None:
        """A second write within one tick of the file system's clock would leave no trace."""
        latest = max(max(self.stamps[name].changed, self.stamps[name].modified) for name in names)
        tick = 20_000_000 if latest % 10_000_000 else 2_000_000_000
        if 0 <= (age := time.time_ns() - latest) < tick:
            time.sleep((tick - age) / 1e9)

    def _walk(self, private: set[str]) -> list[str]:
        """Gives the secrets files, which count even if git ignores them."""
        secrets, size = [], 0

        def enters(name: str) -> bool:
            is_virtualenv = "env" in name and os.path.exists(f"{self._top}{name}/pyvenv.cfg")
            return not (is_cache(name) or is_virtualenv or name in private)

        for name, is_folder, ignored in self.rules.walk(enters):
            secret = not is_folder and is_secret(name)
            if ignored and not secret:
                self.ignored.add(name)
                continue
            if (stamp := stamp_of(self._top + name)) is None:
                continue
            if stat.S_IFMT(stamp.mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                self.stamps[name] = stamp
                secrets += [name] * secret
                size += stamp.size
            if size > SIZE_LIMIT or len(self.stamps) > PATH_LIMIT:
                raise ToolError(
                    f"The project has over {LIMITS} that git does not ignore, which is more than "
                    "Handrail copies to a volume. Ignore the bulk of it, or use direct."
                )
        return secrets
