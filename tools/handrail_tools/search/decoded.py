"""Searching files that ripgrep cannot decode, through UTF-8 copies of what read_file shows."""

import asyncio
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from handrail_tools.search import matches
from handrail_tools.search.ripgrep import ripgrep
from handrail_tools.workspace.encoding import is_utf8_text
from handrail_tools.workspace.text import NotTextError, TextFile

_MAX_FILES = 500
_MAX_TOTAL_BYTES = 64 << 20

FIND_INVALID_UTF8 = ("--files-with-matches", "--invert-match", "--regexp=^.*$")
"""The ripgrep arguments that list files with a line that is not valid UTF-8."""


@dataclass
class DecodedSearch:
    """Files are named by their path from the searched directory."""

    blocks: dict[str, bytes] = field(default_factory=dict)
    guesses: dict[str, str] = field(default_factory=dict)
    """The encoding of each file for which it is a guess."""
    skipped: list[str] = field(default_factory=list)
    """The files that were unreadable, or beyond the limits."""


def needs_decoding(block: bytes) -> bool:
    """Return whether ripgrep's `block` shows invalid UTF-8, or CR line ends as a single line."""
    is_single_line = block.startswith(b"1:") and block.find(b"\n") == len(block) - 1
    return (is_single_line and b"\r" in block[:-2]) or not is_utf8_text(block)


async def search_decoded(
    directory: Path, names: Sequence[str], arguments: Sequence[str]
) -> DecodedSearch:
    result = DecodedSearch()
    if not names:
        return result
    with tempfile.TemporaryDirectory(
        prefix="handrail-grep-", ignore_cleanup_errors=True
    ) as temporary:
        copies = Path(temporary)
        if await asyncio.to_thread(_write_copies, directory, names, copies, result):
            options = [*matches.COLUMN_FORMAT, "--no-ignore", *arguments]
            # Windows cannot delete a directory that a process has just had as its working one.
            found = await ripgrep([*options, "--", temporary], directory)
            for printed, block in matches.split_blocks(found.output):
                lines = list(matches.parse_excerpts(block))
                result.blocks[names[int(os.path.basename(printed))]] = matches.build_block(lines)
            if found.cut:
                result.skipped = list(names)
    return result


def merge_blocks(raw: bytes, decoded: bytes) -> bytes:
    """Return the lines of both searches of one file.

    Matches in valid UTF-8 are kept as they are, because the guess may be wrong: a UTF-8 file
    with one invalid byte is decoded in another encoding.
    """
    lines = {line.number: line for line in matches.parse_lines(decoded)}
    for line in matches.parse_lines(raw):
        if _is_preferred(line, lines.get(line.number)):
            lines[line.number] = line
    return matches.build_block([lines[number] for number in sorted(lines)])


def _is_preferred(raw: matches.Line, decoded: matches.Line | None) -> bool:
    if b"\r" in raw.content and raw.number == 1:
        return False  # With CR line ends, ripgrep prints the whole file as line 1.
    if decoded is None:
        return True
    if raw.is_match != decoded.is_match:
        return raw.is_match
    return len(raw.content) <= matches.MAX_LINE_BYTES and is_utf8_text(raw.content)


def _write_copies(
    directory: Path, names: Sequence[str], copies: Path, result: DecodedSearch
) -> bool:
    """Name each copy by its index in `names`. Return whether any file needed one."""
    remaining_bytes = _MAX_TOTAL_BYTES
    has_copies = False
    for index, name in enumerate(names):
        try:
            size = (directory / name).stat().st_size
            if index >= _MAX_FILES or size > remaining_bytes:
                result.skipped.append(name)
                continue
            remaining_bytes -= size
            file = TextFile((directory / name).read_bytes())
            text = file.view.encode(errors="replace")
            if text != file.data:
                (copies / str(index)).write_bytes(text)
                has_copies = True
            if file.is_guess:
                result.guesses[name] = file.encoding
        except NotTextError:
            continue
        except OSError:
            result.skipped.append(name)
    return has_copies
