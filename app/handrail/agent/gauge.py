"""How full the model's context is. What the endpoint has not yet counted is guessed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from handrail.agent.history import Told
from handrail.models.messages import Block, Message

BYTES_A_TOKEN = 3.5
_IMAGE_TOKENS = 1600
_PDF_TOKENS = 20_000


@dataclass(frozen=True)
class Gauge:
    tokens: int = 0
    window: int = 0
    """0 if it is not known."""
    parts: tuple[tuple[str, int], ...] = ()


def tokens_in(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return int(size / BYTES_A_TOKEN) + 1


def characters_in(share: float, window: int) -> int:
    return int((window or 1_000_000) * share * BYTES_A_TOKEN)


def guess(messages: Sequence[Message]) -> int:
    return sum(_guess(block) for message in messages for block in message["content"])


def fixed_tokens(told: Told) -> int:
    return tokens_in(told.segment.system + str(told.segment.tools)) if told.segment else 0


def used_tokens(told: Told) -> int:
    counted, tokens = told.measured or (0, fixed_tokens(told))
    return tokens + guess(told.messages[counted:])


def measure(told: Told, window: int) -> Gauge:
    if told.segment is None:
        return Gauge()
    parts = Counter({"System prompt": tokens_in(told.segment.system)})
    parts["Tools"] = fixed_tokens(told) - parts["System prompt"]
    for index, message in enumerate(told.messages):
        for block in message["content"]:
            is_summary = index == 0 and told.summary is not None
            parts["Summary" if is_summary else _kind(message, block)] += _guess(block)
    tokens = used_tokens(told)
    scaled = ((name, size * tokens // parts.total()) for name, size in parts.items())
    return Gauge(tokens, window, tuple(scaled))


def _kind(message: Message, block: Block) -> str:
    if message["role"] == "assistant":
        return "Replies and calls"
    if block["type"] == "tool_result":
        return "Results"
    is_ours = block.get("text", "").startswith("[Handrail: ")
    return "Instructions and notes" if is_ours else "Your messages"


def _guess(block: Block) -> int:
    match block["type"]:
        case "image":
            return _IMAGE_TOKENS
        case "document":
            return min(len(block["source"]["data"]) // 10, _PDF_TOKENS)
        case "tool_result" if not isinstance(block["content"], str):
            return sum(map(_guess, block["content"]))
    text = block.get("text") or block.get("thinking") or block.get("content") or block.get("input")
    return 8 + tokens_in(str(text or ""))
