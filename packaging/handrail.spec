"""PyInstaller's recipe. Run it with: python packaging/bootstrap.py bundle"""

import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from handrail_tools.system import find_ripgrep

HERE = Path(SPECPATH)
UNWANTED = {"tkinter", "_tkinter", "turtle", "turtledemo", "idlelib", "test", "ensurepip"}
UNWANTED |= {"this", "antigravity"}
# The user's own tools may import any of the standard library.
WHOLE = ["handrail", "handrail_tools", "handrail_resources"]
WHOLE += [name for name in sys.stdlib_module_names - UNWANTED if find_spec(name)]
GRAMMARS = ("bash", "go", "java", "javascript", "rust", "typescript")

modules = [f"tree_sitter_{name}" for name in GRAMMARS]
for name in WHOLE:
    is_package = find_spec(name).submodule_search_locations is not None
    modules += collect_submodules(name, on_error="ignore") if is_package else [name]
for name in ("anthropic", "openai", "genai_prices", "chardet"):
    modules += collect_submodules(name, on_error="ignore")

analysis = Analysis(
    [str(HERE / "bundled.py")],
    binaries=[(str(find_ripgrep()), ".")],
    datas=[
        *collect_data_files("handrail_resources"),
        *collect_data_files("chardet"),
        *copy_metadata("handrail", recursive=True),
        *((str(HERE / name), ".") for name in ("handrail.desktop", "handrail.svg", "../LICENSE")),
    ],
    hiddenimports=modules,
    excludes=[*UNWANTED, "mypy", "pytest", "hypothesis", "a2a"],
)
options = [("X utf8", None, "OPTION")]
program = EXE(PYZ(analysis.pure), analysis.scripts, options, exclude_binaries=True, name="handrail")
COLLECT(program, analysis.binaries, analysis.datas, name="handrail")
