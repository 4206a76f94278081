"""Dialogs whose outcome is a text: the model's own question, and the editor of a summary."""

import asyncio
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QLineEdit, QPushButton, QScrollArea, QWidget

from handrail.agent.wording import one_line
from handrail.ui.approval.review_dialog import ARMING_MILLISECONDS
from handrail.ui.theme import Theme
from handrail.ui.widgets import button, column, label, row, text_box

_WIDTH = 560


class TextDialog(QDialog):
    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.text: asyncio.Future[str] = asyncio.Future()
        """Empty if it was dismissed."""

    def conclude(self, text: str) -> None:
        if not self.text.done():
            self.text.set_result(text)
        self.hide()

    def reject(self) -> None:
        self.conclude("")


class AskDialog(TextDialog):
    """It arms after a pause, so that typing meant for the chat does not answer it."""

    def __init__(self, parent: QWidget, question: str, options: Sequence[str], origin: str) -> None:
        super().__init__(parent, "A question")
        self.options = [self._option(option) for option in options]
        self.own = QLineEdit(placeholderText="Or write your own" if options else "Your answer")
        self.own.setAccessibleName("Your answer")
        self.own.setMaxLength(100_000)
        self.send_button = button("Answer", lambda: self.conclude(self.own.text()), "primary")
        self.own.returnPressed.connect(self.send_button.click)
        self.own.textChanged.connect(lambda text: self.send_button.setEnabled(bool(text.strip())))
        self.send_button.setEnabled(False)
        asked, scroll = QWidget(), QScrollArea(widgetResizable=True)
        heading = column(label(origin, "muted"), label(question[:5000], "title"))
        asked.setLayout(top := column(heading, column(*self.options), None, spacing=16))
        top.setContentsMargins(24, 24, 24, 16)
        scroll.setWidget(asked)
        bottom = row(self.own, button("Skip", self.reject), self.send_button)
        bottom.setContentsMargins(24, 16, 24, 24)
        self.setLayout(column(scroll, bottom, spacing=0))
        wanted = top.totalHeightForWidth(_WIDTH) + bottom.sizeHint().height() + 4
        self.resize(_WIDTH, min(wanted, self.screen().availableSize().height() * 4 // 5))
        scroll.setFocus()
        QTimer.singleShot(ARMING_MILLISECONDS, self, self._arm)

    def _option(self, option: str) -> QPushButton:
        """A button's own text cannot wrap."""
        widget, words = button("", partial(self.conclude, option), "plain"), label(option[:1000])
        widget.setAccessibleName(one_line(option))
        widget.setLayout(layout := column(words))
        layout.setContentsMargins(12, 8, 12, 8)
        widget.setStyleSheet(
            f"QPushButton {{ min-height: {words.heightForWidth(_WIDTH - 90) + 18}px; }}"
        )
        widget.setEnabled(False)
        return widget

    def _arm(self) -> None:
        for option in self.options:
            option.setEnabled(True)


class SummaryDialog(TextDialog):
    def __init__(self, parent: QWidget, theme: Theme, summary: str) -> None:
        super().__init__(parent, "Summary")
        self.editor = text_box("Summary", theme.font(13))
        self.editor.setReadOnly(False)
        self.editor.set_text(summary, line=1)
        self.save_button = button("Save", lambda: self.conclude(self.editor.text()), "primary")
        about = label("This is what the model knows of the conversation up to that point.", "muted")
        buttons = row(None, button("Cancel", self.reject), self.save_button)
        heading = column(label("Edit the summary", "title"), about)
        self.setLayout(layout := column(heading, self.editor, buttons, spacing=16))
        layout.setContentsMargins(24, 24, 24, 24)
        self.resize(720, min(560, self.screen().availableSize().height() * 4 // 5))
