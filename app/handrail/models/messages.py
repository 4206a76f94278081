"""What goes to a model and what comes back, in the shape of the Messages API."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import astuple

Block = dict[str, Any]
Message = dict[str, Any]
THINKING = ("thinking", "redacted_thinking")


@dataclass(frozen=True)
class Request:
    model: str
    system: str
    tools: Sequence[Block]
    messages: Sequence[Message]
    effort: str | None = None
    max_tokens: int | None = None


class Usage(Struct, frozen=True):
    input_tokens: int = field(name="input_tokens", default=0)
    output_tokens: int = field(name="output_tokens", default=0)
    cache_creation_input_tokens: int = field(name="cache_creation_input_tokens", default=0)
    cache_read_input_tokens: int = field(name="cache_read_input_tokens", default=0)

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(*map(operator.add, astuple(self), astuple(other), strict=False))


class Reply(Struct, frozen=True, omit_defaults=True):
    blocks: tuple[Block, ...] = field(name="blocks")
    """Only those that may be sent back."""
    stop_reason: str = field(name="stop_reason")
    model: str = field(name="model", default="")
    usage: Usage = field(name="usage", default=Usage())
    explanation: str = field(name="explanation", default="")
    malformed: dict[str, str] = field(name="malformed", default_factory=dict)
    """For each call whose input was not a JSON object, what was wrong with it."""
    cost: float | None = field(name="cost", default=None)
    window: int = field(name="window", default=0)
    """The model's context, if it was known."""


Fault = Literal[
    "busy",
    "unreachable",
    "key",
    "overflow",
    "too_large",
    "effort",
    "stale_thinking",
    "tools",
    "attachment",
    "history",
    "other",
]


class ModelError(Exception):
    """A failed request. The message names the cause and the next step."""

    def __init__(
        self,
        fault: Fault,
        cause: str,
        step: str,
        retry_after: float = 0,
        *,
        usage_limited: bool = False,
        window: int = 0,
    ) -> None:
        super().__init__(f"{cause} {step}")
        self.fault = fault
        self.cause = cause
        self.retry_after = retry_after
        self.usage_limited = usage_limited
        self.window = window
        """The context's size, if an overflow gave it."""
        self.status = 0
