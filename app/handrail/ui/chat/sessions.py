"""Every conversation that the window has opened, and the saving of their drafts."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from handrail.agent.engine import Engine, new_conversation_id
from handrail.errors import SetupError
from handrail.ui.chat.session import Session
from handrail.ui.tasks import Tasks
from handrail_tools.workspace.paths import Workspace
lazy from handrail.agent.approval import Answer, Question
lazy from handrail.agent.services import Services
lazy from handrail.store.database import Draft

_SAVING_MILLISECONDS = 400


class Sessions(QObject):
    """A session goes on running while another conversation, or project, is on screen."""

    changed = Signal(object)
    state_changed = Signal(object, str)
    """A session whose entry in a list is out of date, and the state that it had."""

    def __init__(
        self,
        engine: Engine,
        tasks: Tasks,
        ask: Callable[[Session, Question], Awaitable[Answer]],
    ) -> None:
        super().__init__()
        self._engine, self._ask = engine, ask
        self._open: dict[str, Session] = {}
        self._listed_as: dict[str, tuple[str, int]] = {}
        self._saved: dict[str, Draft] = {}
        self._saving = QTimer(self, singleShot=True, interval=_SAVING_MILLISECONDS)
        self._saving.timeout.connect(lambda: tasks.start(self._save()))

    def __iter__(self) -> Iterator[Session]:
        return iter([*self._open.values()])

    def find(self, conversation_id: str) -> Session | None:
        return self._open.get(conversation_id)

    def get(self, workspace: Workspace, conversation_id: str) -> Session:
        if conversation_id not in self._open:
            session = Session(self._engine, workspace, conversation_id, self._ask)
            session.setParent(self)
            session.changed.connect(partial(self._note_change, session))
            session.draft_replaced.connect(self.save_soon)
            self._open[conversation_id] = session
        return self._open[conversation_id]

    def forget(self, conversation_id: str) -> None:
        if (session := self._open.pop(conversation_id, None)) is not None:
            session.setParent(None)

    def blank_id(self, workspace: Workspace) -> str:
        """An unsent chat is in no list, so coming back to it is what keeps its draft."""
        for session in self:
            unused = session.loaded and not (session.running or session.transcript.messages)
            if unused and session.workspace == workspace:
                return session.id
        return new_conversation_id()

    def save_soon(self) -> None:
        if not self._saving.isActive():
            self._saving.start()

    async def close(self) -> None:
        self._saving.stop()
        for session in self:
            with contextlib.suppress(SetupError):
                if session.draft:
                    await session.load()
        with contextlib.suppress(SetupError):
            await self._save()

    async def _save(self) -> None:
        for session in (each for each in self if each.loaded):
            draft, place = session.unlogged, (session.workspace.root, session.id)
            if self._saved.get(session.id) != draft and session.id in self._open:
                await self._engine.call(partial(_keep, *place, draft))
                self._saved[session.id] = draft

    def _note_change(self, session: Session) -> None:
        self.changed.emit(session)
        self.save_soon()
        was, now = self._listed_as.get(session.id), (session.state, session.transcript.messages)
        if was != now:
            self._listed_as[session.id] = now
            self.state_changed.emit(session, was[0] if was else "")


def _keep(root: Path, conversation_id: str, draft: Draft, services: Services) -> None:
    services.database.keep_draft(root, conversation_id, draft)
