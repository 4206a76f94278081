"""What can be done with one of the project's files: see it, edit it, add it to the message."""

import asyncio
import os
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint
from PySide6.QtGui import QGuiApplication

from handrail.errors import SetupError
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import popup_menu
from handrail_tools.errors import ToolError, explain
from handrail_tools.workspace.paths import Workspace
lazy from handrail.ui.panels.preview import Preview
lazy from handrail.ui.project_page import ProjectPage
lazy from handrail_tools import desktop


class FileActions:
    def __init__(self, page: ProjectPage, theme: Theme, tasks: Tasks) -> None:
        self._page, self._theme, self._tasks = page, theme, tasks
        self.preview: Preview | None = None

    def show(self, path: Path, line: int = 0, *, focus: bool = False) -> None:
        if (workspace := self._page.workspace) is None:
            return
        if self.preview is None:
            self.preview = Preview(self._theme, self._tasks)
            self.preview.closed.connect(self._page.panes.close_preview)
            self.preview.edit.connect(self.edit)
            self.preview.mention.connect(self.mention)
            self._page.sidebar.files.marks.changed.connect(self.preview.follow_disk)
        self._page.panes.show_preview(self.preview)
        self._tasks.start(self.preview.show_file(workspace, path, line))
        if focus:
            self.preview.view.setFocus()

    def show_place(self, name: str, line: int) -> None:
        self._tasks.start(self._show_place(name, line))

    def mention(self, path: Path) -> None:
        self._page.panes.show_chat()
        self._page.attacher.add([path])

    def edit(self, path: Path, line: int = 0) -> None:
        self._tasks.start(open_in_editor(self._page.chat.settings.editor, path, line))

    def offer(self, path: Path, at: QPoint) -> None:
        assert self._page.workspace is not None
        menu, copy = popup_menu(self._page), QGuiApplication.clipboard().setText
        menu.addAction("Add to the message", partial(self.mention, path))
        menu.addAction("Open in your editor", partial(self.edit, path, 0))
        menu.addSeparator()
        menu.addAction("Copy the path", partial(copy, self._page.workspace.name(path)))
        menu.addAction("Copy the full path", partial(copy, str(path)))
        menu.popup(at)

    async def _show_place(self, name: str, line: int) -> None:
        workspace, index = self._page.workspace, self._page.chat.completion.files
        assert workspace is not None
        assert index is not None
        if (path := await asyncio.to_thread(_inside, workspace, name)) is None:
            await index.read()
            # Models and compilers often leave the first folders out.
            ends = [each for each in index.names.names if each.endswith(f"/{name}")]
            if len(ends) != 1:
                many = f"{len(ends)} files are called {name}. Go to file lists them."
                raise SetupError(many if ends else f"{name} is not a file of this project.")
            path = workspace.root / ends[0]
        if workspace is self._page.workspace:
            self.show(path, line, focus=True)


async def open_in_editor(command: str, path: Path, line: int = 0) -> None:
    try:
        await asyncio.to_thread(desktop.open_in_editor, command, path, line or 1)
    except (ToolError, OSError) as error:
        raise SetupError(explain(error)) from error


def _inside(workspace: Workspace, name: str) -> Path | None:
    # Judged by its text first, since even looking at a network path would reach that host.
    named = Path(os.path.normpath(workspace.root / name.removeprefix("/workspace/")))
    if "\0" in name or not workspace.contains(named):
        return None
    path = workspace.resolve(str(named))
    return path if workspace.contains(path) and os.path.isfile(path) else None
