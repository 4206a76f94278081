"""A file of the project, highlighted and read-only."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame

from handrail.agent.wording import one_line
from handrail.ui.blocks.find_bar import FindBar
from handrail.ui.blocks.highlight import whole_file
from handrail.ui.blocks.specs import POINTED_AT, Block, Panel, Picture, Row, panels, text_lines
from handrail.ui.blocks.tints import tinted_lines
from handrail.ui.blocks.view import BlockView
from handrail.ui.blocks.viewport import Place
from handrail.ui.chat.rows import NoticeRow
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import ElidedLabel, IconButton, KeyCatcher, column, frame, row, tooltip
from handrail_tools.contract.words import byte_size
from handrail_tools.errors import ToolError, explain
from handrail_tools.files.load import load
from handrail_tools.files.media import read_image
from handrail_tools.workspace.paths import Workspace
from handrail_tools.workspace.text import TextFile

_SIZE_LIMIT = 8 << 20
_LINE_LIMIT = 200_000
_LEXED_WHOLE = 100_000


class _ContentRow(Row):
    def __init__(self, text: str, blocks: Iterable[Block]) -> None:
        self._text = text
        self._content = list(blocks)

    def build(self) -> list[Block]:
        return self._content

    def source(self) -> str:
        return self._text


class Preview(QFrame):
    closed = Signal()
    edit = Signal(object, int)
    mention = Signal(object)

    def __init__(self, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._tasks = tasks
        self.path, self._line = Path(), 0
        self._workspace: Workspace | None = None
        self._stamp: object = None
        self._rows: list[Row] = []
        self.title = ElidedLabel(kind="strong")
        self.view = BlockView(theme, column_width=4000, follows=False, margin=12)
        self.view.setAccessibleName("File")
        self.find_bar = FindBar(self.view, theme, tasks, from_end=False)
        self.find_bar.closed.connect(self.view.setFocus)
        self.add_button = IconButton(
            theme, "clip", "Add to the message", lambda: self.mention.emit(self.path)
        )
        self.edit_button = IconButton(
            theme, "edit", "Open in your editor", lambda: self.edit.emit(self.path, self._line)
        )
        self.close_button = IconButton(theme, "close", "Close the file", self.closed.emit)
        heading = row(self.title, self.add_button, self.edit_button, self.close_button, spacing=0)
        heading.setStretch(0, 1)
        self.setLayout(
            column(frame("bar", heading, (16, 8, 8, 8)), self.find_bar, self.view, spacing=0)
        )
        self.setMinimumWidth(320)
        for widget in (self.view, self.add_button, self.edit_button, self.close_button):
            KeyCatcher(widget, {Qt.Key.Key_Escape: self.closed.emit})

    async def show_file(self, workspace: Workspace, path: Path, line: int) -> None:
        self._workspace, self.path, self._line = workspace, path, line
        stamp, content = await asyncio.to_thread(_read, workspace, path, line, None)
        if (path, line) != (self.path, self._line) or content is None:
            return
        self._stamp, self._rows = stamp, [content]
        self.title.setText(one_line(workspace.name(path)))
        self.title.setToolTip(tooltip(str(path)))
        self.find_bar.dismiss()
        self.view.show_rows(self._rows)
        for part, block in enumerate(content.blocks() if line else ()):
            marks = [each.mark for each in block.lines] if isinstance(block, Panel) else []
            if POINTED_AT in marks:
                text = self.view.layout_of(block).document.findBlockByNumber(
                    marks.index(POINTED_AT)
                )
                self.view.reveal(Place(0, part), text.position(), text.position())

    def follow_disk(self) -> None:
        if self.isVisible():
            self._tasks.start(self._read_again())

    async def _read_again(self) -> None:
        if (workspace := self._workspace) is not None:
            rows = self._rows
            stamp, content = await asyncio.to_thread(
                _read, workspace, self.path, self._line, self._stamp
            )
            if content is not None and rows is self._rows:
                self._stamp, rows[:] = stamp, [content]
                self.view.refresh()


def _read(workspace: Workspace, path: Path, line: int, known: object) -> tuple[object, Row | None]:
    """No row if the file is still as `known`."""
    try:
        status = path.stat()
        if (stamp := (status.st_mtime_ns, status.st_size, status.st_ino)) == known:
            return stamp, None
        if status.st_size > _SIZE_LIMIT:
            raise ToolError(f"It is {byte_size(status.st_size)}. Open it in your editor.")
        data = load(workspace, path)
        if (image := read_image(path.name, data)) is not None:
            shown = (Picture(a.media_type, a.base64, 2000, gap=12) for a in image.attachments)
            return stamp, _ContentRow("", shown)
        if (text := TextFile(data).view).count("\n") > _LINE_LIMIT:
            raise ToolError(f"It has over {_LINE_LIMIT:,} lines. Open it in your editor.")
    except (ToolError, OSError) as error:
        return None, NoticeRow(f"This file cannot be shown. {explain(error)}")
    return stamp, _ContentRow(text, _code(text, path.name, line)) if text else NoticeRow(
        "This file is empty."
    )


def _code(text: str, name: str, pointed_at: int) -> list[Panel]:
    """A long file is coloured line by line as it comes into view, which misses long strings."""
    text, is_short = text.removesuffix("\n"), len(text) <= _LEXED_WHOLE
    lines = tinted_lines(whole_file(text, name)) if is_short else text_lines(text)
    numbered = (
        line._replace(mark=POINTED_AT if number == pointed_at else " ", number=number)
        for number, line in enumerate(lines, 1)
    )
    return panels(numbered, language="" if is_short else f"/{name}", gap=12)
