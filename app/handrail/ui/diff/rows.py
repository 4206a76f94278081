"""A file's diff as blocks."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, zip_longest

from handrail.agent.wording import in_order, line_counts, one_line, path_line, visible
from handrail.ui.blocks.specs import LINE_CHARACTERS, Block, Header, Line, Panel, Row, panels
from handrail_tools.changes.diff import VERBS, DiffLine, FileDiff

_BLANK = Line("", "note")


def diff_header(
    diff: FileDiff,
    *,
    expanded: bool | None,
    label: str = "",
    tone: str = "faint",
    ticked: bool | None = None,
    buttons: tuple[str, ...] = (),
    brief: bool = False,
) -> Header:
    is_folder = diff.path.endswith("/") or diff.note == "folder"
    icon = "branch" if diff.path.endswith(".git/") else "folder" if is_folder else "file"
    counts = line_counts([diff]) if (diff.added or diff.removed) and not (brief and label) else ""
    status = " · ".join(filter(None, [label, "" if brief else one_line(diff.note, 120), counts]))
    verb, path = VERBS[diff.status], path_line(diff.path)
    return Header(icon, verb, path, status, tone, expanded, ticked, buttons, gap=2)


def diff_panels(
    diff: FileDiff, *, split: bool = False, left_out: Collection[int] | None = None
) -> list[Panel]:
    """With `left_out`, each hunk has a tick, and those hunks are unticked."""
    if not diff.lines:
        return []
    split &= bool(diff.added and diff.removed)
    split &= all(len(line.text) <= LINE_CHARACTERS for line in diff.lines)
    language = "" if diff.path.endswith("/") else "/" + diff.path.rpartition("/")[2]
    lines = (
        line._replace(text=in_order(line.text), counterpart=in_order(line.counterpart))
        if not (line.text.isascii() and line.counterpart.isascii())
        else line
        for line in _lines(diff.lines, split, left_out)
    )
    return panels(lines, language=language, split=split, gap=4)


def _lines(
    lines: Sequence[DiffLine], split: bool, left_out: Collection[int] | None
) -> Iterator[Line]:
    ticked = -1
    for hunk, group in groupby(lines, lambda line: line.hunk):
        run = list(group)
        if hunk < 0:
            for line in run:
                if split:
                    yield Line(line.text, line.mark, line.old_number)
                yield (
                    _BLANK
                    if split and line.mark == "note"
                    else Line(line.text, line.mark, line.new_number)
                )
            continue
        off = hunk in (left_out or ())
        sides = [[line for line in run if line.mark == mark] for mark in "-+"]
        pairs = list(zip_longest(*sides))
        others = {id(a): b.text for pair in pairs for a, b in (pair, pair[::-1]) if a and b}
        for line in [side for pair in pairs for side in pair] if split else run:
            if line is None or line.mark == "note":
                yield _BLANK if line is None else Line(line.text, "note")
                continue
            tick = hunk if left_out is not None and hunk != ticked else -1
            ticked = hunk
            other = visible(others.get(id(line), "")) if len(line.text) <= LINE_CHARACTERS else ""
            yield Line(line.text, line.mark, line.new_number or line.old_number, other, tick, off)


class DiffRow(Row):
    """A diff as the log keeps it, folded to its header."""

    def __init__(self, diff: FileDiff, label: str = "") -> None:
        self.diff = diff
        self._label = label

    def build(self) -> Iterator[Block]:
        expanded = self.expanded if self.diff.lines or self.diff.note else None
        yield diff_header(self.diff, expanded=expanded, label=self._label, brief=not self.expanded)
        if self.expanded:
            yield from diff_panels(self.diff)

    def source(self) -> str:
        return "\n".join([self.diff.path, self.diff.unified() if self.expanded else ""]).strip()

    def rough_height(self) -> int:
        return 30
