"""Small questions of the window's own: a confirmation, a name, a file."""

import asyncio
from pathlib import Path
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QLineEdit, QWidget

from handrail.ui.widgets import button, column, label, row

_WIDTH = 440


class Confirmation(QDialog):
    """With `name`, it asks for a text. Without, Enter cancels, since the other choice destroys."""

    def __init__(
        self, parent: QWidget, title: str, detail: str, verb: str, name: str | None = None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(verb)
        self.field = QLineEdit(name or "", maxLength=200)
        self.field.setAccessibleName(title)
        self.cancel_button = button("Cancel", self.reject)
        self.confirm_button = button(verb, self.accept, "danger" if name is None else "primary")
        self.field.textChanged.connect(
            lambda text: self.confirm_button.setEnabled(bool(text.strip()))
        )
        words = column(label(title, "title"), *[label(detail, "muted")] * bool(detail), self.field)
        buttons = row(None, self.cancel_button, self.confirm_button)
        self.setLayout(layout := column(words, buttons, spacing=24))
        layout.setContentsMargins(24, 24, 24, 24)
        self.field.setVisible(name is not None)
        self.field.selectAll()
        for each in (self.cancel_button, self.confirm_button):
            each.setAutoDefault(True)
        (self.cancel_button if name is None else self.confirm_button).setDefault(True)
        (self.cancel_button if name is None else self.field).setFocus()
        self.resize(_WIDTH, layout.totalHeightForWidth(_WIDTH))


async def is_accepted(dialog: QDialog) -> bool:
    """The dialog is deleted once the caller next waits."""
    outcome: asyncio.Future[int] = asyncio.Future()
    dialog.finished.connect(lambda code: None if outcome.done() else outcome.set_result(code))
    dialog.setWindowModality(Qt.WindowModality.WindowModal)
    dialog.open()
    try:
        return await outcome == QDialog.DialogCode.Accepted
    finally:
        dialog.hide()
        dialog.deleteLater()


async def pick(
    parent: QWidget, title: str, start: Path, kind: Literal["folder", "files", "new file"]
) -> list[Path]:
    dialog = QFileDialog(parent, title, str(start))
    if kind == "new file":
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(start.suffix)
    elif kind == "files":
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    else:
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    return list(map(Path, dialog.selectedFiles())) if await is_accepted(dialog) else []
