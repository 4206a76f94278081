"""The approval dialog."""

import asyncio

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from handrail.agent.approval import Answer, Question
from handrail.agent.rules import describe_rule
from handrail.agent.wording import literally, one_line
from handrail.ui.approval.review_dialog import ReviewDialog
from handrail.ui.approval.rows import EDIT, ArgumentsRow, CommandRow, ItemRow, prepared
from handrail.ui.blocks.specs import HUNK, Row
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import PlainEditor, button, row, show_message
from handrail_tools.changes.revision import Revision
from handrail_tools.errors import ToolError

_EDITABLE_SIZE = 1 << 20


def rows_for(question: Question) -> list[Row]:
    """Slow for a huge diff, so call it in a thread."""
    rows: list[Row] = (
        [CommandRow(question.command, question.output, question.place)] if question.command else []
    )
    if (question.place or question.host) and not question.command:
        rows.append(ArgumentsRow(question.arguments, question.place))
    if (review := question.review) is not None:
        for item in review.items:
            rows.append(item_row := ItemRow(item, review))
            if question.can_revise:
                item_row.ticked = True if len(review.items) > 1 else None
                item_row.left_out = set()
                after = item.changes[0].after
                if after and after.digest and review.blobs.size(after.digest) <= _EDITABLE_SIZE:
                    item_row.buttons = (EDIT,)
    return prepared(rows)


class ApprovalDialog(ReviewDialog):
    def __init__(
        self,
        parent: QWidget,
        theme: Theme,
        tasks: Tasks,
        question: Question,
        rows: list[Row],
        origin: str,
    ) -> None:
        super().__init__(parent, theme, tasks, rows, question.review)
        self.setWindowTitle("Approve?")
        self._title = question.title
        self._always = self._rewritten = False
        self._editing: ItemRow | None = None
        self._revision = (
            Revision(question.review) if question.review and question.can_revise else None
        )
        self.note = QLineEdit(placeholderText="A note for the model, if you deny any of it")
        self.note.setAccessibleName("A note for the model")
        self.note.returnPressed.connect(self._deny_with_note)
        self.deny_button = button("Deny", self.reject)
        self.deny_button.setToolTip("Escape")
        self.always_button = self.confirming_button("Always allow", "L")
        self.always_button.clicked.connect(self._allow_always)
        self.approve_button = self.confirming_button(
            "Approve", "A", "danger" if question.deletes else "primary"
        )
        self.approve_button.clicked.connect(lambda: self.conclude(True))
        self.editor = PlainEditor()
        self.editor.setFont(theme.code_font)
        self.editor.setAccessibleName("The proposed text")
        self.editor.setObjectName("proposal")
        self.keep_button = button(
            "Use this text", lambda: tasks.start(self._keep_edit()), "primary"
        )
        self._answering, self._editing_buttons = QWidget(), QWidget()
        self._answering.setLayout(
            row(self.note, self.deny_button, self.always_button, self.approve_button)
        )
        self._editing_buttons.setLayout(
            row(None, button("Cancel", lambda: self._show_editor(None)), self.keep_button)
        )
        self._editing_buttons.hide()
        self.always_button.setVisible(bool(question.rules))
        facts = question.consequence
        if question.rules:
            facts += "\nAlways allow adds, for this project:  " + "  and  ".join(
                literally(describe_rule(rule)) for rule in question.rules
            )
        self._facts = facts
        buttons = row(self._answering, self._editing_buttons)
        self.assemble(origin, question.title, question.warnings, facts, buttons)
        self.body.insertWidget(2, self.editor, 1)
        self.editor.hide()

    async def answer(self) -> Answer:
        approved, note = await self.confirmed, self.note.text()
        if not (approved and self._revision and self._is_revised()):
            return Answer(approved, self._always, "" if approved else note)
        self._collect_choices(self._revision)
        return Answer(True, note=note, changes=await asyncio.to_thread(self._revision.result))

    def use_row(self, item: ItemRow, action: str) -> None:
        if action.startswith(HUNK) and item.left_out is not None and item.ticked is not False:
            item.left_out ^= {int(action.removeprefix(HUNK))}
        elif action == EDIT:
            self._tasks.start(self._start_edit(item))
        else:
            super().use_row(item, action)

    def update_buttons(self) -> None:
        self.approve_button.setText("Approve as shown" if self._is_revised() else "Approve")
        left_out = sum(item.ticked is False for item in self.item_rows)
        self.title.setText(
            one_line(literally(self._title), 2000) + f" ({left_out:,} left out)" * bool(left_out)
        )
        super().update_buttons()
        self.always_button.setEnabled(self.always_button.isEnabled() and not self._is_revised())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._editing is not None and event.key() == Qt.Key.Key_Escape:
            self._show_editor(None)
        else:
            super().keyPressEvent(event)

    def _is_revised(self) -> bool:
        partial = any(item.ticked is False or item.left_out for item in self.item_rows)
        return partial or self._rewritten

    def _collect_choices(self, revision: Revision) -> None:
        revision.rejected_files = {r.item.diff.path for r in self.item_rows if r.ticked is False}
        revision.rejected_hunks = {r.item.diff.path: set(r.left_out or ()) for r in self.item_rows}

    async def _start_edit(self, item: ItemRow) -> None:
        assert self._revision is not None
        self._collect_choices(self._revision)
        text = await asyncio.to_thread(self._revision.text, item.item)
        if not self.confirmed.done():
            self._show_editor(item)
            first = next((line.new_number for line in item.item.diff.lines if line.mark == "+"), 1)
            self.editor.set_text(text, line=first)

    async def _keep_edit(self) -> None:
        if self._revision is None or (item := self._editing) is None:
            return
        try:
            await asyncio.to_thread(self._revision.rewrite, item.item, self.editor.text())
        except ToolError as error:
            show_message(self.problem, str(error))
            return
        self._rewritten = item.expanded = True
        item.left_out, item.label = set(), "edited by you"
        if not self.confirmed.done():
            self._show_editor(None)
            self.redraw(item)

    def _show_editor(self, item: ItemRow | None) -> None:
        self._editing = item
        show_message(self.problem, "")
        editing = f"Editing the proposed text of {item.item.diff.path}" if item else ""
        show_message(self.facts, editing or self._facts)
        for widget in (self.view, self._answering):
            widget.setVisible(item is None)
        for widget in (self.editor, self._editing_buttons):
            widget.setVisible(item is not None)
        self.split_button.setEnabled(item is None)
        (self.view if item is None else self.editor).setFocus()

    def _allow_always(self) -> None:
        self._always = True
        self.conclude(True)

    def _deny_with_note(self) -> None:
        if self.note.text().strip():
            self.reject()
