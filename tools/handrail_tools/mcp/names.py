"""Names that the API takes, and that depend on no order of listing or connecting."""

import hashlib
import re
from collections.abc import Iterable

_ODD = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST = 64
_LONGEST_SERVER = 32


def prefix_of(server: str, servers: Iterable[str] = ()) -> str:
    plain = _ODD.sub("_", server)
    taken = any(other != server and _ODD.sub("_", other) == plain for other in servers)
    if len(plain) > _LONGEST_SERVER or (taken and plain != server):
        plain = f"{plain[: _LONGEST_SERVER - 7]}_{_mark(server)[:6]}"
    return f"mcp_{plain}_"


def tool_name(server: str, tool: str, servers: Iterable[str] = ()) -> str:
    """`servers` are all that are configured. A name that had to change ends in a hash."""
    servers = list(servers)
    prefix = prefix_of(server, servers)
    name = prefix + _ODD.sub("_", tool)
    rivals = (prefix_of(other, servers) for other in servers if other != server)
    ambiguous = any(name.startswith(rival) and len(rival) > len(prefix) for rival in rivals)
    if ambiguous or name != prefix + tool or len(name) > _LONGEST:
        return f"{name[: _LONGEST - 9]}_{_mark(server, tool)}"
    return name


def _mark(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]
