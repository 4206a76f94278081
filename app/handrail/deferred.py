"""Importing only the parts of an SDK that are used.

Each SDK imports thousands of generated classes, of which a request needs a few. That takes about a
second and 50 MB. So every import in an SDK is made lazy. That does not reach `import *`, so a
package that only gathers names looks each up when asked, and runs its `__init__` for no other.
"""

import importlib
import importlib.util
import re
import sys
from collections.abc import Sequence
from functools import cached_property
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_SDKS = ("anthropic", "openai")
_GATHERS_NAMES = re.compile(r"\w+(\.lib\.(streaming|_tracing))?")
_IMPORT = re.compile(r"^from (\.[\w.]+) import (\([^)]*|.*)", re.MULTILINE)
_NAME = re.compile(r"(\w+)(?: as (\w+))?")


def defer_sdk_imports() -> None:
    """For Handrail's own process. A program that uses the library keeps Python's usual imports."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in _SDKS else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            loader = _Deferring if _GATHERS_NAMES.fullmatch(name) else _Lazy
            spec.loader = loader(name, spec.loader.path)
        return spec


class _Everything:
    def __contains__(self, name: str) -> bool:
        return True


class _Lazy(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _Everything()
        super().exec_module(module)


class _Deferring(SourceFileLoader):
    _has_run = False

    def exec_module(self, module: ModuleType) -> None:
        self._module = module
        vars(module)["__getattr__"] = self._look_up

    @cached_property
    def _sources(self) -> dict[str, tuple[str, str]]:
        text = re.sub("#.*", "", self.get_data(self.path).decode())
        return {
            alias or name: (source, name)
            for source, names in _IMPORT.findall(text)
            for name, alias in _NAME.findall(names)
        }

    def _look_up(self, name: str) -> object:
        package = self._module.__name__
        if name in self._sources:
            source, original = self._sources[name]
            setattr(self._module, name, getattr(importlib.import_module(source, package), original))
        elif name.isidentifier() and PathFinder.find_spec(name, self._module.__path__):
            return importlib.import_module(f".{name}", package)
        elif not self._has_run and (name == "__all__" or not name.startswith("__")):
            self._has_run = True
            # A user's tool may have set openai.base_url, which must not go back to its default.
            given = {k: v for k, v in vars(self._module).items() if not k.startswith("_")}
            super().exec_module(self._module)
            vars(self._module).update(given)
        if name not in vars(self._module):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return vars(self._module)[name]
