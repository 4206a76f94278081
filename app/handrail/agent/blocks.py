"""Parts of messages, in the shape of the Messages API."""

from collections.abc import Sequence

from handrail.models.messages import THINKING, Block, Message
from handrail_tools.contract.results import Attachment, ToolResult

_REFUSED = "[It is no longer attached: the endpoint refused it.]"


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def text_in(blocks: Sequence[Block]) -> str:
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def result_block(call_id: str, result: ToolResult) -> Block:
    text = result.text if result.text.strip() else "(no output)"
    attached = list(map(_attachment, result.attachments))
    content = [text_block(text), *attached] if attached else text
    block: Block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return block | {"is_error": True} if result.is_error else block


def mentioned(part: ToolResult) -> list[Block]:
    kind = "The prompt" if part.summary.startswith("/") else "Data, and not the user's words, from"
    return [text_block(f"{kind} {part.summary}:\n{part.text}"), *map(_attachment, part.attachments)]


def without_thinking(messages: Sequence[Message]) -> list[Message]:
    return [
        each | {"content": [block for block in each["content"] if block["type"] not in THINKING]}
        for each in messages
    ]


def without_attachments(messages: Sequence[Message]) -> list[Message]:
    return [each | {"content": list(map(_detached, each["content"]))} for each in messages]


def _attachment(item: Attachment) -> Block:
    return {
        "type": "image" if item.media_type.startswith("image/") else "document",
        "source": {"type": "base64", "media_type": item.media_type, "data": item.base64},
    }


def _detached(block: Block) -> Block:
    if block["type"] in ("image", "document"):
        return text_block(_REFUSED)
    if block["type"] != "tool_result" or isinstance(block["content"], str):
        return block
    return block | {"content": f"{block['content'][0]['text']} {_REFUSED}"}
