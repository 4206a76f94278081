"""The tools in a Python file."""

import hashlib
import inspect
import sys
import traceback
import types
from dataclasses import replace
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path

from handrail_tools.contract.kit import ToolKit, tools_of
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.tool import Tool, require_outermost
from handrail_tools.errors import ToolError, ToolSchemaError


def load_tools(path: Path, source: bytes) -> list[Tool]:
    """Run `source`, the very bytes that were trusted. Raises ToolError, with the line at fault."""
    name = f"handrail_tool_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = ModuleSpec(name, SourceFileLoader(name, str(path)), origin=str(path))
    spec.has_location = True
    module = sys.modules[name] = module_from_spec(spec)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        found = ToolRegistry(_tools_in(module))
        found.definitions()
    except BaseException as error:
        raise ToolError(_describe(error, path)) from error
    if not found.names:
        raise ToolError("It has no tool. Decorate a function with @tool, or subclass ToolKit.")
    return [replace(each, origin=each.origin or path.name) for each in found]


def _tools_in(module: types.ModuleType) -> list[Tool]:
    values = list({id(value): value for value in vars(module).values()}.values())
    for value in values:
        require_outermost(value)
    kits = [value for value in values if isinstance(value, ToolKit)]
    classes = [
        value
        for value in values
        if inspect.isclass(value) and issubclass(value, ToolKit)
        if value.__module__ == module.__name__
    ]
    for each in classes:
        is_base = any(other is not each and issubclass(other, each) for other in classes)
        if not is_base and not any(isinstance(kit, each) for kit in kits):
            kits.append(each())
    registered = [tool for value in values if isinstance(value, ToolRegistry) for tool in value]
    functions = {tool.function for tool in registered}
    loose = [v for v in values if isinstance(v, Tool) and v.function not in functions]
    return [*loose, *registered, *(tool for kit in kits for tool in tools_of(kit))]


def _describe(error: BaseException, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    cause = str(error) if isinstance(error, ToolSchemaError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and not lines:
        lines, cause = [error.lineno], f"SyntaxError: {error.msg}"
    return f"Line {lines[-1]}: {cause}" if lines and lines[-1] else cause
