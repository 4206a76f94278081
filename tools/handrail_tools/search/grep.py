"""The grep tool."""

import asyncio
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Annotated

from annotated_types import Ge, Le

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.output import RESULT_LIMIT
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import PathArgument, tool
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError
from handrail_tools.files.load import require
from handrail_tools.search import decoded, matches
from handrail_tools.search.ripgrep import (
    Found,
    Search,
    describe_paths,
    gaps,
    matcher,
    prepare_search,
    ripgrep,
)
from handrail_tools.workspace.encoding import is_utf8_text
from handrail_tools.workspace.git_credentials import GIT_CONFIG_NAMES, is_config_with_credentials
from handrail_tools.workspace.paths import is_secret

# Finding the files that are not UTF-8 takes four times as long as a search.
_MAX_FILES_TO_VALIDATE = 5000
# A Windows command line holds 32,000 characters.
_FILES_PER_RUN = 100
_NOTE_CHARS = 3000
_NO_MATCHES = "No matches. Binary files, secrets and what git ignores were skipped."
_ASCII_ONLY = (
    "[In files that are not UTF-8, only ASCII text was searched. UTF-32, and UTF-16 without a BOM, "
    "count as binary. To search such a file in full, give it as path.]"
)


@dataclass
class _Query:
    """One call's search. Files are named by their path from the searched directory."""

    search: Search
    prefix: str
    """The searched directory as results show it."""
    include: str
    arguments: Sequence[str]
    """Those for ripgrep that select the lines to print."""
    type_arguments: Sequence[str]
    notes: list[str] = field(default_factory=list)

    def is_included(self, name: str) -> bool:
        # A secret that is named outright has been through the gate.
        if not self.search.is_folder:
            return True
        if self.include:
            is_match = matcher(self.include.removeprefix("./"), any_depth=True)
            combine = all if self.include.startswith("!") else any
            # The filter may be written from the searched folder or from the project.
            if not combine(map(is_match, (name, self.prefix + name))):
                return False
        is_git_config = name.endswith(GIT_CONFIG_NAMES) and is_config_with_credentials(
            self.search.folder / name
        )
        return not (is_git_config or is_secret(self.prefix + name))

    def list_excluded(self) -> list[str]:
        return [name for name in self.search.tree.list_files() if not self.is_included(name)]

    def parse_name(self, printed: bytes) -> str | None:
        """Return the name of a path that ripgrep printed, or None if results must omit it."""
        name = self.search.relative_name(printed)
        return name if name is not None and self.is_included(name) else None

    def parse_blocks(self, found: Found) -> dict[str, bytes]:
        blocks = matches.split_blocks(found.output)
        return {name: block for printed, block in blocks if (name := self.parse_name(printed))}


@tool(annotations=["read-only"])
async def grep(
    call: ToolContext,
    pattern: str,
    path: PathArgument = ".",
    include: str = "",
    case_insensitive: bool = False,
    context: Annotated[int, Ge(0), Le(50)] = 0,
    limit: Annotated[int, Ge(1)] = 100,
) -> ToolResult:
    """Search inside files with ripgrep. Prints path:line: text.

    It skips binary files, files of secrets, and what git ignores unless the path leads into an
    ignored folder.

    Args:
        pattern: A regular expression within one line, without look-around. Escape ( [ { . to
            match them literally.
        path: The folder or file to search.
        include: A glob for the files to search, such as *.py or src/**/*.{ts,tsx}.

        context: Lines to show around each match.
        limit: The most matches to show.
    """
    target = call.workspace.resolve(path)
    require(call.workspace, target)
    if not (target.is_dir() or target.is_file()):
        raise ToolError(f"{path} is a device, pipe or socket, not a regular file.")
    pattern = pattern.replace("\0", r"\x00")
    matching = ["--crlf", f"--regexp={pattern}", *["--ignore-case"] * case_insensitive]
    # A file type spares ripgrep the other files.
    type_arguments = []
    if simple := re.fullmatch(r"(?:\*\*/)?(\*\.(?:\w+|\{\w+(?:,\w+)*\}))", include):
        type_arguments = [f"--type-add=wanted:{simple[1]}", "--type=wanted"]
    options = [*matches.PREVIEW_FORMAT, f"--context={context}", *type_arguments]
    if call.index is None:
        search = await prepare_search(target, None)
        found = await search.run([*matching, *options])
    else:
        search, found = await call.index.run(target, matching, options)
    directory = call.workspace.name(search.folder)
    query = _Query(
        search=search,
        prefix="" if directory == "." else directory.rstrip("/") + "/",
        include=include,
        arguments=[*matching, f"--context={context}"],
        type_arguments=type_arguments,
    )
    _require_valid_pattern(found)
    if found.is_too_large and (excluded := await asyncio.to_thread(query.list_excluded)):
        # Only the included files may count towards the output limit.
        found = await search.run([*matching, *options], excluded)
    blocks = await asyncio.to_thread(query.parse_blocks, found)
    await _add_decoded_matches(query, blocks, is_ascii_pattern=pattern.isascii())
    lines, match_count = await _format_matches(
        query, blocks, limit, has_context=context > 0, max_chars=min(call.room, RESULT_LIMIT)
    )
    notes = [*query.notes, *_describe_skipped_links(query), *gaps(search.tree, found)]
    return ToolResult("\n".join(lines + notes), summary=counted(match_count, "match", "matches"))


