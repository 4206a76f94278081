"""Links in a laid-out block: web addresses, and places in the project's files."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from PySide6.QtGui import QTextCharFormat

lazy from handrail.ui.blocks.layouts import Layout

_PLACE = "place:"
_WEB = re.compile("(?i)https?://")
_WRITTEN = re.compile(
    r"""https?://[^\s<>"'`]*[^\s<>"'`.,;:!?)\]]
      | (?<=File\ ")(?P<traced>[^"<\n]{1,400})",\ line\ (?P<at>\d{1,9})
      | (?<![\w./@+:-])(?P<path>[\w./@+-]{1,400}\.(?!(?:com|org|net|io|dev|local):)[A-Za-z]\w{0,9})
        :(?P<line>\d{1,9})""",
    re.VERBOSE,
)
_TARGET = re.compile(r"(?!//)([^:#?]+)(?:(?::|#L)(\d{1,9})[-:L\d]*|#.*)?")


def live_target(href: str) -> str:
    """What a Markdown link leads to. It is empty for any that is neither the web nor a file."""
    if _WEB.match(href):
        return href
    found = _TARGET.fullmatch(unquote(href))
    return f"{_PLACE}{found[1]}:{found[2] or 0}" if found else ""


def place_in(link: str) -> tuple[str, int] | None:
    """A path, and a line or 0."""
    path, _, line = link.removeprefix(_PLACE).rpartition(":")
    return (path, int(line)) if link.startswith(_PLACE) else None


def describe(link: str) -> str:
    return f"Show {place[0]}" if (place := place_in(link)) else link


def link_up(layout: Layout) -> None:
    """Make links of the addresses and places that are written out in the text."""
    text = layout.document.toPlainText()
    if not (matches := list(_WRITTEN.finditer(text))):
        return
    editing = layout.cursor(0, 0)
    editing.beginEditBlock()
    for found in matches:
        # Qt counts in UTF-16.
        span = layout.cursor(
            *(len(text[:at].encode("utf-16-le", "replace")) // 2 for at in found.span())
        )
        if not span.charFormat().isAnchor():
            path, line = found["path"] or found["traced"], found["line"] or found["at"]
            look = QTextCharFormat()
            look.setAnchor(True)
            look.setAnchorHref(f"{_PLACE}{path}:{line}" if path else found[0])
            look.setForeground(layout.theme.colour("accent"))
            span.mergeCharFormat(look)
    editing.endEditBlock()


def links_in(layout: Layout) -> Iterator[tuple[str, int, int]]:
    """Each with its span."""
    block = layout.document.firstBlock()
    while block.isValid():
        for each in block.textFormats():
            if link := each.format.anchorHref():
                start = block.position() + each.start
                yield link, start, start + each.length
        block = block.next()
