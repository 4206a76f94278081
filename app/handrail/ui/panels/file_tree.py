"""The project's files. Only folders that are open are read or watched."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import (
    QTreeWidget,
    QTreeWidgetItem,
)

from handrail.agent.wording import one_line
from handrail.ui.panels.file_marks import FileMarks, MarkPainter
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import KeyCatcher
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.listing import Entry, list_folder
lazy from handrail_tools.workspace.watcher import FolderWatcher

_ENTRY_LIMIT = 2000
_OUT_OF_WATCHES = (
    "The system has run out of file watches, so this list may lag. Raise the fs.inotify limits."
)
_Listing = list[Entry | str]
"""A string is a note in place of entries."""


class _Item(QTreeWidgetItem):
    def __init__(self, entry: Entry | str, theme: Theme) -> None:
        super().__init__([one_line(entry if isinstance(entry, str) else entry.path.name)])
        self.entry = entry
        if isinstance(entry, str):
            self.setFlags(Qt.ItemFlag.NoItemFlags)
        elif entry.is_folder:
            self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
        self.restyle(theme)

    def restyle(self, theme: Theme) -> None:
        dim = isinstance(self.entry, str) or self.entry.ignored
        self.setForeground(0, theme.colour("faint" if dim else "text"))
        if isinstance(self.entry, Entry):
            name = "folder" if self.entry.is_folder else "file"
            self.setIcon(0, theme.icon(name, "faint" if dim else "muted"))


class FileTree(QTreeWidget):
    file_chosen = Signal(object)
    menu_wanted = Signal(object, QPoint)
    disk_changed = Signal()
    out_of_watches = Signal(str)

    def __init__(self, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._theme = theme
        self._tasks = tasks
        self._root: Path | None = None
        self._watcher: FolderWatcher | None = None
        self._has_run_out = False
        self._reading = asyncio.Lock()
        self.setAccessibleName("Files")
        self.setHeaderHidden(True)
        self.setUniformRowHeights(True)
        self.setIndentation(16)
        self.setExpandsOnDoubleClick(False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._soon = QTimer(self, singleShot=True)
        self._soon.timeout.connect(self._reload)
        self.disk_changed.connect(self._reload_soon)
        self.itemExpanded.connect(self._reload)
        self.itemClicked.connect(self._use_current)
        KeyCatcher(self, {Qt.Key.Key_Return: self._use_current})
        self.marks = FileMarks(tasks)
        self.marks.changed.connect(self.viewport().update)
        self.disk_changed.connect(self.marks.ask_git_soon)
        self.setItemDelegate(MarkPainter(self, self.marks, theme))
        theme.changed.connect(self._restyle)

    def show_folder(self, root: Path) -> None:
        self._root = root
        self.clear()
        self._reload()
        self.marks.show_folder(root)

    def catch_up(self) -> None:
        """With what no watch reports."""
        self.marks.ask_git_soon()
        if self._has_run_out:
            self._reload_soon()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if isinstance(item := self.currentItem(), _Item) and isinstance(item.entry, Entry):
            self.menu_wanted.emit(item.entry.path, event.globalPos())

    async def shut_down(self) -> None:
        self._root = None
        if self._watcher is not None:
            await asyncio.to_thread(self._watcher.close)

    def _reload_soon(self, milliseconds: int = 150) -> None:
        if not self._soon.isActive():
            self._soon.start(milliseconds)

    def _reload(self) -> None:
        if self._root is not None:
            self._tasks.start(self._read_open_folders(self._root))

    async def _read_open_folders(self, root: Path) -> None:
        async with self._reading:
            folders = {path for path, _ in self._open_folders(root, self.invisibleRootItem())}
            listings, missing = await asyncio.to_thread(self._read, root, folders)
        if root == self._root:
            for path, item in self._open_folders(root, self.invisibleRootItem()):
                if path in listings:
                    self._update(item, listings[path])
            if missing:
                self._reload_soon(1000)  # There is nothing to watch until it comes back.

    def _read(self, root: Path, folders: set[Path]) -> tuple[dict[Path, _Listing], bool]:
        if self._watcher is None:
            self._watcher = FolderWatcher(self.disk_changed.emit)
        # Watch first, so that no change falls between reading and watching.
        if not self._watcher.watch(folders) and not self._has_run_out:
            self._has_run_out = True
            self.out_of_watches.emit(_OUT_OF_WATCHES)
        rules = IgnoreRules()
        return {folder: _listing(folder, rules) for folder in folders}, not root.is_dir()

    def _open_folders(
        self, path: Path, item: QTreeWidgetItem
    ) -> Iterator[tuple[Path, QTreeWidgetItem]]:
        yield path, item
        for child in _children(item):
            if isinstance(child.entry, Entry) and child.entry.is_folder and child.isExpanded():
                yield from self._open_folders(child.entry.path, child)

    def _update(self, parent: QTreeWidgetItem, listing: _Listing) -> None:
        """Touch only what differs, so that open folders, the selection and the scroll all stay."""
        wanted = set(listing)
        for child in reversed(_children(parent)):
            if child.entry not in wanted:
                parent.removeChild(child)
        kept = {child.entry for child in _children(parent)}
        if not kept:
            parent.addChildren([_Item(entry, self._theme) for entry in listing])
            return
        for index, entry in enumerate(listing):
            if entry not in kept:
                parent.insertChild(index, _Item(entry, self._theme))

    def _use_current(self) -> None:
        if isinstance(item := self.currentItem(), _Item) and isinstance(item.entry, Entry):
            if item.entry.is_folder:
                item.setExpanded(not item.isExpanded())
            else:
                self.file_chosen.emit(item.entry.path)

    def _restyle(self) -> None:
        waiting = _children(self.invisibleRootItem())
        while waiting:
            (item := waiting.pop()).restyle(self._theme)
            waiting += _children(item)


def _children(item: QTreeWidgetItem) -> list[_Item]:
    children = map(item.child, range(item.childCount()))
    return [child for child in children if isinstance(child, _Item)]


def _listing(folder: Path, rules: IgnoreRules) -> _Listing:
    try:
        entries, left_out = list_folder(folder, rules, _ENTRY_LIMIT)
    except FileNotFoundError:
        return ["This folder is missing"]
    except OSError as error:
        return [error.strerror or "Cannot be read"]
    shown: _Listing = [entry for entry in entries if entry.path.name != ".git"]
    return [*shown, f"{left_out:,} more"] if left_out else shown or ["Empty"]
