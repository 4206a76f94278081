"""The view of a log that undo and the Changes panel share: what landed, turn by turn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from handrail.agent import events
from handrail_tools.changes.changeset import Held

_UNKNOWN = events.FileEffect("Changes that may have landed as Handrail closed", (), 0)


@dataclass(frozen=True)
class UndoRequest:
    call_ids: tuple[str, ...] = ()
    rewind: int | None = None
    """Also take the conversation back to just before this turn."""
    redo: bool = False
    """Instead, reverse the latest undo."""
    protects_unattributed: bool = False
    """Treat as a conflict any content that the user may have written while a command ran."""


@dataclass
class Landing:
    call_id: str
    changes: str
    effect: events.FileEffect
    time: float
    state: Literal["landed", "partly", "blocked", "undone"] = "landed"

    @property
    def label(self) -> str:
        return {"landed": "", "undone": "undone"}.get(self.state, "partly undone")

    @property
    def observed(self) -> bool:
        return self.effect.observed


@dataclass
class Turn:
    number: int
    """Counts the user's messages from 0, those that were later rewound included."""
    text: str
    landings: list[Landing] = field(default_factory=list)


class ChangeLog:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.undos: list[events.Undone] = []
        """Those that can be redone, the latest last."""
        self.version = 0
        self.watched: dict[str, Held] = {}
        """The snapshots of calls that ran for real, and have no changes to their name."""
        self._places: dict[str, tuple[Turn, int]] = {}
        self.undoing: events.Undoing | None = None
        """Set if nothing has been logged since."""
        self.applying: dict[str, tuple[events.CallStarted, str]] = {}
        """The open calls whose changes are being applied, each with any parent call's id."""

    def landings(self, from_turn: int = 0) -> Iterator[Landing]:
        return (landing for turn in self.turns[from_turn:] for landing in turn.landings)

    def undoable(self, from_turn: int, to_turn: int | None = None) -> tuple[str, ...]:
        landings = (each for turn in self.turns[from_turn:to_turn] for each in turn.landings)
        return tuple(landing.call_id for landing in landings if landing.state != "undone")

    def last_undoable(self) -> tuple[str, ...]:
        """What later work has blocked is passed over, so that repeated undos keep going back."""
        by_turn = (
            tuple(each.call_id for each in turn.landings if each.state in ("landed", "partly"))
            for turn in reversed(self.turns)
        )
        return next(filter(None, by_turn), ())

    def apply(self, event: events.Event) -> None:
        previous_undoing = self.undoing
        self.undoing = event if isinstance(event, events.Undoing) else None
        parent_id = event.call_id if isinstance(event, events.Delegated) else ""
        match event := events.unwrapped(event):
            case events.UserMessage(text):
                self.turns.append(Turn(len(self.turns), text[:200]))
            case events.CallStarted(call_id, changes) if changes:
                self.applying[call_id] = event, parent_id
            case events.CallStarted(call_id, snapshot=Held() as snapshot):
                self.watched[call_id] = snapshot
                self._places[call_id] = self._latest_turn(), len(self._latest_turn().landings)
            case events.CallSalvaged(call_id, changes, effect, time):
                self.watched.pop(call_id, None)
                turn, place = self._places[call_id]
                turn.landings.insert(place, Landing(call_id, changes, effect or _UNKNOWN, time))
                self.version += 1
            case events.CallFinished():
                # Undo goes by what is on the disk, so it is safe to offer after a crash.
                started, _ = self.applying.pop(event.call_id, (events.CallStarted(""), ""))
                if changes := started.changes if event.outcome == "unknown" else event.landed:
                    self.watched.pop(event.call_id, None)
                    effect = event.effect or _UNKNOWN
                    landing = Landing(event.call_id, changes, effect, event.time or started.time)
                    self._latest_turn().landings.append(landing)
                    self.version += 1
            case events.Undone():
                self.undos.append(event)
                self._mark()
            case events.Redone():
                undone = self.undos.pop()
                if undone.is_recovery and previous_undoing is not None:
                    # No call stands for what is now back in the project, so Undo needs an entry.
                    effect = events.FileEffect(event.headline, (), 0)
                    call_id = f"recovery-{self.version}"
                    landing = Landing(call_id, previous_undoing.changes, effect, undone.time)
                    self._latest_turn().landings.append(landing)
                self._mark()

    def _latest_turn(self) -> Turn:
        self.turns = self.turns or [Turn(0, "")]
        return self.turns[-1]

    def _mark(self) -> None:
        self.version += 1
        for landing in self.landings():
            landing.state = "landed"
            for undo in self.undos:
                if landing.call_id in undo.call_ids:
                    landing.state = "undone"
                elif landing.call_id in undo.partly + undo.blocked:
                    landing.state = "partly" if landing.call_id in undo.partly else "blocked"
