"""The rows of a dialog that shows what would happen."""

from collections.abc import Iterator

from handrail.agent.wording import as_displayed, literally, one_line
from handrail.ui.blocks.specs import Block, Header, Row, panels, text_lines
from handrail.ui.diff.rows import diff_header, diff_panels
from handrail_tools.changes.review import Item, Review

EDIT = "Edit"
_OUTPUT_LINES = 6
_FEW, _MANY = 3, 20


class CommandRow(Row):
    def __init__(self, command: str, output: str, place: str) -> None:
        self._place = place
        self._command = command
        self._output = as_displayed(output)

    def build(self) -> Iterator[Block]:
        if self._place:
            yield Header("container", one_line(self._place), gap=4)
        # Line ends are left as they are: to the shell, a carriage return is part of a word.
        lines = text_lines(literally(self._command).replace("\r", "\N{SYMBOL FOR CARRIAGE RETURN}"))
        yield from panels(lines, language="bash", source=self._command, gap=0 if self._place else 8)
        if self._output:
            printed = self._output.split("\n")
            long = len(printed) > _OUTPUT_LINES
            status = f"last {_OUTPUT_LINES} lines" if long and not self.expanded else ""
            expanded = self.expanded if long else None
            yield Header("terminal", "Output in rehearsal", "", status, expanded=expanded, gap=4)
            shown = printed if self.expanded else [line[:300] for line in printed[-_OUTPUT_LINES:]]
            yield from panels(text_lines("\n".join(shown)))

    def source(self) -> str:
        return self._command


class ArgumentsRow(Row):
    def __init__(self, arguments: str, place: str) -> None:
        self._arguments = arguments
        self._place = place

    def build(self) -> Iterator[Block]:
        if self._place:
            yield Header("plug", one_line(self._place), gap=4)
        if self._arguments:
            yield from panels(
                text_lines(literally(self._arguments)),
                language="yaml",
                source=self._arguments,
                gap=0 if self._place else 8,
            )

    def source(self) -> str:
        return self._arguments


class ItemRow(Row):
    """One row of a review. With `ticked` it can be left out, and with `left_out` its hunks can."""

    split = False
    label = ""
    tone = "faint"
    ticked: bool | None = None
    left_out: set[int] | None = None
    buttons: tuple[str, ...] = ()

    def __init__(self, item: Item, review: Review) -> None:
        self.item = item
        most = _FEW if item.diff.status == "deleted" else _MANY
        folded = item.is_group or review.counts[item.diff.status] > most
        self.expanded = item.loaded and not folded

    def build(self) -> Iterator[Block]:
        diff = self.item.diff
        opens = bool(diff.lines) or not self.item.loaded
        yield diff_header(
            diff,
            expanded=self.expanded if opens else None,
            label=f"{len(self.left_out):,} left out"
            if self.left_out and self.ticked is not False
            else self.label,
            tone=self.tone,
            ticked=self.ticked,
            buttons=self.buttons if self.ticked is not False else (),
        )
        if self.expanded:
            hunks = {line.hunk for line in diff.lines} - {-1}
            left_out = hunks if self.ticked is False else self.left_out
            choosable = len(hunks) > 1 and self.left_out is not None
            yield from diff_panels(diff, split=self.split, left_out=left_out if choosable else None)

    def source(self) -> str:
        return f"{self.item.diff.path}\n{self.item.diff.unified()}"

    def rough_height(self) -> int:
        return 30 + self.expanded * (16 + 18 * len(self.item.diff.lines))


def prepared(rows: list[Row]) -> list[Row]:
    """Splitting a huge diff into blocks is slow, so call this in a thread."""
    for row in rows[:20]:
        row.blocks()
    return rows
