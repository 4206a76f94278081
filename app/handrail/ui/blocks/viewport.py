"""Which blocks are on screen.

The position is a block and an offset into it, never a distance from the top. So nothing above
needs measuring, and nothing that changes above or below can move what is being read.
"""

import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from handrail.ui.blocks.specs import Block, Row

_BOTTOM_PADDING = 16


class Place(NamedTuple):
    row: int
    part: int


class Viewport:
    def __init__(self, rows: Sequence[Row], measure: Callable[[Block], int], follows: bool) -> None:
        self.rows = rows
        self.following = follows
        """Whether it is at the end, and so stays at the end."""
        self._follows = follows
        self._measure = measure
        self._anchor = Place(0, 0)
        self._offset = 0
        # Guesses, improved as rows are seen. Only the scroll bar depends on them.
        self._row_heights: list[int] = []
        self._part_heights: dict[int, list[int]] = {}

    def block(self, place: Place) -> Block:
        return self.rows[place.row].blocks()[place.part]

    def scroll_by(self, pixels: int) -> None:
        self._offset += pixels
        self.following &= pixels >= 0

    def go_to(self, place: Place, offset: int) -> None:
        self.following = False
        self._anchor, self._offset = place, offset

    def scroll_to(self, distance: int) -> None:
        """Go to roughly this distance from the top."""
        self.following = False
        if self._row_heights and self.rows:
            row, distance = _locate(self._row_heights[: len(self.rows)], distance)
            guess = self._row_heights[row]
            parts = self._heights_in(row)
            part, self._offset = _locate(parts, distance * sum(parts) // max(guess, 1))
            self._anchor = Place(row, part)

    def settle(self, height: int) -> list[tuple[Place, int]]:
        """The blocks that fill a view of this height, each with its top."""
        del self._row_heights[len(self.rows) :]
        self._row_heights += (row.rough_height() for row in self.rows[len(self._row_heights) :])
        if not self.rows:
            return []
        row = min(self._anchor.row, len(self.rows) - 1)
        self._anchor = Place(row, min(self._anchor.part, len(self.rows[row].blocks()) - 1))
        if not self.following:
            shown, bottom = self._fill(height)
            if bottom + _BOTTOM_PADDING > height:
                return shown
        self.following = self._follows
        self._anchor = Place(len(self.rows) - 1, len(self.rows[-1].blocks()) - 1)
        self._offset = self._height(self._anchor) + _BOTTOM_PADDING - height
        return self._fill(height)[0]

    def extent(self) -> tuple[int, int]:
        """Roughly how far the top of the view is from the start, and the length of everything."""
        if not self.rows:
            return 0, 0
        row, part = self._anchor
        above = sum(self._row_heights[:row]) + sum(self._heights_in(row)[:part]) + self._offset
        return above, sum(self._row_heights) + _BOTTOM_PADDING

    def _fill(self, height: int) -> tuple[list[tuple[Place, int]], int]:
        while self._offset < 0 and (earlier := self._before(self._anchor)):
            self._anchor = earlier
            self._offset += self._height(earlier)
        self._offset = max(self._offset, 0)
        while self._offset >= self._height(self._anchor) and (later := self._after(self._anchor)):
            self._offset -= self._height(self._anchor)
            self._anchor = later
        shown, top = [], -self._offset
        place: Place | None = self._anchor
        while place is not None and top < height:
            shown.append((place, top))
            top += self._height(place)
            place = self._after(place)
        return shown, top

    def _height(self, place: Place) -> int:
        parts = self._heights_in(place.row)
        height = self._measure(self.block(place))
        self._row_heights[place.row] += height - parts[place.part]
        parts[place.part] = height
        return height

    def _heights_in(self, row: int) -> list[int]:
        blocks = self.rows[row].blocks()
        parts = self._part_heights.setdefault(row, [])
        del parts[len(blocks) :]
        parts += (block.rough_height() for block in blocks[len(parts) :])
        self._row_heights[row] = sum(parts)
        return parts

    def _before(self, place: Place) -> Place | None:
        if place.part:
            return Place(place.row, place.part - 1)
        if place.row:
            return Place(place.row - 1, len(self.rows[place.row - 1].blocks()) - 1)
        return None

    def _after(self, place: Place) -> Place | None:
        if place.part + 1 < len(self.rows[place.row].blocks()):
            return Place(place.row, place.part + 1)
        return Place(place.row + 1, 0) if place.row + 1 < len(self.rows) else None


def _locate(heights: list[int], distance: int) -> tuple[int, int]:
    tops = list(accumulate(heights[:-1], initial=0))
    index = bisect.bisect_right(tops, distance) - 1
    return index, distance - tops[index]
