"""The tools that a conversation can call.

The list that the model is given must never change, and must stay short. So tools that come late,
or in their hundreds, are announced by name and reached through `find_tools` and `use_tool`.
"""

import copy
import fnmatch
import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from handrail.agent import events
from handrail.agent.history import fingerprint
from handrail.models.messages import Block
from handrail_tools.attached import Attached
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.described import DescribedTool
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import Effect, Tool
from handrail_tools.contract.words import counted, listed
from handrail_tools.errors import ToolError

GATEWAY = ("find_tools", "use_tool")
_MOST_LISTED = 60
_MOST_LISTED_BYTES = 32_000
_MOST_FOUND = 6
_FINDING_SECONDS = 20
_FIND = (
    "Search the tools of the user's MCP servers and Python files that are not in your list. "
    "Gives their descriptions and schemas, for use_tool."
)
_USE = "Call a tool that find_tools gave you."


class Toolbox:
    def __init__(
        self, fixed: ToolRegistry, attached: Attached | None, allowed: Sequence[str] | None = None
    ) -> None:
        """Call it in a thread, since it builds schemas. `allowed` holds patterns of names."""
        self.attached = attached
        self._allowed = allowed
        own = [tool for tool in fixed if self._allows(tool.name)]
        self._fixed = ToolRegistry([*own, *(self._gateway() if attached else ())])
        self.definitions = tuple(self._fixed.definitions())
        self._source: Mapping[str, Tool] | None = None
        self._extras: dict[str, Tool] = {}
        self._prints: dict[str, str] = {}

    def without(self, names: Sequence[str]) -> Toolbox:
        fewer = copy.copy(self)
        fewer._fixed = ToolRegistry(tool for tool in self._fixed if tool.name not in names)
        fewer.definitions = tuple(each for each in self.definitions if each["name"] not in names)
        return fewer

    def peek(self, name: str) -> Tool | None:
        return self._fixed.get(name) if name in self._fixed else self._current().get(name)

    def may_change(self, name: str) -> bool:
        """Whether all that is known of it is what its server said in an earlier run."""
        server = self.attached.server_of(name) if self.attached else None
        return server is not None and server.state != "ready"

    async def get(self, name: str) -> Tool:
        """A server's tool is judged by what the server says now, so this waits for it to start."""
        attached, tool = self.attached, self.peek(name)
        may_be_served = tool is None or (
            isinstance(tool, DescribedTool) and name not in self._fixed
        )
        if may_be_served and attached and (server := attached.server_of(name)):
            await server.connection()
        if tool := self.peek(name):
            return tool
        more = " find_tools gives others." * bool(self._current())
        raise ToolError(
            f"Unknown tool: {name}. The tools are {', '.join(self._fixed.names)}.{more}"
        )

    def listed_extras(self) -> tuple[Block, ...]:
        """Whole sources that fit, the smallest first, so that a vast one crowds out no other."""
        sources: dict[str, list[Block]] = defaultdict(list)
        for tool in self._current().values():
            if tool.is_listable:
                sources[tool.origin].append(tool.definition())
        chosen: list[Block] = []
        for source in sorted(sources.values(), key=len):
            more = chosen + source
            if len(more) <= _MOST_LISTED and len(json.dumps(more)) <= _MOST_LISTED_BYTES:
                chosen = more
        return tuple(chosen)

    def news(self, told: Mapping[str, str]) -> events.ToolsChanged | None:
        self._current()
        if told == self._prints:
            return None
        added = {name: mark for name, mark in self._prints.items() if told.get(name) != mark}
        return events.ToolsChanged(added, tuple(name for name in told if name not in self._prints))

    def request(self, block: Block) -> events.CallRequested:
        """A call through use_tool is judged, shown and logged as the call that it stands for."""
        name, given = block["name"], block["input"]
        if name == "use_tool" and name in self._fixed and given.keys() <= {"name", "arguments"}:
            inner, arguments = given.get("name"), given.get("arguments") or {}
            if isinstance(inner, str) and isinstance(arguments, dict):
                name, given = inner, arguments
        return events.CallRequested(block["id"], name, given)

    def _current(self) -> Mapping[str, Tool]:
        if self.attached and (source := self.attached.tools()) is not self._source:
            self._source = source
            self._extras = {
                name: tool
                for name, tool in source.items()
                if self._allows(name) and name not in self._fixed
            }
            self._prints = {name: fingerprint(t.definition()) for name, t in self._extras.items()}
        return self._extras

    def _allows(self, name: str) -> bool:
        return self._allowed is None or any(fnmatch.fnmatchcase(name, p) for p in self._allowed)

    def _gateway(self) -> list[Tool]:
        query = {"type": "string", "description": "Tools' names, or words for what you need."}
        finding = {"properties": {"query": query}, "required": ["query"]}
        parts = {"name": {"type": "string"}, "arguments": {"type": "object"}}
        using = {"properties": parts, "required": ["name", "arguments"]}
        return [
            DescribedTool("find_tools", self._find, Effect.READ_ONLY, _FIND, schema=finding),
            DescribedTool("use_tool", _misused, Effect.READ_ONLY, _USE, schema=using),
        ]

    async def _find(self, context: ToolContext, arguments: Mapping[str, Any]) -> ToolResult:
        assert self.attached is not None
        if not (found := _best(arguments["query"], self._current())):
            await self.attached.settle(_FINDING_SECONDS)
            found = _best(arguments["query"], self._current())
        lines = [json.dumps(tool.definition(), ensure_ascii=False) for tool in found[:_MOST_FOUND]]
        if others := [tool.name for tool in found[_MOST_FOUND:]]:
            lines.append(f"These match less well: {listed(others, 50)}")
        if not found:
            sizes = Counter(tool.origin for tool in self._current().values())
            sources = [f"{counted(size, 'tool')} from {origin}" for origin, size in sizes.items()]
            lines.append(f"No tool matches. There are {listed(sources, 50) or 'no more tools'}.")
        lines += [
            f"The MCP server {name} has no tools now ({server.state}). {server.problem}".strip()
            for name, server in self.attached.servers.items()
            if server.state in ("failed", "needs sign-in") or server.is_new
            if not server.config.disabled
        ]
        return ToolResult("\n".join(lines), summary=counted(len(found), "tool"))


async def _misused(context: ToolContext, arguments: Mapping[str, Any]) -> ToolResult:
    raise ToolError("Give use_tool only name and arguments, with the tool's own inside arguments.")


def _best(query: str, tools: Mapping[str, Tool]) -> list[Tool]:
    if named := [tools[word] for word in re.findall(r"[\w-]+", query) if word in tools]:
        return list(dict.fromkeys(named))
    words = [word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", query.lower())]

    def score(tool: Tool) -> int:
        name, about = tool.name.lower(), tool.definition()["description"].lower()
        whole = re.split(r"[_-]", name)
        return sum(3 * (word in whole) + 2 * (word in name) + (word in about) for word in words)

    scores = {tool: score(tool) for tool in tools.values()}
    return sorted(filter(scores.get, scores), key=lambda tool: -scores[tool])
