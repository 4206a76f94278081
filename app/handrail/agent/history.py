"""The model's view of a log."""

import copy
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from handrail.agent import blocks, events
from handrail.models.messages import Block, Message, Reply
from handrail.store.settings import Mode
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.words import listed
from handrail_tools.files.seen import merge_seen

_PLAN_ON = (
    "Plan mode is on. You can read, search and rehearse commands, but no change will land. "
    "Investigate, then end your reply with your plan, for the user to approve."
)
_PLAN_OFF = "Plan mode is off. Your changes can land again."
_REWOUND = "The user went back to this point. Files may differ from what you last saw."
_SUMMED_UP = (
    "This summary stands for the earlier conversation. Read files again before you rely on them."
)
_NAMED_TOOLS = 40
_SAID = events.UserMessage | events.Nudge | events.ModeSet | events.ToolsChanged | events.Instructed


def fingerprint(definition: Block) -> str:
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:8]


def suspended_after(
    suspended: events.CallsSuspended | None, event: events.Event
) -> events.CallsSuspended | None:
    if isinstance(event, events.CallDecided | events.CallFinished):
        return None if suspended and event.call_id in suspended.call_ids else suspended
    return event if isinstance(event, events.CallsSuspended) else suspended


@dataclass
class Told:
    """What the model has been told. `messages` is only appended to, and the rest only replaced."""

    messages: list[Message] = field(default_factory=list)
    seen: dict[str, str] = field(default_factory=dict)
    mode: Mode | None = None
    tools: dict[str, str] = field(default_factory=dict)
    """The attached ones, with their fingerprints."""
    notes: dict[str, str] = field(default_factory=dict)
    requests: tuple[str, ...] = ()
    """The user's latest message that started a turn, and those that steered it."""
    plan: tuple[events.Step, ...] = ()
    summary: events.Compacted | None = None
    """If there is one, it is the first message."""
    summary_number: int = 0
    measured: tuple[int, int] | None = None
    """How many messages the endpoint has counted, and the tokens that it found."""
    has_attachments: bool = False
    segment: events.SegmentStarted | None = None
    thinker: str = ""


