"""The checks that the Messages API makes on a request. Each failure is a 400 there."""

import base64
import hashlib
import io
import json
import re

from PIL import Image

from tests.support.prompt_cache import unmarked

PARAMETERS = {
    *("model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream"),
    *("thinking", "output_config", "cache_control", "metadata", "stop_sequences"),
}
FIELDS = {
    "text": {"text", "citations"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input", "caller"},
    "tool_result": {"tool_use_id", "content", "is_error"},
    "image": {"source"},
    "document": {"source"},
}
THINKING = ("thinking", "redacted_thinking")


class RefusedError(Exception):
    pass


def require(condition, message):
    if not condition:
        raise RefusedError(message)


def sign(request, messages, thought):
    """Bind thinking to the prompt, the tools and every earlier message."""
    earlier = [
        [message["role"], [unmarked(b) for b in message["content"] if b["type"] not in THINKING]]
        for message in messages
    ]
    system = [block["text"] for block in request.get("system", [])]
    bound = json.dumps([system, request.get("tools"), earlier, thought])
    return hashlib.sha256(bound.encode()).hexdigest()


def check_request(request, *, paused=False):
    require(set(request) <= PARAMETERS, f"{set(request) - PARAMETERS}: Extra inputs")
    require(request["model"] and 0 < request["max_tokens"] <= 128_000, "model or max_tokens")
    require(json.dumps(request).count('"cache_control": {') <= 4, "too many cache breakpoints")
    names = [tool["name"] for tool in request.get("tools", [])]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for tool in request.get("tools", []):
        require(re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), "tools: bad name")
        schema = tool["input_schema"]
        require(schema["type"] == "object" and not {"oneOf", "anyOf"} & set(schema), "bad schema")
    messages = request["messages"]
    require(messages and messages[0]["role"] == "user", "the first message must be the user's")
    require(paused or messages[-1]["role"] == "user", "This model does not support prefill")
    _check_messages(request, messages)
    _check_images(messages)


def _check_messages(request, messages):
    used, unanswered = set(), []
    for index, message in enumerate(messages):
        blocks = message["content"]
        require(blocks, f"messages.{index}: all messages must have non-empty content")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        require(sorted(results) == sorted(unanswered), f"messages.{index}: tool_result mismatch")
        leading = blocks[: len(results)]
        require(all(b["type"] == "tool_result" for b in leading), "tool_result must come first")
        require(blocks[-1]["type"] not in THINKING, "The final block cannot be `thinking`")
        unanswered = []
        for block in blocks:
            kind = block["type"]
            require(set(block) <= FIELDS[kind] | {"type", "cache_control"}, f"{kind}: Extra inputs")
            if kind == "text":
                require(block["text"].strip(), "text blocks must contain non-whitespace text")
            elif kind == "tool_use":
                require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), "tool_use.id: bad pattern")
                require(block["id"] not in used, "`tool_use` ids must be unique")
                require(isinstance(block["input"], dict), "tool_use.input must be an object")
                used.add(block["id"])
                unanswered.append(block["id"])
            elif kind == "tool_result":
                require(block["content"] or not block.get("is_error"), "an error needs content")
            elif kind in THINKING:
                expected = sign(request, messages[:index], block.get("thinking"))
                given = block.get("signature") or block.get("data")
                require(given == expected, "The block is bound to a different conversation")
    require(not unanswered, "`tool_use` ids were found without `tool_result` blocks")


def _check_images(messages):
    sources = [
        part["source"]
        for message in messages
        for block in message["content"]
        for part in (block["content"] if isinstance(block.get("content"), list) else [block])
        if part["type"] == "image"
    ]
    for source in sources:
        require(len(source["data"]) <= 5 * 1024 * 1024, "image exceeds 5 MB maximum")
        try:
            image = Image.open(io.BytesIO(base64.b64decode(source["data"])))
            image.load()
        except OSError:
            raise RefusedError("Could not process image") from None
        require(source["media_type"] == f"image/{image.format.lower()}", "image type mismatch")
        require(max(image.size) <= (2000 if len(sources) > 20 else 8000), "image is too large")
