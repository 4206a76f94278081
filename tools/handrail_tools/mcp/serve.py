"""A kit as an MCP server, for other programs on this machine."""

import hmac
import secrets
import socket
import threading
import time
from functools import partial
from typing import Any, Self

import uvicorn
from mcp import types
from mcp.server.lowlevel.server import Server
from starlette.responses import PlainTextResponse

from handrail_tools.contract.functions import call_function
from handrail_tools.contract.kit import ToolKit, methods_of
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.tool import Effect, Tool
from handrail_tools.errors import explain


class ServedKit:
    """A client connects to `url` with `headers`. Whoever holds the token is asked nothing more."""

    def __init__(self, kit: ToolKit, port: int) -> None:
        self.kit = kit
        self._tools = ToolRegistry(methods_of(kit))
        self._listed = types.ListToolsResult(tools=list(map(_describe, self._tools)))
        listener = socket.create_server(("127.0.0.1", port))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self.token = secrets.token_urlsafe(32)
        self.headers = {"Authorization": f"Bearer {self.token}"}
        server: Server[Any] = Server(
            kit.server_name,
            title=kit.display_name,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        self._app = server.streamable_http_app(stateless_http=True, json_response=True)
        config = uvicorn.Config(
            self._guard, interface="asgi3", ws="none", log_config=None, timeout_graceful_shutdown=2
        )
        self._web = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._web.run, args=[[listener]], daemon=True)
        self._thread.start()
        while self._thread.is_alive() and not self._web.started:
            time.sleep(0.005)

    def stop(self) -> None:
        self._web.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _guard(self, scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"authorization", b"")
        known = hmac.compare_digest(given, self.headers["Authorization"].encode())
        if known or scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        else:
            await PlainTextResponse("A bearer token is needed.", 401)(scope, receive, send)

    async def _list(self, *_: object) -> types.ListToolsResult:
        return self._listed

    async def _call(self, _: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tool = self._tools.get(request.name)
            call = partial(tool.function, **tool.validate(request.arguments or {}))
            text, failed = (await call_function(call, tool.lock, None)).text, False
        except Exception as error:
            text, failed = explain(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


def _describe(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.effect is Effect.READ_ONLY,
        destructive_hint=tool.effect is Effect.DESTRUCTIVE,
        idempotent_hint=tool.safe_to_retry,
    )
    return types.Tool(**tool.definition(), annotations=hints)
