"""A function's signature and docstring as a JSON schema, and as a check of arguments."""

import contextlib
import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import docstring_parser
import pydantic
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from handrail_tools.errors import ToolError, ToolSchemaError


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Parameters:
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        hints: Mapping[str, Any],
        defaults: Mapping[str, Any],
    ) -> None:
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = _unwrap(docstring.description or "")
        notes = {item.arg_name: _unwrap(item.description or "") for item in docstring.params}
        written = inspect.signature(function, annotation_format=Format.STRING).parameters
        fields: dict[str, Any] = {}
        # Under other names, since pydantic keeps some for itself.
        for number, (parameter, hint) in enumerate(hints.items()):
            facts: dict[str, Any] = {"description": notes[parameter]} if parameter in notes else {}
            default = defaults.get(parameter, written[parameter].default)
            if isinstance(default, FieldInfo):
                hint = Annotated[hint, default]
            elif default is not inspect.Parameter.empty:
                facts["default"] = default
            fields[f"p{number}"] = hint, pydantic.Field(alias=parameter, **facts)
        self._name, self._names = name, list(hints)
        try:
            config = pydantic.ConfigDict(extra="forbid")
            self._model = pydantic.create_model(name, __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except pydantic.PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise ToolSchemaError(f"A parameter of {name} has no JSON form: {cause}.") from error
        del self.schema["title"]

    def validate(self, arguments: object) -> dict[str, Any]:
        if isinstance(arguments, dict) and None in arguments.values():
            with contextlib.suppress(pydantic.ValidationError):
                return self._convert(arguments)
            # Models often send null to mean "the default".
            needed = self.schema.get("required", ())
            arguments = {k: v for k, v in arguments.items() if v is not None or k in needed}
        try:
            return self._convert(arguments)
        except pydantic.ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, fault['loc'])) or 'input'}: {fault['msg']}"
                for fault in error.errors()
            )
            takes = ", ".join(self._names) or "nothing"
            raise ToolError(
                f"Invalid arguments for {self._name}: {faults}. It takes {takes}."
            ) from None

    def _convert(self, arguments: object) -> dict[str, Any]:
        values = (value for _, value in self._model.model_validate(arguments))
        return dict(zip(self._names, values, strict=True))


def _unwrap(text: str) -> str:
    return re.sub(r"(?<!\n)\n(?!\n)", " ", text.strip())
