"""The box that runs any command, or opens any file, from a few of its letters."""

from collections.abc import Awaitable, Callable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFrame, QLineEdit, QWidget
from shiboken6 import isValid

from handrail.ui.choices import Choice, ChoiceList
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import KeyCatcher, column, float_above

Finder = Callable[[str], Awaitable[Sequence[Choice]]]
"""Each choice's value is what choosing it does."""
_WIDTH = 560
_ROWS = 12


class Palette(QFrame):
    def __init__(self, window: QWidget, theme: Theme, tasks: Tasks) -> None:
        super().__init__(window)
        float_above(self)
        self._tasks = tasks
        self._find: Finder | None = None
        self._came_from: QWidget | None = None
        self._shown_for: str | None = None
        self._is_chosen = False
        self.field = QLineEdit()
        self.list = ChoiceList(theme, "Matches")
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.steer_from(self.field)
        self.list.chosen.connect(self._run)
        self.field.textChanged.connect(self.refresh)
        KeyCatcher(self.field, {Qt.Key.Key_Escape: self.dismiss})
        # Enter may come before the matches for the last letter do.
        keys = {Qt.Key.Key_Return: self._choose_when_ready}
        KeyCatcher(self.field, keys, lambda: self._shown_for != self.field.text())
        self.setLayout(layout := column(self.field, self.list, spacing=4))
        layout.setContentsMargins(4, 4, 4, 4)
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._check_focus)

    def open(self, hint: str, find: Finder) -> None:
        if self.isHidden():
            self._came_from = self.window().focusWidget()
        self._find, self._shown_for, self._is_chosen = find, None, False
        self.field.setPlaceholderText(hint)
        self.field.setAccessibleName(hint)
        self.field.clear()
        self._show([Choice("Looking…")])
        self.show()
        self.raise_()
        self.field.setFocus()
        self.refresh()

    def refresh(self) -> None:
        if self.isVisible() and self._find is not None:
            self._tasks.start(self._search(self._find, self.field.text()))

    def dismiss(self) -> None:
        if self._came_from is not None and isValid(self._came_from):
            self._came_from.setFocus()
        self.hide()

    async def _search(self, find: Finder, typed: str) -> None:
        choices = await find(typed.strip())
        if (find, typed) == (self._find, self.field.text()) and self.isVisible():
            self._shown_for = typed
            self._show(choices or [Choice("Nothing matches")])
            if self._is_chosen and (self.list.current or not choices):
                self._is_chosen = False
                self.list.choose_current()

    def _show(self, choices: Sequence[Choice]) -> None:
        self.list.show_choices(choices)
        self.list.setCurrentRow(-1)
        self.list.step(1)
        room = self.window().size()
        height = min(
            self.list.height_for(_ROWS) + self.field.sizeHint().height() + 24, room.height() - 96
        )
        self.setGeometry((room.width() - _WIDTH) // 2, 64, _WIDTH, height)

    def _choose_when_ready(self) -> None:
        self._is_chosen = True

    def _run(self, command: Callable[[], object]) -> None:
        self.dismiss()
        command()

    def _check_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if new is not None and new is not self.field:
            self.hide()
