"""A set of tools, by name."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Unpack, overload

from handrail_tools.contract.tool import Tool, ToolOptions, make_tool
from handrail_tools.errors import ToolError, ToolSchemaError

Function = Callable[..., Any]


class ToolRegistry:
    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools: dict[str, Tool] = {}
        for each in tools:
            self.add(each)

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    @overload
    def register(
        self,
        function: Function,
        /,
        *,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> Tool: ...
    @overload
    def register(
        self, /, *, description: str | None = None, **options: Unpack[ToolOptions]
    ) -> Callable[[Function], Tool]: ...
    def register(
        self, function: Any = None, /, *, description: Any = None, **options: Unpack[ToolOptions]
    ) -> Any:
        """Add a function, directly or as a decorator, with the options of `tool`."""

        def add(function: Function) -> Tool:
            made = make_tool(function, description, options)
            made.definition()
            self.add(made)
            return made

        return add if function is None else add(function)

    def add(self, tool: Tool) -> None:
        if self._tools.setdefault(tool.name, tool) is not tool:
            raise ToolSchemaError(f"There are two tools called {tool.name}. Rename one.")

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    def get(self, name: str) -> Tool:
        if name not in self._tools:
            raise ToolError(f"Unknown tool: {name}. The tools are {', '.join(self._tools)}.")
        return self._tools[name]

    def with_defaults(self, name: str, **defaults: object) -> ToolRegistry:
        """A copy in which one tool has other defaults, and tells the model so."""
        return ToolRegistry(replace(t, defaults=defaults) if t.name == name else t for t in self)

    def definitions(self) -> list[dict[str, Any]]:
        return [tool.definition() for tool in self]
