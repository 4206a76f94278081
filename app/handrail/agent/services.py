"""What all conversations share, and the checks that come before each turn."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Collection, Coroutine, Sequence
from pathlib import Path
from typing import Any

import msgspec

from handrail.agent.options import Options
from handrail.agent.own_tools import all_tools
from handrail.agent.policy import Policy
from handrail.agent.project import Project
from handrail.agent.project_tools import ProjectTools
from handrail.agent.providers import TOUR, Providers
from handrail.agent.rules import parse_rule
from handrail.agent.setup import Setup
from handrail.agent.toolbox import GATEWAY, Toolbox
from handrail.errors import SetupError
from handrail.store.database import Database
from handrail.store.home import Home
from handrail.store.keys import Keys
from handrail.store.settings import Settings, load_settings
from handrail_tools import system
from handrail_tools.attached import Attached
from handrail_tools.changes.cleaning import clean
from handrail_tools.changes.store import ChangeStore
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.docker.service import Docker, DockerAccess
from handrail_tools.errors import ToolError
from handrail_tools.mcp.oauth import Logins
from handrail_tools.shell.background import Jobs
from handrail_tools.workspace.paths import Workspace
lazy from handrail.agent import tour

Choose = Callable[[Settings], Settings]
"""Puts a conversation's own model and effort in place of the usual ones."""


