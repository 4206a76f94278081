"""The tour: a sample project, and a script that stands in for the model."""

import asyncio
import json
import os
import re
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import handrail_resources
from handrail.models.api import Api, ModelInfo
from handrail.models.messages import Message, Request
from handrail.models.stream import ReplyBuilder
from handrail_tools import system
from handrail_tools.workspace.paths import Workspace

_SCRIPT = tomllib.loads(handrail_resources.read_text("tour.toml"))
PROMPT: str = _SCRIPT["prompt"]
SECONDS_A_WORD = 0.015


def make_project() -> Workspace:
    """In a temporary folder of its own, which the caller removes."""
    root = Path(tempfile.mkdtemp(prefix="handrail-tour-")).resolve() / "corner-shop"
    for name, text in _SCRIPT["files"].items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return Workspace(root)


class TourApi(Api):
    """It reaches nothing. Each step is chosen by what the real tools gave for the last."""

    async def close(self) -> None:
        pass

    async def info(self, model: str) -> ModelInfo:
        return ModelInfo(model)

    async def stream(self, request: Request, reply: ReplyBuilder) -> None:
        name = _next_step(list(request.messages))
        step: dict[str, Any] = _SCRIPT["steps"][name]
        python = "python3" if system.find_program("python3", os.get_exec_path()) else "python"
        reply.add({"type": "content_block_start", "index": 0, "content_block": {"type": "text"}})
        for word in re.findall(r"\S+\s*", step["say"]):
            reply.add({"type": "content_block_delta", "index": 0, "delta": {"text": word}})
            await asyncio.sleep(SECONDS_A_WORD)
        for index, (tool, given) in enumerate(step.get("calls", ()), 1):
            call = {"type": "tool_use", "id": f"{name}-", "name": tool}
            call["partial_json"] = json.dumps(given).replace("$PYTHON", python)
            reply.add({"type": "content_block_start", "index": index, "content_block": call})
        reason = "tool_use" if "calls" in step else "end_turn"
        reply.add({"type": "message_delta", "delta": {"stop_reason": reason}})
        reply.add({"type": "message_stop"})


def _next_step(messages: list[Message]) -> str:
    while len(messages) > 1 and messages[-1]["content"][0].get("text", "").startswith("[Handrail:"):
        messages.pop()
    if (result := messages[-1]["content"][-1])["type"] != "tool_result":
        return "start"
    ways: dict[str, str] = _SCRIPT["steps"][result["tool_use_id"].partition("-")[0]]["next"]
    return next(name for name, sign in ways.items() if re.search(sign, str(result["content"])))
