"""The open project's attached tools, as the window sees and changes them."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtCore import QObject, Signal

from handrail.agent.engine import Engine
from handrail.ui.tasks import Tasks
from handrail_tools.workspace.paths import Workspace
lazy from handrail.agent.project_tools import ProjectTools
lazy from handrail.agent.services import Services
lazy from handrail.agent.tools_view import ToolsView

_QUIET_SECONDS = 0.03


class ToolsLink(QObject):
    changed = Signal(object)
    _stale = Signal()

    def __init__(self, engine: Engine, tasks: Tasks) -> None:
        super().__init__()
        self.view: ToolsView | None = None
        self._engine = engine
        self._tasks = tasks
        self._tools: ProjectTools | None = None
        self._workspace: Workspace | None = None
        self._is_due = False
        self._stale.connect(self.look_again)

    async def open(self, workspace: Workspace) -> None:
        """Read its files, and start whatever is new in them."""

        async def follow(services: Services) -> ProjectTools:
            (tools := await services.project_tools(workspace)).on_change = self._tell
            return tools

        if workspace != self._workspace:
            self._tools = None
        self._workspace = workspace
        tools = await self._engine.call(follow)
        if self._workspace == workspace:
            self._tools = tools
            self.look_again()

    async def ask[T](self, work: Callable[[ProjectTools], Coroutine[Any, Any, T]]) -> T:
        tools = self._tools
        assert tools is not None
        return await self._engine.call(lambda services: services.keep(work(tools)))

    def do(self, work: Callable[[ProjectTools], Coroutine[Any, Any, object]]) -> None:
        self._tasks.start(self.ask(work))

    def look_again(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._tasks.start(self._look())

    async def _look(self) -> None:
        await asyncio.sleep(_QUIET_SECONDS)
        self._is_due = False
        if (tools := self._tools) is not None:
            view = await self._engine.call(lambda _: tools.view())
            if tools is self._tools and view != self.view:
                self.view = view
                self.changed.emit(view)

    def _tell(self) -> None:
        with contextlib.suppress(RuntimeError):  # The window may have gone.
            self._stale.emit()
