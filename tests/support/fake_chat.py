"""The Chat Completions side of the scripted API: its checks, and its shape of a reply."""

import json

from tests.support.api_rules import require

_REASONS = {"max_tokens": "length", "refusal": "content_filter"}


def check_chat_request(request):
    system, *messages = request["messages"]
    require(system["role"] == "system" and messages[0]["role"] == "user", "roles out of order")
    require(messages[-1]["role"] != "assistant", "the last message is the assistant's")
    require(request.get("tools") != [], "tools: must not be empty")
    unanswered, last_role = [], None
    for index, message in enumerate(messages):
        role = message["role"]
        require(not role == last_role == "user", f"messages.{index}: roles must alternate")
        if role == "tool":
            require(isinstance(message["content"], str), f"messages.{index}: only text")
            require(message["tool_call_id"] in unanswered, f"messages.{index}: unknown call")
            unanswered.remove(message["tool_call_id"])
        else:
            require(not unanswered, f"messages.{index}: a tool_call_id has no response")
            require(message["content"] or message.get("tool_calls"), f"messages.{index}: empty")
        for call in message.get("tool_calls", ()):
            require(isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments")
            unanswered.append(call["id"])
        last_role = role
    require(not unanswered, "a tool_call_id has no response")


def chunks_of(reply, call_numbers, usage):
    calls = 0
    for block in reply.blocks:
        if block["type"] == "chunk":
            yield block["chunk"]
        elif block["type"] == "tool_use":
            call_id = block.get("id") or f"call_{next(call_numbers)}"
            first = {"index": calls, "id": call_id, "function": {"name": block["name"]}}
            yield delta(tool_calls=[first])
            for piece in _pieces(block["raw"]):
                yield delta(tool_calls=[{"index": calls, "function": {"arguments": piece}}])
            calls += 1
        else:
            name = "content" if block["type"] == "text" else "reasoning_content"
            yield from (delta(**{name: piece}) for piece in _pieces(block.get(block["type"], "")))
    if reply.fault == "overloaded":
        yield {"error": {"code": 503, "message": "Overloaded"}}
    elif not reply.fault:
        reason = _REASONS.get(reply.stop, "tool_calls" if calls else "stop")
        yield {"choices": [{"delta": {}, "finish_reason": reason}]}
        yield {"choices": [], "usage": usage}


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def raw_delta(**fields):
    """A block of a script that is sent just as it is given."""
    return {"type": "chunk", "chunk": delta(**fields)}


def _pieces(text):
    return (text[at : at + 16] for at in range(0, len(text), 16))
