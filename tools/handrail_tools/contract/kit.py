"""Tools that share an object's state."""

import inspect
import re
import threading
from dataclasses import replace
from typing import Any, ClassVar

from handrail_tools.contract.tool import Tool, require_outermost
from handrail_tools.mcp.names import tool_name
lazy from handrail_tools.mcp.serve import ServedKit


class ToolKit:
    """Subclass it, and decorate methods with `tool`. They are called `mcp_<server_name>_<tool>`.

    With `thread_safe=True`, an instance runs one call at a time.
    """

    server_name: ClassVar[str] = ""
    display_name: ClassVar[str] = ""
    thread_safe: ClassVar[bool] = False

    def __init_subclass__(
        cls,
        server_name: str | None = None,
        display_name: str | None = None,
        thread_safe: bool | None = None,
        **others: Any,
    ) -> None:
        super().__init_subclass__(**others)
        own_name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        cls.server_name = server_name or vars(cls).get("server_name") or own_name
        cls.display_name = display_name or vars(cls).get("display_name") or cls.server_name
        cls.thread_safe = cls.thread_safe if thread_safe is None else thread_safe

    @property
    def _call_lock(self) -> threading.Lock | None:
        # Made here, so that a subclass need not call our __init__.
        return vars(self).setdefault("_the_lock", threading.Lock()) if self.thread_safe else None

    def as_server(self, port: int = 0) -> ServedKit:
        """Serve this instance over MCP on loopback, until the result is stopped."""
        return ServedKit(self, port)


def methods_of(kit: ToolKit) -> list[Tool]:
    """Its tools under their own names."""
    found: dict[str, Tool] = {}
    for owner in reversed(type(kit).__mro__):
        for name, member in vars(owner).items():
            require_outermost(member)
            if isinstance(member, Tool):
                found[name] = member
            elif name in found and inspect.isfunction(member):
                # An override stays the tool that it overrides.
                about = found[name].description or inspect.getdoc(found[name].function)
                found[name] = replace(found[name], function=member, description=about)
            else:
                found.pop(name, None)
    return [each.__get__(kit) for _, each in sorted(found.items())]


def tools_of(kit: ToolKit) -> list[Tool]:
    return [
        replace(each, name=tool_name(kit.server_name, each.name), origin=kit.display_name)
        for each in methods_of(kit)
    ]
