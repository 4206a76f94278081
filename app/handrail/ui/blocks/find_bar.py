"""Finding text in a view, folded rows included."""

import asyncio
from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from handrail.ui.blocks.specs import Header, Row
from handrail.ui.blocks.view import BlockView
from handrail.ui.blocks.viewport import Place
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import IconButton, KeyCatcher, label, row

_MOST = 10_000


class FindBar(QFrame):
    closed = Signal()

    def __init__(self, view: BlockView, theme: Theme, tasks: Tasks, *, from_end: bool) -> None:
        super().__init__()
        self.setObjectName("bar")
        self._view, self._tasks = view, tasks
        self._onward = -1 if from_end else 1
        self._current = self._searches = 0
        self.field = QLineEdit(placeholderText="Find")
        self.field.setAccessibleName("Find")
        self.field.textChanged.connect(lambda: self._step(0))
        self.count = label(kind="muted")
        self.count.setWordWrap(False)
        self.up_button = IconButton(theme, "up", "Earlier match", lambda: self._step(-1))
        self.down_button = IconButton(theme, "down", "Later match", lambda: self._step(1))
        buttons = (
            self.up_button,
            self.down_button,
            IconButton(theme, "close", "Close", self.dismiss),
        )
        self.setLayout(layout := row(self.field, self.count, row(*buttons, spacing=0)))
        layout.setContentsMargins(16, 8, 8, 8)
        KeyCatcher(self.field, {Qt.Key.Key_Escape: self.dismiss})
        self.hide()

    def open(self, text: str = "") -> None:
        self.show()
        self.field.setText(text or self._view.selected_text().partition("\n")[0][:200])
        self.field.selectAll()
        self.field.setFocus()

    def dismiss(self) -> None:
        if not self.isHidden():
            self.field.clear()
            self.hide()
            self.closed.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        backward = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        onward = -self._onward if backward else self._onward
        steps: dict[int, int] = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
        steps |= dict.fromkeys([Qt.Key.Key_Return, Qt.Key.Key_Enter], onward)
        if event.key() in steps:
            self._step(steps[event.key()])

    def _step(self, by: int) -> None:
        self._view.mark(self.field.text())
        self._searches += 1
        self._current = self._current + by if by else min(self._onward, 0)
        self._tasks.start(self._search(self._searches))

    async def _search(self, number: int) -> None:
        """Afresh at each step, since a turn may have added rows."""
        text, rows = self.field.text().lower(), self._view.position.rows
        matches = await asyncio.to_thread(_matches, rows[:: self._onward], text) if text else []
        if number != self._searches or rows is not self._view.position.rows:
            return
        self.count.setText("No matches" * bool(text))
        if matches:
            if self._onward < 0:
                matches.reverse()
            self._current %= len(matches)
            total = f"{len(matches):,}{'+' * (len(matches) >= _MOST)}"
            self.count.setText(f"{self._current + 1:,} of {total}")
            found, count, index = matches[self._current]
            self._show(found, count, count - 1 - index if self._onward < 0 else index, text)

    def _show(self, found: Row, count: int, index: int, text: str) -> None:
        rows = self._view.position.rows
        if found not in rows:
            return
        if len(_parts(found, text)) < count:
            found.unfold(text)
            self._view.position.following = False
            self._view.refresh()
        parts = _parts(found, text) or [0]
        index = min(index, len(parts) - 1)
        spans = self._view.layout_of(found.blocks()[part := parts[index]]).find(text)
        span = spans[min(index - parts.index(part), len(spans) - 1)] if spans else (0, 0)
        self._view.reveal(Place(rows.index(found), part), *span)


def _matches(rows: Sequence[Row], text: str) -> list[tuple[Row, int, int]]:
    """Each is a row, how many it has, and which of those it is."""
    matches: list[tuple[Row, int, int]] = []
    for each in rows:
        count = each.findable().lower().count(text)
        matches += ((each, count, index) for index in range(min(count, _MOST - len(matches))))
    return matches


def _parts(found: Row, text: str) -> list[int]:
    """The block of each match that the row now shows."""
    counts = [block.plain_text().lower().count(text) for block in found.blocks()]
    if sum(counts) > found.findable().lower().count(text) and isinstance(found.blocks()[0], Header):
        counts[0] = 0  # The header only repeats what is below it.
    return [part for part, count in enumerate(counts) for _ in range(count)]
