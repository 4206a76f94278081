"""Small widgets, set up the way that all of the window wants them."""

import html
from collections.abc import Callable, Mapping, Sequence

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QColor, QFont, QKeyEvent, QPainter, QPaintEvent, QTextCursor
from PySide6.QtWidgets import (
    QBoxLayout,
    QDialog,
    QFrame,
    QGraphicsDropShadowEffect,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from handrail.agent.wording import visible
from handrail.ui.theme import COLUMN_WIDTH, Theme


class PlainEditor(QPlainTextEdit):
    def text(self) -> str:
        # toPlainText would turn no-break spaces into plain ones.
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def set_text(self, text: str, line: int | None = None) -> None:
        """Put the cursor at the start of `line`, or else at the end."""
        self.setPlainText(text)
        self.moveCursor(QTextCursor.MoveOperation.End)
        if line is not None and (block := self.document().findBlockByNumber(line - 1)).isValid():
            self.setTextCursor(QTextCursor(block))
            self.centerCursor()


def text_box(name: str, font: QFont) -> PlainEditor:
    widget = PlainEditor()
    widget.setObjectName("box")
    widget.setAccessibleName(name)
    widget.setFont(font)
    widget.setReadOnly(True)
    widget.setTabChangesFocus(True)
    return widget


def label(text: str = "", kind: str = "") -> QLabel:
    """Its text is never taken for HTML, and never forces the window wider."""
    widget = QLabel(visible(text))
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setProperty("kind", kind)
    widget.setWordWrap(True)
    widget.setMinimumWidth(1)
    return widget


class ElidedLabel(QLabel):
    """One line, which ends in an ellipsis where it does not fit."""

    def __init__(self, text: str = "", kind: str = "") -> None:
        super().__init__(visible(text), textFormat=Qt.TextFormat.PlainText)
        self.setProperty("kind", kind)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def paintEvent(self, event: QPaintEvent) -> None:
        room = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, room.width())
        with QPainter(self) as painter:
            painter.drawText(room, self.alignment(), text)


def message_label(kind: str) -> QLabel:
    """A label for `show_message`."""
    widget = label(kind=kind)
    widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    widget.hide()
    return widget


def show_message(widget: QLabel, text: str) -> None:
    widget.setText(visible(text))
    widget.setVisible(bool(text))


def button(text: str, on_click: Callable[[], object] | None = None, kind: str = "") -> QPushButton:
    _set_up(widget := Button(caption(text)), on_click, kind)
    return widget


def _set_up(widget: QPushButton, on_click: Callable[[], object] | None, kind: str) -> None:
    widget.setProperty("kind", kind)
    widget.setAutoDefault(False)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.setCursor(Qt.CursorShape.PointingHandCursor)
    if on_click is not None:
        widget.clicked.connect(lambda: on_click())


class Button(QPushButton):
    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter presses it, but not in a dialog, which may have opened under the user's typing."""
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_enter and not isinstance(self.window(), QDialog):
            self.click()
        else:
            super().keyPressEvent(event)


class IconButton(Button):
    """With no `kind`, only the icon shows, and the text is its name."""

    def __init__(
        self,
        theme: Theme,
        icon: str,
        text: str,
        on_click: Callable[[], object] | None,
        kind: str = "",
    ) -> None:
        super().__init__(f" {caption(text)}" if kind not in ("", "round") else "")
        self._theme, self._icon = theme, icon
        _set_up(self, on_click, kind or "icon")
        self.setAccessibleName(text)
        self.setToolTip("" if self.text() else text)
        theme.changed.connect(self._restyle)
        self._restyle()

    def _restyle(self) -> None:
        self.setIcon(self._theme.icon(self._icon))


class KeyCatcher(QObject):
    """Takes keys from a widget, and from the window's shortcuts, for as long as `when` holds."""

    def __init__(
        self,
        widget: QWidget,
        keys: Mapping[Qt.Key, Callable[[], object]],
        when: Callable[[], bool] = lambda: True,
    ) -> None:
        super().__init__(widget)
        self._keys = {key.value: action for key, action in keys.items()}
        self._when = when
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or event.type() == QEvent.Type.KeyRelease:
            return False
        key = Qt.Key.Key_Return if event.key() == Qt.Key.Key_Enter else event.key()
        is_plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if not (is_plain and key in self._keys and self._when()):
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress:
            self._keys[key]()
        return True


def frame(name: str, layout: QLayout, margins: tuple[int, int, int, int]) -> QFrame:
    """`name` is its style."""
    widget = QFrame()
    widget.setObjectName(name)
    widget.setLayout(layout)
    layout.setContentsMargins(*margins)
    return widget


def float_above(widget: QWidget) -> None:
    widget.setObjectName("overlay")
    shadow = QGraphicsDropShadowEffect(widget, blurRadius=32, color=QColor(0, 0, 0, 56))
    shadow.setOffset(0, 4)
    widget.setGraphicsEffect(shadow)
    widget.hide()


def empty(layout: QLayout) -> None:
    while (item := layout.takeAt(0)) is not None:
        if (widget := item.widget()) is not None:
            widget.hide()
            widget.deleteLater()


def popup_menu(parent: QWidget) -> QMenu:
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def menu_button(menu: QMenu, kind: str) -> QPushButton:
    widget = button("", kind=kind)
    widget.setMenu(menu)
    return widget


def set_menu_title(widget: QPushButton, text: str) -> None:
    # Qt ignores the left padding of a button that has a menu.
    widget.setText(f"\N{EN SPACE}{caption(text)}")


def caption(text: str) -> str:
    """Text for a button or a menu, where & would mark a shortcut."""
    return visible(text).replace("&", "&&")


def tooltip(text: str) -> str:
    """Tooltips are HTML whenever they look like it."""
    return f"<p style='white-space: pre'>{html.escape(visible(text))}</p>"


def row(*items: QWidget | QLayout | None, spacing: int = 8) -> QBoxLayout:
    """None stands for stretching space."""
    return _fill(QHBoxLayout(), items, spacing)


def column(*items: QWidget | QLayout | None, spacing: int = 8) -> QBoxLayout:
    return _fill(QVBoxLayout(), items, spacing)


def centred(layout: QLayout, width: int) -> QBoxLayout:
    """`layout` in the middle of a row, and no wider than `width`."""
    holder = QWidget()
    holder.setLayout(layout)
    holder.setMaximumWidth(width)
    outer = row(None, holder, None, spacing=0)
    outer.setStretch(1, 1000)
    return outer


def _fill(layout: QBoxLayout, items: tuple[QWidget | QLayout | None, ...], gap: int) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(gap)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def railed(side: Sequence[QWidget], body: QLayout) -> QBoxLayout:
    """A page with its choices down the left."""
    rail = frame("rail", column(*side, spacing=4), (8, 12, 8, 8))
    rail.setFixedWidth(248)
    middle = centred(body, COLUMN_WIDTH)
    middle.setContentsMargins(24, 24, 24, 24)
    return row(rail, middle, spacing=0)


def banner(text: str, *buttons: QPushButton) -> QFrame:
    """It starts hidden."""
    widget = frame("banner", layout := row(label(text), *buttons), (12, 8, 8, 8))
    layout.setStretch(0, 1)
    widget.hide()
    return widget
