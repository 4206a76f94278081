"""A box of lines: a message, code, or a diff in one column or two."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from PySide6.QtCore import QRectF
from PySide6.QtGui import (
    QPainter,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextLength,
    QTextTableCellFormat,
    QTextTableFormat,
)

from handrail.ui.blocks.highlight import Highlighter
from handrail.ui.blocks.layouts import MINUS, RADIUS, Layout
from handrail.ui.blocks.specs import HUNK, POINTED_AT, Line, Panel
from handrail.ui.theme import Theme
from handrail_tools.changes.diff import changed_spans

_GUTTER = 72
_BANDS = {"+": "added", "-": "removed"}
_SIGNS = {"+": ("+", "success"), "-": (MINUS, "danger")}


class PanelLayout(Layout):
    def __init__(self, block: Panel, width: int, theme: Theme, highlighter: Highlighter) -> None:
        super().__init__(
            block, width, theme, theme.font(14) if block.is_message else theme.code_font
        )
        self._block = block
        self._highlighter = highlighter
        self._formats: dict[str, QTextCharFormat] = {}
        self._columns = 2 if block.split else 1
        is_diff = bool(block.lines[0].mark)
        cursor = QTextCursor(self.document)
        cursor.beginEditBlock()
        texts = self._insert_diff(cursor) if is_diff else []
        if not is_diff:
            self._insert(cursor, block.lines)
        self._space_lines(4)
        cursor.endEditBlock()
        padding = 6 if is_diff else 12
        self._fit(
            left=0 if block.split else _GUTTER if is_diff else 16,
            top=padding * block.first + 2 * (not block.first),
            right=0 if block.split else 40,
            bottom=(padding - 2) * block.last - 2,
        )
        self._bands = self._place_lines(texts)
        if block.action and block.first:
            self.actions[block.action] = QRectF(self.box.right() - 34, self.box.top() + 6, 28, 28)

    def decorate(self, painter: QPainter, hover: str | None) -> None:
        block = self._block
        painter.save()
        painter.setClipRect(self.box)
        # Corners that meet another part of the same box are rounded out of sight.
        whole = self.box.adjusted(0, -RADIUS * (not block.first), 0, RADIUS * (not block.last))
        self._round(painter, whole, "hover" if block.is_message else "surface")
        painter.restore()
        painter.setFont(self.theme.code_font)
        for line, band in self._bands:
            self._paint_gutter(painter, line, band)
        if hover is not None and block.action in self.actions:
            box = self.actions[block.action]
            if hover == block.action:
                self._round(painter, box, "pressed")
            self.theme.paint_icon(painter, block.action, "muted", box.adjusted(6, 6, -6, -6))

    def _insert(self, cursor: QTextCursor, lines: Sequence[Line]) -> None:
        text = "\n".join(line.text for line in lines)
        is_tinted = any(line.tints for line in lines)
        spans = _tinted(lines) if is_tinted else self._highlighter.spans(text, self._block.language)
        for piece, token in spans:
            cursor.insertText(piece, self._format(token))

    def _format(self, token: str) -> QTextCharFormat:
        if token not in self._formats:
            self._formats[token] = QTextCharFormat()
            self._formats[token].setForeground(self.theme.colour(token))
        return self._formats[token]

    def _insert_diff(self, cursor: QTextCursor) -> list[QTextBlock]:
        lines, table = self._block.lines, None
        if self._block.split:
            shape, cell_shape = QTextTableFormat(), QTextTableCellFormat()
            shape.setBorder(0)
            shape.setCellSpacing(0)
            shape.setCellPadding(0)
            shape.setColumnWidthConstraints(
                [QTextLength(QTextLength.Type.PercentageLength, 50)] * 2
            )
            cell_shape.setLeftPadding(_GUTTER)
            cell_shape.setRightPadding(8)
            table = cursor.insertTable(len(lines) // 2, 2, shape)
        starts = []
        for index, line in enumerate(lines):
            if table is not None:
                cell = table.cellAt(*divmod(index, 2))
                cell.setFormat(cell_shape)
                cursor = cell.firstCursorPosition()
            elif index:
                cursor.insertBlock()
            starts.append(cursor.position())
            self._insert_line(cursor, line)
        return list(map(self.document.findBlock, starts))

    def _insert_line(self, cursor: QTextCursor, line: Line) -> None:
        start = cursor.position()
        if line.mark == "note" or (line.left_out and line.mark == "+"):
            look = QTextCharFormat(self._format("faint"))
            look.setFontStrikeOut(line.left_out)
            cursor.insertText(line.text, look)
            return
        # A hunk may start inside a string, so each line is coloured on its own.
        self._insert(cursor, [line])
        if line.counterpart and not line.left_out:
            look = QTextCharFormat()
            look.setBackground(self.theme.colour(f"{_BANDS[line.mark]}_word"))
            for span in changed_spans(line.text, line.counterpart):
                # Qt counts in UTF-16.
                ends = (start + len(line.text[:end].encode("utf-16-le")) // 2 for end in span)
                self.cursor(*ends).mergeCharFormat(look)

    def _place_lines(self, texts: list[QTextBlock]) -> list[tuple[Line, QRectF]]:
        layout, columns = self.document.documentLayout(), self._columns
        tops = [round(layout.blockBoundingRect(text).top()) for text in texts[::columns]]
        tops.append(math.ceil(self.document.size().height()))
        width = self.box.width() / columns
        bands = []
        for index, line in enumerate(self._block.lines if texts else ()):
            row, column = divmod(index, columns)
            top, height = self.origin.y() + tops[row] - 2, tops[row + 1] - tops[row]
            bands.append((line, QRectF(self.box.x() + column * width, top, width, height)))
            if line.hunk >= 0:
                self.actions[f"{HUNK}{line.hunk}"] = QRectF(self.box.x(), top - 3, 28, 24)
        return bands

    def _paint_gutter(self, painter: QPainter, line: Line, band: QRectF) -> None:
        row = QRectF(band.x(), band.y() + 2, 52, painter.fontMetrics().height())
        if line.mark in _BANDS and not line.left_out:
            painter.fillRect(band, self.theme.colour(_BANDS[line.mark]))
            self._write(painter, row.translated(58, 0), *_SIGNS[line.mark], right=False)
        elif line.mark == POINTED_AT:
            painter.fillRect(band, self.theme.colour("warning_surface"))
        if line.number or (line.mark == "note" and line.text):
            number = str(line.number or "\N{MIDLINE HORIZONTAL ELLIPSIS}")
            self._write(painter, row, number, "faint", right=True)
        if line.hunk >= 0:
            self._tick(painter, QRectF(self.box.x() + 6, row.y(), 14, 14), not line.left_out)


def _tinted(lines: Sequence[Line]) -> Iterator[tuple[str, str]]:
    for index, line in enumerate(lines):
        if index:
            yield "\n", "text"
        for (start, token), (end, _) in pairwise([(0, "text"), *line.tints, (len(line.text), "")]):
            yield line.text[start:end], token
