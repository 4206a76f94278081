"""A tool is a typed function with a docstring and an effect."""

import asyncio
import inspect
import re
import threading
import types
import typing
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import cached_property, partial
from typing import Annotated, Any, TypedDict, Unpack, overload

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.functions import call_function
from handrail_tools.contract.results import ToolResult
from handrail_tools.errors import ToolSchemaError
lazy from handrail_tools.contract.schema import Parameters

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Effect(StrEnum):
    READ_ONLY = "read-only"
    WRITE = "write"
    DESTRUCTIVE = "destructive"


class Role(Enum):
    """What a parameter means to the gate, which judges a call without knowing its tool."""

    PATH = auto()
    FOLDER_TO_RUN_IN = auto()
    SHELL_LINE = auto()
    URL = auto()
    IMAGE = auto()
    """The command runs in a container made from it."""
    GRANT = auto()
    """A flag that lets a command past the sandbox. Its name is what a rule grants."""


PathArgument = Annotated[str, Role.PATH]
Grant = Annotated[bool, Role.GRANT]


@dataclass(frozen=True, eq=False)
class Tool:
    """Calling one calls its function, so decorating a function or a method does not spoil it."""

    name: str
    function: Callable[..., Any]
    effect: Effect
    description: str | None = None
    proposes: bool = False
    """Running it changes nothing: its effect is the ChangeSet that it returns."""
    interruptible: bool = True
    safe_to_retry: bool = False
    origin: str = ""
    """Where it comes from, in words for the user."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """In place of those in the signature."""
    lock: threading.Lock | None = None
    """Held for as long as the function runs."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """A bound method keeps its effect, and its kit's lock."""
        if instance is None or inspect.ismethod(self.function):
            return self
        method, lock = (
            types.MethodType(self.function, instance),
            getattr(instance, "_call_lock", None),
        )
        return replace(self, function=method, lock=lock)

    @cached_property
    def _hints(self) -> dict[str, Any]:
        function = inspect.unwrap(_unbound(self.function))
        written = {name: each.annotation for name, each in _parameters_of(self.function).items()}
        try:
            return typing.get_type_hints(
                types.SimpleNamespace(__annotations__=written),
                getattr(function, "__globals__", {}),
                include_extras=True,
            )
        except (NameError, AttributeError, TypeError, SyntaxError) as error:
            raise ToolSchemaError(f"A type hint of {self.name} cannot be read: {error}.") from error

    @cached_property
    def _context_names(self) -> list[str]:
        return [name for name, hint in self._hints.items() if hint is ToolContext]

    @cached_property
    def _parameters(self) -> Parameters:
        shown = {name: hint for name, hint in self._hints.items() if hint is not ToolContext}
        return Parameters(self.name, _unbound(self.function), shown, self.defaults)

    @property
    def is_listable(self) -> bool:
        """Whether the API takes its schema. One that it refuses would fail the whole request."""
        return True

    def definition(self) -> dict[str, Any]:
        """The tool as the model is told of it."""
        schema = self._parameters.schema
        return {
            "name": self.name,
            "description": self.description or self._parameters.description,
            "input_schema": _brief(schema) if self._context_names else schema,
        }

    def validate(self, arguments: object) -> dict[str, Any]:
        """The arguments with defaults filled in. Raises ToolError if they do not fit."""
        return self._parameters.validate(arguments)

    def named(self, role: Role) -> list[str]:
        return [
            name for name, hint in self._hints.items() if role in getattr(hint, "__metadata__", ())
        ]

    def with_role(self, role: Role, arguments: Mapping[str, Any]) -> list[str]:
        return [arguments[name] for name in self.named(role)]

    async def run(self, arguments: Mapping[str, Any], context: ToolContext) -> ToolResult:
        if not self._context_names:
            return await call_function(partial(self.function, **arguments), self.lock, context.loop)
        arguments = {**arguments, **dict.fromkeys(self._context_names, context)}
        if inspect.iscoroutinefunction(self.function):
            value = await self.function(**arguments)
        else:
            value = await asyncio.to_thread(self.function, **arguments)
        return value if isinstance(value, ToolResult) else ToolResult(str(value))


