"""How each kind of block is measured and painted."""

import math
import re
from collections.abc import Iterable
from typing import cast

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QAbstractTextDocumentLayout,
    QFont,
    QFontMetricsF,
    QPainter,
    QPainterPath,
    QPalette,
    QTextBlockFormat,
    QTextCursor,
    QTextDocument,
    QTextOption,
)

from handrail.ui.blocks.specs import TICK, TOGGLE, Banner, Block, Header, Prose
from handrail.ui.theme import Theme

RADIUS = 8
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
MINUS = "\N{MINUS SIGN}"


class Layout:
    """A block at one width. Points are measured from its top left, gap and indent included."""

    def __init__(self, block: Block, width: int, theme: Theme, font: QFont) -> None:
        self.theme = theme
        self.box = QRectF(block.indent, block.gap, max(width - block.indent, 80), 0)
        self.origin = self.box.topLeft()
        self.actions: dict[str, QRectF] = {}
        self.tone = "text"
        self.document = QTextDocument()
        self.document.setUndoRedoEnabled(False)
        self.document.setDocumentMargin(0)
        self.document.setDefaultFont(font)
        option = QTextOption()
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        option.setTabStopDistance(4 * QFontMetricsF(font).horizontalAdvance(" "))
        self.document.setDefaultTextOption(option)

    @property
    def height(self) -> int:
        return math.ceil(self.box.bottom())

    def position_at(self, point: QPointF) -> int:
        if point.y() >= self.height:
            return self.document.characterCount() - 1
        layout = self.document.documentLayout()
        return max(layout.hitTest(point - self.origin, Qt.HitTestAccuracy.FuzzyHit), 0)

    def link_at(self, point: QPointF) -> str:
        return self.document.documentLayout().anchorAt(point - self.origin)

    def action_at(self, point: QPointF) -> str:
        return next((name for name, box in self.actions.items() if box.contains(point)), "")

    def cursor(self, start: int, end: int) -> QTextCursor:
        cursor, last = QTextCursor(self.document), self.document.characterCount() - 1
        cursor.setPosition(min(start, last))
        cursor.setPosition(min(end, last), QTextCursor.MoveMode.KeepAnchor)
        return cursor

    def find(self, text: str) -> list[tuple[int, int]]:
        spans, found = [], self.document.find(text)
        while not found.isNull():
            spans.append((found.selectionStart(), found.selectionEnd()))
            found = self.document.find(text, found)
        return spans

    def box_of(self, start: int, end: int) -> QRectF:
        """Around as much of a span as is on its first line."""
        block = self.document.findBlock(start)
        line = block.layout().lineForTextPosition(start - block.position())
        if not line.isValid():
            return self.box
        last = min(end - block.position(), line.textStart() + line.textLength())
        left, right = (
            cast("tuple[float, int]", line.cursorToX(at))[0]
            for at in (start - block.position(), last)
        )
        corner = self.origin + self.document.documentLayout().blockBoundingRect(block).topLeft()
        return QRectF(left, line.y(), right - left, line.height()).translated(corner).normalized()

    def paint(
        self, painter: QPainter, marks: Iterable[tuple[int, int, str]], hover: str | None
    ) -> None:
        """`hover` is the action under the pointer, or None if the pointer is elsewhere."""
        self.decorate(painter, hover)
        context = QAbstractTextDocumentLayout.PaintContext()
        context.palette.setColor(QPalette.ColorRole.Text, self.theme.colour(self.tone))
        selections = []
        for start, end, token in marks:
            selections.append(selection := QAbstractTextDocumentLayout.Selection())
            selection.cursor = self.cursor(start, end)
            selection.format.setBackground(self.theme.colour(token))
        context.selections = selections
        painter.save()
        painter.translate(self.origin)
        self.document.documentLayout().draw(painter, context)
        painter.restore()

    def decorate(self, painter: QPainter, hover: str | None) -> None:
        raise NotImplementedError

    def _fit(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> None:
        """Set the document inside the box with these paddings, and give the box its height."""
        self.origin = self.box.topLeft() + QPointF(left, top)
        self.document.setTextWidth(self.box.width() - left - right)
        self.box.setHeight(math.ceil(top + self.document.size().height() + bottom))

    def _space_lines(self, extra: float) -> None:
        spacing = QTextBlockFormat()
        spacing.setLineHeight(extra, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
        self.cursor(0, self.document.characterCount()).mergeBlockFormat(spacing)

    def _round(self, painter: QPainter, box: QRectF, token: str) -> None:
        path = QPainterPath()
        path.addRoundedRect(box, RADIUS, RADIUS)
        painter.fillPath(path, self.theme.colour(token))

    def _tick(self, painter: QPainter, box: QRectF, ticked: bool) -> None:
        look = ("ticked", "accent") if ticked else ("unticked", "faint")
        self.theme.paint_icon(painter, *look, box)

    def _button(self, painter: QPainter, name: str, hover: str | None) -> None:
        box = self.actions[name]
        self._round(painter, box, "border")
        self._round(painter, box.adjusted(1, 1, -1, -1), "hover" if hover == name else "raised")
        painter.setPen(self.theme.colour("text"))
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, name)

    def _write(self, painter: QPainter, box: QRectF, text: str, token: str, *, right: bool) -> None:
        painter.setPen(self.theme.colour(token))
        painter.drawText(box, _RIGHT if right else _LEFT, text)


class ProseLayout(Layout):
    def __init__(self, block: Prose, width: int, theme: Theme) -> None:
        super().__init__(block, width, theme, theme.font(14))
        self._block = block
        self.tone = "muted" if block.quoted else block.tone
        self.document.setDefaultStyleSheet(theme.prose_style)
        self.document.setHtml(block.html)
        self._space_lines(4)
        self._fit(left=16 * block.quoted)

    def decorate(self, painter: QPainter, hover: str | None) -> None:
        box = self.box
        if self._block.quoted:
            painter.fillRect(QRectF(box.x(), box.y(), 3, box.height()), self.theme.colour("border"))
        if self._block.marker:
            painter.setFont(self.document.defaultFont())
            place = QRectF(self.origin.x() - 48, box.y(), 40, painter.fontMetrics().height())
            self._write(painter, place, self._block.marker, "muted", right=True)


class HeaderLayout(Layout):
    def __init__(self, block: Header, width: int, theme: Theme) -> None:
        super().__init__(block, width, theme, theme.font(13))
        self._block = block
        self.box.setHeight(28)
        self._space = self.box.adjusted(24, 0, -20 * (block.expanded is not None), 0)
        if block.ticked is not None:
            self.actions[TICK] = QRectF(self.box.x() - 6, self.box.y(), 28, 28)
        metrics = QFontMetricsF(theme.font(12, QFont.Weight.Medium))
        for name in reversed(block.buttons):
            size = math.ceil(metrics.horizontalAdvance(name)) + 16
            self.actions[name] = QRectF(self._space.right() - size, self.box.y() + 3, size, 22)
            self._space.setRight(self._space.right() - size - 8)
        if block.expanded is not None:
            self.actions[TOGGLE] = self.box.adjusted(-8, 0, 8, 0)

    def find(self, text: str) -> list[tuple[int, int]]:
        return [(0, 0)] if text and text.lower() in self._block.plain_text().lower() else []

    def paint(
        self, painter: QPainter, marks: Iterable[tuple[int, int, str]], hover: str | None
    ) -> None:
        if any(token == "found" for _, _, token in marks):
            self._round(painter, self.box.adjusted(-8, 1, 8, -1), "warning_surface")
        self.decorate(painter, hover)

    def decorate(self, painter: QPainter, hover: str | None) -> None:
        block, theme, space = self._block, self.theme, QRectF(self._space)
        if hover == TOGGLE:
            self._round(painter, self.actions[TOGGLE], "surface")
        icon = QRectF(self.box.x(), space.y() + 6, 16, 16)
        if block.ticked is None:
            theme.paint_icon(painter, block.icon, "muted", icon)
        else:
            self._tick(painter, icon, block.ticked)
        if block.expanded is not None:
            arrow = QRectF(self.box.right() - 14, space.y() + 7, 14, 14)
            theme.paint_icon(painter, "menu" if block.expanded else "closed", "faint", arrow)
        painter.setFont(theme.font(12, QFont.Weight.Medium))
        for name in block.buttons:
            self._button(painter, name, hover)
        painter.setFont(theme.font(12))
        self._paint_status(painter, space)
        painter.setFont(theme.font(13, QFont.Weight.Medium))
        self._paint_text(painter, space, block.verb, "muted")
        painter.setFont(theme.code_font)
        self._paint_text(
            painter, space, block.subject, "faint" if block.ticked is False else "text"
        )

    def _paint_status(self, painter: QPainter, space: QRectF) -> None:
        """From the right, in at most half of `space`, which shrinks by what is used."""
        metrics, limit = painter.fontMetrics(), space.center().x()
        words, *counts = re.split(rf"(\+[\d,]+) ({MINUS}[\d,]+)$", self._block.status)[:3]
        pieces = zip(
            [words.strip(), *counts], [self._block.tone, "success", "danger"], strict=False
        )
        for text, token in reversed(list(pieces)):
            room = int(space.right() - limit) if token == self._block.tone else 1000
            if text := metrics.elidedText(text, Qt.TextElideMode.ElideRight, room):
                self._write(painter, space, text, token, right=True)
                space.setRight(space.right() - metrics.horizontalAdvance(text) - 6)

    def _paint_text(self, painter: QPainter, space: QRectF, text: str, token: str) -> None:
        # A path says most at its end, and a command at its start.
        is_path = " " not in text or self._block.icon in ("file", "folder")
        end = Qt.TextElideMode.ElideLeft if is_path else Qt.TextElideMode.ElideRight
        if text := painter.fontMetrics().elidedText(text, end, int(space.width()) - 4):
            self._write(painter, space, text, token, right=False)
            space.setLeft(space.left() + painter.fontMetrics().horizontalAdvance(text) + 8)


class BannerLayout(Layout):
    def __init__(self, block: Banner, width: int, theme: Theme) -> None:
        super().__init__(block, width, theme, theme.font(13))
        self.tone = block.tone
        self.document.setPlainText(block.text)
        self._space_lines(3)
        self._font = theme.font(13, QFont.Weight.Medium)
        right = self.box.right() - 8
        for name in reversed(block.buttons):
            size = math.ceil(QFontMetricsF(self._font).horizontalAdvance(name)) + 24
            self.actions[name] = QRectF(right - size, self.box.y() + 8, size, 28)
            right -= size + 8
        self._fit(left=16, top=14, right=self.box.right() - right + 8, bottom=11)

    def decorate(self, painter: QPainter, hover: str | None) -> None:
        self._round(painter, self.box, f"{self.tone}_surface")
        painter.setFont(self._font)
        for name in self.actions:
            self._button(painter, name, hover)
