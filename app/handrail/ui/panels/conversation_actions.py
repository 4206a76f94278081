"""What can be done with a whole conversation: rename, pin, fork, export and delete it."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QPoint

from handrail.agent import shelf
from handrail.agent.engine import Engine
from handrail.agent.wording import one_line
from handrail.errors import SetupError
from handrail.store.database import Summary
from handrail.ui.dialogs import Confirmation, is_accepted, pick
from handrail.ui.tasks import Tasks
from handrail.ui.widgets import popup_menu
from handrail_tools.errors import explain
lazy from handrail.ui.project_page import ProjectPage

_FOR_GOOD = "Your files stay as they are, but its changes can no longer be undone."


class ConversationActions:
    def __init__(self, page: ProjectPage, engine: Engine, tasks: Tasks, about: Summary) -> None:
        self._page, self._engine, self._tasks, self._about = page, engine, tasks, about

    def offer(self, at: QPoint) -> None:
        menu = popup_menu(self._page)
        groups: list[dict[str, Callable[[], Coroutine[Any, Any, None]]]] = [
            {
                "Rename…": self.rename,
                "Unpin" if self._about.pinned else "Pin": self.pin,
                "Fork": self.fork,
            },
            {
                "Export as Markdown…": partial(self.export, "md"),
                "Export as JSON…": partial(self.export, "json"),
            },
            {"Delete…": self.delete},
        ]
        for group in groups:
            menu.addSeparator()
            for title, work in group.items():
                menu.addAction(title, partial(self._start, work))
        menu.popup(at)

    async def rename(self) -> None:
        dialog = Confirmation(self._page, "Name this conversation", "", "Rename", self._about.title)
        if await is_accepted(dialog):
            title = " ".join(dialog.field.text().split())
            await self._engine.call(
                lambda services: services.database.rename(self._about.id, title)
            )
            self._page.list_soon()

    async def pin(self) -> None:
        about = self._about
        await self._engine.call(lambda services: services.database.pin(about.id, not about.pinned))
        self._page.list_soon()

    async def fork(self, before_message: int | None = None, draft: str = "") -> None:
        if before_message is None:
            self._require_idle()
        copy = await self._engine.call(
            lambda s: shelf.fork(s.database, self._about.id, before_message)
        )
        session = await self._page.go_to(self._about.project, copy.id)
        if copy.mode not in (None, "auto"):
            session.set_mode(copy.mode)
        if copy.model and copy.model.model != session.using(self._page.chat.settings).model:
            session.choose(copy.model.model, copy.model.effort)
        session.give_back(draft)

    async def export(self, kind: str) -> None:
        about = self._about
        name = re.sub(r"\W+", "-", about.title.lower()).strip("-")[:60] or about.id
        for file in await pick(self._page, "Export", Path.home() / f"{name}.{kind}", "new file"):
            data = await self._engine.call(
                lambda s: shelf.export(s.database, about.id, as_json=kind == "json")
            )
            try:
                await asyncio.to_thread(file.write_bytes, data)
            except OSError as error:
                raise SetupError(f"Cannot write {file}: {explain(error)}.") from error

    async def delete(self) -> None:
        about = self._about
        self._require_idle()
        title = f"Delete “{one_line(about.title, 80)}”?"
        if await is_accepted(Confirmation(self._page, title, _FOR_GOOD, "Delete")):
            await self._engine.call(lambda s: shelf.delete(s.database, s.home, about.id))
            await self._page.forget(about.id)

    def _start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._tasks.start(work())

    def _require_idle(self) -> None:
        if (session := self._page.sessions.find(self._about.id)) and session.running:
            raise SetupError("That conversation is running. Wait for it, or stop it.")