def _require_valid_pattern(found: Found) -> None:
    first_error = found.errors.partition("\n")[0]
    if not found.output and re.search(r"regex|not allowed|pattern", first_error):
        reason = found.errors.removeprefix("rg: ").partition("\n\n")[0].strip()
        raise ToolError(f"Invalid pattern. To match ( [ {{ literally, escape them.\n{reason}")


async def _add_decoded_matches(
    query: _Query, blocks: dict[str, bytes], *, is_ascii_pattern: bool
) -> None:
    """Update `blocks` for the files that ripgrep cannot decode."""
    search = query.search
    names = {name for name, block in blocks.items() if decoded.needs_decoding(block)}
    if not search.is_folder:
        names.add(search.target.name)
    elif is_ascii_pattern:
        if not blocks:
            query.notes.append(_ASCII_ONLY)
    elif search.tree.count_files() > _MAX_FILES_TO_VALIDATE:
        query.notes.append(_ASCII_ONLY)
    else:
        found = await search.run([*decoded.FIND_INVALID_UTF8, *query.type_arguments])
        names.update(filter(None, map(query.parse_name, found.output.split(b"\0")[:-1])))
        if found.cut:
            query.notes.append(_ASCII_ONLY)
    result = await decoded.search_decoded(search.folder, sorted(names), query.arguments)
    for name, block in result.blocks.items():
        blocks[name] = decoded.merge_blocks(blocks.get(name, b""), block)
    guesses = [f"{query.prefix}{name} ({encoding})" for name, encoding in result.guesses.items()]
    query.notes += describe_paths("Searched in a guessed encoding", guesses)
    skipped = [query.prefix + name for name in result.skipped]
    query.notes += describe_paths("Searched only as UTF-8, because decoding hit a limit", skipped)


async def _format_matches(
    query: _Query, blocks: dict[str, bytes], limit: int, *, has_context: bool, max_chars: int
) -> tuple[list[str], int]:
    """Return the lines of the result, and the number of matches in `blocks`."""
    if not blocks:
        return [_NO_MATCHES], 0
    total = await asyncio.to_thread(
        sum, (matches.count_matches(block, has_context=has_context) for block in blocks.values())
    )
    budget = max(max_chars - _NOTE_CHARS, max_chars // 2)
    selected = _select_lines(blocks, limit, budget)
    await _excerpt_long_matches(query, selected)
    output: list[str] = []
    shown = 0
    for name, line in ((name, line) for name, lines in selected.items() for line in lines):
        mark = ":" if line.is_match else "-"
        content = line.content.decode(errors="replace")
        row = f"{query.prefix}{name}{mark}{line.number}{mark} {content}"
        budget -= len(row) + 1
        if budget < 0:
            break
        shown += line.is_match
        output.append(row)
    if budget < 0 or shown < total:
        advice = "Narrow the search" if shown < limit else "Narrow the search, or raise limit"
        output.append(f"[{shown} of {total:,} matches in {len(blocks):,} files. {advice}.]")
    return output, total


def _select_lines(
    blocks: dict[str, bytes], limit: int, max_chars: int
) -> dict[str, list[matches.Line]]:
    """Return the lines up to `limit` matches, or up to the first that exceeds `max_chars`."""
    selected: dict[str, list[matches.Line]] = {}
    match_count = char_count = 0
    for name in sorted(blocks):
        for line in matches.parse_lines(blocks[name]):
            if char_count > max_chars or (line.is_match and match_count == limit):
                return selected
            selected.setdefault(name, []).append(line)
            match_count += line.is_match
            char_count += len(name) + len(line.content.decode(errors="replace"))
    return selected


async def _excerpt_long_matches(query: _Query, selected: dict[str, list[matches.Line]]) -> None:
    """Replace the start of each long matching line with the part that has the match."""
    names = [name for name, lines in selected.items() if any(map(matches.is_truncated, lines))]
    for batch in batched(names, _FILES_PER_RUN, strict=False):
        max_count = max(len(selected[name]) for name in batch)
        options = [*matches.COLUMN_FORMAT, "--context=0", f"--max-count={max_count}", "--text"]
        paths = [f"./{name}" for name in batch]
        found = await ripgrep([*query.arguments, *options, "--", *paths], query.search.folder)
        for name, block in query.parse_blocks(found).items():
            excerpts = {line.number: line for line in matches.parse_excerpts(block)}
            selected[name] = [
                excerpts.get(line.number, line) if matches.is_truncated(line) else line
                for line in selected[name]
            ]
    invalid = [
        query.prefix + name
        for name in names
        if not all(is_utf8_text(line.content) for line in selected[name] if line.is_match)
    ]
    query.notes += describe_paths("Not valid UTF-8", invalid, "Give one as path to decode it.")
    if any(matches.is_truncated(line) for name in names for line in selected[name]):
        query.notes.append("[Some long lines are cut before their match. Narrow the search.]")


def _describe_skipped_links(query: _Query) -> list[str]:
    skipped = [
        query.prefix + name
        for name in query.search.tree.list_links()
        if query.is_included(name) or os.path.isdir(query.search.folder / name)
    ]
    return describe_paths("Symbolic links were skipped", skipped, "Give one as path to search it.")
