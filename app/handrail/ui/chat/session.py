"""One conversation as the window holds it: requests go in, and events come out in batches."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import cast

import msgspec
from PySide6.QtCore import QObject, QTimer, Signal

from handrail.agent import events
from handrail.agent.changelog import UndoRequest
from handrail.agent.engine import Engine
from handrail.errors import SetupError
from handrail.store.settings import Effort, Mode, Settings
from handrail.ui.chat.markdown import parser
from handrail.ui.chat.transcript import Transcript
from handrail_tools.workspace.paths import Workspace
lazy from handrail.agent.approval import Answer, Question
lazy from handrail.agent.conversation import Conversation
lazy from handrail.agent.gauge import Gauge
lazy from handrail.agent.services import Services
lazy from handrail.agent.undo import UndoPreview
lazy from handrail.store.database import Draft
lazy from handrail_tools.changes.review import Item

_BATCH_MILLISECONDS = 25
# Nobody reads a burst of quick calls, and drawing it takes the engine's time.
_BURST_SECONDS = 0.3
_MEASURING_SECONDS = 0.5


class Session(QObject):
    changed = Signal()
    draft_replaced = Signal()
    _events_waiting = Signal()

    def __init__(
        self,
        engine: Engine,
        workspace: Workspace,
        conversation_id: str,
        ask: Callable[[Session, Question], Awaitable[Answer]],
    ) -> None:
        super().__init__()
        self.id = conversation_id
        self.workspace = workspace
        self.transcript = Transcript()
        self.draft = ""
        self.is_tour = self.is_unread = False
        self.questions = 0
        """How many wait for the user."""
        self._picked: tuple[str, Effort | None] | None = None
        """A model that no turn has used yet."""
        self._sending: tuple[str, int] | None = None
        self.queue: list[str] = []
        """Messages for after the running turn."""
        self.gauge: Gauge | None = None
        self._is_measuring = False
        self.running = False
        self.mode: Mode | None = None
        """None means the mode in the settings."""
        self._engine = engine
        self._ask = ask
        self._loop = asyncio.get_event_loop()
        self._inbox: deque[events.Event] = deque()
        self._batch = QTimer(self, singleShot=True)
        self._batch.timeout.connect(self._deliver)
        self._events_waiting.connect(self._deliver_soon)
        self._quiet_until = 0.0
        self._signalled = False
        self._conversation: Conversation | None = None
        self._opened = engine.submit(self._open)

    @property
    def loaded(self) -> bool:
        return self._conversation is not None

    @property
    def state(self) -> str:
        states = {"waiting": self.questions, "running": self.running, "unread": self.is_unread}
        return next((state for state, holds in states.items() if holds), "")

    @property
    def unlogged(self) -> Draft:
        """All that a crash would otherwise lose."""
        text, accepted = self._sending or ("", 0)
        is_lost = accepted == self.transcript.accepted
        texts = [text * is_lost, *(each for each, _ in self.waiting), self.draft]
        return Draft("\n\n".join(filter(str.strip, texts)), *(self._picked or ()))

    def give_back(self, text: str) -> None:
        """A message that was never recorded returns to the draft, ahead of anything typed since."""
        if text:
            self.draft = "\n".join(filter(None, [text, self.draft]))
            self.draft_replaced.emit()

    @property
    def conversation(self) -> Conversation:
        assert self._conversation is not None
        return self._conversation

    @property
    def waiting(self) -> list[tuple[str, bool]]:
        """Each unsent message, and whether it goes at the next step."""
        steering = self.conversation.steering.copy() if self.loaded else ()
        return [*((text, True) for text in steering), *((text, False) for text in self.queue)]

    def hold(self, text: str, *, steers: bool) -> None:
        (self.conversation.steering if steers else self.queue).append(text)
        self.changed.emit()

    def take_back(self, text: str) -> bool:
        """False if it has just been sent."""
        for place in (self.queue, self.conversation.steering):
            with contextlib.suppress(ValueError):
                place.remove(text)
                self.changed.emit()
                return True
        return False

    def using(self, settings: Settings) -> Settings:
        """With this conversation's own model and effort."""
        with contextlib.suppress(SetupError):
            return self.conversation.choose(settings) if self.loaded else settings
        return msgspec.structs.replace(
            settings, model=self.transcript.models[-1] if self.transcript.models else settings.model
        )

    def choose(self, model: str, effort: Effort | None) -> None:
        self.conversation.choice = self._picked = model, effort
        self.changed.emit()

    async def measure(self) -> None:
        if self.loaded and not self._is_measuring:
            self._is_measuring = True
            try:
                await asyncio.sleep(_MEASURING_SECONDS * self.running)
            finally:
                self._is_measuring = False
            if (
                gauge := await self._engine.call(lambda _: self.conversation.gauge())
            ) != self.gauge:
                self.gauge = gauge
                self.changed.emit()

    async def edit_summary(self, shown: str, text: str) -> None:
        await self._engine.call(lambda _: self.conversation.edit_summary(shown, text))
        self._deliver()

    def catch_up(self) -> None:
        if (conversation := self._conversation) is not None and not self.running:
            self._engine.submit(lambda _: conversation.log.catch_up())

    async def load(self) -> None:
        conversation, transcript, draft = await asyncio.shield(asyncio.wrap_future(self._opened))
        if self._conversation is None:
            self._conversation, self.transcript = conversation, transcript
            self.give_back(draft.text)
            if draft.model:
                self.choose(draft.model, cast("Effort | None", draft.effort))
            self.set_mode(self.mode or conversation.mode)
            self._engine.submit(lambda services: services.keep(conversation.salvage()))

    def set_mode(self, mode: Mode | None) -> None:
        self.mode = mode
        if self._conversation is not None:
            self._conversation.mode = mode
        self.changed.emit()

    async def send(self, text: str | None) -> events.TurnEnded:
        """Run a turn. A SetupError means that it did not start."""
        picked, self._sending = self._picked, (text or "", self.transcript.accepted)
        try:
            ending: events.TurnEnded = await self._engine.call(
                lambda _: self.conversation.send(text)
            )
            self._picked = None if self._picked is picked else self._picked
            return ending
        finally:
            self.running, self._sending = False, None
            self._deliver()

    async def preview_undo(self, request: UndoRequest) -> UndoPreview:
        return await self._engine.call(lambda _: self.conversation.preview_undo(request))

    async def undo(self, preview: UndoPreview, leaving: list[Item]) -> None:
        await self._engine.call(lambda _: self.conversation.undo(preview, leaving))
        self._deliver()

    def stop(self) -> None:
        if (conversation := self._conversation) is not None:
            self._engine.submit(lambda _: conversation.stop())

    def _deliver_soon(self) -> None:
        left = int((self._quiet_until - time.monotonic()) * 1000)
        self._batch.start(max(_BATCH_MILLISECONDS, left))

    def _deliver(self) -> None:
        self._signalled = False
        for _ in range(len(self._inbox)):
            self.transcript.apply(event := self._inbox.popleft())
            if isinstance(events.unwrapped(event), events.CallFinished):
                self._quiet_until = time.monotonic() + _BURST_SECONDS
        self.changed.emit()

    # The rest runs on the engine's thread.

    def _open(self, services: Services) -> tuple[Conversation, Transcript, Draft]:
        transcript = Transcript()
        conversation = Conversation(
            services, self.id, self.workspace, transcript.apply, self._approve
        )
        conversation.log.listener = self._post
        transcript.started_job = False  # Those of earlier runs have ended.
        parser()
        if services.is_tour(self.workspace):
            self.is_tour, conversation.mode = True, "ask"
        draft, given = services.database.draft(self.id), services.options
        draft = draft._replace(
            model="" if given.model else draft.model, effort=given.effort or draft.effort
        )
        return conversation, transcript, draft

    def _post(self, event: events.Event) -> None:
        self._inbox.append(event)
        if not self._signalled:
            self._signalled = True
            self._events_waiting.emit()

    async def _approve(self, question: Question) -> Answer:
        async def ask() -> Answer:
            self.questions += 1
            self.changed.emit()
            try:
                return await self._ask(self, question)
            finally:
                self.questions -= 1
                with contextlib.suppress(RuntimeError):  # The window may have gone.
                    self.changed.emit()

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(ask(), self._loop))
