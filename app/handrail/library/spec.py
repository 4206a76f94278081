"""An agent as plain data. It holds names, and never functions or secrets."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

Seconds = Annotated[float, Meta(gt=0, le=3600)]


class SpecValidationError(ValueError):
    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(problems)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


# Defaults are left out of the data, so a field that is added later changes no version.
class _Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ModelRef(_Part, frozen=True):
    model: Annotated[str, Meta(min_length=1)] = field(name="model")
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = field(
        name="effort", default=None
    )
    max_tokens: Annotated[int, Meta(ge=1)] | None = field(name="max_tokens", default=None)


class CodeTool(_Part, frozen=True, tag="code"):
    """A function in the agent's registry."""

    name: str = field(name="name")
    interruptible: bool = field(name="interruptible", default=True)


class HttpTool(_Part, frozen=True, tag="http"):
    """Arguments fill `{name}` in the url. The rest go in a GET's or DELETE's query, or as JSON."""

    name: str = field(name="name")
    description: str = field(name="description")
    url: str = field(name="url")
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = field(name="method", default="GET")
    schema: dict[str, Any] = field(name="schema", default_factory=dict)
    annotations: frozenset[str] = field(name="annotations", default=frozenset())
    credential: str = field(name="credential", default="")
    """The name of an environment variable."""
    credential_header: str = field(name="credential_header", default="Authorization")
    """That one is sent as a bearer token, and any other as it is."""
    timeout: Seconds = field(name="timeout", default=30)


class A2APeer(_Part, frozen=True, tag="a2a"):
    """Another agent, by the address under which its card is found."""

    name: str = field(name="name")
    description: str = field(name="description")
    url: str = field(name="url")
    annotations: frozenset[str] = field(name="annotations", default=frozenset())
    credential: str = field(name="credential", default="")
    credential_header: str = field(name="credential_header", default="Authorization")
    timeout: Seconds = field(name="timeout", default=300)


class McpServer(_Part, frozen=True, tag="mcp"):
    """Give a command or a url. Any text may name an environment variable as `${NAME}`."""

    name: str = field(name="name")
    command: str = field(name="command", default="")
    args: tuple[str, ...] = field(name="args", default=())
    env: dict[str, str] = field(name="env", default_factory=dict)
    cwd: str = field(name="cwd", default="")
    url: str = field(name="url", default="")
    transport: Literal["", "http", "sse"] = field(name="transport", default="")
    headers: dict[str, str] = field(name="headers", default_factory=dict)
    credential: str = field(name="credential", default="")
    allowed_tools: tuple[str, ...] | None = field(name="allowed_tools", default=None)
    timeout: Seconds = field(name="timeout", default=120)


SpecTool = CodeTool | HttpTool | A2APeer | McpServer


class AgentSpec(_Part, frozen=True):
    name: str = field(name="name")
    instructions: str = field(name="instructions", default="")
    model: ModelRef | None = field(name="model", default=None)
    tools: tuple[SpecTool, ...] = field(name="tools", default=())

    @property
    def version(self) -> str:
        """The same for equal specs, in any process."""
        data = json.dumps(self.to_dict(), sort_keys=True)
        return hashlib.sha256(data.encode()).hexdigest()[:16]

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = json.loads(json.dumps(_plain(read_part(self, AgentSpec))))
        return data

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> AgentSpec:
        spec: AgentSpec = read_part(data, cls)
        return spec

    @classmethod
    def from_json(cls, text: str | bytes) -> AgentSpec:
        try:
            data = json.loads(text)
        except ValueError as error:
            raise SpecValidationError([f"it is not JSON: {error}"]) from None
        return cls.from_dict(data)


def read_part(part: object, kind: Any) -> Any:
    """With its types checked, and in one form whichever way it was written."""
    try:
        return msgspec.convert(msgspec.to_builtins(part), kind)
    except (TypeError, msgspec.ValidationError) as error:
        cause = str(error).replace("`$.", "`")
        hint = ". A spec holds plain data only" * isinstance(error, TypeError)
        raise SpecValidationError([cause[0].lower() + cause[1:] + hint]) from None


def _plain(value: Any) -> Any:
    if isinstance(value, _Part):
        tag = value.__struct_config__.tag
        return ({"type": tag} if tag else {}) | {
            each.name: _plain(given)
            for each in msgspec.structs.fields(value)
            if (given := getattr(value, each.name)) != _default_of(each)
        }
    if isinstance(value, frozenset):
        return sorted(value)
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _default_of(field: msgspec.structs.FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
