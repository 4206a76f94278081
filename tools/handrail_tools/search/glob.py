"""The glob tool."""

import asyncio
import os
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import PathArgument, tool
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError
from handrail_tools.files.load import require
from handrail_tools.search.ripgrep import describe_paths, gaps, matcher, prepare_search
from handrail_tools.search.tree import Tree
from handrail_tools.workspace.paths import Workspace

_FILE_LIMIT = 300


@tool(annotations=["read-only"])
async def glob(context: ToolContext, pattern: str, path: PathArgument = ".") -> ToolResult:
    """Find files by name, dotfiles included.

    *.ts matches one level and **/*.ts any depth; {a,b} is either; a leading ! excludes, as in
    {**/*.py,!tests/**}. What git ignores is skipped, unless the path or the start of the pattern
    leads into an ignored folder.

    Args:
        pattern: Relative to the path.
    """
    base = context.workspace.resolve(path)
    require(context.workspace, base)
    if not base.is_dir():
        raise ToolError(f"{context.workspace.name(base)} is a file. Give a folder as the path.")
    # Starting at the pattern's fixed folders is faster, and is the way into an ignored one.
    fixed, rest = re.findall(r"((?:[^*?\[{!\\]*/)?)(.*)", pattern, re.DOTALL)[0]
    folder = Path(os.path.realpath(base / os.path.expanduser(fixed)))
    if not folder.is_relative_to(base):
        raise ToolError(f"The pattern leads out of the searched folder. Give {fixed} as the path.")
    if not folder.is_dir():
        return ToolResult(f"No files match: there is no folder {fixed}", summary="no files")
    is_recursive = re.search(r"/|\*\*|!", rest) is not None
    cache = context.index.trees if context.index else None
    search = await prepare_search(folder, cache, is_recursive=is_recursive)
    return await asyncio.to_thread(
        _report, context.workspace, search.tree, rest or "*", is_recursive=is_recursive
    )


def _report(workspace: Workspace, tree: Tree, pattern: str, *, is_recursive: bool) -> ToolResult:
    links = tree.list_links()
    candidates: Iterable[str] = chain(tree.list_files(), links)
    # Matching is slow, and most names fail on their ending.
    if simple := re.fullmatch(r"[^!]*\*([\w.-]+)", pattern, re.ASCII):
        ending = simple[1].lower()
        candidates = (name for name in candidates if name.lower().endswith(ending))
    names = sorted(filter(matcher(pattern), candidates))
    lines = [workspace.name(tree.top / name) for name in names[:_FILE_LIMIT]]
    if not names:
        hint = "" if "**" in pattern else f" To search every level, use **/{pattern}"
        lines.append(f"No files match. Files that git ignores were skipped.{hint}")
    if len(names) > _FILE_LIMIT:
        lines.append(f"[The first {_FILE_LIMIT} of {len(names):,}. Narrow the pattern or path.]")
    if is_recursive:
        skipped = [
            workspace.name(tree.top / link) for link in links if os.path.isdir(tree.top / link)
        ]
        label = "Symbolic links to directories that were not entered"
        lines += describe_paths(label, skipped, "Give one as path to search it.")
    return ToolResult("\n".join(lines + gaps(tree)), summary=counted(len(names), "file"))
