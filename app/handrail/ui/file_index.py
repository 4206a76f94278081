"""The names of the open project's files, for whatever finds one as the user types."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from handrail.agent.engine import Engine
from handrail.ui.choices import Choice
from handrail.ui.fuzzy import Fuzzy
from handrail_tools.errors import ToolError
from handrail_tools.workspace.paths import Workspace
lazy from handrail.agent.services import Services
lazy from handrail_tools.search.ripgrep import prepare_search


class FileIndex:
    def __init__(self, engine: Engine, root: Path) -> None:
        self.root = root
        self.names = Fuzzy([])
        """Each folder ends in a slash."""
        self.is_read = False
        self._engine = engine
        self._reading = asyncio.Lock()

    async def read(self, then: Callable[[], None] = lambda: None) -> None:
        """The old names serve until this is done."""
        async with self._reading:
            self.names = await self._engine.call(
                lambda services: services.keep(_read(self.root, services))
            )
            self.is_read = True
        then()

    async def find(self, typed: str, *, folders: bool) -> list[Choice]:
        """Each one's value is its name."""
        names, choices = self.names, []
        for index in await asyncio.to_thread(names.best, typed):
            is_folder = (name := names.names[index]).endswith("/")
            folder, _, last = name.rstrip("/").rpartition("/")
            if folders or not is_folder:
                icon = "folder" if is_folder else "file"
                choices.append(Choice(last + "/" * is_folder, name, folder, icon))
        return choices


async def _read(root: Path, services: Services) -> Fuzzy:
    with contextlib.suppress(ToolError, OSError):
        cache = services.project(Workspace(root)).index.trees
        tree = (await prepare_search(root, cache)).tree
        return await asyncio.to_thread(lambda: _with_folders(list(tree.list_files())))
    return Fuzzy([])


def _with_folders(files: list[str]) -> Fuzzy:
    folders: set[str] = set()
    for name in files:
        while (name := name.rpartition("/")[0]) and f"{name}/" not in folders:
            folders.add(f"{name}/")
    return Fuzzy(sorted(sorted([*files, *folders]), key=len))
