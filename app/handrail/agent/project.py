"""What every conversation in one project shares: its lock, its snapshots and its sandbox."""

import asyncio
from functools import cached_property

from handrail.store.home import Home
from handrail.store.settings import SandboxSettings
from handrail_tools.changes.land import Lander
from handrail_tools.changes.snapshots import Snapshots
from handrail_tools.changes.store import ChangeStore
from handrail_tools.workspace.paths import Workspace
lazy from handrail_tools.sandbox.bubblewrap import Sandbox
lazy from handrail_tools.sandbox.stage import Spare
lazy from handrail_tools.search.index import SearchIndex


class Project:
    def __init__(self, workspace: Workspace, home: Home) -> None:
        self.workspace = workspace
        self.home = home
        self.store = ChangeStore(home.data)
        self.lander = Lander(workspace, self.store)
        self.snapshots = Snapshots(self.lander)
        self._probes: dict[SandboxSettings, asyncio.Task[Sandbox | str]] = {}

    @cached_property
    def index(self) -> SearchIndex:
        return SearchIndex(self.workspace.root, self.lander.folder / "search")

    async def sandbox(self, settings: SandboxSettings) -> Sandbox | str:
        """The sandbox, or why there is none. It is tried once for each choice of settings."""
        if not settings.enabled:
            return "it is turned off in the settings"
        if settings not in self._probes:
            self._probes[settings] = asyncio.create_task(self._probe(settings))
        return await asyncio.shield(self._probes[settings])

    def prefetch_listings(self) -> None:
        """Update the sandbox's directory index in the background, ahead of the next command."""
        for probe in self._probes.values():
            if probe.done() and isinstance(sandbox := probe.result(), Sandbox):
                sandbox.listings.prefetch()

    async def close(self) -> None:
        for sandbox in await asyncio.gather(*self._probes.values(), return_exceptions=True):
            if isinstance(sandbox, Sandbox) and sandbox.spare is not None:
                await sandbox.spare.close()

    async def _probe(self, settings: SandboxSettings) -> Sandbox | str:
        private, shared = [self.home.config, self.home.data], [self.home.config / "skills"]
        try:
            sandbox = await asyncio.to_thread(
                Sandbox, self.lander, private, settings.folders, settings.variables, shared, Spare()
            )
        except OSError as error:
            return f"it could not be set up ({error.strerror})"
        reason = await sandbox.probe()
        return sandbox if reason is None else reason or "bubblewrap failed"
