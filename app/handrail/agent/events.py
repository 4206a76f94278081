"""What happens in a conversation.

Each `tag` and field `name` is part of the stored format and of `handrail run --json`, and must not
change when a class or attribute is renamed. Add fields only with defaults.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from handrail.models.messages import Block, Reply
from handrail.store.settings import Effort, Mode
from handrail_tools.changes.changeset import Held
from handrail_tools.changes.diff import FileDiff
from handrail_tools.contract.results import ToolResult


class Event(Struct, frozen=True, tag_field="type", tag=False):
    pass


class SegmentStarted(Event, frozen=True, tag="segment_started"):
    """Fixes the prompt and tools from here on. Thinking from before it is no longer sent."""

    system: str = field(name="system")
    tools: tuple[Block, ...] = field(name="tools")
    drops_attachments: bool = field(name="drops_attachments", default=False)
    attached: int = field(name="attached", default=0)
    """How many of the tools, at the end, come from servers and files, and so may come and go."""


class ToolsChanged(Event, frozen=True, tag="tools_changed"):
    added: dict[str, str] = field(name="added")
    """Each new or changed tool, with its fingerprint."""
    removed: tuple[str, ...] = field(name="removed")


class SpecUsed(Event, frozen=True, tag="spec_used"):
    name: str = field(name="name")
    version: str = field(name="version")
    spec: dict[str, Any] = field(name="spec")


class ModelSet(Event, frozen=True, tag="model_set"):
    model: str = field(name="model")
    effort: Effort | None = field(name="effort")
    is_chosen: bool = field(name="is_chosen")
    """For this conversation, so that it stays when the settings name another."""
    thinker: str = field(name="thinker")
    """The API, its host and whatever else its thinking is good for only there."""


class Instructed(Event, frozen=True, tag="instructed"):
    """An instructions file, or the list of skills. No text means that it has gone."""

    name: str = field(name="name")
    text: str = field(name="text")


class Compacted(Event, frozen=True, tag="compacted"):
    """For the model, the summary stands for all but the last `kept` messages."""

    summary: str = field(name="summary")
    kept: int = field(name="kept")
    request: str = field(name="request")
    """The user's latest message, unless that is among those kept."""
    tokens: int = field(name="tokens")
    """How many it stands for."""

    def saying(self, summary: str) -> Compacted:
        return msgspec.structs.replace(self, summary=summary)


class SummaryEdited(Event, frozen=True, tag="summary_edited"):
    summary: str = field(name="summary")


class Step(Struct, frozen=True):
    text: str = field(name="text")
    status: str = field(name="status")
    """todo, doing or done."""

    def __str__(self) -> str:
        return f"- ({self.status}) {self.text}"


class PlanSet(Event, frozen=True, tag="plan_set"):
    steps: tuple[Step, ...] = field(name="steps")


class Spent(Event, frozen=True, tag="spent"):
    """A request that was paid for and is not in the history: a summary's, or one that broke."""

    reply: Reply = field(name="reply")


class Delegated(Event, frozen=True, tag="delegated"):
    """An event of the sub-agent that this call started."""

    call_id: str = field(name="call_id")
    event: LoggedEvent = field(name="event")


class ModeSet(Event, frozen=True, tag="mode_set"):
    mode: Mode = field(name="mode")


class UserMessage(Event, frozen=True, tag="user_message"):
    text: str = field(name="text")
    attached: tuple[ToolResult, ...] = field(name="attached", default=())
    """The resources and prompts that it names, each with that name as its summary."""


class Nudge(Event, frozen=True, tag="nudge"):
    """Handrail's own words to the model."""

    text: str = field(name="text")


class Notice(Event, frozen=True, tag="notice"):
    """Handrail's own words to the user."""

    text: str = field(name="text")


class ReplyReceived(Event, frozen=True, tag="reply_received"):
    reply: Reply = field(name="reply")


class CallRequested(Event, frozen=True, tag="call_requested"):
    call_id: str = field(name="call_id")
    name: str = field(name="name")
    input: dict[str, Any] = field(name="input")
    redacted: bool = field(name="redacted", default=False)
    """A secret was taken out of the input, which so is not what the model meant."""


Decider = Literal["mode", "rule", "user", "program", "retry", "nobody"]


class CallDecided(Event, frozen=True, tag="call_decided"):
    call_id: str = field(name="call_id")
    allowed: bool = field(name="allowed")
    by: Decider = field(name="by")
    note: str = field(name="note", default="")
    host: str = field(name="host", default="")


class CallStarted(Event, frozen=True, tag="call_started"):
    """From here on, the call may have had an effect."""

    call_id: str = field(name="call_id")
    changes: str = field(name="changes", default="")
    """The stored ChangeSet that is about to land, if that is the effect."""
    safe_to_retry: bool = field(name="safe_to_retry", default=False)
    snapshot: Held | None = field(name="snapshot", default=None)
    """The project as it was, if the call runs for real."""
    time: float = field(name="time", default=0)
    """Given with `changes`."""
    transaction: str = field(name="transaction", default="")
    """The stored ChangeSet that is applied as one unit, of which `changes` is this call's part."""


Outcome = Literal["done", "denied", "stopped", "unknown"]


class FileEffect(Struct, frozen=True):
    """What a call did to files, or would have done, shortened for the screen."""

    headline: str = field(name="headline")
    diffs: tuple[FileDiff, ...] = field(name="diffs")
    rows: int = field(name="rows")
    """How many diffs there were before shortening."""
    observed: bool = field(name="observed", default=False)
    """It comes from snapshots, which cannot tell who made a change."""


