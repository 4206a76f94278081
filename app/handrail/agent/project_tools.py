"""The user's servers and Python tools in one project, and the project's own once it is trusted."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from handrail.agent.tools_view import ServerView, ToolsView, describe_server, describe_tools
from handrail.store.database import Database
from handrail.store.home import Home
from handrail.store.knowledge import Knowledge, read_knowledge
from handrail.store.tool_sources import Sources, change_servers, projects_sources, users_sources
from handrail_tools.attached import Attached
from handrail_tools.mcp.config import ServerConfig, parse_entry


class ProjectTools:
    """Make and use it on the engine's thread."""

    def __init__(self, root: Path, home: Home, database: Database, attached: Attached) -> None:
        self.attached = attached
        self.knowledge = Knowledge()
        self.on_change: Callable[[], None] = lambda: None
        attached.on_change = lambda: self.on_change()
        self._root = root
        self._home = home
        self._database = database
        self._users = self._projects = Sources()
        self._is_trusted = False
        self._reading = asyncio.Lock()

    async def refresh(self) -> None:
        """Follow the files as they are now. What runs is the very bytes that were hashed."""
        async with self._reading:
            users, projects = await asyncio.to_thread(
                lambda: (users_sources(self._home), projects_sources(self._root))
            )
            self.knowledge = await asyncio.to_thread(read_knowledge, self._root, self._home)
            trusted = self._database.trusted(self._root) == projects.digest
            before = self._users, self._projects, self._is_trusted
            self._users, self._projects, self._is_trusted = users, projects, trusted
            own, off = projects if trusted else Sources(), self._database.disabled(self._root)
            servers = {
                name: msgspec.structs.replace(config, disabled=off.get(name, config.disabled))
                for name, config in own.servers.items()
            }
            everywhere = {name: self._apart(config) for name, config in users.servers.items()}
            self.attached.configure(everywhere | servers, own.files | users.files)
            if before != (users, projects, trusted):
                self.on_change()

    def view(self) -> ToolsView:
        view = describe_tools(self.attached, self._users, self._projects, self._is_trusted)
        entries = (self.knowledge.skills | self.knowledge.commands).values()
        return replace(view, commands=tuple((f"/{e.name}", e.description) for e in entries))

    def python_names(self) -> list[str] | None:
        """Every Python tool seen so far in any project, or None if some file may hold others."""
        files = self.attached.files.values()
        names = self._database.tool_names([tool.name for file in files for tool in file.tools])
        unread = bool(self._projects.files) and not self._is_trusted
        return None if unread or not all(file.tools for file in files) else names

    async def trust(self, digest: str | None = None) -> None:
        """Trust the files that the user was shown, or with None, those there now. "" ends it."""
        if digest is None:
            digest = (await asyncio.to_thread(projects_sources, self._root)).digest
        self._database.set_trusted(self._root, digest)
        await self.refresh()

    async def users_names(self) -> list[str]:
        await self.refresh()
        return [*self._users.servers]

    async def add(self, entries: Mapping[str, Any]) -> None:
        await self._change(lambda known: known.update(entries))

    async def remove(self, name: str) -> None:
        await self._change(lambda known: known.pop(name, None))

    async def set_enabled(self, name: str, enabled: bool) -> None:
        def switch(known: dict[str, Any]) -> None:
            if isinstance(entry := known.get(name), dict):
                entry.pop("enabled", None)
                entry.pop("disabled", None) if enabled else entry.update(disabled=True)

        if self._is_trusted and name in self._projects.servers:
            # Writing to the project's file would change it for everyone, and end the trust.
            self._database.set_disabled(self._root, name, not enabled)
            await self.refresh()
        else:
            await self._change(switch)

    async def restart(self, name: str, *, sign_in: bool = False) -> None:
        await self.refresh()
        if (server := self.attached.servers.get(name)) and not server.config.disabled:
            await server.restart(sign_in=sign_in)

    async def reload(self, path: Path) -> None:
        self.attached.files.pop(path, None)
        await self.refresh()

    async def test(self, entries: Mapping[str, Any]) -> list[ServerView]:
        """Start these once, without adding them."""
        servers = [
            self.attached.make_server(name, self._apart(parse_entry(entry)), on_change=lambda: None)
            for name, entry in entries.items()
        ]
        try:
            for server in servers:
                server.start()
            for server in servers:
                await server.settled.wait()
            return [describe_server(server, [*entries]) for server in servers]
        finally:
            await asyncio.shield(asyncio.gather(*(server.stop() for server in servers)))

    def _apart(self, config: ServerConfig) -> ServerConfig:
        """In the project, `python -m` or `npx` would run its code before it is trusted."""
        return msgspec.structs.replace(config, cwd=config.cwd or str(self._home.servers_folder))

    async def _change(self, change: Callable[[dict[str, Any]], object]) -> None:
        async with self._reading:
            await asyncio.to_thread(partial(change_servers, self._home, change))
        await self.refresh()
