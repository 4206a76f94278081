"""A tool that comes with a JSON schema in place of a signature."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

lazy from jsonschema import Draft202012Validator, FormatChecker, SchemaError
lazy from referencing import Registry

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import Role, Tool
from handrail_tools.errors import ToolError

_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")


@dataclass(frozen=True, eq=False)
class DescribedTool(Tool):
    """Its async function takes the context and the arguments."""

    schema: Mapping[str, Any] = field(default_factory=dict)
    schema_is_sound: bool = True
    checks_arguments: bool = True
    """False where the other end does."""

    @property
    def is_listable(self) -> bool:
        return self.schema_is_sound

    def definition(self) -> dict[str, Any]:
        schema = {"type": "object", "properties": {}, **self.schema}
        schema.pop("$schema", None)
        return {"name": self.name, "description": self.description, "input_schema": schema}

    def validate(self, arguments: object) -> dict[str, Any]:
        if not isinstance(arguments, dict):
            raise ToolError(f"Invalid arguments for {self.name}: give an object.")
        if self.checks_arguments and (faults := faults_in(arguments, self.schema)):
            raise ToolError(f"Invalid arguments for {self.name}: {'; '.join(faults)}.")
        return arguments

    def named(self, role: Role) -> list[str]:
        return []

    async def run(self, arguments: Mapping[str, Any], context: ToolContext) -> ToolResult:
        result: ToolResult = await self.function(context, arguments)
        return result


def flaw_of(schema: Mapping[str, Any]) -> str:
    """Why the API would refuse a tool with this schema, or an empty string."""
    try:
        Draft202012Validator.check_schema(dict(schema))
    except SchemaError as error:
        return error.message[:200]
    if schema.get("type", "object") != "object" or {"oneOf", "anyOf", "allOf"} & schema.keys():
        return "it must be one plain object"
    odd = [name for name in schema.get("properties", ()) if not _PROPERTY.fullmatch(name)]
    return f"{odd[0]!r} cannot be a parameter's name" if odd else ""


def faults_in(value: object, schema: Mapping[str, Any]) -> list[str]:
    # With a registry of our own, a $ref is never fetched from the network.
    check = Draft202012Validator(dict(schema), registry=Registry(), format_checker=FormatChecker())
    return [
        f"{'.'.join(map(str, fault.path))}: {fault.message[:200]}".removeprefix(": ")
        for fault in check.iter_errors(value)
    ]
