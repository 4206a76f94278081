"""Syntax errors that an edit has brought into a file."""

import importlib
import json
import symtable
import tomllib
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

lazy import yaml
lazy from tree_sitter import Language, Parser

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.errors import ToolError
from handrail_tools.workspace.text import TextFile

_SIZE_LIMIT = 500_000
_MOST_TOLD = 3


def new_syntax_errors(changes: ChangeSet, blobs: BlobStore) -> dict[str, str]:
    """By path. A file that had as many before may just be in a dialect that we cannot read."""
    found = {}
    for change in changes.real:
        check = _CHECKS.get(PurePosixPath(change.path).suffix.lower())
        if not (check and change.after and change.after.kind == "file"):
            continue
        if errors := _errors_in(blobs, change.after.digest, check):
            earlier = _errors_in(blobs, change.before.digest, check) if change.before else []
            if len(errors) > len(earlier):
                told = "; ".join(errors[:_MOST_TOLD])
                found[change.path] = f"{change.path} now seems to have a syntax error: {told}"
    return found


def _errors_in(blobs: BlobStore, digest: str, check: Callable[[str], list[str]]) -> list[str]:
    try:
        return check(TextFile(blobs.get(digest)).view) if blobs.size(digest) < _SIZE_LIMIT else []
    except ToolError, RecursionError, MemoryError:
        return []


def _python(text: str) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "", "exec")  # Twice as fast as building the tree.
    except (SyntaxError, ValueError) as error:
        return [f"line {getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}"]
    return []


def _data(parse: Callable[[str], object], text: str) -> list[str]:
    try:
        parse(text)
    except ValueError as error:
        return [str(error)] if text.strip() else []
    return []


def _yaml(text: str) -> list[str]:
    try:
        list(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.YAMLError as error:
        return [" ".join(str(error).split())]
    return []


def _by_grammar(package: str, text: str, entry: str = "language") -> list[str]:
    grammar = getattr(importlib.import_module(f"tree_sitter_{package}"), entry)()
    waiting = [Parser(Language(grammar)).parse(text.encode(errors="replace")).root_node]
    errors = []
    while waiting:
        node = waiting.pop()
        if node.is_error or node.is_missing:
            what = f"{node.type} is missing" if node.is_missing else "this does not parse"
            errors.append(f"line {node.start_point[0] + 1}: {what}")
        elif node.has_error:
            waiting += reversed(node.children)
    return errors


_CHECKS: dict[str, Callable[[str], list[str]]] = {
    **dict.fromkeys([".py", ".pyi"], _python),
    **dict.fromkeys([".yml", ".yaml"], _yaml),
    **dict.fromkeys([".sh", ".bash"], partial(_by_grammar, "bash")),
    **dict.fromkeys([".js", ".jsx", ".mjs", ".cjs"], partial(_by_grammar, "javascript")),
    ".ts": partial(_by_grammar, "typescript", entry="language_typescript"),
    ".tsx": partial(_by_grammar, "typescript", entry="language_tsx"),
    ".go": partial(_by_grammar, "go"),
    ".rs": partial(_by_grammar, "rust"),
    ".java": partial(_by_grammar, "java"),
    ".json": partial(_data, json.loads),
    ".toml": partial(_data, tomllib.loads),
}
