"""Between the Messages API's shapes, which the log keeps, and those of Chat Completions.

Some servers want their reasoning back with the calls that it led to. What they want is kept as the
signature of a thinking block, which is dropped like any other when the model changes.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from handrail.models.messages import Block, Message
from handrail.models.stream import ReplyBuilder

_THINKING, _TEXT, _FIRST_CALL = range(3)
_REASONS = {"length": "max_tokens", "content_filter": "refusal", "error": "server_timeout"}


def to_tools(tools: Sequence[Block]) -> list[Block]:
    functions = (
        {"name": t["name"], "description": t["description"], "parameters": t["input_schema"]}
        for t in tools
    )
    return [{"type": "function", "function": function} for function in functions]


def to_messages(system: str, messages: Sequence[Message]) -> list[Message]:
    sent: list[Message] = [{"role": "system", "content": system}]
    for message in messages:
        blocks = message["content"]
        for each in [_reply(blocks)] if message["role"] == "assistant" else _from_user(blocks):
            # Some chat templates insist that the roles take turns.
            if each["role"] == sent[-1]["role"] == "user":
                each["content"] = sent.pop()["content"] + each["content"]
            sent.append(each)
    for each in sent:
        if each["role"] == "user" and all(part["type"] == "text" for part in each["content"]):
            each["content"] = "\n\n".join(part["text"] for part in each["content"])
    return sent


def _reply(blocks: Sequence[Block]) -> Message:
    thought = next((block for block in blocks if block["type"] == "thinking"), None)
    kept = json.loads(thought["signature"]) if thought else {}
    message = {"role": "assistant", "content": "".join(b["text"] for b in blocks if "text" in b)}
    calls = [block for block in blocks if block["type"] == "tool_use"]
    if not calls:
        return message
    for number, call in enumerate(calls):
        function = {
            "name": call["name"],
            "arguments": json.dumps(call["input"], ensure_ascii=False),
        }
        extra = kept.get("calls", {}).get(str(number))
        calls[number] = {"id": call["id"], "type": "function", "function": function}
        calls[number] |= {"extra_content": extra} if extra else {}
    reasoning = {"reasoning_details": kept["details"]} if "details" in kept else {}
    if thought and kept.get("field") == "reasoning_content":
        reasoning["reasoning_content"] = thought["thinking"]
    return {**message, **reasoning, "tool_calls": calls}


def _from_user(blocks: Sequence[Block]) -> Iterator[Message]:
    parts = []
    for block in blocks:
        if block["type"] != "tool_result":
            parts.append(_part(block))
            continue
        text = block["content"]
        if not isinstance(text, str):
            # A tool's message can hold only text.
            text, attached = text[0]["text"], text[1:]
            parts += [{"type": "text", "text": f"[Handrail: What {block['tool_use_id']} gave.]"}]
            parts += map(_part, attached)
        yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": text}
    if parts:
        yield {"role": "user", "content": parts}


def _part(block: Block) -> Block:
    if block["type"] == "text":
        return block
    data = f"data:{block['source']['media_type']};base64,{block['source']['data']}"
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": data}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": data}}


class ChunkReader:
    def __init__(self, reply: ReplyBuilder) -> None:
        self._reply = reply
        self._kept: dict[str, Any] = {}
        self._calls: dict[object, int] = {}
        self._ids: list[str] = []
        self._reason = self._refusal = ""
        self._start(_THINKING, type="thinking", thinking="")
        self._start(_TEXT, type="text", text="")

    def add(self, chunk: dict[str, Any]) -> None:
        if chunk.get("usage") or not self._reply.model:
            message = {"model": chunk.get("model") or self._reply.model, "usage": _usage(chunk)}
            self._reply.add({"type": "message_start", "message": message})
        for choice in (chunk.get("choices") or ())[:1]:
            self._reason = choice.get("finish_reason") or self._reason
            delta = choice.get("delta") or {}
            if field := next(filter(delta.get, ("reasoning_content", "reasoning")), None):
                self._kept["field"] = field
                self._extend(_THINKING, thinking=delta[field])
            if details := delta.get("reasoning_details"):
                self._kept.setdefault("details", []).extend(details)
            self._refusal += delta.get("refusal") or ""
            self._extend(_TEXT, text=delta.get("content"))
            for piece in delta.get("tool_calls") or ():
                self._add_call(piece)

    def end(self) -> None:
        if not self._reason:
            return
        if self._kept:
            self._extend(_THINKING, signature=json.dumps(self._kept))
        # Several servers say "stop" after a call.
        reason = _REASONS.get(self._reason, "tool_use" if self._ids else "end_turn")
        ending = {"stop_reason": "refusal" if self._refusal else reason}
        details = {"stop_details": {"explanation": self._refusal}}
        self._reply.add({"type": "message_delta", "delta": ending | details})
        self._reply.add({"type": "message_stop"})

    def _add_call(self, piece: dict[str, Any]) -> None:
        function, index, given_id = piece.get("function") or {}, piece.get("index"), piece.get("id")
        number = self._calls.get(index)
        # Some servers give every call the same index, and some repeat the name in every piece.
        if number is None or (function.get("name") and given_id and given_id != self._ids[number]):
            number = self._calls[index] = len(self._ids)
            self._ids.append(given_id or "")
            self._start(
                _FIRST_CALL + number, type="tool_use", id=given_id, name=function.get("name")
            )
        if extra := piece.get("extra_content"):
            self._kept.setdefault("calls", {})[number] = extra
        given = function.get("arguments")
        self._extend(
            _FIRST_CALL + number,
            partial_json=json.dumps(given) if isinstance(given, dict) else given,
        )

    def _start(self, index: int, **block: Any) -> None:
        self._reply.add({"type": "content_block_start", "index": index, "content_block": block})

    def _extend(self, index: int, **delta: Any) -> None:
        self._reply.add({"type": "content_block_delta", "index": index, "delta": delta})


def _usage(chunk: dict[str, Any]) -> dict[str, int]:
    usage = chunk.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    written = details.get("cache_write_tokens") or 0
    return {
        "input_tokens": max((usage.get("prompt_tokens") or 0) - cached - written, 0),
        "output_tokens": usage.get("completion_tokens") or 0,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": written,
    }
