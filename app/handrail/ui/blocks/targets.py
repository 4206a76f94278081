"""What can be pressed in a view, for those who use the keyboard."""

from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import QRectF

from handrail.ui.blocks.layouts import Layout
from handrail.ui.blocks.links import describe, links_in
from handrail.ui.blocks.specs import HUNK, MORE, TICK, TOGGLE, Block, Header
from handrail.ui.blocks.viewport import Place


class Target(NamedTuple):
    """They sort in reading order."""

    place: Place
    top: float
    left: float
    name: str
    """An action or a link."""
    box: QRectF


def targets_in(place: Place, layout: Layout) -> Iterator[Target]:
    for name, box in layout.actions.items():
        # A header's buttons come after the header itself.
        top = box.top() if name.startswith(HUNK) else 0
        yield Target(place, top, box.left(), name, box)
    for link, start, end in links_in(layout):
        box = layout.box_of(start, end).adjusted(-3, -1, 3, 1)
        yield Target(place, box.top(), box.left(), link, box)


def spoken(block: Block, name: str) -> str:
    if isinstance(block, Header):
        states = {
            TOGGLE: "Fold" if block.expanded else "Unfold",
            TICK: "Leave out" if block.ticked else "Include",
        }
        return f"{states.get(name, name)}: {block.plain_text()}, {block.status}".rstrip(", ")
    if name.startswith(HUNK):
        return f"Include or leave out change {int(name.removeprefix(HUNK)) + 1}"
    return f"Message: {block.plain_text()[:200]}" if name == MORE else describe(name)
