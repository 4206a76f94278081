"""Checking a spec, and making tools of the names in it."""

import importlib.util
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from handrail.library.spec import (
    A2APeer,
    AgentSpec,
    CodeTool,
    HttpTool,
    McpServer,
    SpecTool,
    SpecValidationError,
    read_part,
)
from handrail_tools.contract.described import DescribedTool, flaw_of
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.tool import TOOL_NAME, Tool, effect_of
from handrail_tools.errors import ToolError, ToolSchemaError
from handrail_tools.mcp.config import (
    ServerConfig,
    expand_variables,
    is_web_address,
    require_header,
    secrets_in,
)
from handrail_tools.remote import a2a, http

_KINDS = {
    CodeTool: "code tool",
    HttpTool: "HTTP tool",
    A2APeer: "A2A peer",
    McpServer: "MCP server",
}


@dataclass
class Published:
    tools: list[Tool] = field(default_factory=list)
    servers: dict[str, ServerConfig] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)


def publish(spec: AgentSpec, registry: ToolRegistry, taken: Collection[str]) -> Published:
    """Raises SpecValidationError with every problem. It reaches no server."""
    problems: list[str] = []
    parts, published = [], Published()
    try:
        read_part(msgspec.structs.replace(spec, tools=()), AgentSpec)
    except SpecValidationError as error:
        problems += error.problems
    if not str(spec.name).strip():
        problems.append("the spec has no name")
    for given in spec.tools if isinstance(spec.tools, list | tuple) else [spec.tools]:
        if type(given) not in _KINDS:
            name = getattr(given, "name", getattr(given, "__name__", given))
            problems.append(f"{name!r} is not a CodeTool, HttpTool, A2APeer or McpServer")
            continue
        try:
            parts.append(part := read_part(given, SpecTool))
            found = list(_problems_with(part, registry, taken))
        except SpecValidationError as error:
            found = [f"is not valid: {problem}" for problem in error.problems]
        problems += (f"{_KINDS[type(given)]} {given.name!r} {problem}" for problem in found)
    uses = Counter((isinstance(part, McpServer), part.name) for part in parts)
    problems += (f"{name!r} is named {n} times" for (_, name), n in uses.items() if n > 1)
    if problems:
        raise SpecValidationError(problems)
    for part in parts:
        if isinstance(part, McpServer):
            published.servers[part.name] = server_config(part)
        elif isinstance(part, CodeTool):
            tool = registry.get(part.name)
            interruptible = tool.interruptible and part.interruptible
            published.tools.append(replace(tool, interruptible=interruptible))
        else:
            published.tools.append(_remote_tool(part))
            published.secrets += [_credential(part)] if part.credential else []
    return published


def server_config(server: McpServer) -> ServerConfig:
    shared = ("command", "args", "env", "url", "headers", "allowed_tools", "timeout")
    token = f"${{{server.credential}}}" if server.credential else ""
    facts = {name: getattr(server, name) for name in shared}
    # Not the project, whose files a command such as `python -m` or `npx` would prefer.
    facts["cwd"] = server.cwd if server.cwd.startswith(("$", "~")) else os.path.abspath(server.cwd)
    return ServerConfig(type=server.transport, bearer_token=token, **facts)


def _problems_with(part: SpecTool, registry: ToolRegistry, taken: Collection[str]) -> Iterator[str]:
    if isinstance(part, McpServer):
        yield from _problems_with_server(part)
        return
    if part.name in taken:
        yield "has the name of another of the agent's tools"
    if isinstance(part, CodeTool):
        yield from ["is not registered"] * (part.name not in registry)
        return
    if not TOOL_NAME.fullmatch(part.name):
        yield "needs a name of up to 64 letters, digits, _ and -"
    if not part.description.strip():
        yield "has no description"
    yield from _problems_with_address(part.url)
    for check in (lambda: effect_of(part.annotations), lambda: _headers(part)):
        try:
            check()
        except (ToolError, ToolSchemaError) as error:
            yield f"is not valid: {str(error).rstrip('.')}"
    if isinstance(part, A2APeer):
        if importlib.util.find_spec("a2a") is None:
            yield "needs the a2a extra: pip install 'handrail[a2a]'"
    elif flaw := flaw_of(part.schema):
        yield f"has a bad schema: {flaw}"
    else:
        for name in set(http.PLACEHOLDER.findall(part.url)) - set(part.schema.get("required", ())):
            yield f"has {{{name}}} in its url, which its schema must require"


def _problems_with_address(url: str) -> Iterator[str]:
    if not is_web_address(url):
        yield "has a url that is not a web address"
    elif "{" in urlsplit(url).netloc:
        yield "lets the model choose its host, and so where its credential goes"
    elif _holds_secret("", url):
        yield "has a secret in its url. Only a header can carry one: use credential="


def _holds_secret(name: str, value: str) -> bool:
    return any("{" not in secret for secret in secrets_in(name, value))


def _problems_with_server(server: McpServer) -> Iterator[str]:
    if bool(server.command) == bool(server.url):
        yield "needs either a command or a url"
    if server.credential and not re.fullmatch(r"\w+", server.credential):
        yield "needs the name of an environment variable as its credential"
        return
    words = [part for word in server.args for part in re.split(r"^(--[\w-]+)=", word) if part]
    flags = [(flag if flag[:2] == "--" else "args", word) for flag, word in pairwise(["", *words])]
    for name, value in [("url", server.url), *server.env.items(), *server.headers.items(), *flags]:
        if not value.startswith("-") and _holds_secret(name, value):
            yield f"holds a secret in {name}. Write ${{NAME}} to name an environment variable"
    try:
        server_config(server).expanded(Path())
    except ToolError as error:
        yield f"is not valid: {str(error).rstrip('.')}"


def _credential(part: HttpTool | A2APeer) -> str:
    if not re.fullmatch(r"\w+", part.credential):
        raise ToolError("its credential must be the name of an environment variable")
    return expand_variables(f"${{{part.credential}}}").strip()


def _headers(part: HttpTool | A2APeer) -> dict[str, str]:
    if not part.credential:
        return {}
    name, value = part.credential_header, _credential(part)
    require_header(name, value)
    return {name: f"Bearer {value}" if name.lower() == "authorization" else value}


def _remote_tool(part: HttpTool | A2APeer) -> Tool:
    host, headers = urlsplit(part.url).netloc, _headers(part)
    if isinstance(part, HttpTool):
        call = http.Endpoint(part.method, part.url, headers, part.timeout).call
        # Otherwise the model could add parameters that the spec never offered it.
        schema, origin = {"additionalProperties": False} | part.schema, f"the endpoint at {host}"
    else:
        call = a2a.Peer(part.url, headers, part.timeout).call
        schema, origin = a2a.SCHEMA, f"the agent at {host}"
    effect = effect_of(part.annotations)
    return DescribedTool(part.name, call, effect, part.description, origin=origin, schema=schema)
