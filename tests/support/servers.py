"""Entries for the servers that tests attach."""

import json
import sys
from pathlib import Path

SERVERS = Path(__file__).parent.parent / "servers"
TOKEN = "served-token-0123456789"
_NPM = Path(sys.prefix, "npm", "node_modules", "@modelcontextprotocol")


def plain(**how):
    return {
        "command": sys.executable,
        "args": [str(SERVERS / "plain.py"), json.dumps(how)],
        "cwd": ".",
    }


def modern():
    return {"command": sys.executable, "args": [str(SERVERS / "modern.py"), "stdio"]}


def official(name, *arguments):
    if name in ("git", "time"):
        return {"command": sys.executable, "args": ["-m", f"mcp_server_{name}", *arguments]}
    return {"command": "node", "args": [str(_NPM / f"server-{name}/dist/index.js"), *arguments]}


def write_servers(file, **servers):
    file.write_text(json.dumps({"mcpServers": servers}))
