"""The ignore file that keeps ripgrep out of the paths that a search omits.

It only saves time, since results are filtered too. So it leaves out a path that its syntax
cannot express, and a search goes on if it cannot be written.
"""

import contextlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from handrail_tools.search.tree import Tree

_GLOB_SYNTAX = re.compile(r"[\\*?\[\]{} ]")
# Ripgrep takes about 7 ms to parse this many lines.
_MIN_FILES_PER_EXTENSION = 1000


@contextlib.contextmanager
def write_exclusions(tree: Tree, excluded: Sequence[str]) -> Iterator[list[str]]:
    """Yield the arguments that make ripgrep skip `excluded` and what git ignores in `tree`."""
    lines = [*build_ignored_lines(tree), *_build_literal_lines(excluded)]
    arguments = []
    with contextlib.ExitStack() as stack:
        if lines:
            with contextlib.suppress(OSError):
                directory = stack.enter_context(
                    tempfile.TemporaryDirectory(prefix="handrail-", ignore_cleanup_errors=True)
                )
                file = Path(directory, "ignore")
                file.write_bytes("\n".join(lines).encode())
                arguments.append(f"--ignore-file={file}")
        yield arguments


def build_ignored_lines(tree: Tree) -> list[str]:
    """Build outputs beside their sources get one pattern for each extension, with exceptions."""
    paths = [path for path in tree.list_ignored() if path != ".git"]
    lines = []
    for extension, count in Counter(path.rpartition(".")[2] for path in paths).items():
        if count < _MIN_FILES_PER_EXTENSION or not extension.isalnum():
            continue
        exceptions = _find_paths_with_suffix(tree, f".{extension}")
        if len(exceptions) < count and all(map(str.isprintable, exceptions)):
            lines += [f"*.{extension}", *(f"!{line}" for line in _build_literal_lines(exceptions))]
            paths = [path for path in paths if not path.endswith(f".{extension}")]
    return lines + _build_literal_lines(paths)


def _find_paths_with_suffix(tree: Tree, suffix: str) -> list[str]:
    paths = []
    for prefix, directory in tree.directories.items():
        if prefix.endswith(f"{suffix}/"):
            paths.append(prefix.removesuffix("/"))
        if suffix in directory.joined_files:
            paths += [prefix + name for name in directory.list_files() if name.endswith(suffix)]
    return paths


def _build_literal_lines(paths: Sequence[str]) -> list[str]:
    return ["/" + _GLOB_SYNTAX.sub(r"\\\g<0>", path) for path in paths if path.isprintable()]
