"""An MCP server of the first revision, with no SDK, that misbehaves as its one argument says."""

import json
import os
import sys
import time
from pathlib import Path

HOW = json.loads(sys.argv[1]) if sys.argv[1:] else {}
NAMES = HOW.get("tools", ["echo", "change"])
PAGE = 7


def describe(name):
    tool = {"name": name, "description": f"Does {name}.", "inputSchema": {"type": "object"}}
    if name != "change":
        tool["annotations"] = {"readOnlyHint": True}
    return tool | HOW.get("facts", {}).get(name, {})


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    if name == "exit":
        sys.exit("my last words")
    if name == "hang":
        return None
    if name == "grow":
        NAMES[:] = ["grow", "grown"]
        send(method="notifications/tools/list_changed")
    if name == "change":
        Path("changed.txt").write_text("by the server\n")
    answer = {"env": dict(os.environ), "pid": os.getpid()}.get(name, [name, arguments])
    return {"content": [{"type": "text", "text": json.dumps(answer)}]}


def answer(method, params):
    if method == "initialize":
        about = {"name": "plain", "version": "1"}
        able = {"tools": {"listChanged": True}}
        return {"protocolVersion": "2024-11-05", "capabilities": able, "serverInfo": about}
    if method == "tools/list":
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(NAMES) else {}
        return {"tools": list(map(describe, NAMES[start : start + PAGE])), **more}
    return call(params["name"], params.get("arguments"))


if "marker" in HOW:
    Path(HOW["marker"]).write_text(str(os.getpid()))
print(HOW.get("stdout", ""), end="", flush=True)
sys.stderr.write("x" * HOW.get("noise", 0) + HOW.get("stderr", ""))
sys.stderr.flush()
if HOW.get("dies"):
    sys.exit(1)
while "waits_for" in HOW and not Path(HOW["waits_for"]).exists():
    time.sleep(0.01)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "notifications/cancelled":
        Path("cancelled").touch()
    if "id" not in request or HOW.get("silent"):
        continue
    if request["method"] not in ("initialize", "tools/list", "tools/call"):
        if HOW.get("strict"):
            sys.exit("unknown method")
        send(id=request["id"], error={"code": -32601, "message": "No such method"})
    elif (result := answer(request["method"], request.get("params") or {})) is not None:
        send(id=request["id"], result=result)
