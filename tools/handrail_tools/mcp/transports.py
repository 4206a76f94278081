"""The ways to reach a server."""

import codecs
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, Literal

import httpx2
from mcp import StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from handrail_tools import system
from handrail_tools.errors import ToolError
from handrail_tools.mcp.config import ServerConfig
from handrail_tools.shell.environment import command_environment
from handrail_tools.threads import in_thread

Way = tuple[Literal["stdio", "http", "sse"], Literal["auto", "legacy"]]
_LARGEST_MESSAGE = 64 << 20
# A package runner needs these to download, and a server that opens a browser needs a display.
_PASSED_ON = ("PATH", "LANG", "TMPDIR", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")
_NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")


def ways_to_reach(config: ServerConfig) -> list[Way]:
    """In the order to try. Some old servers exit when asked which revisions they know."""
    if config.command:
        return [("stdio", "auto"), ("stdio", "legacy")]
    if config.type == "sse":
        return [("sse", "legacy")]
    return [("http", "auto")] if config.type else [("http", "auto"), ("sse", "legacy")]


@contextlib.asynccontextmanager
async def over_stdio(
    config: ServerConfig, root: Path, on_text: Callable[[str], None], on_end: Callable[[], None]
) -> AsyncIterator[Any]:
    """The callbacks hear of its stderr, on another thread."""
    inherited = await in_thread(command_environment)
    variables = {k: v for k, v in inherited.items() if k.upper() in _PASSED_ON + _NETWORK}
    variables |= {name: str(value) for name, value in config.env.items()}
    if not (cwd := root / config.cwd).is_dir():
        raise ToolError(f"Its folder {cwd} does not exist.")
    command = system.find_server_program(config.command, variables["PATH"], cwd)
    if command is None:
        advice = "Put its arguments in args" if " " in config.command else "Install it"
        raise ToolError(f"{config.command} was not found. {advice}, or give its full path.")
    parameters = StdioServerParameters(command=command, args=[*config.args], env=variables, cwd=cwd)
    reading, writing = os.pipe()
    drain = threading.Thread(target=_drain, args=[reading, on_text, on_end], daemon=True)
    drain.start()
    try:
        with open(writing, "w") as stderr:
            async with stdio_client(parameters, stderr) as streams:
                stderr.close()
                yield streams
    finally:
        drain.join(0.05)  # Its last words usually say why it ended.


@contextlib.asynccontextmanager
async def over_http(
    config: ServerConfig, auth: httpx2.Auth | None, on_refusal: Callable[[int], None]
) -> AsyncIterator[Any]:
    async def note(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_refusal(response.status_code if response.status_code >= 300 else 0)

    timeout, hooks = httpx2.Timeout(30, read=None), {"response": [note]}
    client = await in_thread(
        lambda: httpx2.AsyncClient(
            headers=config.headers, auth=auth, timeout=timeout, event_hooks=hooks
        )
    )
    async with (
        client,
        streamable_http_client(
            config.url, http_client=client, max_sse_event_size=_LARGEST_MESSAGE
        ) as streams,
    ):
        yield streams


def over_sse(config: ServerConfig, auth: httpx2.Auth | None) -> Any:
    return sse_client(
        config.url,
        config.headers,
        timeout=30,
        sse_read_timeout=7 * 86_400,
        auth=auth,
        max_sse_event_size=_LARGEST_MESSAGE,
    )


def _drain(pipe: int, on_text: Callable[[str], None], on_end: Callable[[], None]) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with open(pipe, "rb", buffering=0) as file:
        while data := file.read(1 << 16):
            on_text(decoder.decode(data))
    on_end()
