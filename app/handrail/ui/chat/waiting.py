"""Messages that were typed during a turn, and have not been sent yet."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QPushButton, QWidget

from handrail.agent.wording import one_line
from handrail.ui.widgets import ElidedLabel, button, column, empty, label, row

_MOST_SHOWN = 5


class WaitingList(QFrame):
    edit = Signal(str)
    remove = Signal(str)
    switch = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.buttons: list[dict[str, QPushButton]] = []
        self._shown: Sequence[tuple[str, bool]] = []
        self._lines = column(spacing=0)
        self._lines.setContentsMargins(12, 4, 4, 4)
        self.setLayout(self._lines)
        self.hide()

    def show_waiting(self, waiting: Sequence[tuple[str, bool]]) -> None:
        """Each is a text, and whether it goes at the next step and not after the turn."""
        if waiting == self._shown:
            return
        self._shown, self.buttons = waiting, []
        empty(self._lines)
        for text, steers in waiting[:_MOST_SHOWN]:
            self._lines.addWidget(line := self._line(text, steers))
            line.show()
        if more := waiting[_MOST_SHOWN:]:
            self._lines.addWidget(label(f"and {len(more)} more", "muted"))
        self.setVisible(bool(waiting))

    def _line(self, text: str, steers: bool) -> QWidget:
        when = "At the next step" if steers else "After this turn"
        signals = {
            "when": (when, self.switch),
            "edit": ("Edit", self.edit),
            "remove": ("Remove", self.remove),
        }
        made = {
            k: button(title, partial(signal.emit, text), "tab")
            for k, (title, signal) in signals.items()
        }
        made["when"].setToolTip(
            f"Send it {'after this turn' if steers else 'at the next step'} instead"
        )
        self.buttons.append(made)
        line = QWidget()
        line.setLayout(layout := row(ElidedLabel(one_line(text, 200)), *made.values(), spacing=0))
        layout.setStretch(0, 1)
        return line