class Services:
    """Make and use it on the engine's thread."""

    def __init__(self, home: Home, options: Options) -> None:
        home.create()
        self.home = home
        self.database = Database(home.database_file, in_memory=home.forgets)
        self.keys = Keys()
        self.tools = all_tools()
        self.options = options
        self.providers = Providers(self.keys)
        self.jobs = Jobs()
        self.docker = Docker(ChangeStore(home.data), home.config)
        self._projects: dict[Workspace, Project] = {}
        self._project_tools: dict[Workspace, ProjectTools] = {}
        self._tours: list[Workspace] = []
        self._attached: set[Attached] = set()
        self._logins = Logins(home.data / "logins", self.keys.logins_key)
        self._trusting: asyncio.Task[None] | None = None
        self._work: set[asyncio.Task[Any]] = set()

    def keep[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start work that `close` must stop and wait for."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    def project(self, workspace: Workspace) -> Project:
        if workspace not in self._projects:
            self._projects[workspace] = Project(workspace, self.home)
        return self._projects[workspace]

    async def start_tour(self) -> tuple[Workspace, str]:
        """A sample project, and the message to start with. `close` removes every trace of it."""
        self._tours.append(workspace := await asyncio.to_thread(tour.make_project))
        return workspace, tour.PROMPT

    def is_tour(self, workspace: Workspace) -> bool:
        return workspace in self._tours

    async def distrust(self, root: Path) -> None:
        self.database.set_trusted(root, "")
        await asyncio.gather(
            *(t.refresh() for w, t in self._project_tools.items() if w.root == root)
        )

    def known_tools(self) -> list[str] | None:
        """What a rule may name, or None if some file may hold other tools."""
        seen = [tools.python_names() for tools in self._project_tools.values()]
        return None if None in seen else [*self.tools.names, *self.database.tool_names([])]

    def attach(self, workspace: Workspace, taken: Collection[str]) -> Attached:
        """An empty set of servers and files, which lasts until `close`."""
        catalogs = self.home.data / "catalogs"
        attached = Attached(workspace.root, self._logins, catalogs, {*taken, *GATEWAY})
        self._attached.add(attached)
        return attached

    async def project_tools(self, workspace: Workspace, *, hold_back: bool = False) -> ProjectTools:
        """As the files now say. Whatever is new starts in the background."""
        if workspace not in self._project_tools:
            attached = self.attach(workspace, self.tools.names)
            attached.holds_back = hold_back
            made = ProjectTools(workspace.root, self.home, self.database, attached)
            self._project_tools[workspace] = made
            if self.options.trust and self._trusting is None:
                self._trusting = self.keep(made.trust())
        if self._trusting is not None:
            await asyncio.wait([self._trusting])
        await (tools := self._project_tools[workspace]).refresh()
        return tools

    async def stop_tools(self, but: Collection[Workspace]) -> None:
        """Those of other projects start again when they are next needed."""
        idle = (tools for workspace, tools in self._project_tools.items() if workspace not in but)
        await asyncio.gather(*(tools.attached.close() for tools in idle))

    async def why_no_sandbox(self, workspace: Workspace) -> str | None:
        settings = await asyncio.to_thread(self.settings)
        sandbox = await self.project(workspace).sandbox(settings.sandbox)
        return sandbox if isinstance(sandbox, str) else None

    async def docker_access(self) -> DockerAccess:
        return DockerAccess(self.docker, (await asyncio.to_thread(self.settings)).docker)

    async def recover(self, workspace: Workspace) -> str | None:
        """Recover any interrupted change, and return the reports that no conversation has yet."""
        lander = self.project(workspace).lander

        def recover_and_list() -> list[str]:
            workspace.require_root()
            lander.recover()
            return [recovery.summary for recovery in lander.recoveries.list_unreported()]

        try:
            return " ".join(await asyncio.to_thread(recover_and_list)) or None
        except ToolError as error:
            raise SetupError(str(error)) from None

    async def close(self) -> None:
        for task in self._work:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._work, return_exceptions=True)
        await asyncio.gather(
            self.jobs.stop_all(), self.docker.close(), *(each.close() for each in self._attached)
        )
        for project in [*self._projects.values()]:
            await project.close()
        await self.providers.close()
        for workspace in self._tours:
            for about in self.database.conversations(workspace.root):
                self.database.delete(about.id)
            self.database.forget_project(workspace.root)
            system.remove_tree(self.project(workspace).lander.folder)
            system.remove_tree(workspace.root.parent)
        self.database.close()

    def settings(self) -> Settings:
        """Read afresh each time, so that a mended file takes effect without a restart."""
        settings = load_settings(self.home.settings_file)
        return msgspec.structs.replace(
            settings,
            model=self.options.model or settings.model,
            effort=self.options.effort or settings.effort,
            mode=self.options.mode or settings.mode,
        )

    async def prepare(
        self, workspace: Workspace, choose: Choose = lambda settings: settings
    ) -> Setup:
        """Everything that a turn needs, or a SetupError that says what is missing."""
        settings = choose(await self.make_ready(workspace))
        tools = await self.project_tools(workspace)
        toolbox = await asyncio.to_thread(
            Toolbox, with_settings(self.tools, settings), tools.attached
        )
        if self.is_tour(workspace):
            settings, model = msgspec.structs.replace(settings, model=TOUR.id), TOUR
        else:
            model = await self.providers.model(settings)
        await tools.attached.wait_briefly()
        rules = self._rules(settings, tools.python_names())

        def policy() -> Policy:
            return rules.allowing(self.database.allowed_rules(workspace.root))

        return Setup(
            settings, policy, model, toolbox, tools.knowledge, secrets=tools.attached.secrets()
        )

    async def make_ready(self, workspace: Workspace) -> Settings:
        await self.recover(workspace)
        project = self.project(workspace)
        project.prefetch_listings()
        # Each step of cleaning is safe to stop at, so quitting need not wait for it.
        threading.Thread(target=clean, args=[project.store], daemon=True).start()
        return await asyncio.to_thread(self.settings)

    async def warm_up(self, workspace: Workspace) -> None:
        """Do the slow parts of a first turn while the user is still typing. It reaches no model."""
        with contextlib.suppress(SetupError):
            model = (await self.prepare(workspace)).model
            await self.providers.api(model.endpoint, model.key)

    def _rules(self, settings: Settings, python_tools: Sequence[str] | None) -> Policy:
        names = None if python_tools is None else [*self.tools.names, *python_tools]
        allow, ask, deny = (
            [parse_rule(text, names) for text in texts]
            for texts in (
                [*self.options.allow, *settings.rules.allow],
                settings.rules.ask,
                [*self.options.deny, *settings.rules.deny],
            )
        )
        return Policy(allow, ask, deny)


def with_settings(tools: ToolRegistry, settings: Settings) -> ToolRegistry:
    docker = settings.docker
    return tools.with_defaults("docker_run", image=docker.image, timeout=docker.timeout)
