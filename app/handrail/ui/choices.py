"""A list to pick from, each entry with a title and a quieter detail."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from handrail.agent.wording import one_line
from handrail.ui.theme import Theme
from handrail.ui.widgets import KeyCatcher, tooltip

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class Choice(NamedTuple):
    title: str
    value: Any = None
    """None makes it a heading."""
    detail: str = ""
    icon: str = ""
    tone: str = "faint"
    below: str = ""
    """A second line."""
    tip: str = ""


class ChoiceList(QListWidget):
    chosen = Signal(object)

    def __init__(self, theme: Theme, name: str) -> None:
        super().__init__()
        self.theme = theme
        self.choices: Sequence[Choice] = ()
        self.setAccessibleName(name)
        self.setItemDelegate(_Painter(self))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.itemClicked.connect(self.choose_current)
        KeyCatcher(self, {Qt.Key.Key_Return: self.choose_current})

    @property
    def current(self) -> Any:
        return self.choices[self.currentRow()].value if self.currentRow() >= 0 else None

    def show_choices(self, choices: Sequence[Choice]) -> None:
        if choices == self.choices:
            return
        scrolled = self.verticalScrollBar().value()
        self.clear()
        self.choices = choices
        for choice in choices:
            item = QListWidgetItem(one_line(choice.title), self)
            said = one_line(" ".join([choice.detail, choice.below, choice.tip]))
            item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, said)
            if choice.tip:
                item.setToolTip(tooltip(choice.tip))
            if choice.value is None:
                item.setFlags(Qt.ItemFlag.NoItemFlags)
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)

    def select(self, value: Any) -> None:
        rows = (at for at, each in enumerate(self.choices) if each.value == value)
        self.setCurrentRow(-1 if value is None else next(rows, -1))

    def step(self, by: int) -> None:
        rows = [at for at, choice in enumerate(self.choices) if choice.value is not None]
        if rows:
            now = rows.index(self.currentRow()) + by if self.currentRow() in rows else 0
            self.setCurrentRow(rows[now % len(rows)])

    def choose_current(self) -> None:
        if self.current is not None:
            self.chosen.emit(self.current)

    def steer_from(self, field: QWidget, when: Callable[[], bool] = lambda: True) -> None:
        """The arrows and Enter work the list while the user types in `field`."""
        keys = {
            Qt.Key.Key_Up: lambda: self.step(-1),
            Qt.Key.Key_Down: lambda: self.step(1),
            Qt.Key.Key_Return: self.choose_current,
        }
        KeyCatcher(field, keys, when)

    def height_for(self, most_rows: int) -> int:
        return sum(map(self.sizeHintForRow, range(min(self.count(), most_rows))))


class _Painter(QStyledItemDelegate):
    def __init__(self, owner: ChoiceList) -> None:
        super().__init__(owner)
        self._list = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: Any) -> QSize:
        is_tall = self._list.choices[index.row()].below
        return QSize(40, self._list.theme.scaled(46 if is_tall else 30))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Any) -> None:
        choice, theme = self._list.choices[index.row()], self._list.theme
        room = option.rect.adjusted(8, 0, -8, 0)
        if choice.value is None:
            self._write(painter, room.adjusted(0, 6, 0, 0), choice.title, "muted", 12)
            return
        panel = QStyle.PrimitiveElement.PE_PanelItemViewItem
        self._list.style().drawPrimitive(panel, option, painter, self._list)
        room.setHeight(theme.scaled(30))
        if choice.icon:
            box = QRectF(room.x(), room.center().y() - 7, 16, 16)
            theme.paint_icon(painter, choice.icon, choice.tone, box)
            room.setLeft(room.left() + 24)
        self._write(painter, room.translated(0, theme.scaled(17)), choice.below, "faint", 12)
        room.setLeft(room.left() + self._write(painter, room, choice.title, "text", 13) + 16)
        self._write(painter, room, choice.detail, "faint", 12, _RIGHT)

    def _write(
        self, painter: QPainter, room: QRect, text: str, token: str, size: int, side: int = _LEFT
    ) -> int:
        painter.setFont(self._list.theme.font(size))
        painter.setPen(self._list.theme.colour(token))
        end = Qt.TextElideMode.ElideRight if " " in text else Qt.TextElideMode.ElideMiddle
        text = painter.fontMetrics().elidedText(one_line(text), end, room.width())
        painter.drawText(room, side, text)
        return painter.fontMetrics().horizontalAdvance(text)
