"""One live connection to a server. Importing this takes a second, so do it in a thread."""

import asyncio
import contextlib
import logging
import math
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
import pydantic
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError

from handrail_tools.contract.forms import Form, FormFiller
from handrail_tools.contract.results import ToolResult
from handrail_tools.errors import ToolError
from handrail_tools.mcp import content, transports
from handrail_tools.mcp.config import ServerConfig
from handrail_tools.mcp.listing import read_catalog
from handrail_tools.mcp.oauth import SignInNeededError
from handrail_tools.threads import in_thread
lazy from handrail_tools.mcp.server import Server

# What the SDK complains of is kept with the server, and need not reach a program's stderr too.
logging.getLogger("mcp.client").addHandler(logging.NullHandler())

_SIGN_IN_SECONDS = 300
_QUIET_SECONDS = 0.1
_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


class LostError(ToolError):
    """The server has gone."""


@dataclass(eq=False)
class _Request:
    deadline: asyncio.Timeout
    fill_in: FormFiller | None
    form: asyncio.Future[Any] | None = None


class Connection:
    """One task runs `hold`, since the SDK must be left by the task that entered it."""

    def __init__(self, server: Server, config: ServerConfig) -> None:
        self._server = server
        self._config = config
        self._scope = anyio.CancelScope()
        self._client: Client | None = None
        self._stale = asyncio.Event()
        self._requests: list[_Request] = []
        self._status = 0

    def close(self) -> None:
        self._scope.cancel()

    async def hold(self) -> None:
        """Connect, and keep the catalog fresh until closed. Any other end is a ToolError."""
        seconds = _SIGN_IN_SECONDS if self._server.may_open_browser else self._config.start_timeout
        faults: list[ToolError] = []
        with self._scope, anyio.move_on_after(seconds) as starting:
            for way in transports.ways_to_reach(self._config):
                self._server.output = ""  # Or a second try would say it all again.
                try:
                    await self._hold(way, starting)
                except Exception as error:
                    faults.append(fault := self._explain(error))
                    wrong_way = isinstance(fault, LostError) or self._status in (400, 404, 405)
                    if self._client is not None or isinstance(fault, SignInNeededError):
                        raise fault from error
                    if not wrong_way:
                        break
            raise faults[0]
        if not self._scope.cancel_called:
            raise ToolError(f"It did not answer within {seconds:g} s of starting.")

    async def refresh(self) -> None:
        self._server.offer(await self._ask(read_catalog))

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        report: Callable[[str], None],
        fill_in: FormFiller | None,
    ) -> ToolResult:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if request.form is None and request in self._requests:
                request.deadline.reschedule(self._deadline())
            share = f"{progress:g} of {total:g}" if total else ""
            report(" · ".join(filter(None, [message, share])) or f"{progress:g}")

        async with self._request(fill_in) as (client, request):
            result = await client.call_tool(tool, dict(arguments), progress_callback=on_progress)
        return await in_thread(lambda: content.result_of(result))

    async def read(self, uri: str) -> ToolResult:
        result = await self._ask(lambda client: client.read_resource(uri, cache_mode="refresh"))
        return await in_thread(lambda: content.join(result.contents))

    async def prompt(self, name: str, arguments: dict[str, str]) -> ToolResult:
        result = await self._ask(lambda client: client.get_prompt(name, arguments))
        return await in_thread(lambda: content.join(each.content for each in result.messages))

    async def _hold(self, way: transports.Way, starting: anyio.CancelScope) -> None:
        with warnings.catch_warnings(action="ignore"):  # Roots are on their way out, but in use.
            client = Client(
                await self._transport(way[0]),
                mode=way[1],
                client_info=types.Implementation(name="Handrail", version="1"),
                message_handler=self._on_message,
                list_roots_callback=self._on_roots,
                elicitation_callback=self._on_form,
                elicitation_capabilities=types.ElicitationCapability(
                    form=types.FormElicitationCapability()
                ),
                validate_tool_results=False,
            )
        async with client, anyio.create_task_group() as tasks:
            tasks.start_soon(self._listen, client)
            catalog = await read_catalog(client)
            starting.deadline, self._client = math.inf, client
            self._server.offer(catalog)
            while True:
                await self._stale.wait()
                await asyncio.sleep(_QUIET_SECONDS)
                self._stale.clear()
                try:
                    await self.refresh()
                except LostError, SignInNeededError:
                    raise
                except ToolError as error:
                    self._server.note(f"[Its tools could not be listed again: {error}]\n")

    async def _transport(self, kind: str) -> Any:
        config, server, loop = self._config, self._server, asyncio.get_running_loop()
        if kind == "stdio":

            def check() -> None:
                with contextlib.suppress(RuntimeError):  # The loop may have closed.
                    loop.call_soon_threadsafe(self._stale.set)

            return transports.over_stdio(config, server.root, server.note, check)
        has_token = "authorization" in map(str.lower, config.headers)
        auth = None if has_token else await server.logins.auth(lambda: server.may_open_browser)
        if kind == "sse":
            return transports.over_sse(config, auth)
        return transports.over_http(config, auth, lambda status: setattr(self, "_status", status))

    async def _listen(self, client: Client) -> None:
        """The newest revision tells of changes only when asked to. Older ones refuse this."""
        for pause in (1, 5, 30, 300):
            with contextlib.suppress(RuntimeError, MCPError):
                async with client.listen(
                    tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
                ) as changes:
                    if pause > 1:
                        self._stale.set()
                    async for _ in changes:
                        self._stale.set()
                self._stale.set()
            await asyncio.sleep(pause)

    async def _ask[T](self, question: Callable[[Client], Awaitable[T]]) -> T:
        async with self._request(None) as (client, _):
            return await question(client)

    @contextlib.asynccontextmanager
    async def _request(self, fill_in: FormFiller | None) -> AsyncIterator[tuple[Client, _Request]]:
        assert self._client is not None
        request = _Request(asyncio.timeout_at(self._deadline()), fill_in)
        self._requests.append(request)
        try:
            async with request.deadline:
                yield self._client, request
        except TimeoutError:
            silent = f"Timeout: the server said nothing for {self._config.call_seconds:g} s."
            raise ToolError(f"{silent} The call may still have had its effect.") from None
        except Exception as error:
            fault = self._explain(error)
            if isinstance(fault, LostError | SignInNeededError):
                self._stale.set()
            raise fault from error
        finally:
            self._requests.remove(request)
            if request.form is not None:
                request.form.cancel()

    def _deadline(self) -> float:
        return asyncio.get_running_loop().time() + self._config.call_seconds

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, _CHANGES):
            self._stale.set()
        elif isinstance(message, types.LoggingMessageNotification):
            self._server.note(f"[{message.params.level}] {message.params.data}\n")
        elif isinstance(message, pydantic.ValidationError):
            self._server.note(f"[stdout] {str(message.errors()[0]['input'])[:500]}\n")

    async def _on_roots(self, context: object) -> types.ListRootsResult:
        root = self._server.root
        return types.ListRootsResult(roots=[types.Root(uri=root.as_uri(), name=root.name)])  # type: ignore[arg-type]

    async def _on_form(self, context: object, params: Any) -> types.ElicitResult:
        # Older revisions do not say which call a form is for.
        waiting = (each for each in self._requests if each.fill_in and each.form is None)
        request = next(waiting, None)
        if request is None or request.fill_in is None or params.mode != "form":
            return types.ElicitResult(action="decline")
        request.deadline.reschedule(None)
        form = Form(self._server.name, params.message, params.requested_schema)
        request.form = answer = asyncio.ensure_future(request.fill_in(form))
        try:
            await asyncio.wait([answer])
        finally:
            answer.cancel()
            request.form = None
            if request in self._requests:
                request.deadline.reschedule(self._deadline())
        if answer.cancelled() or answer.exception():
            return types.ElicitResult(action="cancel")
        values = answer.result()
        return types.ElicitResult(action="decline" if values is None else "accept", content=values)

    def _explain(self, error: BaseException) -> ToolError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ToolError):
            cause = cause.__cause__
        if cause is not None:
            return cause
        if isinstance(error, AuthorizationRequiredError):
            return SignInNeededError()
        if isinstance(error, httpx2.TransportError):
            return LostError(f"It cannot be reached: {str(error).rstrip('.') or 'no answer'}.")
        status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else 0
        if status := status or self._status:
            advice = " Check its token." * (status in (401, 403))
            kind = LostError if status == 404 else ToolError  # It has forgotten the session.
            return kind(f"It answered with HTTP status {status}.{advice}")
        if isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED:
            return LostError("It exited." if self._config.command else "It closed the connection.")
        return ToolError(str(error)[:2000] or type(error).__name__)
