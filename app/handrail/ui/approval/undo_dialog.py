"""The preview of an undo or a redo."""

from PySide6.QtWidgets import QWidget

from handrail.agent.undo import UndoPreview
from handrail.agent.wording import as_undoing
from handrail.ui.approval.review_dialog import ReviewDialog
from handrail.ui.approval.rows import ItemRow, prepared
from handrail.ui.blocks.specs import TICK, Row
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import button, row
from handrail_tools.changes.review import Item

_CONFLICTS = (
    "Taking some files back would lose later work. They are left alone unless you tick them."
)


def rows_for_undo(preview: UndoPreview) -> list[Row]:
    """Slow for a huge diff, so call it in a thread."""
    rows = []
    for item in preview.review.items:
        rows.append(item_row := ItemRow(item, preview.review))
        item_row.ticked = not preview.is_conflict(item)
        item_row.label = preview.label(item)
        item_row.tone = "faint" if item_row.ticked else "warning"
    return prepared([*sorted(rows, key=lambda item_row: bool(item_row.ticked))])


class UndoDialog(ReviewDialog):
    def __init__(
        self,
        parent: QWidget,
        theme: Theme,
        tasks: Tasks,
        preview: UndoPreview,
        rows: list[Row],
        origin: str,
    ) -> None:
        super().__init__(parent, theme, tasks, rows, preview.review)
        self._preview = preview
        verb = "Redo" if preview.request.redo else "Undo"
        self.setWindowTitle(f"{verb}?")
        self.confirm_button = self.confirming_button(verb, "A", "primary")
        self.confirm_button.clicked.connect(lambda: self.conclude(True))
        conflicts = any(item.ticked is False for item in self.item_rows)
        facts = "Only ticked files are touched, and you can reverse this afterwards."
        if not rows:
            facts = "The files are already as they would be."
        if preview.request.rewind is not None:
            facts += " The conversation goes back too."
        headline = preview.review.headline()
        doing = verb if preview.request.rewind is None else "Going back to that message"
        self.assemble(
            origin,
            f"{doing} will {as_undoing(headline, is_done=False)}",
            [*([_CONFLICTS] if conflicts else []), *preview.notes[:5]],
            facts,
            row(None, button("Cancel", self.reject), self.confirm_button),
        )

    async def leaving(self) -> list[Item] | None:
        """The rows to leave alone, or None to do nothing."""
        confirmed = await self.confirmed
        return [item.item for item in self.item_rows if not item.ticked] if confirmed else None

    def use_row(self, item: ItemRow, action: str) -> None:
        super().use_row(item, action)
        if action == TICK:
            # A database and its side files go together.
            units = self._preview.units(item.item)
            for other in self.item_rows:
                if not other.item.is_group and units & self._preview.units(other.item):
                    other.ticked = item.ticked
                    other.changed()
