"""The names in each of a project's directories, brought up to date before every command.

An overlay records what a command wrote, but not what it saw. The listings show that, and they
locate the secrets files. A refresh costs one `lstat` for each directory that is not watched.
"""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from handrail_tools.changes.git_state import is_object, split_git
from handrail_tools.changes.transaction.context import get_status
from handrail_tools.changes.validation import Baseline
from handrail_tools.errors import ToolError
from handrail_tools.sandbox.directory_watcher import DirectoryWatcher
from handrail_tools.workspace.git_credentials import GIT_CONFIG_NAMES
from handrail_tools.workspace.paths import Workspace, is_secret

# Installed packages are huge, and their .pem files are public certificates that they need.
_PACKAGE_DIRECTORIES = ("node_modules", "site-packages")
_TIMEOUT_SECONDS = 60


class Listing(NamedTuple):
    ctime: int
    """0 if it was too recent for a later change to be told apart."""
    inode: int
    mode: int
    names: str
    """Joined by NUL, which takes a tenth of the memory of a set."""
    subdirectories: tuple[str, ...]
    """The paths of those that are listed too."""
    secret_files: tuple[str, ...]
    git_configs: tuple[str, ...]


class DirectoryIndex:
    def __init__(self, roots: Sequence[Path], excluded: Sequence[Path]) -> None:
        self._roots = list(map(str, roots))
        self._excluded = set(map(str, excluded))
        self._listings: dict[str, Listing] = {}
        self._watcher = DirectoryWatcher(self._roots)
        self._is_interrupted = False
        self._lock = threading.Lock()

    def prefetch(self) -> None:
        def refresh_quietly() -> None:
            with contextlib.suppress(ToolError):
                self.refresh()

        threading.Thread(target=refresh_quietly, daemon=True).start()

    def refresh(self) -> Mapping[str, Listing]:
        """Return the current listing of each directory, by absolute path."""
        with self._lock:
            deadline = time.monotonic() + _TIMEOUT_SECONDS
            previous, changed = self._listings, self._watcher.read_changed()
            unverified = changed | (previous.keys() - self._watcher.watched) | set(self._roots)
            if self._is_interrupted:
                unverified.update(previous)  # The last refresh consumed events, then failed.
            self._is_interrupted = True
            listings = {}
            pending = self._roots.copy()
            for path in pending:
                listing = previous.get(path)
                if listing is None or path in unverified:
                    if time.monotonic() > deadline:
                        raise ToolError(
                            f"Listing the project took over {_TIMEOUT_SECONDS} s. Use direct."
                        )
                    current = self._verify_listing(path, listing)
                    if current is None:
                        continue
                    if current is not listing:
                        unverified.update(current.subdirectories)  # One may have been replaced.
                    listing = current
                listings[path] = listing
                pending += listing.subdirectories
            self._listings = listings
            self._is_interrupted = False
            return listings

    def _verify_listing(self, path: str, listing: Listing | None) -> Listing | None:
        """Return `listing` if it is current, or else a new one. None means unreadable or absent."""
        try:
            status = os.lstat(path)
            if listing and (listing.ctime, listing.inode) == (status.st_ctime_ns, status.st_ino):
                return listing
            self._watcher.watch(path)
            return self._scan_directory(path, os.lstat(path))
        except OSError:
            return None

    def _scan_directory(self, path: str, status: os.stat_result) -> Listing:
        # A second change within one tick of the file system's clock would leave the same ctime.
        tick = 20_000_000 if status.st_ctime_ns % 10_000_000 else 2_000_000_000
        ctime = status.st_ctime_ns if abs(time.time_ns() - status.st_ctime_ns) > tick else 0
        with os.scandir(path) as scan:
            entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in scan}
        git_directory, inner = split_git(path)
        is_leaf = path not in self._roots and (
            os.path.basename(path) in _PACKAGE_DIRECTORIES or is_object(inner)
        )
        subdirectories, secret_files = [], []
        prefix = "/".join(path.split("/")[-2:]) + "/"  # As much as `is_secret` needs.
        for name, is_directory in () if is_leaf else entries.items():
            if is_directory and f"{path}/{name}" not in self._excluded:
                subdirectories.append(f"{path}/{name}")
            elif not (is_directory or git_directory) and is_secret(prefix + name):
                secret_files.append(f"{path}/{name}")
        configs = (f"{path}/{name}" for name in GIT_CONFIG_NAMES if name in entries)
        return Listing(
            ctime=ctime,
            inode=status.st_ino,
            mode=status.st_mode,
            names="\0".join(entries),
            subdirectories=tuple(subdirectories),
            secret_files=tuple(secret_files),
            git_configs=tuple(configs) if "HEAD" in entries else (),
        )


class ListingBaseline(Baseline):
    """A file is unchanged if it was listed and its ctime precedes the command."""

    def __init__(self, workspace: Workspace, listings: Mapping[str, Listing]) -> None:
        super().__init__(workspace)
        self.listings = listings
        self.start_time = 0
        """By the file system's clock, in nanoseconds."""
        self._names: dict[str, set[str]] = {}

    def is_unchanged(self, name: str, status: os.stat_result | None, *, is_removed: bool) -> bool:
        if is_object(split_git(name)[1]):
            return True  # Its name determines its content.
        path = os.path.join(self.workspace.root, name)
        directory, base_name = os.path.split(path)
        if listing := self.listings.get(path):
            return status is not None and (status.st_ino, status.st_mode) == listing[1:3]
        if directory in self.listings:
            if (base_name in self.get_names(directory)) != (status is not None):
                return False
            return status is None or status.st_ctime_ns <= self.start_time
        if status and stat.S_ISDIR(status.st_mode) and self._is_above_listings(path):
            return True
        # In an unlisted directory, only its ctime can show that an entry was removed.
        status = status or get_status(directory)
        return status is None or status.st_ctime_ns <= self.start_time

    def get_names(self, directory: str) -> set[str]:
        """Return the entries that `directory` had, if it was listed."""
        if directory not in self._names:
            listing = self.listings.get(directory)
            self._names[directory] = set(listing.names.split("\0")) - {""} if listing else set()
        return self._names[directory]

    def _is_above_listings(self, path: str) -> bool:
        return not any(str(ancestor) in self.listings for ancestor in Path(path).parents)
