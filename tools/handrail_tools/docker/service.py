"""Docker for one running Handrail. Nothing imports the SDK or calls an engine until it must."""

import asyncio
import contextlib
from dataclasses import dataclass
from pathlib import Path

from handrail_tools.changes.store import ChangeStore
from handrail_tools.docker.owners import Claim, abandoned_claims
from handrail_tools.docker.settings import DockerSettings
from handrail_tools.errors import ToolError
from handrail_tools.threads import in_thread
lazy from handrail_tools.docker.client import Address, Client, find_engine
lazy from handrail_tools.docker.engine import DockerEngine, remove_abandoned
lazy from handrail_tools.docker.site import Site

_PATIENCE_SECONDS = 5


class Docker:
    """Make and use it on one event loop."""

    def __init__(self, store: ChangeStore, config: Path) -> None:
        """`config` holds the user's skills. Neither it nor the store is copied to a volume."""
        self.sites: dict[Address, Site] = {}
        self._store = store
        self._config = config
        self._folder = store.folder / "docker"
        self._folder.mkdir(exist_ok=True)
        self._sweeps = [
            asyncio.ensure_future(in_thread(lambda claim=claim: _sweep(claim)))  # type: ignore[misc]
            for claim in abandoned_claims(self._folder)
        ]

    async def site(self, settings: DockerSettings) -> Site:
        """Raises ToolError, saying how to fix it, if there is no engine to be had."""
        address, site = await in_thread(lambda: self._connect(settings.engine))
        if self.sites.setdefault(address, site) is not site:
            await site.engine.close()
        return self.sites[address]

    async def close(self) -> None:
        await asyncio.gather(*(site.engine.close() for site in self.sites.values()))
        if self._sweeps:
            await asyncio.wait(self._sweeps, timeout=_PATIENCE_SECONDS)

    def _connect(self, setting: str) -> tuple[Address, Site]:
        address = find_engine(setting)
        if known := self.sites.get(address):
            return address, known
        engine = DockerEngine(Client(address), self._folder)
        return address, Site(engine, self._store, self._config)


@dataclass(frozen=True)
class DockerAccess:
    """What one call may use."""

    docker: Docker
    settings: DockerSettings
    may_pull: bool = False

    async def site(self) -> Site:
        return await self.docker.site(self.settings)


def _sweep(claim: Claim) -> None:
    """Remove what a Handrail that died left on its engine."""
    settled = False
    with contextlib.suppress(ToolError, OSError), Client(find_engine(claim.engine)) as client:
        remove_abandoned(client, claim.owner)
        settled = True
    claim.release(settled=settled)
