"""Where an agent works, and where its conversations are kept."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from handrail.agent.folders import open_workspace
from handrail.errors import SetupError
from handrail.store.database import Database, Summary
from handrail.store.home import Home
from handrail_tools import system
from handrail_tools.workspace.paths import Workspace


class Storage:
    def __init__(
        self, root: Path, is_chosen: bool, data_dir: str | os.PathLike[str] | None
    ) -> None:
        self._root = root
        self._is_chosen = is_chosen
        self._home = None if data_dir is None else Home.find().keeping_in(data_dir)
        self._pending: dict[str, list[tuple[float, bytes]]] = {}
        """Without a data_dir, the closed sessions that still wait for a decision."""

    @property
    def offers_undo(self) -> bool:
        """Otherwise the folder is just where the program happens to run, and may be vast."""
        return self._is_chosen and self._home is not None

    def open_home(self) -> Home:
        if self._home is not None:
            return self._home
        folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="handrail-")))
        return replace(Home.find(), elsewhere=folder, forgets=True)

    def close_home(self, home: Home) -> None:
        if home.forgets:
            system.remove_tree(home.conversations)

    def workspace(self, home: Home, database: Database, resumed: str | None) -> Workspace:
        root = self._root if resumed is None else self._find(database, resumed)
        inside = home.conversations.is_relative_to(root)
        return replace(open_workspace(root), apart=(home.conversations,) * inside)

    def keep_pending(self, database: Database, conversation: str) -> None:
        if self._home is None:
            self._pending[conversation] = database.events(conversation)

    def _find(self, database: Database, conversation: str) -> Path:
        for position, (time, event) in enumerate(self._pending.pop(conversation, ())):
            database.append(Summary(conversation, self._root, "", time), position, [event])
        if (found := database.conversation(conversation)) is None:
            where = "in this data_dir" if self._home else "to go on with. Give a data_dir"
            raise SetupError(f"There is no session {conversation} {where}.")
        if self._is_chosen and found.project != self._root:
            raise SetupError(f"That session belongs to {found.project}, not to {self._root}.")
        return found.project
