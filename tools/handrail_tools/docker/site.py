"""Everything that Handrail keeps on one engine, and the two ways to run a command there."""

import asyncio
import contextlib
import os
import re
import secrets
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.types import Mount

from handrail_tools.changes.changeset import NO_CHANGES
from handrail_tools.changes.outputs import tool_cache_of
from handrail_tools.changes.store import ChangeStore
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.words import listed
from handrail_tools.docker.command import Request, create_for, run_in
from handrail_tools.docker.engine import Container, DockerEngine, Purpose, settle
from handrail_tools.docker.host import HostFiles
from handrail_tools.docker.mirror import Mirror
from handrail_tools.docker.proposal import Proposal, propose
from handrail_tools.docker.pull import pull
from handrail_tools.docker.service import DockerAccess
from handrail_tools.docker.skills import SkillsVolume
from handrail_tools.docker.volume import Volume
from handrail_tools.errors import ToolError, explain
from handrail_tools.sandbox.rehearsal import Rehearsal
from handrail_tools.shell.process import Exit

_NOT_SHARED = (
    "direct needs an engine that shares this computer's files, and {url} does not. "
    "Leave out direct."
)
_WAITING = "Waiting for another call to finish with the project's volume"


@dataclass(frozen=True)
class _Call:
    request: Request
    context: ToolContext
    access: DockerAccess
    image_config: dict[str, Any]


class Site:
    def __init__(self, engine: DockerEngine, store: ChangeStore, config: Path) -> None:
        self.engine = engine
        self._store = store
        self._private = [str(config), str(store.folder)]
        self._skills = SkillsVolume(engine, config / "skills")
        self._volumes: dict[Path, Volume] = {}

    @property
    def remote_address(self) -> str:
        address = self.engine.client.address
        return "" if address.may_be_local else address.url

    def volume(self, root: Path) -> Volume:
        if root not in self._volumes:
            self._volumes[root] = Volume(self.engine, root, self._store)
        return self._volumes[root]

    async def must_pull(self, image: str, *, direct: bool) -> bool:
        """Also raises if the call could not work, so that the user is not asked in vain."""
        if direct and self.remote_address:
            raise ToolError(_NOT_SHARED.format(url=self.remote_address))
        return await self.engine.image_config(image) is None

    async def run_direct(self, request: Request, context: ToolContext) -> Exit:
        call = await self._with_image(request, context)
        with self._token() as token:
            mounts = [
                Mount("/workspace", str(context.workspace.root), "bind"),
                Mount("/.handrail-owner", str(token), "bind", read_only=True),
            ]
            async with self._container("direct", call, mounts) as container:
                try:
                    await container.wait_until_created()
                except ToolError as error:
                    if token.name in str(error) or "source path does not exist" in str(error):
                        url = self.engine.client.address.url
                        raise ToolError(_NOT_SHARED.format(url=url)) from error
                    raise
                return await run_in(self.engine, container, request.timeout, context.output.write)

    async def rehearse(self, request: Request, context: ToolContext) -> Rehearsal:
        call = await self._with_image(request, context)
        volume = self.volume(context.workspace.root)
        waiting = volume.held(lambda: context.report(_WAITING))
        await context.hold.until_decided.enter_async_context(waiting)
        context.report("")
        await volume.tend(request.image)
        async with self._container("rehearsal", call, [volume.mount]) as container:
            syncing = asyncio.create_task(volume.work(lambda mirror: self._sync(mirror, context)))
            ending = await run_in(
                self.engine, container, request.timeout, context.output.write, syncing
            )
            host = syncing.result()
            if ending.code is None:
                return Rehearsal(ending, NO_CHANGES, host.hidden)
            self.engine.remove(container)
            context.hold.on_denial = lambda: self._reset(volume, context)
            try:
                proposal, notes = await volume.work(lambda mirror: _collect(mirror, host, call))
            except (ToolError, OSError) as error:
                obstacle = error if isinstance(error, ToolError) else ToolError(explain(error))
                return Rehearsal(ending, NO_CHANGES, host.hidden, obstacle)
        context.hold.remarks = notes
        return Rehearsal(ending, proposal.changes, host.hidden, notes=notes)

    async def _reset(self, volume: Volume, context: ToolContext) -> str:
        try:
            gone = await volume.work(lambda mirror: mirror.reset(self._scan(context)))
        except (ToolError, OSError) as error:
            return f"The volume's ignored output could not be reset. {explain(error)}"
        also = f", and the ignored output that it touched is gone: {listed(gone)}" if gone else ""
        return f"The volume was reset{also}."

    def _scan(self, context: ToolContext) -> HostFiles:
        return HostFiles(
            context.workspace,
            self._private,
            secrets=context.shows_secrets,
            known_digests=set(context.seen.values()),
        )

    def _sync(self, mirror: Mirror, context: ToolContext) -> HostFiles:
        mirror.sync(host := self._scan(context), context.report)
        context.report("")
        return host

    async def _with_image(self, request: Request, context: ToolContext) -> _Call:
        assert context.docker is not None
        config = await self.engine.image_config(request.image)
        if config is None and context.docker.may_pull:
            await pull(self.engine, request.image, context.report)
            context.report("")
            config = await self.engine.image_config(request.image)
        if config is None:
            raise ToolError(f"Container failed: the engine lacks {request.image}. Run it again.")
        return _Call(request, context, context.docker, config)

    @contextlib.asynccontextmanager
    async def _container(
        self, purpose: Purpose, call: _Call, mounts: list[Mount]
    ) -> AsyncIterator[Container]:
        """It is made in the background, and removed however the block ends."""
        request, root = call.request, call.context.workspace.root
        mounts = [*mounts, *await self._skills.mounts(request.image)]
        container = Container(purpose, request.image, root, request.command)
        create_for(self.engine, container, request, call.access.settings, call.image_config, mounts)
        try:
            yield container
        finally:
            removal = self.engine.remove(container)
            await settle(removal)
            # Until a direct one has gone, its files may not be the user's yet.
            with contextlib.suppress(ToolError):
                while purpose == "direct" and not removal.done():
                    await self.engine.ask(self.engine.client.ping, seconds=2)
                    await settle(removal)

    @contextlib.contextmanager
    def _token(self) -> Iterator[Path]:
        """A new file, which only an engine that shares this disk can mount.

        Another machine may well have a folder at the project's path, and no snapshot covers that.
        """
        token = self._store.folder / "docker" / f"{secrets.token_hex(8)}.token"
        token.touch()
        try:
            yield token
        finally:
            os.unlink(token)


def _collect(mirror: Mirror, host: HostFiles, call: _Call) -> tuple[Proposal, list[str]]:
    assert mirror.synced is not None
    survey = mirror.after_command(host)
    proposal = propose(mirror, host, survey, call.context.blobs)
    new = set(survey.kept.values()) - set(mirror.synced.kept.values())
    words = re.split(r"[\s;&|<>()'\"]+", call.request.command)
    named = host.ignored & {word.removeprefix("./").rstrip("/") for word in words}
    facts = {
        "Kept in the volume only, as ignored output": sorted(
            n for n in new if not tool_cache_of(n)
        ),
        "Not deleted from the project, where they hold ignored files": proposal.spared,
        "The project has its own, which git ignores and only direct reaches": sorted(named),
        "Unreadable, so not copied to the container": host.unreadable,
    }
    return proposal, [f"{fact}: {listed(names)}." for fact, names in facts.items() if names]
