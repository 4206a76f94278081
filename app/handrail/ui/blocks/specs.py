"""Blocks: pieces small enough to lay out within a frame. Equal blocks share one layout."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from handrail.agent.wording import visible

_CHUNK_LINES = 50
_CHUNK_CHARACTERS = 6000
LINE_CHARACTERS = 3000
POINTED_AT = ">"
"""The mark of the line that a link led to."""
# What a click can do, besides press a button. Those on a panel are named for their icons.
TOGGLE, TICK, HUNK, COPY, MORE = "toggle", "tick", "hunk ", "copy", "more"


@dataclass(frozen=True, kw_only=True)
class Block:
    gap: int = 0
    """The space above it."""
    indent: int = 0

    def rough_height(self) -> int:
        return self.gap + 32

    def plain_text(self) -> str:
        return ""


@dataclass(frozen=True)
class Prose(Block):
    html: str
    marker: str = ""
    """A bullet or number, drawn in the indent."""
    quoted: bool = False
    tone: str = "text"

    def plain_text(self) -> str:
        return html.unescape(re.sub("<[^>]*>", "", self.html))


class Line(NamedTuple):
    text: str
    mark: str = ""
    """As in a diff."""
    number: int = 0
    counterpart: str = ""
    """The line that it replaces, or that replaces it."""
    hunk: int = -1
    """The hunk whose tick is on this line."""
    left_out: bool = False
    tints: tuple[tuple[int, str], ...] = ()
    """Where each colour starts, if the line brings its own."""


@dataclass(frozen=True)
class Panel(Block):
    """Part of a rounded box of lines."""

    lines: tuple[Line, ...]
    first: bool
    last: bool
    language: str = ""
    """A language's name, or a slash and a file's name."""
    is_message: bool = False
    split: bool = False
    """Its lines are in pairs, left and right."""
    action: str = ""
    source: str = field(default="", compare=False)
    """All of the box's text, for its copy button."""

    def rough_height(self) -> int:
        return self.gap + 18 * len(self.lines) // (1 + self.split)

    def plain_text(self) -> str:
        return "\n".join(line.text for line in self.lines)


@dataclass(frozen=True)
class Picture(Block):
    media_type: str
    base64: str
    tallest: int = 240

    def rough_height(self) -> int:
        return self.gap + 240


@dataclass(frozen=True)
class Header(Block):
    """One quiet line. A click on it toggles its row, unless `expanded` is None."""

    icon: str
    verb: str
    subject: str = ""
    status: str = ""
    tone: str = "faint"
    expanded: bool | None = None
    ticked: bool | None = None
    buttons: tuple[str, ...] = ()

    def plain_text(self) -> str:
        return f"{self.verb} {self.subject}".strip()


@dataclass(frozen=True)
class Banner(Block):
    text: str
    buttons: tuple[str, ...] = ()
    tone: str = "danger"

    def plain_text(self) -> str:
        return self.text


class Row:
    """One item of a view. Its blocks are made only when it is first seen."""

    expanded = False
    _blocks: Sequence[Block] | None = None

    def blocks(self) -> Sequence[Block]:
        if self._blocks is None:
            self._blocks = list(self.build()) or [Prose("")]
        return self._blocks

    def build(self) -> Iterable[Block]:
        raise NotImplementedError

    def source(self) -> str:
        """What copying the whole row gives."""
        raise NotImplementedError

    def findable(self) -> str:
        """All that it would show if unfolded. This is called in a thread."""
        return self.source()

    def unfold(self, text: str) -> None:
        """Show every place that holds this lower-case text."""
        if not self.expanded:
            self.toggle()

    def owner(self, part: int) -> Row:
        """The row that one of its blocks stands for."""
        return self

    def rough_height(self) -> int:
        return 40

    def changed(self) -> None:
        self._blocks = None

    def toggle(self) -> None:
        self.expanded = not self.expanded
        self.changed()


def text_lines(text: str) -> Iterator[Line]:
    return map(Line, text.replace("\r\n", "\n").split("\n"))


def panels(
    lines: Iterable[Line],
    *,
    language: str = "",
    is_message: bool = False,
    split: bool = False,
    source: str = "",
    gap: int = 0,
    indent: int = 0,
) -> list[Panel]:
    chunks: list[list[Line]] = [[]]
    size = 0
    for line in lines:
        for start in range(0, len(line.text) or 1, LINE_CHARACTERS):
            full = len(chunks[-1]) == _CHUNK_LINES or size > _CHUNK_CHARACTERS
            if full and not len(chunks[-1]) % 2:
                chunks.append([])
                size = 0
            text = visible(line.text[start : start + LINE_CHARACTERS])
            chunks[-1].append(
                Line(text, line.mark, left_out=line.left_out) if start else Line(text, *line[1:])
            )
            size += len(text)
    return [
        Panel(
            tuple(chunk),
            first=index == 0,
            last=index == len(chunks) - 1,
            language=language,
            is_message=is_message,
            split=split,
            action=MORE if is_message else COPY if source else "",
            source=source,
            gap=0 if index else gap,
            indent=indent,
        )
        for index, chunk in enumerate(chunks)
    ]
