"""An agent that a program sets up."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from handrail.agent.events import SpecUsed
from handrail.agent.folders import open_workspace
from handrail.agent.own_tools import all_tools
from handrail.agent.toolbox import GATEWAY
from handrail.agent.trajectory import Trajectory
from handrail.library.approvals import OnApproval
from handrail.library.plan import Plan, as_programs, policy_for, require_known
from handrail.library.publishing import Published, publish, server_config
from handrail.library.session import Session
from handrail.library.spec import AgentSpec, McpServer, ModelRef, SpecValidationError, read_part
from handrail.library.storage import Storage
from handrail_tools.contract.groups import ToolGroup
from handrail_tools.contract.kit import ToolKit, tools_of
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.tool import Tool, make_tool
from handrail_tools.errors import ToolSchemaError
from handrail_tools.mcp.config import ServerConfig
lazy from handrail_tools.mcp.serve import ServedKit

DEFAULT_SELECTORS = ("@write", "@destructive")
DEFAULT_GROUPS = ToolGroup.ALL - ToolGroup.INTERACTION


class Agent:
    """Making one reaches no model or server. Its sessions may run side by side."""

    def __init__(
        self,
        system_prompt: str | None = None,
        model: str | ModelRef | None = None,
        tools: ToolGroup | Sequence[ToolGroup | Callable[..., Any]] | None = None,
        allowed_tools: Iterable[str] | None = None,
        stateless_tools: Iterable[Callable[..., Any]] = (),
        tool_servers: Iterable[ToolKit | ServedKit | McpServer] = (),
        registry: ToolRegistry | None = None,
        approval_selectors: Iterable[str] | None = None,
        on_approval: OnApproval | None = None,
        spec: AgentSpec | None = None,
        folder: str | os.PathLike[str] | None = None,
        data_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        """`tools` may also be a list of groups and functions, and then it has only those."""
        _require(registry, ToolRegistry | None, "registry", "a ToolRegistry")
        _require(tools, ToolGroup | list | tuple | set | None, "tools", "a ToolGroup or a list")
        given = [DEFAULT_GROUPS] if tools is None else [*tools]
        functions = [*stateless_tools, *(t for t in given if not isinstance(t, ToolGroup))]
        groups = (each for each in given if isinstance(each, ToolGroup))
        self.groups = reduce(or_, groups, ToolGroup.NONE)
        self.system_prompt = system_prompt
        self.model = ModelRef(model) if isinstance(model, str) else model
        self.registry = ToolRegistry() if registry is None else registry
        self.on_approval = on_approval
        self.spec: AgentSpec | None = None
        self._allowed, self._selectors = _names(allowed_tools), _names(approval_selectors)
        self._handed = [as_programs(make_tool(each, None, {})) for each in functions]
        self._servers: dict[str, ServerConfig] = {}
        self._published = Published()
        root = open_workspace(Path(folder or ".")).root
        self._storage = Storage(root, folder is not None, data_dir)
        for server in tool_servers:
            self._add(server)
        self._plan() if spec is None else self.publish(spec)

    @property
    def approval_selectors(self) -> tuple[str, ...]:
        return DEFAULT_SELECTORS if self._selectors is None else self._selectors

    def add_tool_server(self, server: ToolKit | ServedKit | McpServer) -> None:
        """Open sessions get its tools at their next message."""
        self._add(server)

    def publish(self, spec: AgentSpec) -> str:
        """Use `spec` from the next message on, and give its version.

        Raises SpecValidationError, which lists every problem, and then changes nothing.
        """
        _require(spec, AgentSpec, "spec", "an AgentSpec, such as AgentSpec.from_dict gives")
        taken = [*all_tools(self.groups).names, *GATEWAY, *(t.name for t in self._handed)]
        published = publish(spec, self.registry, taken)
        if both := published.servers.keys() & self._servers.keys():
            raise SpecValidationError([f"MCP server {n!r} is in tool_servers too" for n in both])
        published.tools = list(map(as_programs, published.tools))
        earlier = self.spec, self._published
        self.spec, self._published = read_part(spec, AgentSpec), published
        try:
            self._plan()
        except Exception:
            self.spec, self._published = earlier
            raise
        return spec.version

    def start_session(self, session_id: str | None = None) -> Session:
        """A new conversation, or the one with that id. Use it with `with` or `async with`."""
        return Session(self._plan, self._storage, self.on_approval, session_id)

    def completion(self, prompt: str) -> Trajectory:
        """A session of one message."""
        with self.start_session() as session:
            return session.send(prompt)

    def _add(self, server: ToolKit | ServedKit | McpServer) -> None:
        kit = server if isinstance(server, ToolKit) else getattr(server, "kit", None)
        if isinstance(server, McpServer):
            if server.name in self._servers | self._published.servers:
                raise ValueError(f"There are two servers called {server.name}. Rename one.")
            if bool(server.command) == bool(server.url):
                raise ValueError(f"The server {server.name} needs either a command or a url.")
            self._servers[server.name] = server_config(read_part(server, McpServer))
        elif not isinstance(kit, ToolKit):
            raise TypeError(f"{server!r} is not an instance of a ToolKit, or an McpServer.")
        elif not (tools := list(map(as_programs, tools_of(kit)))):
            raise ToolSchemaError(f"{type(kit).__name__} has no method decorated with @tool.")
        else:
            self._handed = list(ToolRegistry([*self._handed, *tools]))

    def _plan(self) -> Plan:
        spec, published = self.spec, self._published
        named: Sequence[Tool] = published.tools if spec else list(map(as_programs, self.registry))
        tools = ToolRegistry([*all_tools(self.groups), *self._handed, *named])
        names = [*dict.fromkeys([*all_tools().names, *tools.names])]
        require_known(self._allowed or (), tools.names)
        return Plan(
            "\n\n".join(filter(None, [self.system_prompt, spec.instructions if spec else None]))
            or None,
            self.model or (spec.model if spec else None),
            tools,
            self._allowed,
            self._servers | published.servers,
            policy_for(self._selectors, self._handed, names, ToolGroup.WRITER in self.groups),
            SpecUsed(spec.name, spec.version, spec.to_dict()) if spec else None,
            published.secrets,
        )


def _require(value: object, kind: Any, name: str, words: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {words}, not a {type(value).__name__}.")


def _names(given: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if given is None else (given,) if isinstance(given, str) else tuple(given)
