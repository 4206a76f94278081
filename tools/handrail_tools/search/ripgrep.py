"""Running ripgrep over the files that git does not ignore."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

lazy from wcmatch import glob

from handrail_tools import system
from handrail_tools.contract.words import listed
from handrail_tools.errors import ToolError
from handrail_tools.search.exclusions import write_exclusions
from handrail_tools.search.tree import Tree, TreeCache, TreeScanner

_OUTPUT_LIMIT = 32 * 1024 * 1024
_TIMEOUT_SECONDS = 60
_MAX_LISTED_PATHS = 10


@dataclass
class Found:
    output: bytes
    errors: str
    cut: bool
    """Whether ripgrep was stopped before it had finished."""
    seconds: float

    @property
    def is_too_large(self) -> bool:
        return self.cut and len(self.output) >= _OUTPUT_LIMIT


@dataclass(frozen=True)
class Search:
    """A search of one file or folder."""

    target: Path
    tree: Tree
    """For a file, an empty tree at its directory."""
    sees_all: bool

    @property
    def folder(self) -> Path:
        return self.tree.top

    @property
    def is_folder(self) -> bool:
        return self.target == self.tree.top

    async def run(self, arguments: Sequence[str], excluded: Sequence[str] = ()) -> Found:
        """`excluded` are paths from `folder` to skip besides the ignored ones."""
        if not self.is_folder:
            return await ripgrep([*arguments, "--", f"./{self.target.name}"], self.folder)
        with write_exclusions(self.tree, excluded) as flags:
            walk = "--hidden", "--no-ignore", "--glob=!.git", *flags
            return await ripgrep([*walk, *arguments, "--", "."], self.folder)

    def relative_name(self, printed: bytes) -> str | None:
        """A path that ripgrep printed, from the searched folder, or None if it is ignored."""
        name = os.fsdecode(printed).replace(os.sep, "/").removeprefix("./")
        return None if self.is_folder and self.tree.is_ignored(name) else name


async def prepare_search(
    target: Path, cache: TreeCache | None, *, is_recursive: bool = True
) -> Search:
    if not target.is_dir():
        return Search(target, Tree(target.parent), sees_all=True)
    scanner = TreeScanner(target, cache)
    timeout = asyncio.get_running_loop().call_later(_TIMEOUT_SECONDS, scanner.cancel)
    try:
        tree = await asyncio.to_thread(scanner.scan, is_recursive=is_recursive)
    finally:
        timeout.cancel()
        scanner.cancel()
    return Search(target, tree, sees_all=scanner.includes_ignored)


async def ripgrep(arguments: Sequence[str], folder: Path) -> Found:
    started = time.monotonic()
    process = await asyncio.create_subprocess_exec(
        system.find_ripgrep(),
        *("--no-config", "--null", *arguments),
        cwd=folder,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        **system.NO_CONSOLE,
    )
    assert process.stdout is not None and process.stderr is not None
    errors = asyncio.ensure_future(process.stderr.read())
    output = bytearray()
    finished = False
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                while not finished and len(output) < _OUTPUT_LIMIT:
                    output += await process.stdout.read(1 << 20)
                    finished = process.stdout.at_eof()
    finally:
        if not finished:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        await asyncio.gather(process.stdout.read(), errors, process.wait())
    said = errors.result().decode(errors="replace")
    return Found(bytes(output), said, not finished, time.monotonic() - started)


@lru_cache(maxsize=128)
def matcher(patterns: str, *, any_depth: bool = False) -> Callable[[str], bool]:
    """Match relative paths by a glob with `**`, `{a,b}` and `!`.

    With `any_depth`, a pattern that has no slash matches a file's name in any folder.
    """
    flags = glob.GLOBSTAR | glob.BRACE | glob.NEGATE | glob.NEGATEALL | glob.DOTGLOB
    try:
        return glob.compile(patterns, flags=flags | (glob.MATCHBASE if any_depth else 0)).match
    except Exception as error:  # The library's limit on braces has no public exception.
        raise ToolError(f"The pattern cannot be used: {error}") from error


def gaps(tree: Tree, found: Found | None = None) -> list[str]:
    """Notes on whatever the search did not cover."""
    notes = []
    if not tree.is_complete or (found and found.cut):
        notes.append("[The search was stopped early for its size or time. Narrow the path.]")
    if denied := max(tree.unreadable_count, found.errors.count("(os error") if found else 0):
        notes.append(f"[Paths that could not be read: {denied}.]")
    return notes


def describe_paths(label: str, paths: Sequence[str], advice: str = "") -> list[str]:
    """Return a note that names the first of `paths`, or no note if there are none."""
    if not paths:
        return []
    note = f"{label}: {listed(sorted(paths), _MAX_LISTED_PATHS)}. {advice}"
    return [f"[{note.rstrip()}]"]
