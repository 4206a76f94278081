"""The files that a search covers. Ripgrep is given the result, and reads no ignore file itself."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from handrail_tools.search.stamps import (
    has_reliable_directory_times,
    stamp_if_settled,
    stamp_of_file,
)
from handrail_tools.system import is_plain_folder
from handrail_tools.workspace.ignore import IgnoreRules, Repository

_MAX_CACHED_TREES = 8

type _TrackedNames = Mapping[str, str]
"""For each directory of a repository, its tracked entries, joined by NULs."""


class Directory(Struct, frozen=True, gc=False):
    """The names in one directory. Only `ignored` has those that git ignores."""

    joined_files: str
    """Sorted and joined by NULs, which takes a fraction of the memory of a tuple."""
    subdirectories: tuple[str, ...]
    links: tuple[str, ...]
    ignored: frozenset[str]
    has_ignore_file: bool
    has_git_entry: bool
    signature: int
    """0 if the directory could change without changing its signature."""
    rules_key: int

    def list_files(self) -> list[str]:
        return self.joined_files.split("\0") if self.joined_files else []


@dataclass
class Tree:
    """Paths are relative to `top`. A directory's path ends in a slash, and that of `top` is ""."""

    top: Path
    directories: dict[str, Directory] = field(default_factory=dict)
    """Each comes after its parent."""
    unreadable_count: int = 0
    is_complete: bool = True

    def list_files(self) -> Iterator[str]:
        for prefix, directory in self.directories.items():
            yield from [prefix + name for name in directory.list_files()]

    def list_links(self) -> list[str]:
        return [prefix + name for prefix, d in self.directories.items() for name in d.links]

    def list_ignored(self) -> list[str]:
        return [prefix + name for prefix, d in self.directories.items() for name in d.ignored]

    def count_files(self) -> int:
        return sum(len(directory.list_files()) for directory in self.directories.values())

    def is_ignored(self, path: str) -> bool:
        parent, slash, name = path.rpartition("/")
        directory = self.directories.get(parent + slash)
        return directory is None or name in directory.ignored


class TreeCache:
    """Earlier scans, so that a scan lists only the directories that have changed."""

    def __init__(self) -> None:
        self._trees: dict[Path, Tree] = {}
        self._tracked: dict[Path, tuple[int, _TrackedNames]] = {}
        self._lock = threading.Lock()

    def get_tree(self, top: Path) -> Tree | None:
        tree = self._trees.get(top)
        return tree if tree and has_reliable_directory_times(top) else None

    def save_tree(self, tree: Tree) -> None:
        with self._lock:
            self._trees.pop(tree.top, None)
            self._trees[tree.top] = tree
            if len(self._trees) > _MAX_CACHED_TREES:
                del self._trees[next(iter(self._trees))]

    def get_tracked_names(self, repository: Repository) -> _TrackedNames:
        signature = stamp_of_file(repository.index_file, time.time())
        cached = self._tracked.get(repository.top)
        if cached and cached[0] == signature:
            return cached[1]
        names = _group_by_directory(repository.list_tracked())
        if names:  # Git may have failed, so an empty answer is not cached.
            self._tracked[repository.top] = signature, names
        return names


class _Context(Struct, frozen=True):
    """What decides which entries are ignored, down to the next ignore file or repository."""

    rules_hash: int
    tracked: _TrackedNames
    repository_prefix: str = ""
    """The path, from the top of its repository, of the directory that has `tree_prefix`."""
    tree_prefix: str = ""

    def get_tracked_names(self, path: str) -> str:
        return self.tracked.get(self.repository_prefix + path.removeprefix(self.tree_prefix), "")

    def get_key(self, path: str) -> int:
        return hash((self.rules_hash, self.get_tracked_names(path)))


