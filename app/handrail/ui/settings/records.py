"""The sections that show what Handrail keeps: rules, trust, tools, skills and storage."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from handrail.agent.engine import Engine
from handrail.errors import SetupError
from handrail.store.home import Home
from handrail.store.knowledge import read_knowledge
from handrail.ui.dialogs import Confirmation, is_accepted
from handrail.ui.settings.form import Form, Save
from handrail.ui.settings.sections import add_rule_lists
from handrail.ui.tasks import Tasks
from handrail_tools.changes.cleaning import clear
from handrail_tools.changes.store import ChangeStore
from handrail_tools.contract.words import byte_size
from handrail_tools.errors import explain
lazy from handrail.agent.services import Services

_CLEARING = "In every project, changes that are over an hour old can then no longer be undone."


class Record(Form):
    def __init__(self, title: str, about: str, save: Save, engine: Engine, tasks: Tasks) -> None:
        super().__init__(title, about, save)
        self._engine, self._tasks = engine, tasks

    async def read(self, project: Path | None) -> None:
        raise NotImplementedError

    def _change(self, work: Callable[[Services], object]) -> None:
        async def change() -> None:
            await self._engine.call(work)
            await self.read(None)

        self._tasks.start(change())

    def _show_folder(self, folder: Path) -> None:
        async def show() -> None:
            await _on_disk(partial(folder.mkdir, parents=True, exist_ok=True))
            QDesktopServices.openUrl(QUrl.fromLocalFile(folder))

        self._tasks.start(show())


class Rules(Record):
    def __init__(self, save: Save, engine: Engine, tasks: Tasks) -> None:
        super().__init__(
            "Rules", "What goes ahead, what asks, and what is refused.", save, engine, tasks
        )
        self.heading("Always allowed", "Each was added in an approval dialog, for one project.")
        self.always = self.listing("always", "Revoke", "Nothing is always allowed yet.")
        add_rule_lists(self)

    async def read(self, project: Path | None) -> None:
        rules = await self._engine.call(lambda services: services.database.all_allowed_rules())
        self.always.show_entries(
            [(rule, str(root), partial(self._revoke, root, rule)) for root, rule in rules]
        )

    def _revoke(self, root: Path, rule: str) -> None:
        self._change(lambda services: services.database.forget_rule(root, rule))


class Trust(Record):
    def __init__(self, save: Save, engine: Engine, tasks: Tasks) -> None:
        about = "Their own MCP servers and Python tools run, until one of those files changes."
        super().__init__("Trusted projects", about, save, engine, tasks)
        self.projects = self.listing("trusted", "Stop trusting", "No project is trusted yet.")

    async def read(self, project: Path | None) -> None:
        roots = await self._engine.call(lambda services: services.database.trusted_projects())
        self.projects.show_entries(
            [(root.name, str(root), partial(self._end, root)) for root in roots]
        )

    def _end(self, root: Path) -> None:
        self._change(lambda services: services.distrust(root))


class Tools(Record):
    def __init__(
        self,
        save: Save,
        engine: Engine,
        tasks: Tasks,
        show_tools: Callable[[], None],
        edit: Callable[[Path], None],
    ) -> None:
        super().__init__(
            "Tools and skills", "What the model can use, beyond its own tools.", save, engine, tasks
        )
        self._edit, home = edit, engine.home
        self.action("MCP servers", "Add, test, disable and restart them.", "Manage…", show_tools)
        for title, folder in (
            ("Python tools", home.tools_folder),
            ("Your skills", home.config / "skills"),
        ):
            self.action(title, str(folder), "Show folder", partial(self._show_folder, folder))
        self.heading("Skills and commands", "Yours and the open project's. Type / to run one.")
        self.skills = self.listing("skills", "Edit", "There are none yet.")

    async def read(self, project: Path | None) -> None:
        home = self._engine.home
        known = await asyncio.to_thread(read_knowledge, project or home.config, home)
        entries = [*(known.skills | known.commands).values()][:200]
        self.skills.show_entries(
            [(f"/{e.name}", e.description, partial(self._edit, e.file)) for e in entries]
        )


class Storage(Record):
    def __init__(self, save: Save, engine: Engine, tasks: Tasks) -> None:
        about = "Conversations stay until you delete them. The rest goes after 30 days."
        super().__init__("Storage", about, save, engine, tasks)
        data = engine.home.data
        self.sizes = self.listing("sizes", "Clear…", "Measuring…")
        self.sizes.show_entries([])
        self.action("Data folder", str(data), "Show folder", partial(self._show_folder, data))

    async def read(self, project: Path | None) -> None:
        sizes = await asyncio.to_thread(_sizes, self._engine.home)
        acts = {"Undo history": lambda: self._tasks.start(self._clear())}
        self.sizes.show_entries(
            [(name, byte_size(size), acts.get(name)) for name, size in sizes.items()]
        )

    async def _clear(self) -> None:
        if await is_accepted(Confirmation(self, "Clear the undo history?", _CLEARING, "Clear")):
            await _on_disk(partial(clear, ChangeStore(self._engine.home.data)))
            await self.read(None)


async def _on_disk(work: Callable[[], None]) -> None:
    try:
        await asyncio.to_thread(work)
    except OSError as error:
        raise SetupError(explain(error)) from error


def _sizes(home: Home) -> dict[str, int]:
    patterns = {
        "Conversations": ["handrail.sqlite*"],
        "Undo history": ["blobs/*/*", "changesets/*/*", "projects/*/snapshot*"],
        "Long results and attachments": ["output/*/*", "attachments/*/*"],
    }
    sizes = dict.fromkeys(patterns, 0)
    for name, globs in patterns.items():
        for file in (file for pattern in globs for file in home.data.glob(pattern)):
            with contextlib.suppress(OSError):
                sizes[name] += os.lstat(file).st_size
    return sizes
