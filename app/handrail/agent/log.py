"""A conversation's log. Every event is stored before anything sees it."""

import contextlib
import json
import time
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from handrail.agent import events
from handrail.agent.changelog import ChangeLog
from handrail.agent.history import History
from handrail.agent.meter import Meter
from handrail.agent.wording import title_for
from handrail.errors import SetupError
from handrail.store.database import Database, StoreError, Summary
from handrail.store.home import Home
from handrail_tools.contract.output import REDACTED
from handrail_tools.contract.results import failure

Listener = Callable[[events.Event], None]
_DECODER: msgspec.json.Decoder[events.LoggedEvent] = msgspec.json.Decoder(events.LoggedEvent)


class BusyError(SetupError):
    def __init__(self) -> None:
        super().__init__(
            "This conversation is busy, here or in another Handrail. Wait for its turn to end."
        )


def encode(event: events.Event) -> bytes:
    """JSON, with any lone surrogate (as from a file name that is not UTF-8) replaced."""
    try:
        return msgspec.json.encode(event)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(event), ensure_ascii=False).encode(errors="replace")


def decode(data: bytes) -> events.LoggedEvent:
    try:
        return _DECODER.decode(data)
    except msgspec.DecodeError as error:
        raise StoreError(
            f"Cannot read this conversation ({error}). Upgrade Handrail, or start another."
        ) from error


def read_events(
    database: Database, conversation: str, start: int = 0
) -> Iterator[tuple[float, events.LoggedEvent]]:
    for stored_at, data in database.events(conversation, start):
        yield stored_at, decode(data)


@contextlib.contextmanager
def owning(home: Home, conversation: str) -> Iterator[None]:
    """Be the only writer of its log."""
    try:
        held = FileLock(home.conversation_lock(conversation), blocking=False).acquire()
    except Timeout:
        raise BusyError from None
    with held:
        yield


class Log:
    """What the loop and the gate need of a log, whether it is a conversation's or a sub-agent's."""

    history: History
    changes: ChangeLog
    meter: Meter
    hosts: set[str]
    """Those that the user has let this conversation fetch from."""
    listener: Listener
    secrets: Sequence[str]
    job = ""
    """A sub-agent's prompt."""

    def record(self, *batch: events.LoggedEvent) -> None:
        raise NotImplementedError

    def branch(self, call_id: str) -> History:
        raise NotImplementedError

    def close_calls(self, *then: events.LoggedEvent, sparing: Container[str] = ()) -> None:
        """Give open calls a result, since the API refuses a history that lacks one."""
        if closed := [*self._closing(self.history, sparing), *then]:
            self.record(*closed)

    def _closing(self, history: History, sparing: Container[str]) -> Iterator[events.LoggedEvent]:
        for call_id in history.open_calls:
            if call_id not in sparing:
                if history is self.history and not self.job:
                    inner = self._closing(self.branch(call_id), ())
                    yield from (events.Delegated(call_id, event) for event in inner)
                yield _abandon(call_id, history)


class ConversationLog(Log):
    def __init__(self, database: Database, conversation: str, project: Path) -> None:
        self._database = database
        self._conversation = conversation
        self._project = project
        self._length = 0
        self._branches: dict[str, History] = {}
        self.history, self.changes, self.meter = History(), ChangeLog(), Meter()
        self.hosts, self.secrets = set(), ()
        self.listener = lambda event: None

    def catch_up(self) -> None:
        """Take in what has been stored since this log last looked, by any process."""
        for _, event in read_events(self._database, self._conversation, self._length):
            self._take(event)

    def record(self, *batch: events.LoggedEvent) -> None:
        """Store the events together, then apply and announce them just as they were stored."""
        stored = list(map(self._redacted, batch))
        cleaned = list(map(_DECODER.decode, stored))
        texts = (event.text for event in cleaned if isinstance(event, events.UserMessage))
        title = "" if self._length else title_for(next(texts, ""))
        about = Summary(self._conversation, self._project, title, time.time())
        self._database.append(about, self._length, stored)
        for event in cleaned:
            self._take(event)

    def branch(self, call_id: str) -> History:
        if call_id not in self._branches:
            self._branches[call_id] = History(self.history.call_ids)
        return self._branches[call_id]

    def _take(self, event: events.LoggedEvent) -> None:
        self._length += 1
        for view in (self.history, self.changes, self.meter):
            view.apply(event)
        match event:
            case events.Delegated(call_id, inner):
                self.branch(call_id).apply(inner)
            case events.CallFinished(call_id):
                self._branches.pop(call_id, None)
        decided = events.unwrapped(event)
        if isinstance(decided, events.CallDecided) and decided.allowed and decided.host:
            self.hosts.add(decided.host)
        self.listener(event)

    def _redacted(self, event: events.LoggedEvent) -> bytes:
        data = self._redact(whole := encode(event))
        if data != whole and isinstance(inner := events.unwrapped(event), events.CallRequested):
            marked = msgspec.structs.replace(inner, redacted=True)
            wrapped = (
                events.Delegated(event.call_id, marked)
                if isinstance(event, events.Delegated)
                else marked
            )
            return self._redact(encode(wrapped))
        return data

    def _redact(self, data: bytes) -> bytes:
        for secret in self.secrets:
            data = data.replace(msgspec.json.encode(secret)[1:-1], REDACTED.encode())
        return data


class SubLog(Log):
    """A sub-agent has a history of its own. Its changes and costs are the conversation's."""

    def __init__(self, parent: Log, call_id: str, job: str) -> None:
        self._parent = parent
        self._call_id = call_id
        self.job = job
        self.finished: list[events.CallFinished] = []
        self.history, self.changes, self.meter = (
            parent.branch(call_id),
            parent.changes,
            parent.meter,
        )
        self.hosts, self.secrets = parent.hosts, parent.secrets
        self.listener = self._pass_on

    def record(self, *batch: events.LoggedEvent) -> None:
        self._parent.record(*(events.Delegated(self._call_id, event) for event in batch))
        self.finished += (event for event in batch if isinstance(event, events.CallFinished))

    def _pass_on(self, event: events.Event) -> None:
        if hasattr(event, "call_id"):
            self._parent.listener(event)


def _abandon(call_id: str, history: History) -> events.CallFinished:
    if call_id in history.started:
        text = (
            "Handrail was interrupted while this call was running, so its outcome is unknown. "
            "It may have had none, some or all of its effect. Check before repeating it."
        )
        return events.CallFinished(call_id, "unknown", failure(text, "outcome unknown"))
    text = "The turn was stopped before this call ran, so it had no effect."
    return events.CallFinished(call_id, "stopped", failure(text, "not run"))