class TreeScanner:
    """One scan of the directory `top`. If git ignores `top`, nothing in it counts as ignored."""

    def __init__(self, top: Path, cache: TreeCache | None = None) -> None:
        self._top = top
        self._prefix = os.path.join(top, "")
        self._cache = cache or TreeCache()
        self._rules = IgnoreRules()
        self._start_time = time.time()
        self._is_cancelled = False

    @cached_property
    def includes_ignored(self) -> bool:
        return self._rules.is_inside_ignored(self._top)

    def cancel(self) -> None:
        """Make `scan` return an incomplete tree. Any thread may call this."""
        self._is_cancelled = True

    def scan(self, *, is_recursive: bool = True) -> Tree:
        tree = Tree(self._top)
        previous = (self._cache.get_tree(self._top) or tree).directories
        device = self._top.stat().st_dev
        pending = [("", self._build_top_context())]
        while pending and not self._is_cancelled:
            path, context = pending.pop()
            try:
                status = os.stat(self._prefix + path)
                # The times of another file system, mounted inside, may not be reliable.
                is_reliable = status.st_dev == device
                signature = stamp_if_settled(status, self._start_time) if is_reliable else 0
                directory, context = self._visit(path, signature, context, previous.get(path))
            except FileNotFoundError, NotADirectoryError:
                continue
            except OSError:
                tree.unreadable_count += 1
                continue
            tree.directories[path] = directory
            for name in directory.subdirectories if is_recursive else ():
                pending.append((f"{path}{name}/", context))
        tree.is_complete = not pending
        if is_recursive and tree.is_complete:
            self._cache.save_tree(tree)
        return tree

    def _build_top_context(self) -> _Context:
        return _Context(0, {}) if self.includes_ignored else self._build_context("")

    def _build_context(self, path: str) -> _Context:
        directory = self._top / path
        rules_hash = self._rules.fingerprint(directory)
        repository = self._rules.repository(directory)
        if repository is None:
            return _Context(rules_hash, {})
        prefix = "".join(f"{part}/" for part in directory.relative_to(repository.top).parts)
        return _Context(rules_hash, self._cache.get_tracked_names(repository), prefix, path)

    def _add_own_rules(
        self, path: str, context: _Context, *, has_ignore_file: bool, has_git_entry: bool
    ) -> _Context:
        if not path or self.includes_ignored:
            return context
        if has_git_entry:
            return self._build_context(path)
        if has_ignore_file:
            signature = stamp_of_file(f"{self._prefix}{path}.gitignore", self._start_time)
            rules_hash = hash((context.rules_hash, signature))
            return replace(context, rules_hash=rules_hash)
        return context

    def _visit(
        self, path: str, signature: int, outer: _Context, cached: Directory | None
    ) -> tuple[Directory, _Context]:
        if cached and signature and cached.signature == signature:
            context = outer
            if cached.has_ignore_file or cached.has_git_entry:
                context = self._add_own_rules(
                    path,
                    outer,
                    has_ignore_file=cached.has_ignore_file,
                    has_git_entry=cached.has_git_entry,
                )
            if cached.rules_key == context.get_key(path):
                return cached, context
        return self._list_directory(path, signature, outer)

    def _list_directory(
        self, path: str, signature: int, outer: _Context
    ) -> tuple[Directory, _Context]:
        files, subdirectories, links = _classify_entries(self._prefix + path)
        names = files | subdirectories | links
        has_ignore_file = ".gitignore" in names
        has_git_entry = ".git" in names
        context = self._add_own_rules(
            path, outer, has_ignore_file=has_ignore_file, has_git_entry=has_git_entry
        )
        ignored = names & {".git"}
        untracked = names.difference(context.get_tracked_names(path).split("\0"))
        if untracked and not self.includes_ignored:
            matches = self._rules.build_matcher(self._top / path)
            ignored.update(name for name in untracked if matches(name, name in subdirectories))
        directory = Directory(
            joined_files="\0".join(sorted(files - ignored)),
            subdirectories=tuple(subdirectories - ignored),
            links=tuple(links - ignored),
            ignored=frozenset(ignored),
            has_ignore_file=has_ignore_file,
            has_git_entry=has_git_entry,
            signature=signature,
            rules_key=context.get_key(path),
        )
        return directory, context


def _classify_entries(directory: str) -> tuple[set[str], set[str], set[str]]:
    """Return the names of the regular files, the subdirectories and the links in `directory`."""
    files, subdirectories, links = set(), set(), set()
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                files.add(entry.name)
            elif is_plain_folder(entry):
                subdirectories.add(entry.name)
            elif entry.is_symlink() or entry.is_junction():
                links.add(entry.name)
    return files, subdirectories, links


def _group_by_directory(paths: list[str]) -> _TrackedNames:
    """A directory that holds a tracked file counts as a tracked entry of its parent."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        is_new_parent = True
        while path and is_new_parent:
            path, _, name = path.rpartition("/")
            is_new_parent = path not in groups
            groups[path].append(name)
    return {f"{path}/" if path else "": "\0".join(names) for path, names in groups.items()}
