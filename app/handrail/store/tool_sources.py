"""The files that attach tools: the user's own, and a project's. Nothing here runs any of them."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handrail.errors import SetupError
from handrail.store.home import Home, write_private
from handrail_tools.contract.words import byte_size
from handrail_tools.errors import ToolError, explain
from handrail_tools.mcp.config import ServerConfig, entries_in, parse_entry, read_document

_SIZE_LIMIT = 4 << 20
_FILE_LIMIT = 1000


@dataclass
class Sources:
    servers: dict[str, ServerConfig] = field(default_factory=dict)
    files: dict[Path, bytes] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    digest: str = ""
    """Of all that was read, which is what the user trusts."""


def users_sources(home: Home) -> Sources:
    return _read(home.servers_file, home.tools_folder)


def projects_sources(root: Path) -> Sources:
    return _read(root / ".mcp.json", root / ".handrail" / "tools")


def change_servers(home: Home, change: Callable[[dict[str, Any]], object]) -> None:
    """Rewrite the user's mcp.json, keeping whatever else it holds."""
    file = home.servers_file
    try:
        document = read_document(_bytes_of(file) if file.exists() else b"") or {"mcpServers": {}}
        change(entries_in(document))
        write_private(file, json.dumps(document, indent=2, ensure_ascii=False).encode() + b"\n")
    except (OSError, ToolError, UnicodeError) as error:
        raise SetupError(f"Cannot change {file}. {explain(error)}") from error


def _read(servers_file: Path, tools_folder: Path) -> Sources:
    found, digest = Sources(), hashlib.sha256()
    paths = [servers_file] if os.path.lexists(servers_file) else []
    for folder, folders, names in os.walk(tools_folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__" and name[0] != ".")
        paths += [Path(folder, name) for name in sorted(names) if name.lower().endswith(".py")]
        if len(paths) > _FILE_LIMIT:
            return Sources(problems=[f"{tools_folder} has over {_FILE_LIMIT:,} Python files."])
    for path in paths:
        try:
            data = _bytes_of(path)
            digest.update(os.fsencode(path) + b"\0" + hashlib.sha256(data).digest())
            if path == servers_file:
                _read_servers(path, data, found)
            elif path.parent == tools_folder and path.name[0] not in "_.":
                found.files[path] = data
        except (OSError, ToolError) as error:
            found.problems.append(f"{path}: {explain(error)}")
    found.digest = digest.hexdigest()
    return found


def _read_servers(path: Path, data: bytes, found: Sources) -> None:
    for name, entry in entries_in(read_document(data)).items():
        try:
            found.servers[name] = parse_entry(entry)
        except ToolError as error:
            found.problems.append(f"{path}, server {name}: {error}")


def _bytes_of(path: Path) -> bytes:
    size = path.stat().st_size
    if not path.is_file() or size > _SIZE_LIMIT:
        raise ToolError(f"It is not a plain file of up to {byte_size(_SIZE_LIMIT)}.")
    return path.read_bytes()
