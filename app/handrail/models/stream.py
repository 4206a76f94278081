"""Putting a streamed reply together."""

import re
from collections import defaultdict
from collections.abc import Callable, Container
from typing import Any, Literal

import msgspec

from handrail.models.messages import THINKING, Block, Reply, Usage

Progress = Callable[[Literal["text", "thinking", "call"], str], None]
_DISCARDED = ("refusal", "schema_enforcement_failed", "server_timeout")
_DEPTH_LIMIT = 100
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")


class ReplyBuilder:
    """The SDK's own accumulator makes a cut-off call look whole, and reparses on each delta."""

    def __init__(self, on_progress: Progress, used_call_ids: Container[str]) -> None:
        self._on_progress = on_progress
        self._used_call_ids = used_call_ids
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._usage: dict[str, int] = {}
        self._ending: dict[str, Any] = {}
        self.model = ""
        self.complete = False

    def add(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "content_block_delta":
                for field in _DELTA_FIELDS:
                    self._extend(event["index"], field, event["delta"].get(field))
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                if block["type"] == "tool_use":
                    block["name"] = block.get("name") or "unnamed"
                    self._on_progress("call", block["name"])
                for field in _DELTA_FIELDS:
                    self._extend(event["index"], field, block.get(field))
            case "message_start":
                self.model = event["message"].get("model") or ""
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._ending |= {key: value for key, value in event["delta"].items() if value}
                self._count(event.get("usage"))
            case "message_stop":
                self.complete = True

    def reply(self) -> Reply:
        """The reply so far. One that is not complete has the stop reason `stopped`."""
        reason = self._ending.get("stop_reason", "end_turn") if self.complete else "stopped"
        blocks: list[Block] = []
        malformed: dict[str, str] = {}
        for index, start in self._blocks.items():
            block = start | {name: "".join(parts) for name, parts in self._pieces[index].items()}
            if block["type"] == "tool_use":
                if reason == "tool_use":
                    blocks.append(self._call(block, blocks, malformed))
            elif _may_be_sent_back(block):
                blocks.append(block)
        while blocks and (blocks[-1]["type"] in THINKING or reason in _DISCARDED):
            blocks.pop()
        details = self._ending.get("stop_details") or {}
        explanation = ": ".join(filter(None, map(details.get, ("category", "explanation"))))
        usage = msgspec.convert(self._usage, Usage)
        return Reply(tuple(blocks), reason, self.model, usage, explanation, malformed)

    def _extend(self, index: int, field: str, piece: str | None) -> None:
        if piece:
            self._pieces[index][field].append(piece)
            if field in ("text", "thinking"):
                self._on_progress("text" if field == "text" else "thinking", piece)

    def _count(self, usage: dict[str, Any] | None) -> None:
        self._usage |= {name: value for name, value in (usage or {}).items() if type(value) is int}

    def _call(self, block: Block, earlier: list[Block], malformed: dict[str, str]) -> Block:
        # Some servers number their calls from zero in every reply, and the API wants unique ids.
        call_id = given = re.sub(r"[^A-Za-z0-9_-]", "_", block.get("id") or "call")
        repeats = 0
        while call_id in self._used_call_ids or any(b.get("id") == call_id for b in earlier):
            repeats += 1
            call_id = f"{given}_{repeats}"
        arguments = block.get("input") or {}
        if source := block.pop("partial_json", ""):
            try:
                arguments = msgspec.json.decode(source.encode(errors="replace"), type=dict)
            except (msgspec.DecodeError, RecursionError) as error:
                malformed[call_id] = str(error)
        if _is_too_deep(arguments):
            arguments, malformed[call_id] = {}, f"it is nested over {_DEPTH_LIMIT} deep"
        return block | {"id": call_id, "input": arguments}


def _is_too_deep(value: object) -> bool:
    """It would be logged, and then be too deep to show or to send back."""
    level = [value]
    for _ in range(_DEPTH_LIMIT):
        holders = (each for each in level if isinstance(each, dict | list))
        if not (level := [v for h in holders for v in (h.values() if isinstance(h, dict) else h)]):
            return False
    return True


def _may_be_sent_back(block: Block) -> bool:
    if block["type"] == "text":
        return bool(block.get("text", "").strip())
    return block["type"] != "thinking" or bool(block.get("signature"))
