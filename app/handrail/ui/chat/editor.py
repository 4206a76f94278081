"""The box in which a message is typed."""

from collections.abc import Sequence

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import (
    QFocusEvent,
    QGuiApplication,
    QInputMethodEvent,
    QKeyEvent,
    QResizeEvent,
)

from handrail.ui.widgets import PlainEditor

_MOST_LINES = 10


def is_attachment(content: QMimeData) -> bool:
    """A spreadsheet copies its cells as an image too, and then the text is what is wanted."""
    is_text = content.hasText() and not content.hasUrls()
    return any(url.isLocalFile() for url in content.urls()) or (content.hasImage() and not is_text)


class Editor(PlainEditor):
    """Grows with its text. Enter submits, unless it is confirming an input method's text."""

    submitted = Signal()
    queued = Signal()
    typed = Signal()
    entered = Signal()
    left = Signal()
    pasted = Signal(QMimeData)
    """An image, or files."""
    recalled = Signal(int)
    """Up or Down had nowhere to go."""

    def __init__(self) -> None:
        super().__init__()
        self.is_composing = self.is_typing = False
        self.setAccessibleName("Message")
        self.setTabChangesFocus(True)
        self.setAcceptDrops(False)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self.is_composing = bool(event.preeditString())
        super().inputMethodEvent(event)
        if event.commitString():
            self.typed.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._type(event)
        elif self.is_composing:
            QGuiApplication.inputMethod().commit()
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
            self.ensureCursorVisible()
        elif event.modifiers() & Qt.KeyboardModifier.AltModifier:
            self.queued.emit()
        else:
            self.submitted.emit()

    def canInsertFromMimeData(self, content: QMimeData) -> bool:
        return is_attachment(content) or super().canInsertFromMimeData(content)

    def insertFromMimeData(self, content: QMimeData) -> None:
        if is_attachment(content):
            self.pasted.emit(content)
        else:
            super().insertFromMimeData(content)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self.entered.emit()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.left.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _type(self, event: QKeyEvent) -> None:
        position, revision = self.textCursor().position(), self.document().revision()
        self.is_typing = bool(event.text())
        super().keyPressEvent(event)
        self.is_typing = False
        steps: dict[int, int] = {Qt.Key.Key_Up: 1, Qt.Key.Key_Down: -1}
        is_plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if self.document().revision() != revision:
            self.typed.emit()
        elif event.key() in steps and is_plain and self.textCursor().position() == position:
            event.accept()
            self.recalled.emit(steps[event.key()])

    def _fit(self) -> None:
        lines = min(max(self.document().lineCount(), 2), _MOST_LINES)
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 12)


class Recall:
    """Steps through earlier messages. It never replaces text that the user has typed."""

    def __init__(self, earlier: Sequence[str]) -> None:
        self._texts = ["", *earlier]
        self._at = 0

    def is_showing(self, text: str) -> bool:
        return text == self._texts[self._at]

    def step(self, by: int) -> str:
        self._at = min(max(self._at + by, 0), len(self._texts) - 1)
        return self._texts[self._at]
