"""What git, and the conversation on screen, have changed, as marks in the file tree."""

import asyncio
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QFont, QHelpEvent, QPainter
from PySide6.QtWidgets import (
    QAbstractItemView,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QToolTip,
    QTreeWidget,
)

from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import tooltip
from handrail_tools.workspace.listing import Entry
lazy from handrail_tools.workspace.status import changed_paths

_QUIET_MILLISECONDS = 500
_HOLDS = "·"
_GIT = {
    "M": ("warning", "Modified in git"),
    "A": ("success", "Added in git"),
    "U": ("success", "Not tracked by git"),
    "D": ("danger", "Deleted in git"),
    _HOLDS: ("warning", "Holds changes that are not committed"),
}


class FileMarks(QObject):
    changed = Signal()

    def __init__(self, tasks: Tasks) -> None:
        super().__init__()
        self._root = Path()
        self._git: dict[str, str] = {}
        self._agent: dict[str, str] = {}
        self._is_asking = False
        self._soon = QTimer(self, singleShot=True, interval=_QUIET_MILLISECONDS)
        self._soon.timeout.connect(lambda: tasks.start(self._ask_git()))

    def show_folder(self, root: Path) -> None:
        self._root, self._git, self._agent = root, {}, {}
        self._soon.setInterval(_QUIET_MILLISECONDS)
        self.ask_git_soon()

    def show_landed(self, names: Iterable[str]) -> None:
        self._agent = _with_folders({name.rstrip("/"): "M" for name in names})
        self.changed.emit()

    def ask_git_soon(self) -> None:
        self._soon.start()

    def of(self, path: Path) -> tuple[str, bool]:
        """Its letter in git, and whether the conversation changed it."""
        name = path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else ""
        letter, folder = self._git.get(name, ""), name
        while not letter and (folder := folder.rpartition("/")[0]):
            letter = "U" * (self._git.get(folder) == "U")
        return letter, name in self._agent

    async def _ask_git(self) -> None:
        if self._is_asking:
            self.ask_git_soon()
            return
        root, self._is_asking = self._root, True
        started = time.monotonic()
        try:
            found = await asyncio.to_thread(_status, root)
        finally:
            self._is_asking = False
        # In a huge project git takes both cores, so it gets a small share of the time.
        self._soon.setInterval(max(_QUIET_MILLISECONDS, int((time.monotonic() - started) * 5000)))
        if root == self._root:
            self._git = found
            self.changed.emit()


class MarkPainter(QStyledItemDelegate):
    def __init__(self, tree: QTreeWidget, marks: FileMarks, theme: Theme) -> None:
        super().__init__(tree)
        self._tree, self._marks, self._theme = tree, marks, theme

    def initStyleOption(self, option: QStyleOptionViewItem, index: Any) -> None:
        super().initStyleOption(option, index)
        if any(self._of(index)):
            room = option.rect.width() - 64
            option.text = option.fontMetrics.elidedText(
                option.text, Qt.TextElideMode.ElideRight, room
            )

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Any) -> None:
        super().paint(painter, option, index)
        letter, by_agent = self._of(index)
        box = QRectF(option.rect.right() - 20, option.rect.center().y() - 7, 16, 16)
        if letter == _HOLDS:
            self._theme.paint_icon(painter, "dot", _GIT[letter][0], box)
        elif letter:
            painter.setFont(self._theme.font(11, QFont.Weight.DemiBold))
            painter.setPen(self._theme.colour(_GIT[letter][0]))
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, letter)
        if by_agent:
            box = box.translated(-16 * bool(letter), 0).adjusted(2, 2, -2, -2)
            self._theme.paint_icon(painter, "edit", "accent", box)

    def helpEvent(
        self, event: QHelpEvent, view: QAbstractItemView, option: QStyleOptionViewItem, index: Any
    ) -> bool:
        letter, by_agent = self._of(index)
        facts = ["Changed in this conversation"] * by_agent + [*_GIT.get(letter, ())[1:]]
        QToolTip.showText(event.globalPos(), tooltip("\n".join(facts)) * bool(facts), view)
        return True

    def _of(self, index: Any) -> tuple[str, bool]:
        entry = getattr(self._tree.itemFromIndex(index), "entry", None)
        if not isinstance(entry, Entry):
            return "", False
        letter, by_agent = self._marks.of(entry.path)
        return "" if entry.ignored else letter, by_agent


def _status(root: Path) -> dict[str, str]:
    return _with_folders(changed_paths(root))


def _with_folders(marks: dict[str, str]) -> dict[str, str]:
    for name in list(marks):
        while (name := name.rpartition("/")[0]) and name not in marks:
            marks[name] = _HOLDS
    return marks
