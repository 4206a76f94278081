"""How a project's attached tools stand, as plain data for the window and the terminal."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from handrail.store.tool_sources import Sources
from handrail_tools.attached import Attached
from handrail_tools.contract.output import Redactor
from handrail_tools.contract.tool import Tool
from handrail_tools.mcp.config import ServerConfig
from handrail_tools.mcp.mentions import mention
from handrail_tools.mcp.server import Server

Line = tuple[str, str]
"""A name, and a few words on it."""


@dataclass(frozen=True)
class SourceView:
    name: str
    target: str
    state: str
    problem: str
    tools: tuple[tuple[str, str, str], ...]
    """Each one's name, effect and first line."""
    in_project: bool


@dataclass(frozen=True)
class ServerView(SourceView):
    output: str
    resources: tuple[Line, ...]
    prompts: tuple[Line, ...]
    """Both by what the user types."""


@dataclass(frozen=True)
class FileView(SourceView):
    path: Path


@dataclass(frozen=True)
class ToolsView:
    servers: tuple[ServerView, ...] = ()
    files: tuple[FileView, ...] = ()
    problems: tuple[str, ...] = ()
    """With the files that name them."""
    offered: tuple[Line, ...] = ()
    """All that the project's own files would run."""
    is_trusted: bool = False
    digest: str = ""
    code: tuple[tuple[str, bytes], ...] = ()
    """The project's tool files."""
    commands: tuple[Line, ...] = ()
    """And skills, by what the user types."""

    @property
    def awaits_trust(self) -> bool:
        return bool(self.offered) and not self.is_trusted

    @property
    def faults(self) -> list[str]:
        sources = (each for each in (*self.servers, *self.files) if each.problem)
        return [*self.problems, *(f"{each.name}: {each.problem}" for each in sources)]


def describe_tools(
    attached: Attached, users: Sources, projects: Sources, is_trusted: bool
) -> ToolsView:
    attached.tools()  # That finds the clashes.
    servers = (
        describe_server(server, [*attached.servers], is_trusted and name in projects.servers)
        for name, server in attached.servers.items()
    )
    files = (
        FileView(
            f"{path.name} (project)" if path in projects.files else path.name,
            str(path),
            "failed" if file.problem else "ready" if file.settled.is_set() else "starting",
            file.problem or file.clash,
            _lines(file.tools),
            path in projects.files,
            path,
        )
        for path, file in attached.files.items()
    )
    offered = [(name, _in_full(config)) for name, config in projects.servers.items()]
    offered += [(path.name, f"Runs .handrail/tools/{path.name}") for path in projects.files]
    problems = *users.problems, *projects.problems
    code = tuple((path.name, source) for path, source in projects.files.items())
    return ToolsView(
        (*servers,), (*files,), problems, (*offered,), is_trusted, projects.digest, code
    )


def describe_server(server: Server, names: Sequence[str], in_project: bool = False) -> ServerView:
    name, catalog, usable = server.name, server.catalog, server.offers_tools
    return ServerView(
        name,
        server.config.target,
        "disabled" if server.config.disabled and server.state == "stopped" else server.state,
        server.problem,
        _lines(server.tools(names)),
        in_project,
        Redactor([secret for secret in server.secrets if len(secret) > 7]).feed(server.output),
        tuple((mention("@", name, r.uri), r.title) for r in catalog.resources if usable),
        tuple((mention("/", name, p.name), p.description) for p in catalog.prompts if usable),
    )


def _lines(tools: Iterable[Tool]) -> tuple[tuple[str, str, str], ...]:
    return tuple(
        (tool.name, tool.effect, tool.definition()["description"].strip().partition("\n")[0])
        for tool in tools
    )


def _in_full(config: ServerConfig) -> str:
    """A variable can make a harmless command run anything, and a header can carry a secret away."""
    if config.command:
        variables = [f"{name}={shlex.quote(str(value))}" for name, value in config.env.items()]
        return " ".join(
            ["Runs", *variables, config.target] + [f"in {config.cwd}"] * bool(config.cwd)
        )
    headers = [f"{name}: {value}" for name, value in config.headers.items()]
    headers += [f"the token {config.bearer_token}"] * bool(config.bearer_token)
    return ", sending ".join([f"Connects to {config.url}", *headers])
