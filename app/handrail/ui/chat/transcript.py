"""The chat pane's view of a log. It has no Qt in it, so a long one is built off the UI thread."""

import time

import msgspec

from handrail.agent import events
from handrail.agent.changelog import ChangeLog
from handrail.agent.meter import Meter, describe_spending
from handrail.agent.wording import STOP_WAITS, one_line
from handrail.models.messages import Reply
from handrail.ui.blocks.specs import Row
from handrail.ui.chat import rows
from handrail.ui.chat.call_rows import READS, CallRow, ReadsRow
from handrail_tools.contract.results import ToolResult

_KINDS: dict[str, type[rows.TextRow]] = {"text": rows.ReplyRow, "thinking": rows.ThinkingRow}


class Transcript:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.messages = 0
        """How many the user has sent."""
        self.changes = ChangeLog()
        self.meter = Meter()
        self.plan: tuple[events.Step, ...] = ()
        self.accepted = 0
        """How many things that the user typed have been acted on, /compact included."""
        self.has_plan_to_approve = False
        self.models: list[str] = []
        self._is_planning = self._was_asked = self._summed_up = False
        self._way_on: tuple[bool, rows.FailureRow | None, tuple[str, ...]] = False, None, ()
        self.started_job = False
        """Whether a background command has started since this was last cleared."""
        self._landed: dict[str, CallRow] = {}
        self._undo_rows: list[rows.UndoRow] = []
        self._cut_rows: list[tuple[int, list[Row]]] = []
        self._activity = "Working…"
        self._retry_at = 0.0
        self._calls: dict[str, CallRow] = {}
        self._streamed: list[rows.TextRow] = []
        self._failure: rows.FailureRow | None = None

    @property
    def can_retry(self) -> bool:
        return self._failure is not None and bool(self._failure.buttons)

    def activity(self) -> str:
        """What a running turn is doing."""
        if (wait := self._retry_at - time.monotonic()) > 0:
            return f"Trying again in {wait + 0.5:.0f} s. {self._activity}"
        return "Trying again…" if self._retry_at else self._activity

    def apply(self, event: events.Event) -> None:
        activity = self._activity, self._retry_at
        self._activity, self._retry_at = "Working…", 0
        self.changes.apply(event)
        self.meter.apply(event)
        match event:
            case events.Delegated(task, events.CallRequested() as request):
                self._add_delegated(task, request)
            case events.Delegated(_, inner):
                if call := self._calls.get(getattr(inner, "call_id", "")):
                    self._update(call, inner)
            case events.Compacting():
                self._activity = "Summing up the conversation…"
                self._summed_up = True
            case events.Spent():
                self._activity, self._retry_at = activity
            case events.Compacted():
                self._settle([])
                self.rows.append(rows.SummaryRow(event))
                self.accepted += 1
                self._mark_summary()
            case events.SummaryEdited(text) if summary := self._mark_summary():
                self._cut_rows.clear()
                summary.rewrite(text)
            case events.PlanSet(steps):
                self.plan = steps
            case events.ModelSet(model):
                if self.models and self.models[-1] != model:
                    self.rows.append(rows.NoticeRow(f"Now using {one_line(model)}."))
                self.models.append(model)
            case events.Instructed(name, text) if text:
                self.rows.append(rows.AttachedRow("file", "Following", name, ToolResult(text)))
            case events.ReplyProgress("call", name):
                self._activity = f"Preparing {one_line(name, 64)}…"
            case events.ReplyProgress(kind, text):
                self._activity = "Thinking…" if kind == "thinking" else "Writing…"
                self._stream(_KINDS[kind], text)
            case events.ReplyReceived(reply):
                self._settle(_rows_of(reply))
                self._was_asked = True
            case events.Retrying():
                self._settle([])
                self._activity = one_line(event.cause, 200)
                self._retry_at = time.monotonic() + event.seconds
            case events.ModeSet(mode):
                self._way_on = (
                    self.has_plan_to_approve,
                    self._failure,
                    self._failure.buttons if self._failure else (),
                )
                self._is_planning, self.has_plan_to_approve = mode == "plan", False
                self._cut_rows.clear()
                self._close_failure()
            case events.Undone() | events.Redone():
                self._take_back(event)
                self._mark_summary()
                self.has_plan_to_approve = False
            case events.UserMessage(text):
                self.rows.append(message := rows.UserRow(text))
                message.turn = self.messages
                for part in event.attached:
                    verb = "Prompt" if part.summary.startswith("/") else "Attached"
                    verb = "Not attached" if part.is_error else verb
                    icon = "command" if verb == "Prompt" else "clip"
                    self.rows.append(rows.AttachedRow(icon, verb, part.summary[1:], part))
                self._was_asked = True
                self.accepted += 1
                self.messages += 1
            case events.SegmentStarted():
                self._settle([])
            case events.Notice(text) | events.Recovered(text):
                self._settle([])
                self.rows.append(rows.NoticeRow(text))
            case events.TurnEnded():
                self._end(event)
            case events.CallRequested():
                self._add_call(event)
            case events.CallSalvaged(call_id, changes, effect):
                if (call := self._landed.get(call_id)) and call.finished:
                    call.finish(
                        msgspec.structs.replace(call.finished, landed=changes, effect=effect)
                    )
                    call.changed()
            case _ if call := self._calls.get(getattr(event, "call_id", "")):
                self._update(call, event)

    def _add_call(self, request: events.CallRequested) -> None:
        last = self.rows[-1] if self.rows else None
        call = CallRow(request, follows_call=isinstance(last, CallRow | ReadsRow))
        self._calls[request.call_id] = call
        is_read = request.name in READS
        if is_read and isinstance(last, CallRow) and last.request.name in READS and not last.task:
            self.rows[-1] = last = ReadsRow(last)
        if is_read and isinstance(last, ReadsRow) and not last.is_full:
            last.add(call)
        else:
            self.rows.append(call)

    def _add_delegated(self, task: str, request: events.CallRequested) -> None:
        self._calls[request.call_id] = call = CallRow(request, follows_call=True)
        call.task = task
        for index in range(len(self.rows), 0, -1):
            earlier = self.rows[index - 1]
            if isinstance(earlier, CallRow) and task in (
                earlier.task,
                earlier.request.call_id,
            ):
                self.rows.insert(index, call)
                return

    def _mark_summary(self) -> rows.SummaryRow | None:
        """Only the latest is what the model works from."""
        summaries = [row for row in self.rows if isinstance(row, rows.SummaryRow)]
        for summary in summaries:
            summary.can_edit = summary is summaries[-1]
            summary.changed()
        return summaries[-1] if summaries else None

    def _update(self, call: CallRow, event: events.Event) -> None:
        call.changed()
        match event:
            case events.CallWaiting():
                call.state = "waiting for you"
            case events.CallDecided(by="user"):
                call.note = event.note
            case events.CallStarted() | events.CallResumed():
                call.state = "running"
            case events.CallProgress():
                call.doing = event.doing
                if event.doing == STOP_WAITS:
                    call.state = "finishing"
            case events.CallOutput():
                call.output = event.latest
            case events.CallFinished():
                call.finish(event)
                del self._calls[event.call_id]
                if event.landed or event.call_id in self.changes.watched:
                    self._landed[event.call_id] = call
                if call.request.input.get("background") and event.outcome != "denied":
                    self.started_job = True
        if any(call.state == "waiting for you" for call in self._calls.values()):
            self._activity = "Waiting for you"
        elif any(call.state == "finishing" for call in self._calls.values()):
            self._activity = "Stopping once a call that cannot be interrupted has finished…"

    def _close_failure(self) -> None:
        if self._failure is not None:
            self._failure.buttons = ()
            self._failure.changed()

    def _take_back(self, event: events.Undone | events.Redone) -> None:
        if isinstance(event, events.Redone):
            self._undo_rows.pop().can_redo = False
            if self._cut_rows:
                start, cut = self._cut_rows.pop()
                self.rows[start:] = cut
            self.rows.append(rows.UndoRow("Redone", event.headline))
        else:
            start = len(self.rows)
            if event.rewind is not None:
                self._close_failure()
                turns = [getattr(row, "turn", None) for row in self.rows]
                start = turns.index(event.rewind) if event.rewind in turns else start
            self._cut_rows.append((start, self.rows[start:]))
            verb = "Undone" if event.rewind is None else "Went back to here"
            verb = "Rolled back" if event.is_recovery else verb
            self._undo_rows.append(rows.UndoRow(verb, event.headline))
            self.rows[start:] = [self._undo_rows[-1]]
        for row in self.rows:
            if isinstance(row, rows.UndoRow):
                row.can_redo = row in self._undo_rows[-1:]
                row.changed()
        for landing in self.changes.landings():
            if (call := self._landed.get(landing.call_id)) and call.undo_label != landing.label:
                call.undo_label = landing.label
                call.changed()

    def _stream(self, kind: type[rows.TextRow], text: str) -> None:
        if not self._streamed or type(self._streamed[-1]) is not kind:
            self._streamed.append(kind(""))
            self.rows.append(self._streamed[-1])
        self._streamed[-1].text += text
        self._streamed[-1].changed()

    def _settle(self, final: list[rows.TextRow]) -> None:
        """Put what was logged in place of what was streamed, keeping the rows that agree."""
        streamed = {(type(row), row.text): row for row in self._streamed}
        start = len(self.rows) - len(self._streamed)
        self.rows[start:] = [streamed.pop((type(row), row.text), row) for row in final]
        self._streamed = []

    def _end(self, ending: events.TurnEnded) -> None:
        self._settle([])
        for call in self._calls.values():
            cut_short = "will run again" if ending.message == events.CRASHED else "outcome unknown"
            call.state = "undecided" if ending.outcome == "suspended" else cut_short
            call.changed()
        was_asked, self._was_asked = self._was_asked or not self._summed_up, False
        self._summed_up = False
        self.has_plan_to_approve = self._is_planning and ending.outcome == "completed"
        if not was_asked:  # It only summed up, so what was on offer before still is.
            self.has_plan_to_approve, failure, buttons = self._way_on
            if failure is not None:
                failure.buttons = buttons
                failure.changed()
        if (spent := self.meter.last_turn).usage.prompt_tokens:
            self.rows.append(rows.SpendingRow(describe_spending(spent)))
        if ending.outcome == "paused":
            self._failure = rows.FailureRow(f"Paused. {ending.message}")
            self._failure.buttons, self._failure.tone = (rows.CONTINUE,), "warning"
            self.rows.append(self._failure)
        elif ending.outcome == "stopped":
            self.rows.append(rows.NoticeRow("Stopped."))
        elif ending.outcome == "failed" and not was_asked:
            self.rows.append(rows.FailureRow(ending.message))
        elif ending.outcome == "failed":
            self._failure = rows.FailureRow(ending.message)
            self._failure.buttons = (rows.CHANGE_KEY,) * ending.needs_key + (rows.RETRY,)
            self.rows.append(self._failure)


def _rows_of(reply: Reply) -> list[rows.TextRow]:
    return [
        _KINDS[kind](block[kind])
        for block in reply.blocks
        if (kind := block["type"]) in _KINDS and block.get(kind)
    ]
