"""A few values that a server wants from the user."""

import contextlib
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from handrail_tools.errors import ToolError
lazy from handrail_tools.contract.described import faults_in


@dataclass(frozen=True)
class Field:
    name: str
    title: str
    help: str
    kind: str
    """string, number, integer, boolean, or array for several of `choices`."""
    required: bool
    default: Any
    choices: Mapping[str, str]
    """Each value with its title."""


@dataclass(frozen=True)
class Form:
    asker: str
    message: str
    schema: Mapping[str, Any] = field(default_factory=dict)
    """A flat object's."""

    @property
    def fields(self) -> list[Field]:
        required = self.schema.get("required") or ()
        return [
            Field(
                name,
                str(facts.get("title") or name),
                str(facts.get("description") or ""),
                str(facts.get("type", "string")),
                name in required,
                facts.get("default"),
                _choices(facts.get("items") or facts),
            )
            for name, facts in (self.schema.get("properties") or {}).items()
        ]

    def read(self, entered: Mapping[str, Any]) -> dict[str, Any]:
        """The values from what was typed or chosen. Raises ToolError if they do not fit."""
        values = {}
        for each in self.fields:
            if (value := entered.get(each.name)) not in (None, "", []):
                values[each.name] = _number(each, value) if each.kind in _NUMBERS else value
            elif each.required:
                raise ToolError(f"{each.title} is needed.")
        if faults := faults_in(values, self.schema):
            name, _, fault = faults[0].partition(": ")
            titles = {each.name: each.title for each in self.fields}
            raise ToolError(f"{titles.get(name, name)}: {fault}.")
        return values


FormFiller = Callable[[Form], Awaitable[dict[str, Any] | None]]
"""Gives None if the user declines."""
_NUMBERS = ("number", "integer")


def _number(wanted: Field, text: object) -> float:
    for convert in (int, float) if wanted.kind == "number" else (int,):
        with contextlib.suppress(ValueError):
            if math.isfinite(number := convert(str(text))):
                return number
    raise ToolError(f"{wanted.title} must be a {'whole ' * (wanted.kind == 'integer')}number.")


def _choices(facts: Mapping[str, Any]) -> dict[str, str]:
    if titled := facts.get("oneOf") or facts.get("anyOf"):
        return {e["const"]: str(e.get("title") or e["const"]) for e in titled if "const" in e}
    values = facts.get("enum") or ()
    return dict(zip(values, map(str, facts.get("enumNames") or values), strict=False))
