"""Questions from every conversation, put to the user one at a time."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QDialog, QWidget

from handrail.agent.wording import one_line
from handrail.ui.habits import is_in_background
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
lazy from handrail.agent.approval import Answer, Question
lazy from handrail.agent.undo import UndoPreview
lazy from handrail.ui.approval.dialog import ApprovalDialog, rows_for
lazy from handrail.ui.approval.form_dialog import FormDialog
lazy from handrail.ui.approval.review_dialog import ReviewDialog
lazy from handrail.ui.approval.text_dialogs import AskDialog, SummaryDialog
lazy from handrail.ui.approval.undo_dialog import UndoDialog, rows_for_undo
lazy from handrail_tools.changes.review import Item


class ApprovalDesk:
    """Cancelling a question dismisses its dialog. The dialogs are imported when first needed."""

    def __init__(
        self, window: QWidget, theme: Theme, tasks: Tasks, type_on: Callable[[QKeyEvent], None]
    ) -> None:
        self._setting = window, theme, tasks
        self._type_on = type_on
        self._one_at_a_time = asyncio.Lock()
        self._showing = self._asker = ""
        self.dialog: ReviewDialog | None = None
        self.on_screen: QDialog | None = None

    def note_showing(self, conversation_id: str) -> None:
        self._showing = conversation_id
        if self.dialog is not None:
            self.dialog.say_if_elsewhere(self._asker != conversation_id)

    async def ask(self, question: Question, conversation_id: str, origin: str) -> Answer:
        if question.sub_agent:
            origin = f"{origin}  ·  sub-agent: {one_line(question.sub_agent, 50)}"
        if question.options is not None:
            async with self._one_at_a_time:
                asking = AskDialog(self._setting[0], question.title, question.options, origin)
                with self._on_screen(asking):
                    return Answer(True, note=await asking.text)
        if question.form is not None:
            async with self._one_at_a_time:
                form = FormDialog(self._setting[0], question, question.form, origin)
                with self._on_screen(form):
                    return await form.answer()
        rows = await asyncio.to_thread(rows_for, question)
        async with self._one_at_a_time:
            dialog = ApprovalDialog(*self._setting, question, rows, origin)
            with self._shown(dialog, conversation_id):
                return await dialog.answer()

    async def edit_summary(self, summary: str) -> str:
        dialog = SummaryDialog(*self._setting[:2], summary)
        dialog.setWindowModality(Qt.WindowModality.WindowModal)
        with self._on_screen(dialog):
            return await dialog.text

    async def ask_to_undo(
        self, preview: UndoPreview, conversation_id: str, origin: str
    ) -> list[Item] | None:
        rows = await asyncio.to_thread(rows_for_undo, preview)
        async with self._one_at_a_time:
            dialog = UndoDialog(*self._setting, preview, rows, origin)
            with self._shown(dialog, conversation_id):
                return await dialog.leaving()

    @contextlib.contextmanager
    def _shown(self, dialog: ReviewDialog, conversation_id: str) -> Iterator[None]:
        self.dialog, self._asker = dialog, conversation_id
        dialog.stray_key.connect(self._type_on)
        self.note_showing(self._showing)
        try:
            with self._on_screen(dialog):
                yield
        finally:
            self.dialog = None

    @contextlib.contextmanager
    def _on_screen(self, dialog: QDialog) -> Iterator[None]:
        # Not modal, so that the conversation can be read and stopped meanwhile.
        dialog.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating, is_in_background())
        dialog.show()
        self.on_screen = dialog
        QApplication.alert(self._setting[0])
        try:
            yield
        finally:
            self.on_screen = None
            dialog.hide()
            dialog.deleteLater()
