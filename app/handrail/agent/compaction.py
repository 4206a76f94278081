"""Replacing the model's history with a summary. The log keeps all of it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import handrail_resources
from handrail.agent import blocks, events
from handrail.agent.gauge import characters_in, fixed_tokens, guess, tokens_in, used_tokens
from handrail.agent.requester import Requester
from handrail.models.messages import Block, Fault, Message, ModelError, Request
from handrail_tools.contract.words import clipped

CURABLE: tuple[Fault, ...] = (
    *("overflow", "too_large", "history"),
    *("stale_thinking", "attachment"),
)
_DUE_SHARE = 0.8
_MOST_KEPT = 20_000
_LONGEST_SUMMARY = 16_000
_UNKNOWN_WINDOW = 100_000
_RESULT_IN_PIECES = 3000
_SMALLEST_PIECE = 1000
_TRIES = 2
_CLIPPED = (
    "Your last message is too long to keep whole in this model's context. "
    "The model has its start and end, and the summary."
)
_WRITER = "You write the notes from which a coding assistant goes on with its work."


class Compactor:
    """Lasts for one turn."""

    def __init__(self, requester: Requester) -> None:
        self._requester = requester
        self._log = requester.log
        self._rescues = self._refusals = self._good_replies = 0
        self._has_failed = False

    async def compact_if_due(self) -> bool:
        """A failure here costs nothing, since the history may still fit."""
        told, requester = self._log.history.told, self._requester
        limits = int(requester.window * _DUE_SHARE), requester.settings.compact_at
        limit = min(filter(None, limits), default=0)
        if self._has_failed or not limit or (used := used_tokens(told)) < limit:
            return False
        if 0 < requester.window <= fixed_tokens(told):
            return False
        # Otherwise a large prompt would have it summed up at every step, to no gain.
        spare = used - fixed_tokens(told) - sum(map(tokens_in, told.requests))
        if spare < limit // 3 and not 0 < requester.window < used:
            return False
        try:
            await self.compact()
        except ModelError as error:
            self._has_failed = True
            self._log.record(
                events.Notice(f"The conversation could not be summed up. {error.cause}")
            )
        self._has_failed |= used_tokens(self._log.history.told) >= limit
        return True

    async def rescue(self, error: ModelError) -> None:
        """Make a history that the endpoint refuses into one that it takes, or raise."""
        told, window = self._log.history.told, self._requester.window
        self._rescues, self._good_replies = self._rescues + 1, 0
        self._refusals += error.fault != "overflow"
        is_hopeless = self._rescues > _TRIES or self._refusals > _TRIES + 1
        is_hopeless |= 0 < window <= fixed_tokens(told) * _DUE_SHARE
        if is_hopeless and error.fault == "overflow":
            held = f"holds {window:,} tokens" if window else "is too small"
            cause = (
                f"The model's context {held}. Handrail's prompt and tools alone take about "
                f"{fixed_tokens(told):,}, so summing up the conversation does not help."
            )
            raise ModelError("other", cause, "Choose a larger model, or raise its context size.")
        if is_hopeless:
            raise error
        self._log.record(events.Notice(f"{error.cause} Going on from a summary."))
        await self.compact(is_refused=True, keeps=error.fault == "overflow" and self._rescues == 1)

    def note_progress(self) -> None:
        """An endpoint that refuses every result lets one reply through after each summary."""
        self._rescues, self._good_replies = 0, self._good_replies + 1
        if self._good_replies > _TRIES:
            self._refusals = 0

    async def compact(
        self, focus: str = "", *, is_refused: bool = False, keeps: bool = True
    ) -> None:
        """Raises ModelError, with the history as it was."""
        told = self._log.history.told
        used = used_tokens(told)
        # A refusal that gives no size shows only that the window is below what was sent.
        window = self._requester.window or (max(used, 4000) if is_refused else _UNKNOWN_WINDOW)
        self._log.listener(events.Compacting())
        asking = handrail_resources.read_text("prompts/summary.md").strip()
        asking += f"\nThe user asks for this above all: {focus}" * bool(focus)
        asking += f"\nUse at most {min(window // 20, 2000)} words."
        request, summary = self._requester.request(), ""
        longest = min(window // 7, _LONGEST_SUMMARY)
        if not is_refused and used + longest < window:
            try:
                summary = await self._whole(request, asking)
            except ModelError as error:
                if error.fault not in CURABLE and error.status not in (400, 422):
                    raise
                keeps = error.fault == "overflow"
        summary = summary or await self._in_pieces(request, asking, window, must=is_refused)
        summary = clipped(summary, characters_in(1, longest))
        room = min(min(window, self._requester.settings.compact_at or window) // 7, _MOST_KEPT)
        kept = _tail(told.messages, room) if keeps else []
        said = {b.get("text") for each in kept if each["role"] == "user" for b in each["content"]}
        latest = "\n\n".join(text for text in told.requests if text not in said)
        free = int(window * 0.9) - fixed_tokens(told) - tokens_in(summary) - guess(kept)
        # A request that has not been answered yet is worth all the room that there is.
        is_new = (
            bool(told.requests) and told.messages[-1]["content"][0].get("text") in told.requests
        )
        room = max(room, free if is_new else free // 3) if keeps else room
        if tokens_in(latest) > room:
            latest = clipped(latest, len(latest) * room // tokens_in(latest))
            self._log.record(events.Notice(_CLIPPED))
        self._log.record(events.Compacted(summary, len(kept), latest, used))

    async def _whole(self, request: Request, asking: str) -> str:
        """As one more message, so that all before it is read from the cache."""
        messages = [*request.messages, _said(f"[Handrail: {asking}]")]
        reply = await self._requester.aside(replace(request, messages=messages))
        return blocks.text_in(reply.blocks).strip() if reply.stop_reason == "end_turn" else ""

    async def _in_pieces(self, request: Request, asking: str, window: int, *, must: bool) -> str:
        """As plain text, which no endpoint can find malformed, a part at a time.

        With `must` there is no other way on, so a summary that was cut off will do.
        """
        told, summary = self._log.history.told, ""
        rest = "\n\n".join(as_text(told.messages, window))
        size = int(window * 0.45 * len(rest) / tokens_in(rest))
        while rest:
            earlier = f"The summary of what came before:\n{summary}\n\n" * bool(summary)
            text = f"{earlier}<conversation>\n{rest[:size]}\n</conversation>\n\n{asking}"
            piece = replace(request, system=_WRITER, tools=(), messages=[_said(text)])
            try:
                reply = await self._requester.aside(piece)
            except ModelError as error:
                size = min(size, len(rest)) // 2
                if error.fault not in ("overflow", "too_large") or size < _SMALLEST_PIECE:
                    raise
                continue
            summary, is_cut = blocks.text_in(reply.blocks).strip(), reply.stop_reason != "end_turn"
            cause = f"The model wrote no whole summary (it ended with {reply.stop_reason})."
            if not summary or (is_cut and not must):
                raise ModelError("other", cause, "Try again, or choose another model.")
            if is_cut:
                self._log.record(events.Notice(f"{cause} Check what it wrote."))
            rest = rest[size:]
        return summary


def _said(text: str) -> Message:
    return {"role": "user", "content": [blocks.text_block(text)]}


def _tail(messages: Sequence[Message], room: int) -> Sequence[Message]:
    """The latest that fit, with no result parted from its call."""
    start = len(messages)
    for index in range(len(messages) - 1, len(messages) // 2 - 1, -1):
        if (room := room - guess([messages[index]])) < 0:
            break
        if index and messages[index]["content"][0]["type"] != "tool_result":
            start = index
    return messages[start:]


def as_text(messages: Sequence[Message], window: int) -> Iterator[str]:
    for index, message in enumerate(messages):
        # The latest results have not been acted on yet, so more of them is worth keeping.
        room = max(window // 4, _RESULT_IN_PIECES) if index >= len(messages) - 2 else 0
        for block in message["content"]:
            if text := _told(message["role"], block, room or _RESULT_IN_PIECES):
                yield text


def _told(role: str, block: Block, room: int) -> str:
    match block["type"]:
        case "text":
            return f"{role.upper()}: {block['text']}"
        case "tool_use":
            given = json.dumps(block["input"], ensure_ascii=False)
            return f"CALL: {block['name']} {clipped(given, room)}"
        case "tool_result":
            content = block["content"]
            text = content if isinstance(content, str) else blocks.text_in(content)
            return f"RESULT: {clipped(text, room)}"
    return ""
