"""An MCP server on the official SDK. Its argument is stdio, http, sse, token or oauth."""

import asyncio
import secrets
import socket
import sys
import time
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from mcp.types import ToolAnnotations
from pydantic import BaseModel
from starlette.responses import Response

HOW = sys.argv[1]
TOKEN = "served-token-0123456789"
READS = ToolAnnotations(read_only_hint=True)


class Accounts:
    """Lets in whoever comes to its sign-in page."""

    def __init__(self):
        self.clients, self.codes, self.tokens = {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = provider.AuthorizationCode(
            **params.model_dump(exclude={"state", "scopes"}),
            code=secrets.token_hex(),
            scopes=[],
            expires_at=time.time() + 60,
            client_id=client.client_id,
        )
        self.codes[code.code] = code
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, code=code.code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        self.tokens[TOKEN] = provider.AccessToken(
            token=TOKEN, client_id=client.client_id, scopes=[], resource=code.resource
        )
        return OAuthToken(access_token=TOKEN, expires_in=3600)

    async def load_access_token(self, token):
        return self.tokens.get(token)


class Order(BaseModel):
    item: str
    count: int = 1


def ask_for_order() -> Elicit[Order]:
    return Elicit("What shall I order?", Order)


listener = socket.create_server(("127.0.0.1", int(sys.argv[2]) if sys.argv[2:] else 0))
address = f"http://127.0.0.1:{listener.getsockname()[1]}"
signing_in = {}
if HOW == "oauth":
    signing_in["auth_server_provider"] = Accounts()
    signing_in["auth"] = AuthSettings(
        issuer_url=address,
        resource_server_url=f"{address}/mcp",
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
server = MCPServer("modern", log_level="ERROR", **signing_in)


@server.tool(annotations=READS)
def stock(item: str) -> Order:
    """Count an item."""
    return Order(item=item, count=3)


@server.tool(annotations=READS)
def large() -> str:
    """Give more than one event usually holds."""
    return "many words\n" * 150_000


@server.tool(annotations=READS)
def order(wanted: Annotated[Order, Resolve(ask_for_order)]) -> str:
    """Order what the user says."""
    return f"ordered {wanted.count} {wanted.item}"


@server.tool(annotations=READS)
async def slow(context: Context, marker: str) -> str:
    """Work until cancelled."""
    await context.report_progress(1, 4, "Counting")
    try:
        return await asyncio.Future()
    finally:
        Path(marker).touch()


@server.tool(annotations=READS)
async def grow(context: Context) -> str:
    """Add a tool."""
    server.add_tool(lambda: "I am new", name="grown", description="New.", annotations=READS)
    await (
        context.session.send_tool_list_changed if HOW == "sse" else context.notify_tools_changed
    )()
    return "grown"


@server.resource("notes://today")
def notes() -> str:
    return "Buy bolts."


@server.prompt()
def review(topic: str, tone: str = "plain") -> str:
    """Review something."""
    return f"Review {topic} in a {tone} tone."


if HOW == "stdio":
    server.run()
else:
    inner = server.sse_app() if HOW == "sse" else server.streamable_http_app()

    async def app(scope, receive, send):
        wanted = {(b"authorization", f"Bearer {TOKEN}".encode()), (b"x-team", b"red")}
        refused = HOW == "token" and scope["type"] == "http" and wanted - set(scope["headers"])
        await (Response(status_code=401) if refused else inner)(scope, receive, send)

    print(f"{address}/{'sse' if HOW == 'sse' else 'mcp'}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
