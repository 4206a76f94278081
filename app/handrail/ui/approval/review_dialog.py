"""What the approval and undo dialogs share. Nothing typed for the chat can confirm either."""

import asyncio
from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QShowEvent
from PySide6.QtWidgets import QDialog, QLayout, QPushButton, QWidget

from handrail.agent.wording import literally, one_line
from handrail.ui.approval.rows import ItemRow
from handrail.ui.blocks.specs import TICK, TOGGLE, Row
from handrail.ui.blocks.view import BlockView
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import button, column, label, message_label, row, show_message
from handrail_tools.changes.review import Review

ARMING_MILLISECONDS = 600


class ReviewDialog(QDialog):
    stray_key = Signal(QKeyEvent)
    """Typing that was meant for the composer when the dialog took the focus."""

    def __init__(
        self, parent: QWidget, theme: Theme, tasks: Tasks, rows: list[Row], review: Review | None
    ) -> None:
        super().__init__(parent)
        self.confirmed: asyncio.Future[bool] = asyncio.get_event_loop().create_future()
        self._tasks = tasks
        self._rows = rows
        self._review = review
        self._armed = False
        self._origin = ""
        self._confirming: list[QPushButton] = []
        self.item_rows = [item for item in rows if isinstance(item, ItemRow)]
        self.title, self.facts = label(kind="title"), label(kind="muted")
        self.elsewhere, self.problem = message_label("warning"), message_label("error")
        self.split_button = button("Side by side", self._switch_columns)
        self.view = BlockView(theme, column_width=4000, follows=False)
        self.view.setAccessibleName("What would happen")
        self.view.activated.connect(self._row_used)
        self._arming = QTimer(self, singleShot=True, interval=ARMING_MILLISECONDS)
        self._arming.timeout.connect(lambda: self._arm(True))

    def confirming_button(self, text: str, letter: str, kind: str = "") -> QPushButton:
        """It takes no focus, since Tab and then Space is ordinary typing."""
        widget, keys = button(text, kind=kind), QKeySequence(f"Ctrl+Shift+{letter}")
        widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        widget.setProperty("keys", keys)
        widget.setToolTip(keys.toString(QKeySequence.SequenceFormat.NativeText))
        self._confirming.append(widget)
        return widget

    def assemble(
        self, origin: str, title: str, warnings: Sequence[str], facts: str, buttons: QLayout
    ) -> None:
        self._origin = origin
        self.title.setText(one_line(literally(title), 2000))
        show_message(self.facts, facts)
        heading = row(column(label(origin, "muted"), self.title), self.split_button)
        heading.setStretch(0, 1)
        top = column(heading, self.elsewhere, *(label(text, "warning") for text in warnings))
        top.setContentsMargins(24, 24, 24, 0)
        hint = label(kind="keys")
        hint.setAlignment(Qt.AlignmentFlag.AlignRight)
        bottom = column(self.problem, self.facts, column(buttons, hint), spacing=16)
        bottom.setContentsMargins(24, 0, 24, 16)
        self.body = column(top, self.view, bottom)
        self.body.setStretch(1, 1)
        self.setLayout(self.body)
        offered = (each for each in self._confirming if each.isVisibleTo(self))
        hint.setText("   ·   ".join(f"{each.text()}: {each.toolTip()}" for each in offered))
        diffs = (item.item.diff for item in self.item_rows)
        self.split_button.setVisible(any(diff.added and diff.removed for diff in diffs))
        self._size(880 if self.item_rows else 680)
        self._arm(False)
        self.view.setFocus()

    def say_if_elsewhere(self, elsewhere: bool) -> None:
        text = f"This is not for the conversation on screen. It is for {self._origin}"
        show_message(self.elsewhere, text if elsewhere else "")

    def conclude(self, confirmed: bool) -> None:
        if not self.confirmed.done():
            self.confirmed.set_result(confirmed)
        self.hide()

    def update_buttons(self) -> None:
        something = not self.item_rows or any(item.ticked is not False for item in self.item_rows)
        for widget in self._confirming:
            widget.setEnabled(self._armed and something)
            widget.setShortcut(widget.property("keys"))  # Changing the text clears it.

    def use_row(self, item: ItemRow, action: str) -> None:
        if action == TICK:
            item.ticked = not item.ticked
            item.expanded &= item.ticked
        elif action == TOGGLE and not item.item.loaded:
            self._tasks.start(self._load(item))

    def reject(self) -> None:
        self.conclude(False)

    def focusNextPrevChild(self, forward: bool) -> bool:
        return self._armed and super().focusNextPrevChild(forward)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._arming.start()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.reject()
        elif event.text() and self.focusWidget() is self.view:
            self._arm(False)
            self._arming.start()
            if event.text().isprintable() or event.key() == Qt.Key.Key_Backspace:
                self.stray_key.emit(event)

    def redraw(self, *items: ItemRow) -> None:
        if not self.confirmed.done():
            for item in items:
                item.changed()
            self.view.refresh()
            self.update_buttons()

    def _row_used(self, item: Row, action: str) -> None:
        if isinstance(item, ItemRow):
            self.use_row(item, action)
            self.redraw(item)

    async def _load(self, item: ItemRow) -> None:
        assert self._review is not None
        await asyncio.to_thread(item.item.load, self._review.blobs)
        self.redraw(item)

    def _switch_columns(self) -> None:
        split = not self.item_rows[0].split
        self.split_button.setText("Unified" if split else "Side by side")
        for item in self.item_rows:
            item.split = split
        if split:
            growth = max(min(1100, self._screen_width()) - self.width(), 0) // 2
            self.setGeometry(self.geometry().adjusted(-growth, 0, growth, 0))
        self.redraw(*self.item_rows)

    def _screen_width(self) -> int:
        return self.screen().availableGeometry().width() - 48

    def _size(self, width: int) -> None:
        width, screen_height = (
            min(width, self._screen_width()),
            self.screen().availableSize().height(),
        )
        self.view.resize(width, screen_height)
        self.view.show_rows(self._rows)
        content = self.view.position.extent()[1] + 2
        self.view.setFixedHeight(min(content, screen_height * 3 // 5))
        self.resize(width, self.body.totalHeightForWidth(width))
        self.view.setMinimumHeight(min(content, 64))
        self.view.setMaximumHeight(screen_height)

    def _arm(self, armed: bool) -> None:
        self._armed = self.view.has_ring = armed
        self.view.ring = None
        self.view.viewport().update()
        self.update_buttons()