class History:
    """Signatures and the cache need the messages only to grow. Any other change drops thinking."""

    def __init__(self, call_ids: set[str] | None = None) -> None:
        self.told = Told()
        self.chosen_mode: Mode | None = None
        self.model: events.ModelSet | None = None
        self.window = 0
        self.spec: events.SpecUsed | None = None
        self.in_turn = False
        self.call_ids = set() if call_ids is None else call_ids
        self.started: set[str] = set()
        self.retryable: set[str] = set()
        self.suspended: events.CallsSuspended | None = None
        self.seen_before_reply = self.told.seen
        self.requests: dict[str, events.CallRequested] = {}
        self.malformed: dict[str, str] = {}
        self.rejected = False
        """These four are of the latest reply."""
        self._summaries: list[str] = []
        """As the user last edited each, which going back does not undo."""
        self._has_request = False
        self._marks: list[tuple[Told, int]] = []
        self._before_undos: list[tuple[Told, int]] = []
        self._results: dict[str, Block | None] = {}
        self._waiting: list[events.LoggedEvent] = []
        """What was said while calls were open. Their results must come first."""

    @property
    def open_calls(self) -> list[str]:
        return [call_id for call_id, result in self._results.items() if result is None]

    def apply(self, event: events.LoggedEvent) -> None:
        self.in_turn = not isinstance(event, events.BETWEEN_TURNS)
        self.suspended = suspended_after(self.suspended, event)
        match event:
            case events.CallFinished():
                self._finish(event.call_id, event.result)
            case events.CallStarted():
                self.started.add(event.call_id)
                self.retryable.discard(event.call_id)
                self.retryable.update([event.call_id] * event.safe_to_retry)
            case events.CallRequested():
                self.requests[event.call_id] = event
            case events.CallDecided():
                self.rejected |= not event.allowed and event.by in ("user", "program")
            case events.CallsSuspended():
                self.started.difference_update(event.call_ids)
            case events.ReplyReceived(reply):
                self._take_reply(reply)
            case events.SpecUsed():
                self.spec = event
            case events.PlanSet(steps):
                self.told.plan = steps
            case events.ModelSet():
                self.model, self.window, self.told.measured = event, 0, None
                self._adapt(self.told.segment, event.thinker)
            case events.SegmentStarted():
                self._adapt(event, self.told.thinker)
            case events.Compacted():
                self._compact(event)
            case events.SummaryEdited(text) if self.told.summary is not None:
                self._before_undos.clear()
                self._summaries[self.told.summary_number] = text
                self._follow_edit()
            case events.TurnEnded():
                self._has_request = False
            case events.Undone() | events.Redone():
                self._take_back(event)
            case _ if isinstance(event, _SAID):
                self._waiting.append(event) if self._results else self._tell(event)

    def _tell(self, event: events.LoggedEvent) -> None:
        told = self.told
        match event:
            case events.UserMessage(text, attached):
                self._marks.append(self._mark())
                prompts = (each.text for each in attached if each.summary[:1] == "/")
                told.requests = (*told.requests * self._has_request, text, *prompts)
                self._has_request = True
                for attachment in attached:
                    told.seen = merge_seen(told.seen, attachment.seen)
                told.has_attachments |= any(each.attachments for each in attached)
                self._say(text, *(block for each in attached for block in blocks.mentioned(each)))
            case events.Nudge(text):
                self._note(text)
            case events.ModeSet(mode):
                if (mode == "plan") != (told.mode == "plan"):
                    self._note(_PLAN_ON if mode == "plan" else _PLAN_OFF)
                told.mode = self.chosen_mode = mode
                self._before_undos.clear()
            case events.Instructed(name, text):
                others = {other: said for other, said in told.notes.items() if other != name}
                self._say(_instructions(name, text, again=bool(told.notes.get(name))))
                told.notes = others | {name: text} if text else others
            case events.ToolsChanged(added, removed):
                told.tools = {n: mark for n, mark in told.tools.items() if n not in removed} | added
                news = {
                    "These tools are new or changed. Look them up with find_tools": [*added],
                    "These tools are gone for now": [*removed],
                }
                self._note(
                    " ".join(f"{k}: {listed(v, _NAMED_TOOLS)}." for k, v in news.items() if v)
                )

    def _take_reply(self, reply: Reply) -> None:
        told, self.window = self.told, reply.window or self.window
        if reply.blocks:
            told.messages.append({"role": "assistant", "content": reply.blocks})
            self._results = {b["id"]: None for b in reply.blocks if b["type"] == "tool_use"}
            self.call_ids.update(self._results)
            self.seen_before_reply = told.seen
            self.requests, self.malformed, self.rejected = {}, reply.malformed, False
        if tokens := reply.usage.prompt_tokens:
            told.measured = (
                len(told.messages),
                tokens + reply.usage.output_tokens * bool(reply.blocks),
            )

    def _finish(self, call_id: str, result: ToolResult) -> None:
        told = self.told
        told.seen = merge_seen(told.seen, result.seen) if result.seen else told.seen
        told.has_attachments |= bool(result.attachments)
        self.started.discard(call_id)
        self.retryable.discard(call_id)
        self._results[call_id] = blocks.result_block(call_id, result)
        if all(self._results.values()):
            told.messages.append({"role": "user", "content": list(self._results.values())})
            waiting, self._results, self._waiting = self._waiting, {}, []
            for event in waiting:
                self._tell(event)

    def _adapt(self, segment: events.SegmentStarted | None, thinker: str) -> None:
        """Make what was told fit this prompt and this model."""
        told = self.told
        # Before models were logged, all thinking was Anthropic's.
        same = thinker == told.thinker or (not told.thinker and thinker.startswith("anthropic"))
        if segment is not told.segment or not same:
            told.messages, told.measured = blocks.without_thinking(told.messages), None
        if segment is not told.segment and segment is not None:
            told.tools = _listed_tools(segment)
            if segment.drops_attachments:
                told.messages, told.has_attachments = (
                    blocks.without_attachments(told.messages),
                    False,
                )
        told.segment, told.thinker = segment, thinker

    def _compact(self, summary: events.Compacted) -> None:
        told = self.told
        self._sum_up(summary, told.messages[len(told.messages) - summary.kept :])
        told.has_attachments &= bool(summary.kept)
        told.summary_number = len(self._summaries)
        self._summaries.append(summary.summary)
        # The loop tells these again.
        told.notes, told.tools = dict.fromkeys(told.notes, ""), _listed_tools(told.segment)

    def _follow_edit(self) -> None:
        told = self.told
        if told.summary and told.summary.summary != (text := self._summaries[told.summary_number]):
            self._sum_up(told.summary.saying(text), told.messages[1:])

    def _sum_up(self, summary: events.Compacted, kept: Sequence[Message]) -> None:
        told = self.told
        parts = [f"[Handrail: {_SUMMED_UP}]", summary.summary]
        if told.mode == "plan":
            parts += [f"[Handrail: {_PLAN_ON}]"]
        if told.plan:
            parts += ["[Handrail: Your checklist.]", "\n".join(map(str, told.plan))]
        if summary.request:
            parts += ["[Handrail: The user's latest message, as they wrote it.]", summary.request]
        first = {"role": "user", "content": [blocks.text_block("\n\n".join(parts))]}
        told.messages = [first, *blocks.without_thinking(kept)]
        told.summary, told.measured = summary, None

    def _take_back(self, event: events.Undone | events.Redone) -> None:
        if isinstance(event, events.Redone):
            if self._before_undos:
                self._restore(self._before_undos.pop())
            if event.files:
                self._note(f"The user redid changes that they had undone: {event.files}")
            return
        self._before_undos.append(self._mark())
        if event.rewind is not None:
            self._restore(self._marks[event.rewind])
            self._note(_REWOUND)
        elif event.files and not event.is_recovery:  # The call's own result reports a recovery.
            self._note(
                f"The user undid earlier changes. The undo did this: {event.files}. "
                "Read those files again before you rely on them."
            )

    def _mark(self) -> tuple[Told, int]:
        return copy.copy(self.told), len(self.told.messages)

    def _restore(self, mark: tuple[Told, int]) -> None:
        """Cutting the end off leaves every signature before it good."""
        now, self.told = self.told, copy.copy(mark[0])
        self.told.messages = self.told.messages[: mark[1]]
        self._adapt(now.segment, now.thinker)
        self._follow_edit()

    def _note(self, text: str) -> None:
        self._say(f"[Handrail: {text}]")

    def _say(self, text: str, *more: Block) -> None:
        self.told.messages.append({"role": "user", "content": [blocks.text_block(text), *more]})


def _listed_tools(segment: events.SegmentStarted | None) -> dict[str, str]:
    attached = segment.tools[-segment.attached :] if segment and segment.attached else ()
    return {definition["name"]: fingerprint(definition) for definition in attached}


def _instructions(name: str, text: str, *, again: bool) -> str:
    if not text:
        return f"[Handrail: What you were told from {name} no longer holds.]"
    what = f"Follow these instructions, from {name}. A folder's own count for more within it."
    if name == "skills":
        what = "These are skills. Before you do what one is for, read its file and follow it."
    return f"[Handrail: {what}{' They replace the earlier ones.' * again}]\n{text}"
