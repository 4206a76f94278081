"""Getting one reply from the model, through whatever can be waited out or mended."""

import asyncio
import functools
import importlib
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from handrail.agent import events
from handrail.agent.gauge import BYTES_A_TOKEN, fixed_tokens, used_tokens
from handrail.agent.log import Log
from handrail.models.messages import THINKING, ModelError, Reply, Request
from handrail.models.prices import price
from handrail.models.retry import retry_delay
from handrail.models.stream import ReplyBuilder
from handrail.store.settings import Settings

if TYPE_CHECKING:  # A dataclass would resolve a lazy import at once.
    from handrail.models.api import Api


@dataclass(frozen=True)
class Requester:
    log: Log
    api: Api
    model: str
    settings: Settings

    @property
    def window(self) -> int:
        return self.api.window(self.model) or self.log.history.window

    def request(self) -> Request:
        told, settings = self.log.history.told, self.settings
        assert told.segment is not None
        facts = told.segment.system, told.segment.tools, told.messages
        return Request(self.model, *facts, settings.effort, settings.max_tokens)

    async def next_reply(self) -> Reply:
        mended: set[str] = set()
        while True:
            try:
                return await self._persist(self.request(), is_aside=False)
            except ModelError as error:
                if error.fault in mended or not self._mend(error):
                    raise
                mended.add(error.fault)

    async def aside(self, request: Request) -> Reply:
        """A reply that is paid for, but is no part of the conversation."""
        self._spend(reply := await self._persist(request, is_aside=True))
        return reply

    async def _persist(self, request: Request, *, is_aside: bool) -> Reply:
        failures = 0
        while True:
            try:
                return await self._ask(request, is_aside=is_aside)
            except ModelError as error:
                if error.window:
                    self.api.learn(self.model, window=error.window)
                if error.fault == "effort" and await self._give_up_effort(error):
                    continue
                failures += 1
                if (delay := retry_delay(error, failures)) is None:
                    raise
                self.log.listener(events.Retrying(error.cause, delay, failures + 1))
                await asyncio.sleep(delay)

    async def _ask(self, request: Request, *, is_aside: bool) -> Reply:
        listener: Callable[[events.Event], None] = self.log.listener
        written = 0

        def unfinished() -> Reply:
            """What the endpoint had no chance to count is guessed."""
            builder.complete = False
            usage = (reply := builder.reply()).usage
            if written:
                given = (
                    usage.input_tokens
                    if usage.prompt_tokens
                    else used_tokens(self.log.history.told)
                )
                output = max(usage.output_tokens, int(written / BYTES_A_TOKEN))
                usage = msgspec.structs.replace(usage, input_tokens=given, output_tokens=output)
            return self._priced(msgspec.structs.replace(reply, usage=usage))

        def progress(kind: events.ProgressKind, text: str) -> None:
            nonlocal written
            written += len(text)
            _load_prices()
            if not is_aside:
                listener(events.ReplyProgress(kind, text))

        builder = ReplyBuilder(progress, self.log.history.call_ids)
        try:
            await self.api.stream(request, builder)
        except ModelError:
            self._spend(unfinished())
            raise
        except asyncio.CancelledError:
            # The user has read this much, so the model should know that it said it.
            reply = unfinished()
            self._spend(reply) if is_aside else self.log.record(events.ReplyReceived(reply))
            raise
        return self._priced(builder.reply())

    def _priced(self, reply: Reply) -> Reply:
        provider = self.api.endpoint.prices
        cost = price(provider, self.model, reply.usage)
        if cost is None and reply.model not in ("", self.model):
            cost = price(provider, reply.model, reply.usage)
        return msgspec.structs.replace(reply, cost=cost, window=self.window)

    def _spend(self, reply: Reply) -> None:
        if reply.usage.prompt_tokens:
            self.log.record(events.Spent(msgspec.structs.replace(reply, blocks=())))

    async def _give_up_effort(self, error: ModelError) -> bool:
        if not (self.settings.effort and (await self.api.info(self.model)).takes_effort):
            return False
        self.api.learn(self.model, takes_effort=False)
        self.log.record(events.Notice(f"{error.cause} Going on at the model's own effort."))
        return True

    def _mend(self, error: ModelError) -> bool:
        """Set aside the part of the history that the endpoint refuses, if there is one."""
        told = self.log.history.told
        segment = told.segment
        assert segment is not None
        same = msgspec.structs.replace(segment, drops_attachments=False)
        thought = any(b["type"] in THINKING for each in told.messages for b in each["content"])
        mending: list[events.LoggedEvent]
        if error.fault == "stale_thinking" and thought:
            mending, without = [same], "without the model's earlier thinking"
        elif error.fault in ("attachment", "too_large") and told.has_attachments:
            mending = [msgspec.structs.replace(segment, drops_attachments=True)]
            without = "without the earlier images and PDFs"
        elif error.fault in ("tools", "overflow") and self._may_unlist_tools(error):
            shorter = events.SegmentStarted(segment.system, segment.tools[: -segment.attached])
            mending = [shorter, events.ToolsChanged(told.tools, ())]
            without = "with attached tools out of the list"
        else:
            return False
        self.log.record(*mending, events.Notice(f"{error.cause} Going on {without}."))
        return True

    def _may_unlist_tools(self, error: ModelError) -> bool:
        told = self.log.history.told
        crowd = error.fault == "tools" or fixed_tokens(told) > (self.window or sys.maxsize) // 2
        return crowd and told.segment is not None and bool(told.segment.attached)


@functools.cache
def _load_prices() -> None:
    """While the first reply streams, so that its end need not wait."""
    threading.Thread(target=importlib.import_module, args=["genai_prices"], daemon=True).start()