class CallFinished(Event, frozen=True, tag="call_finished"):
    call_id: str = field(name="call_id")
    outcome: Outcome = field(name="outcome")
    result: ToolResult = field(name="result")
    effect: FileEffect | None = field(name="effect", default=None)
    landed: str = field(name="landed", default="")
    """The stored ChangeSet, if it is in the project."""
    time: float = field(name="time", default=0)


class CallSalvaged(Event, frozen=True, tag="call_salvaged"):
    """What a call that ran for real changed, found later because of a kill or a full disk."""

    call_id: str = field(name="call_id")
    changes: str = field(name="changes")
    effect: FileEffect | None = field(name="effect", default=None)
    time: float = field(name="time", default=0)


class CallsSuspended(Event, frozen=True, tag="calls_suspended"):
    """These calls, and those after them, stay open until a program decides."""

    call_ids: tuple[str, ...] = field(name="call_ids")
    title: str = field(name="title")
    warnings: tuple[str, ...] = field(name="warnings")
    diff: str = field(name="diff")
    changes: str = field(name="changes", default="")
    """The stored ChangeSet that they propose, if any."""
    result: ToolResult | None = field(name="result", default=None)
    """The rehearsal that proposed it, which is not run again."""
    terms: str = field(name="terms", default="")
    """Names the spec and tools as they were, since an approval is not for any that replace them."""
    host: str = field(name="host", default="")
    options: tuple[str, ...] | None = field(name="options", default=None)
    """Set if the title is the model's own question."""


class Undone(Event, frozen=True, tag="undone"):
    call_ids: tuple[str, ...] = field(name="call_ids")
    changes: str = field(name="changes")
    """The stored ChangeSet that the undo landed, which is what a redo takes back."""
    headline: str = field(name="headline")
    files: str = field(name="files")
    rewind: int | None = field(name="rewind", default=None)
    """The conversation went back to just before this one of the user's messages."""
    partly: tuple[str, ...] = field(name="partly", default=())
    """Calls that the user chose to undo only some of."""
    blocked: tuple[str, ...] = field(name="blocked", default=())
    """Calls that later work kept from being wholly undone."""
    time: float = field(name="time", default=0)
    is_recovery: bool = field(name="is_recovery", default=False)
    """Recovery reverted an interrupted change; the user did not ask for this undo."""


class Recovered(Event, frozen=True, tag="recovered"):
    """The report on an interrupted change. An `Undone` follows if any file was reverted."""

    text: str = field(name="text")


class Redone(Event, frozen=True, tag="redone"):
    """The latest undo was reversed. So was its rewind, unless a turn has been taken since."""

    headline: str = field(name="headline")
    files: str = field(name="files")


class Undoing(Event, frozen=True, tag="undoing"):
    """It is about to land, so that a crash cannot leave it done but with no way to redo it."""

    outcome: Undone | Redone = field(name="outcome")
    changes: str = field(name="changes")
    mark: int = field(name="mark")
    """In the project's list of landings."""


CRASHED = "Handrail closed during this turn."


class TurnEnded(Event, frozen=True, tag="turn_ended"):
    outcome: Literal["completed", "stopped", "failed", "suspended", "paused"] = field(
        name="outcome"
    )
    message: str = field(name="message", default="")
    needs_key: bool = field(name="needs_key", default=False)
    usage_limited: bool = field(name="usage_limited", default=False)


LoggedEvent = (
    SegmentStarted
    | ToolsChanged
    | SpecUsed
    | ModelSet
    | Instructed
    | Compacted
    | SummaryEdited
    | PlanSet
    | Spent
    | Delegated
    | ModeSet
    | UserMessage
    | Nudge
    | Notice
    | ReplyReceived
    | CallRequested
    | CallDecided
    | CallStarted
    | CallSalvaged
    | CallFinished
    | CallsSuspended
    | Recovered
    | Undoing
    | Undone
    | Redone
    | TurnEnded
)
BETWEEN_TURNS = TurnEnded | CallSalvaged | Recovered | Undoing | Undone | Redone | SummaryEdited


# The rest show progress, and are not logged.


ProgressKind = Literal["text", "thinking", "call"]


class Compacting(Event, frozen=True, tag="compacting"):
    pass


class ReplyProgress(Event, frozen=True, tag="reply_progress"):
    """More text or thinking, or the name of a call that is being written."""

    kind: ProgressKind = field(name="kind")
    text: str = field(name="text")


class Retrying(Event, frozen=True, tag="retrying"):
    """The request failed. What was streamed of its reply is void."""

    cause: str = field(name="cause")
    seconds: float = field(name="seconds")
    attempt: int = field(name="attempt")


class CallWaiting(Event, frozen=True, tag="call_waiting"):
    """The user is being asked about the call."""

    call_id: str = field(name="call_id")


class CallResumed(Event, frozen=True, tag="call_resumed"):
    """The user has answered a form, and the call goes on."""

    call_id: str = field(name="call_id")


class CallProgress(Event, frozen=True, tag="call_progress"):
    """What is taking time before the call has output, or an empty string once that is over."""

    call_id: str = field(name="call_id")
    doing: str = field(name="doing")


class CallOutput(Event, frozen=True, tag="call_output"):
    call_id: str = field(name="call_id")
    latest: str = field(name="latest")
    """The end of the output so far."""


def unwrapped(event: Event) -> Event:
    """For a view that takes a sub-agent's calls as the conversation's own."""
    is_call = isinstance(event, Delegated) and hasattr(event.event, "call_id")
    return event.event if isinstance(event, Delegated) and is_call else event
