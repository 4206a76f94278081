"""A configured server over its life. It starts in the background, and again if it has gone."""

import asyncio
import contextlib
import fnmatch
import hashlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.described import DescribedTool
from handrail_tools.contract.results import ToolResult
from handrail_tools.errors import ToolError, explain
from handrail_tools.mcp.catalog import Catalog, load_catalog, save_catalog
from handrail_tools.mcp.config import ServerConfig
from handrail_tools.mcp.names import tool_name
from handrail_tools.mcp.oauth import Logins, SignInNeededError
from handrail_tools.threads import in_thread
lazy from handrail_tools.mcp.connection import Connection, LostError

State = Literal["starting", "ready", "lost", "failed", "needs sign-in", "stopped"]
PATIENCE_SECONDS = 5
RETRY_SECONDS = 30
_KEPT_OUTPUT = 16_000
_TOLD_OUTPUT = 1500


class Server:
    """Make and use it on one event loop."""

    def __init__(
        self,
        name: str,
        config: ServerConfig,
        root: Path,
        logins: Logins,
        catalogs: Path,
        on_change: Callable[[], None],
    ) -> None:
        self.name = name
        self.config = config
        self.root = root
        self.logins = logins
        self.state: State = "stopped"
        self._since = 0.0
        self.problem = self.output = ""
        self.may_open_browser = False
        self.secrets: Sequence[str] = ()
        key = hashlib.sha256(msgspec.json.encode(config) + os.fsencode(root)).hexdigest()
        self._kept_in = catalogs / key[:24]
        kept = load_catalog(self._kept_in)
        self.is_new = kept is None and not config.disabled
        self.catalog = kept or Catalog()
        self.settled = asyncio.Event()
        """Set unless it is starting."""
        self.settled.set()
        self.due = asyncio.Event()
        self._on_change = on_change
        self._connection: Connection | None = None
        self._task: asyncio.Task[None] | None = None
        self._switching = asyncio.Lock()

    def start(self, *, sign_in: bool = False, when_due: bool = False) -> None:
        """With `when_due`, one whose tools are known waits until it is used, or `due` is set."""
        self.due.clear() if when_due and self.catalog.tools else self.due.set()
        self.may_open_browser, self.output = sign_in, ""
        self._become("starting")
        self._task = asyncio.create_task(self._live())

    async def stop(self) -> None:
        async with self._switching:
            await self._stop()

    async def restart(self, *, sign_in: bool = False) -> None:
        async with self._switching:
            await self._stop()
            self.start(sign_in=sign_in)

    async def connection(self) -> Connection:
        """Waits for it to start. Raises ToolError, with its last output, if it does not."""
        if self.state == "lost":
            self.start()
        self.due.set()
        await self.settled.wait()
        if self.state != "ready" or self._connection is None:
            raise self.failure(self.problem or "It has been stopped.")
        return self._connection

    @property
    def offers_tools(self) -> bool:
        return self.state in ("starting", "ready", "lost")

    def try_again_if_due(self) -> None:
        """An outage passes. A program that fails at its start waits for the user."""
        waited = time.monotonic() > self._since + RETRY_SECONDS
        if self.state == "failed" and self.config.url and waited:
            self.start()

    def tools(self, servers: Sequence[str]) -> list[DescribedTool]:
        """`servers` are all that are configured, whose names these must not clash with."""

        def matches(tool: str, patterns: Sequence[str]) -> bool:
            names = (tool, tool_name(self.name, tool, servers)) if patterns else ()
            return any(fnmatch.filter(names, pattern) for pattern in patterns)

        config, catalog = self.config, self.catalog
        offered = [
            each
            for each in (catalog.tools if self.offers_tools else ())
            if config.allowed_tools is None or matches(each.name, config.allowed_tools)
            if not matches(each.name, config.disabled_tools)
        ]
        about = f"\n\nAbout its server: {catalog.instructions}" if catalog.instructions else ""
        return [
            DescribedTool(
                tool_name(self.name, each.name, servers),
                partial(self._call, each.name),
                each.effect,
                each.description + about * (each is offered[0]),
                origin=f"MCP server {self.name}",
                schema=each.schema,
                schema_is_sound=each.schema_is_sound,
                checks_arguments=False,
            )
            for each in offered
        ]

    def offer(self, catalog: Catalog) -> None:
        changed, self.catalog = self.is_new or catalog != self.catalog, catalog
        if changed:
            save_catalog(self._kept_in, catalog)
        if changed or self.state != "ready":
            self.may_open_browser = False
            self._become("ready")

    def note(self, text: str) -> None:
        """Keep the end of what it prints. Any thread may call this."""
        self.output = (self.output + text)[-_KEPT_OUTPUT:]

    def failure(self, cause: str) -> ToolError:
        said = self.output[-_TOLD_OUTPUT:].strip()
        output = f"\nIts last output:\n{said}" if said else ""
        return ToolError(f"The MCP server {self.name} failed. {cause}{output}")

    async def _call(self, tool: str, context: ToolContext, given: Mapping[str, Any]) -> ToolResult:
        connection = await self.connection()
        try:
            return await connection.call(tool, given, context.report, context.fill_in)
        except LostError as error:
            if self._task is not None and self._connection is connection:
                await asyncio.wait([self._task], timeout=5)
            again = "The call may have had its effect. The next one starts the server again."
            raise self.failure(f"{error} {again}") from error

    async def _live(self) -> None:
        if self.is_new:
            # So that a server which never answers is waited for only once.
            save_catalog(self._kept_in, self.catalog)
        started = time.monotonic()
        try:
            config = self.config.expanded(self.root)
            self.secrets = self.config.secrets(self.root)
            await self.due.wait()
            await in_thread(lambda: Connection)  # Its first use imports the SDK, which is slow.
            self._connection = connection = Connection(self, config)
            await connection.hold()
        except SignInNeededError as error:
            self._become("needs sign-in", str(error))
        except Exception as error:
            self._become("lost" if self.state == "ready" else "failed", explain(error))
        finally:
            self._connection = None
        # One that fails quickly is worth waiting for next time, when it may have been mended.
        if (
            self.problem
            and self.catalog == Catalog()
            and time.monotonic() < started + PATIENCE_SECONDS
        ):
            with contextlib.suppress(OSError):
                self._kept_in.unlink()

    async def _stop(self) -> None:
        if self._task is not None:
            # Cancelling the task could cut short the SDK's ending of the process.
            self._task.cancel() if self._connection is None else self._connection.close()
            await asyncio.wait([self._task])
        self._become("stopped")

    def _become(self, state: State, problem: str = "") -> None:
        self.state, self.problem, self._since = state, problem, time.monotonic()
        self.settled.clear() if state == "starting" else self.settled.set()
        self.is_new &= state == "starting"
        self._on_change()
