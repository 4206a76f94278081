"""The dialog in which a server asks for values."""

import asyncio
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QLineEdit, QScrollArea, QWidget

from handrail.agent.approval import Answer, Question
from handrail.agent.wording import one_line
from handrail.ui.approval.review_dialog import ARMING_MILLISECONDS
from handrail.ui.widgets import button, caption, column, label, message_label, row, show_message
from handrail_tools.contract.forms import Field, Form
from handrail_tools.errors import ToolError

_WIDTH = 520


class FormDialog(QDialog):
    """No field starts with the focus, so typing that was meant for the chat reaches no server."""

    def __init__(self, parent: QWidget, question: Question, form: Form, origin: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("A server asks")
        self._form = form
        self._values: asyncio.Future[dict[str, Any] | None] = asyncio.Future()
        self._readers: dict[str, Callable[[], object]] = {}
        self.inputs: dict[str, QWidget] = {}
        self.problem = message_label("error")
        self.decline_button = button("Decline", self.reject)
        self.send_button = button("Send" if form.fields else "Accept", self._submit, "primary")
        self.send_button.setEnabled(False)
        QTimer.singleShot(ARMING_MILLISECONDS, self, lambda: self.send_button.setEnabled(True))
        fields = QWidget()
        rows = [label(form.message[:4000]), *map(self._row, form.fields), None]
        fields.setLayout(inner := column(*rows, spacing=16))
        inner.setContentsMargins(24, 0, 24, 16)
        scroll = QScrollArea(widgetResizable=True)
        scroll.setWidget(fields)
        top = column(label(origin, "muted"), label(one_line(question.title), "title"))
        top.setContentsMargins(24, 24, 24, 0)
        buttons = row(None, self.decline_button, self.send_button)
        bottom = column(self.problem, label(question.consequence, "muted"), buttons, spacing=16)
        bottom.setContentsMargins(24, 0, 24, 24)
        self.setLayout(column(top, scroll, bottom, spacing=16))
        wanted = sum(part.totalHeightForWidth(_WIDTH) for part in (top, inner, bottom)) + 40
        self.resize(_WIDTH, min(wanted, self.screen().availableSize().height() * 4 // 5))
        scroll.setFocus()

    async def answer(self) -> Answer:
        values = await self._values
        return Answer(values is not None, values=values)

    def reject(self) -> None:
        self._conclude(None)

    def _submit(self) -> None:
        try:
            self._conclude(self._form.read({name: read() for name, read in self._readers.items()}))
        except ToolError as error:
            show_message(self.problem, str(error))

    def _conclude(self, values: dict[str, Any] | None) -> None:
        if not self._values.done():
            self._values.set_result(values)
        self.hide()

    def _row(self, field: Field) -> QWidget:
        title = one_line(field.title) + " (optional)" * (not field.required)
        self.inputs[field.name], self._readers[field.name] = widget, _ = _input_for(field)
        widget.setAccessibleName(title)
        parts = [widget] if field.kind == "boolean" else [label(title, "strong"), widget]
        parts += [label(field.help[:1000], "muted")] if field.help else []
        holder = QWidget()
        holder.setLayout(column(*parts, spacing=4))
        return holder


def _input_for(field: Field) -> tuple[QWidget, Callable[[], object]]:
    if field.kind == "boolean":
        box = QCheckBox(caption(one_line(field.title, 60)))
        box.setChecked(field.default is True)
        return box, box.isChecked
    if field.kind == "array":
        boxes = {v: QCheckBox(caption(one_line(title, 60))) for v, title in field.choices.items()}
        for value, each in boxes.items():
            each.setChecked(isinstance(field.default, list) and value in field.default)
        group = QWidget()
        group.setLayout(column(*boxes.values(), spacing=4))
        return group, lambda: [value for value, each in boxes.items() if each.isChecked()]
    if field.choices:
        menu, values = QComboBox(), [None, *field.choices]
        menu.addItems(["", *(one_line(title, 60) for title in field.choices.values())])
        menu.setCurrentIndex(values.index(field.default) if field.default in values else 0)
        return menu, lambda: values[menu.currentIndex()]
    line = QLineEdit("" if field.default is None else str(field.default))
    line.setMaxLength(1_000_000)
    return line, line.text
