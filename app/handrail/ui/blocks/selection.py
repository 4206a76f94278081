"""A selection that runs across blocks and rows."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from handrail.ui.blocks.layouts import Layout
from handrail.ui.blocks.specs import Block, Header, Panel, Prose, Row
from handrail.ui.blocks.viewport import Place

END = sys.maxsize


class Point(NamedTuple):
    place: Place
    position: int


@dataclass(frozen=True)
class Selection:
    anchor: Point
    head: Point

    def within(self, place: Place) -> tuple[int, int] | None:
        start, end = sorted((self.anchor, self.head))
        if start == end or not start.place <= place <= end.place:
            return None
        return (start.position if place == start.place else 0), (
            end.position if place == end.place else END
        )

    def text(self, rows: Sequence[Row], layout_of: Callable[[Block], Layout]) -> str:
        first, last = sorted((self.anchor.place.row, self.head.place.row))
        texts = [
            # Rows in between are never laid out, however many there are.
            self._text_in(row, number, layout_of) if number in (first, last) else row.source()
            for number, row in enumerate(rows[first : last + 1], first)
        ]
        return "\n\n".join(filter(None, texts))

    def _text_in(self, row: Row, number: int, layout_of: Callable[[Block], Layout]) -> str:
        pieces = []
        for part, block in enumerate(row.blocks()):
            if (span := self.within(Place(number, part))) is None:
                continue
            if isinstance(block, Header) or (isinstance(block, Panel) and span == (0, END)):
                text = block.plain_text()
            else:
                text = layout_of(block).cursor(*span).selection().toPlainText()
            if isinstance(block, Prose) and block.marker and span[0] == 0:
                text = f"{block.marker} {text}"
            pieces.append(text)
        return "\n".join(pieces)
