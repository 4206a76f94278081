"""What a program has asked for, checked and put in the terms that a turn uses."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from handrail.agent.events import SpecUsed
from handrail.agent.policy import Policy
from handrail.agent.rules import parse_rule
from handrail.errors import SetupError
from handrail.library.spec import ModelRef
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.tool import Effect, Tool
from handrail_tools.mcp.config import ServerConfig
from handrail_tools.mcp.names import prefix_of


@dataclass(frozen=True)
class Plan:
    instructions: str | None
    model: ModelRef | None
    tools: ToolRegistry
    allowed_tools: Sequence[str] | None
    servers: Mapping[str, ServerConfig]
    policy: Policy
    spec: SpecUsed | None
    secrets: Sequence[str]

    def require_named_tools(self) -> None:
        """A slip in a selector would let a call run unasked. Servers may be added until a turn."""
        prefixes = [prefix_of(name, self.servers) for name in self.servers]
        for pattern in [*(rule.tool for rule in self.policy.ask), *(self.allowed_tools or ())]:
            start = pattern.partition("*")[0]
            served = any(
                start.startswith(p) or (start != pattern and p.startswith(start)) for p in prefixes
            )
            is_known = served or start == "mcp_" or fnmatch.filter(self.tools.names, pattern)
            if pattern.startswith("mcp_") and not is_known:
                raise SetupError(f"{pattern!r} names none of the agent's kits or servers.")


def as_programs(tool: Tool) -> Tool:
    """Marked as not built in, and with its schema made, so that a fault in it shows at once."""
    marked = replace(tool, origin=tool.origin or "the program")
    marked.definition()
    return marked


def policy_for(
    selectors: Sequence[str] | None, handed: Sequence[Tool], names: Sequence[str], may_write: bool
) -> Policy:
    if selectors is None:
        # Ask mode is just the default selectors, apart from routine build output.
        trusted = [parse_rule(tool.name) for tool in handed if tool.effect is Effect.WRITE]
        return Policy(allow=trusted, may_write=may_write)
    asking = [parse_rule(text, names) for text in selectors]
    return Policy(allow=[parse_rule("@destructive")], ask=asking, may_write=may_write)


def require_known(patterns: Sequence[str], names: Sequence[str]) -> None:
    for pattern in patterns:
        if not (pattern.startswith("mcp_") or fnmatch.filter(names, pattern)):
            known = ", ".join([*names, "mcp_<server>_<tool>"])
            raise ValueError(f"allowed_tools names {pattern!r}. The tools are {known}.")
