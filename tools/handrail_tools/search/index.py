"""Which folders a search can skip, because they held no match and have not changed since.

It only ever shortens ripgrep's own walk of the real files, so it decides no result by itself.
"""

import asyncio
import contextlib
import os
import re
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from handrail_tools.errors import ToolError
from handrail_tools.search import shards
from handrail_tools.search.exclusions import build_ignored_lines
from handrail_tools.search.ripgrep import Found, Search, prepare_search, ripgrep
from handrail_tools.search.stamps import Folder, stamp_of, times_in
from handrail_tools.search.tree import Tree, TreeCache

SLOW_SECONDS = 0.025
_UPDATING_SECONDS = 60
# `os.fsencode` would take a tenth of a search's time.
_PATH_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
# These can tell where a file starts or ends, which a shard does not show.
_SEES_EDGES = re.compile(r"\\[Az]|\(\?[a-zA-Z]*-")


@dataclass
class _Survey:
    """One scan, and which of its directories still equal their copies in the index."""

    search: Search
    folders: dict[str, Folder]
    unchanged: set[str] = field(default_factory=set)
    is_stale: bool = False


class SearchIndex:
    def __init__(self, root: Path, place: Path) -> None:
        self._root, self._place = root, place
        self._top = os.fsencode(root) + b"/"
        self._folders: dict[bytes, Folder] = {}
        self._loaded = 0
        self._latest: _Survey | None = None
        """For the root directory."""
        self._updated_at = -float(_UPDATING_SECONDS)
        self.trees = TreeCache()
        self.updating: threading.Thread | None = None

    async def run(
        self, target: Path, matching: Sequence[str], rest: Sequence[str]
    ) -> tuple[Search, Found]:
        """Scan and search `target`. `matching` are the arguments that select the lines."""
        arguments = [*matching, *rest]
        if (stamp := _identity(self._place / "folders")) != self._loaded:
            self._folders, self._loaded = await asyncio.to_thread(shards.load, self._place), stamp
            self._latest = None
        is_indexed = target.is_relative_to(self._root)
        found, is_stale = None, not self._folders
        scanning = asyncio.create_task(prepare_search(target, self.trees))
        try:
            if is_indexed and self._folders and not _SEES_EDGES.search(" ".join(matching)):
                found, is_stale = await self._run_pruned(target, scanning, matching, arguments)
            search = await scanning
        finally:
            scanning.cancel()
        if found is None:
            found = await search.run(arguments)
        if is_indexed and is_stale and not search.sees_all and found.seconds > SLOW_SECONDS:
            self._update_soon()
        return search, found

    async def _run_pruned(
        self,
        target: Path,
        scanning: asyncio.Task[Search],
        matching: Sequence[str],
        arguments: Sequence[str],
    ) -> tuple[Found | None, bool]:
        """Return the result, or None if the index would not help, and whether it is stale."""
        indexed, is_abandoned = self._folders, threading.Event()

        async def start_survey() -> _Survey:
            search = await asyncio.shield(scanning)
            return _Survey(
                search, {} if search.sees_all else self._match_folders(search.tree, indexed)
            )

        async def take_survey() -> _Survey:
            return await asyncio.to_thread(_complete_survey, await start_survey(), is_abandoned)

        async def run_skipping(survey: _Survey) -> Found:
            without_match = {p for p in survey.unchanged if survey.folders[p].shard in clean}
            return await survey.search.run(arguments, _skippable(survey.search.tree, without_match))

        surveying = asyncio.create_task(take_survey())
        try:
            # A survey mostly finds what the last did, so the search need not wait for it.
            latest = self._latest if target == self._root else None
            folders = (latest or await start_survey()).folders
            names = {folder.shard for folder in folders.values()}
            if not (names and (clean := await self._shards_without(matching, names))):
                return None, False
            found = await run_skipping(latest) if latest else None
            survey = await asyncio.shield(surveying)
            if target == self._root and indexed is self._folders:
                self._latest = survey
            if found is None or latest is None or not _skips_no_more(latest, survey):
                found = await run_skipping(survey)
            return found, survey.is_stale
        finally:
            is_abandoned.set()
            surveying.cancel()
            await asyncio.gather(surveying, return_exceptions=True)

    def _match_folders(self, tree: Tree, indexed: dict[bytes, Folder]) -> dict[str, Folder]:
        """Return the index's entry for each directory of `tree` that has one."""
        prefix = (os.fsencode(tree.top) + b"/").removeprefix(self._top)
        entries = {
            path: indexed.get(prefix + path.encode(*_PATH_CODEC)) for path in tree.directories
        }
        return {path: folder for path, folder in entries.items() if folder}

    async def _shards_without(self, matching: Sequence[str], names: set[str]) -> set[str]:
        """Empty if so many match that nothing would be gained."""
        counting = "--count", "--include-zero", "--max-count=1", "--with-filename"
        arguments = [*counting, "--text", "--encoding=none", "--no-ignore", "--mmap", *matching]
        arguments.append(f"--threads={max((os.cpu_count() or 2) - 1, 1)}")  # One is surveying.
        try:
            found = await ripgrep([*arguments, "--", *(names - {""})], self._place / "shards")
        except OSError:
            return set()
        clean = set(re.findall(r"(?m)^(\w+)\x000\r?$", found.output.decode()))
        return clean if 3 * len(clean) > len(names) else set()

    def _update_soon(self) -> None:
        def update() -> None:
            lock = FileLock(self._place.with_suffix(".lock"), timeout=0)
            # As Python exits, it refuses new threads with a RuntimeError.
            with contextlib.suppress(Timeout, OSError, ToolError, RuntimeError), lock:
                shards.update(self._root, self._place)

        if time.monotonic() - self._updated_at >= _UPDATING_SECONDS:
            self._updated_at = time.monotonic()
            self.updating = threading.Thread(target=update, daemon=True)
            self.updating.start()


def _identity(file: Path) -> int:
    try:
        return stamp_of(file.stat())
    except OSError:
        return 0


def _complete_survey(survey: _Survey, is_abandoned: threading.Event) -> _Survey:
    tree = survey.search.tree
    top = os.path.join(tree.top, "")
    for path, folder in survey.folders.items():
        if is_abandoned.is_set():
            break
        directory = tree.directories[path]
        # A new ignore rule or a newly tracked file changes the list, but no time in the folder.
        if folder.files != directory.joined_files.encode(*_PATH_CODEC):
            continue
        try:
            times = (
                times_in((top + path).encode(*_PATH_CODEC), folder.files) if folder.files else ()
            )
        except OSError:
            continue
        if hash((directory.signature, times)) == folder.stamp:
            survey.unchanged.add(path)
    survey.is_stale = len(survey.unchanged) < len(tree.directories)
    return survey


def _skips_no_more(earlier: _Survey, current: _Survey) -> bool:
    """Return whether a search based on `earlier` covered all that one based on `current` would."""
    if not earlier.unchanged <= current.unchanged:
        return False
    return build_ignored_lines(earlier.search.tree) == build_ignored_lines(current.search.tree)


def _skippable(tree: Tree, without_match: set[str]) -> list[str]:
    """Return each largest subtree whose directories are all in `without_match`."""
    subtrees: set[str] = set()
    for path, directory in reversed(tree.directories.items()):
        if path and path in without_match:
            children = [f"{path}{name}/" for name in directory.subdirectories]
            if subtrees.issuperset(children):
                subtrees.difference_update(children)
                subtrees.add(path)
    return [path.removesuffix("/") for path in subtrees]
