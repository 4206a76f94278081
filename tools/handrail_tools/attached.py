"""The servers and Python files that bring tools. None of them can hold up or spoil another."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Coroutine, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from handrail_tools.contract.loading import load_tools
from handrail_tools.contract.tool import Tool
from handrail_tools.errors import ToolError
from handrail_tools.mcp.config import ServerConfig
from handrail_tools.mcp.names import prefix_of
from handrail_tools.mcp.oauth import Logins
from handrail_tools.mcp.server import PATIENCE_SECONDS, Server
from handrail_tools.threads import in_thread


@dataclass
class ToolFile:
    source: bytes
    tools: list[Tool] = field(default_factory=list)
    problem: str = ""
    clash: str = ""
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class Attached:
    """Make and use it on one event loop."""

    def __init__(self, root: Path, logins: Logins, catalogs: Path, taken: Collection[str]) -> None:
        """`taken` are names that none of these tools may have."""
        self.servers: dict[str, Server] = {}
        self.files: dict[Path, ToolFile] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.make_server = partial(Server, root=root, logins=logins, catalogs=catalogs)
        self.holds_back = False
        """Until `release`, servers whose tools are known leave the processor to a first request."""
        self._taken = taken
        self._tools: dict[str, Tool] | None = None
        self._stopping: set[asyncio.Task[None]] = set()
        self._loading: set[asyncio.Task[None]] = set()
        self._patient_until = 0.0

    def configure(self, servers: Mapping[str, ServerConfig], files: Mapping[Path, bytes]) -> None:
        """Start what is new or changed, and stop what has gone. The first file with a name wins."""
        running, loaded = self.servers, self.files
        self.servers = {name: self._server(name, config) for name, config in servers.items()}
        self.files = {path: self._file(path, source) for path, source in files.items()}
        for name, server in running.items():
            if self.servers.get(name) is not server:
                _keep(self._stopping, server.stop())
        if running != self.servers or loaded != self.files:
            self._patient_until = asyncio.get_running_loop().time() + PATIENCE_SECONDS
            self._changed()

    def tools(self) -> Mapping[str, Tool]:
        """The same object until something changes."""
        if self._tools is None:
            found = self._tools = {}
            for file in self.files.values():
                names = [t.name for t in file.tools if t.name in found or t.name in self._taken]
                file.clash = f"Another tool is already called {names[0]}." if names else ""
                found |= {tool.name: tool for tool in file.tools if tool.name not in names}
            for server in self.servers.values():
                for tool in server.tools([*self.servers]):
                    if tool.name not in self._taken:
                        found.setdefault(tool.name, tool)
        return self._tools

    def secrets(self) -> list[str]:
        return [secret for server in self.servers.values() for secret in server.secrets]

    async def wait_briefly(self) -> None:
        """For what has only just started, and whose tools are not known from an earlier run."""
        unknown = [s.settled for s in self.servers.values() if s.is_new]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._patient_until):
                for settled in [*unknown, *(file.settled for file in self.files.values())]:
                    await settled.wait()

    def release(self) -> None:
        self.holds_back = False
        for server in self.servers.values():
            server.due.set()

    async def settle(self, seconds: float | None = None) -> None:
        self.release()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                servers, files = self.servers.values(), self.files.values()
                for settled in [*(s.settled for s in servers), *(f.settled for f in files)]:
                    await settled.wait()

    def server_of(self, tool: str) -> Server | None:
        prefixes = {prefix_of(name, self.servers): each for name, each in self.servers.items()}
        return prefixes.get(max(filter(tool.startswith, prefixes), key=len, default=""))

    async def close(self) -> None:
        self.configure({}, {})
        for task in self._loading:
            task.cancel()
        await asyncio.gather(*self._stopping, *self._loading, return_exceptions=True)

    def _server(self, name: str, config: ServerConfig) -> Server:
        if name in self.servers and self.servers[name].config == config:
            self.servers[name].try_again_if_due()
            return self.servers[name]
        server = self.make_server(name, config, on_change=self._changed)
        if not config.disabled:
            server.start(when_due=self.holds_back)
        return server

    def _file(self, path: Path, source: bytes) -> ToolFile:
        if path in self.files and self.files[path].source == source:
            return self.files[path]
        _keep(self._loading, self._load(path, file := ToolFile(source)))
        return file

    async def _load(self, path: Path, file: ToolFile) -> None:
        try:
            file.tools = await in_thread(partial(load_tools, path, file.source))
        except ToolError as error:
            file.problem = str(error)
        file.settled.set()
        self._changed()

    def _changed(self) -> None:
        self._tools = None
        self.on_change()


def _keep(tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> None:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
