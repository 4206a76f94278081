"""What a conversation did, as a view of its log."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

from handrail.agent import events
from handrail.agent.blocks import text_in
from handrail.agent.history import suspended_after
from handrail.agent.log import encode, read_events
from handrail.agent.meter import Meter, Spending
from handrail.agent.wording import describe_row
from handrail.models.messages import Usage
from handrail.store.database import Database


@dataclass(frozen=True)
class Decision:
    allowed: bool
    by: events.Decider
    note: str = ""
    """The rule, or what the model was told."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    input: dict[str, Any]
    decisions: tuple[Decision, ...] = ()
    """A command has one before it is rehearsed, and one on its changes."""
    outcome: events.Outcome | None = None
    """None while it is open."""
    output: str = ""
    is_error: bool = False
    changes: tuple[str, ...] = ()
    """What landed, a row for each of up to 200 files."""
    is_undone: bool = False
    seconds: float = 0
    """From when it started, so waiting for leave to start is not counted."""


@dataclass(frozen=True)
class PendingCall:
    """A call that waits for a decision. Neighbouring edits wait as one, and are all in `calls`."""

    id: str
    """Of this very question. The same call has another once its changes differ."""
    name: str
    input: dict[str, Any]
    title: str
    warnings: tuple[str, ...]
    diff: str
    calls: tuple[ToolCall, ...]

    @classmethod
    def of(cls, question: events.CallsSuspended, calls: list[ToolCall]) -> PendingCall:
        digest = hashlib.sha256(encode(question)).hexdigest()[:16]
        first = digest, calls[0].name, calls[0].input
        return cls(*first, question.title, question.warnings, question.diff, tuple(calls))


@dataclass(frozen=True)
class Trajectory:
    session_id: str
    result: str = ""
    """The model's last words in the latest exchange."""
    num_turns: int = 0
    tool_calls: tuple[ToolCall, ...] = ()
    outcome: str = ""
    """Of the latest exchange: completed, suspended, paused, stopped or failed."""
    error: str = ""
    is_usage_limited: bool = False
    pending: PendingCall | None = None
    spending: Spending = Spending()  # noqa: RUF009
    turns: tuple[Spending, ...] = ()
    """What each run of the model spent."""
    models: tuple[str, ...] = ()
    seconds: float = 0
    """Spent in turns, and not between them."""
    spec_version: str | None = None

    @property
    def total_tool_calls(self) -> int:
        return len(self.tool_calls)

    @property
    def is_complete(self) -> bool:
        return self.outcome == "completed"

    @property
    def usage(self) -> Usage:
        return self.spending.usage

    @property
    def cost(self) -> float | None:
        """In US dollars at list prices, or None if any request's is not known."""
        return self.spending.cost


class Recorder:
    """Reads each event once, however often it is asked."""

    def __init__(self, conversation: str) -> None:
        self.suspended: events.CallsSuspended | None = None
        self._so_far = Trajectory(conversation)
        self.length = 0
        self._calls: dict[str, ToolCall] = {}
        self._started: dict[str, float] = {}
        self._meter = Meter()
        self._undos: list[events.Undone] = []
        self._seconds = self._turn_clock = 0.0

    def catch_up(self, database: Database) -> Trajectory:
        for time, event in read_events(database, self._so_far.session_id, self.length):
            self.length += 1
            self._apply(time, event)
        undone = {call_id for undo in self._undos for call_id in undo.call_ids}
        calls = (replace(c, is_undone=True) if c.id in undone else c for c in self._calls.values())
        pending = None
        if (waiting := self.suspended) is not None:
            pending = PendingCall.of(waiting, [self._calls[each] for each in waiting.call_ids])
        return replace(
            self._so_far,
            tool_calls=tuple(calls),
            spending=self._meter.total,
            seconds=self._seconds,
            pending=pending,
        )

    def _apply(self, time: float, event: events.Event) -> None:
        self._count_time(time, event)
        self.suspended = suspended_after(self.suspended, event)
        self._meter.apply(event)
        match event := events.unwrapped(event):
            case events.ModelSet(model) if model not in self._so_far.models:
                self._set(models=(*self._so_far.models, model))
            case events.ModeSet():
                self._set(outcome="", error="", is_usage_limited=False)
            case events.UserMessage():
                self._set(num_turns=self._so_far.num_turns + 1, result="")
            case events.SpecUsed():
                self._set(spec_version=event.version)
            case events.ReplyReceived(reply):
                if text := text_in(reply.blocks):
                    self._set(result=text)
            case events.TurnEnded(outcome, message):
                self._set(turns=(*self._so_far.turns, self._meter.last_turn))
                self._set(outcome=outcome, error=message, is_usage_limited=event.usage_limited)
            case events.CallsSuspended():
                self._started.clear()
            case events.Undone():
                self._undos.append(event)
            case events.Redone():
                self._undos.pop()
            case events.CallRequested(call_id, name, given):
                self._calls[call_id] = ToolCall(call_id, name, given)
            case events.CallStarted(call_id):
                self._started.setdefault(call_id, time)
            case events.CallDecided(call_id, allowed, by, note):
                decisions = *self._calls[call_id].decisions, Decision(allowed, by, note)
                self._calls[call_id] = replace(self._calls[call_id], decisions=decisions)
            case events.CallFinished():
                self._finish(time, event)

    def _count_time(self, time: float, event: events.Event) -> None:
        # After a crash, the ending is written only when the conversation is next opened.
        mended = getattr(event, "message", "") == events.CRASHED or (
            isinstance(event, events.CallFinished) and not event.time
        )
        if self._turn_clock and not mended:
            self._seconds += time - self._turn_clock
        if isinstance(event, events.TurnEnded):
            self._turn_clock = 0
        elif self._turn_clock or isinstance(event, events.ModeSet):
            self._turn_clock = time

    def _finish(self, time: float, finished: events.CallFinished) -> None:
        diffs = finished.effect.diffs if finished.effect and finished.landed else ()
        started = self._started.pop(finished.call_id, time)
        self._calls[finished.call_id] = replace(
            self._calls[finished.call_id],
            outcome=finished.outcome,
            output=finished.result.text,
            is_error=finished.result.is_error,
            changes=tuple(map(describe_row, diffs)),
            seconds=time - started if finished.time else 0,
        )

    def _set(self, **facts: Any) -> None:
        self._so_far = replace(self._so_far, **facts)