class ToolOptions(TypedDict, total=False):
    annotations: Collection[str]
    """read-only, write or destructive. The strictest is its effect, and none means write."""
    name: str
    interruptible: bool
    """If False, Stop waits for a call to finish."""
    safe_to_retry: bool
    """If True, a call that a crash cut short is run again."""
    proposes: bool


@overload
def tool(description: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(
    description: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(description: Any = None, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a function or method, whose hints and docstring give its schema."""
    if callable(description):
        return make_tool(description, None, options)
    return lambda function: make_tool(function, description, options)


def make_tool(function: Callable[..., Any], description: str | None, options: ToolOptions) -> Tool:
    """Raises ToolSchemaError if the model could not be told how to call it."""
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        raise TypeError(f"A tool has no option called {min(unknown)}.")
    require_outermost(function)
    base = function if isinstance(function, Tool) else None
    function = base.function if base else function
    description = description or (base.description if base else None)
    name = options.get("name") or (
        base.name if base else getattr(_unbound(function), "__name__", "")
    )
    if not TOOL_NAME.fullmatch(name):
        raise ToolSchemaError(
            f"{name or type(function).__name__!r} cannot be a tool's name. "
            "Give name=, with up to 64 letters, digits, _ and -."
        )
    if not (description or inspect.getdoc(_unbound(function)) or "").strip():
        raise ToolSchemaError(f"{name} has no description. Add a docstring or description=.")
    is_generator = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if is_generator or isinstance(function, staticmethod | classmethod):
        raise ToolSchemaError(f"{name} must be a plain function or method that returns its result.")
    for each in _parameters_of(function).values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise ToolSchemaError(f"The parameter {each} of {name} cannot be given by name.")
        if not (TOOL_NAME.fullmatch(each.name)):
            raise ToolSchemaError(f"The parameter {each.name} of {name} needs a short ASCII name.")
        if each.annotation is each.empty:
            raise ToolSchemaError(f"The parameter {each.name} of {name} has no type hint.")
    annotations = options.get("annotations", [base.effect] if base else [])
    return Tool(
        name,
        function,
        effect_of(annotations),
        description,
        options.get("proposes", False),
        options.get("interruptible", base.interruptible if base else True),
        options.get("safe_to_retry", base.safe_to_retry if base else False),
        lock=base.lock if base else None,
    )


def effect_of(annotations: Collection[str]) -> Effect:
    try:
        effects = list(map(Effect, [annotations] if isinstance(annotations, str) else annotations))
    except ValueError as error:
        cause = str(error).replace("valid Effect", "tool annotation")
        raise ToolSchemaError(f"{cause}. Use read-only, write or destructive.") from None
    return max(effects, key=list(Effect).index, default=Effect.WRITE)


def require_outermost(value: object) -> None:
    """Another decorator would hide the tool, and with it the annotations that make it ask."""
    wraps = inspect.isroutine(value) or isinstance(value, staticmethod | classmethod)
    inner = value.func if isinstance(value, partial) else inspect.unwrap(value) if wraps else value  # type: ignore[arg-type]
    if inner is not value and isinstance(inner, Tool):
        raise ToolSchemaError(f"@tool must come above every other decorator of {inner.name}.")


def _brief(schema: Any) -> Any:
    """Without what a model takes for granted, since Handrail's own tools are in every request."""
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: value
        for key, value in schema.items()
        if key not in ("minLength", "title")
        and (value or key not in ("default", "minimum", "additionalProperties"))
    }
    return {
        key: {name: _brief(each) for name, each in value.items()}
        if key in ("properties", "$defs")
        else _brief(value)
        for key, value in kept.items()
    }


def _unbound(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, partial) else function


def _parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Without what a partial has fixed, or the `self` of a method whose class is being made."""
    fixed = function.keywords if isinstance(function, partial) else {}
    # A hint may name a class that the file has yet to define.
    written = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    parameters = {name: each for name, each in written.items() if name not in fixed}
    if next(iter(parameters), "") == "self":
        del parameters["self"]
    return parameters
