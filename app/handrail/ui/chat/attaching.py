"""Files and images that are pasted, dropped or picked."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QBuffer, QMimeData
from PySide6.QtGui import QImage, QImageWriter

from handrail.agent.wording import mention
from handrail.errors import SetupError
from handrail.store.home import Home
from handrail.ui.chat.pane import ChatPane
from handrail.ui.chat.session import Session
from handrail.ui.tasks import Tasks
from handrail_tools.errors import ToolError, explain
from handrail_tools.workspace.paths import Workspace
lazy from handrail.agent.mentions import keep_attachment
lazy from handrail_tools.files.load import load
lazy from handrail_tools.files.read import show_file


def files_in(content: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in content.urls() if url.isLocalFile()]


class Attacher:
    def __init__(self, pane: ChatPane, home: Home, tasks: Tasks) -> None:
        self._pane, self._home, self._tasks = pane, home, tasks

    def take(self, content: QMimeData) -> None:
        self.add(files_in(content) or [QImage(content.imageData())])

    def add(self, items: Sequence[Path | QImage]) -> None:
        if self._pane.session is not None:
            self._tasks.start(self._add(self._pane.session, items))

    async def _add(self, session: Session, items: Sequence[Path | QImage]) -> None:
        for item in items:
            kept = await asyncio.to_thread(self._keep, item, session.workspace)
            if session is not self._pane.session:
                session.give_back(f'@"{kept}"')
            elif isinstance(kept, Path):
                self._pane.composer.attach(kept)
            else:
                self._pane.composer.insert_word(mention(kept))

    def _keep(self, item: Path | QImage, workspace: Workspace) -> Path | str:
        """The name of what is in the project, or a copy of what is not."""
        name = item.name if isinstance(item, Path) else "image.png"
        try:
            if isinstance(item, QImage):
                buffer = QBuffer()
                QImageWriter(buffer, b"png").write(item)
                data = bytes(buffer.data().data())
            elif workspace.contains(path := workspace.resolve(str(item))):
                return workspace.name(path)
            elif path.is_dir():
                raise ToolError("It is a folder outside this project.")
            else:
                data = load(workspace, path)
            if show_file(name, data, 1, 1)[0].summary == "binary":
                raise ToolError("It is not text, an image or a PDF.")
            return keep_attachment(self._home, name, data)
        except (ToolError, OSError) as error:
            raise SetupError(f"{name} cannot be attached. {explain(error)}") from error
