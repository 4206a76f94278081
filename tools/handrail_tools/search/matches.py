"""Ripgrep's output format for matching lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_LINE_BYTES = 400
_BYTES_BEFORE_MATCH = 150
_BASE_FORMAT = ("--heading", "--with-filename", "--line-number", "--no-context-separator")
PREVIEW_FORMAT = (*_BASE_FORMAT, f"--max-columns={MAX_LINE_BYTES}", "--max-columns-preview")
"""Prints only the start of a long line, so that minified files cannot flood the output."""
COLUMN_FORMAT = (*_BASE_FORMAT, "--column")
"""Prints whole lines, each match with its column."""

# Each file's lines come under its name, and a blank line ends them. A binary file gets a note.
_NOTE = rb'[^\n\0]*binary file[^\n]*\(found "\\0" byte[^\n]*\n(?:\r?\n)?'
_FILE = re.compile(rb"(?:%b)*+([^\0]+)\0((?:\d++[:-][^\n]*+\n)++)(?:\r?\n)?" % _NOTE)
_MATCH = re.compile(rb"^\d+:", re.MULTILINE)
_TRUNCATION = re.compile(rb" \[\.\.\. [^\[\]]+\]$")
_LINE = re.compile(rb"(\d+)([:-])(.*)")


@dataclass(frozen=True)
class Line:
    number: int
    is_match: bool
    content: bytes


def split_blocks(output: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each printed path with its block of numbered lines."""
    position = 0
    while match := _FILE.match(output, position):
        position = match.end()
        yield match[1], match[2]


def count_matches(block: bytes, *, has_context: bool) -> int:
    return len(_MATCH.findall(block)) if has_context else block.count(b"\n")


def parse_lines(block: bytes) -> Iterator[Line]:
    for match in _LINE.finditer(block):
        yield Line(int(match[1]), match[2] == b":", match[3].removesuffix(b"\r"))


def is_truncated(line: Line) -> bool:
    """Return whether PREVIEW_FORMAT cut the matching `line`, perhaps before its match."""
    is_long = len(line.content) > MAX_LINE_BYTES
    return line.is_match and is_long and _TRUNCATION.search(line.content) is not None


def build_block(lines: list[Line]) -> bytes:
    return b"".join(
        b"%d%b%b\n" % (line.number, b":" if line.is_match else b"-", line.content) for line in lines
    )


def parse_excerpts(block: bytes) -> Iterator[Line]:
    """Parse a block in COLUMN_FORMAT, and cut each long line down to its first match."""
    for line in parse_lines(block):
        column, content = line.content.split(b":", 1) if line.is_match else (b"1", line.content)
        yield Line(line.number, line.is_match, _cut_around(content, int(column) - 1))


def _cut_around(content: bytes, offset: int) -> bytes:
    if len(content) <= MAX_LINE_BYTES:
        return content
    start = max(min(offset - _BYTES_BEFORE_MATCH, len(content) - MAX_LINE_BYTES), 0)
    start = _find_character_start(content, start)
    end = _find_character_start(content, start + MAX_LINE_BYTES + 3)
    before = b"[%d bytes omitted] " % start if start else b""
    after = b" [%d bytes omitted]" % (len(content) - end) if end < len(content) else b""
    return before + content[start:end] + after


def _find_character_start(content: bytes, offset: int) -> int:
    """Return `offset`, moved back over up to three UTF-8 continuation bytes."""
    minimum = max(offset - 3, 0)
    while minimum < offset < len(content) and content[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset
