"""A call on its way through the gate."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from handrail.agent import events
from handrail.agent.approval import SuspendedError
from handrail.agent.log import Log
from handrail.store.database import StoreError
from handrail_tools.changes.changeset import Held
from handrail_tools.changes.review import Review
from handrail_tools.contract.output import RESULT_LIMIT, OutputLog
from handrail_tools.contract.results import ToolResult, failure
from handrail_tools.contract.words import clipped
from handrail_tools.errors import ToolError, explain

_log = logging.getLogger(__name__)
SKIPPED = "Skipped, because the user rejected something earlier in this reply."
_LOGGED_FILES = 200
_LOGGED_DIFF_LINES = 400
_LIVE_OUTPUT_SECONDS = 0.05
_LIVE_OUTPUT_SIZE = 2000


class DeniedError(ToolError):
    pass


class Call:
    def __init__(
        self, request: events.CallRequested, log: Log, output_folder: Path, room: int
    ) -> None:
        """`room` is the most characters that the model's context allows a result."""
        self.room = room
        self.finished: events.CallFinished | None = None
        self.request = request
        self.id = request.call_id
        self.review: Review | None = None
        """What it proposed, or was seen to change."""
        self.landed = ""
        self.snapshot: Held | None = None
        self.once_logged: Callable[[], None] = lambda: None
        self.observed = self.rehearsed = False
        self._log = log
        self._output_folder = output_folder
        self._progress: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._doing = ""
        self.output = self._new_output()

    def report(self, doing: str) -> None:
        """Any thread may call this."""
        if doing != self._doing:
            self._doing = doing
            self._loop.call_soon_threadsafe(self._log.listener, events.CallProgress(self.id, doing))

    def restart_output(self) -> None:
        self.output = self._new_output()

    def finish(self, outcome: events.Outcome, result: ToolResult) -> None:
        self.output.close()
        text = result.text
        if len(text) > RESULT_LIMIT:
            bounded = OutputLog(self.output.spill_file.with_suffix(".all.txt"), self._log.secrets)
            bounded.write(text)
            text = bounded.close()
        if len(text) > self.room:
            text = f"{clipped(text, self.room)}\n[Cut to fit your context. Ask for less at once.]"
        if self._progress is not None:
            self._progress.cancel()
        stored = msgspec.structs.replace(result, text=text, changes=None, missed_secrets=())
        effect = effect_of(self.review, observed=self.observed) if self.review else None
        self.finished = events.CallFinished(
            self.id, outcome, stored, effect, self.landed, time.time()
        )
        self._log.record(self.finished)
        self.once_logged()

    def fail(self, error: Exception) -> None:
        if isinstance(error, StoreError | SuspendedError):
            raise error
        if isinstance(error, DeniedError):
            self.finish("denied", failure(str(error), "denied"))
            return
        if not isinstance(error, ToolError | OSError):
            _log.info("%s failed", self.request.name, exc_info=error)
        self.finish("done", failure(explain(error)))

    def finish_stopped(self) -> None:
        so_far = self.output.close()
        if self.id in self._log.history.started:
            text = "The user stopped this call while it was running."
            if self.rehearsed and self.review is not None:
                text = (
                    "The user stopped the turn in place of answering. None of these changes landed."
                )
            elif self.rehearsed:
                text += " None of its changes landed."
            elif self.review is not None:
                text += f" Changed while it ran: {self.review.list_files()}."
            text += f" Its output so far:\n{so_far}" if so_far else ""
            self.finish("stopped", failure(text, "stopped"))

    def _new_output(self) -> OutputLog:
        spill_file = self._output_folder / f"{secrets.token_hex(4)}.txt"
        return OutputLog(spill_file, self._log.secrets, self._schedule_progress)

    def _schedule_progress(self) -> None:
        if self._progress is None:
            self._progress = self._loop.call_later(_LIVE_OUTPUT_SECONDS, self._show_progress)

    def _show_progress(self) -> None:
        self._progress = None
        self._log.listener(events.CallOutput(self.id, self.output.latest(_LIVE_OUTPUT_SIZE)))


def effect_of(review: Review, *, observed: bool) -> events.FileEffect:
    diffs, room = [], _LOGGED_DIFF_LINES
    for item in review.items[:_LOGGED_FILES]:
        diffs.append(item.diff.shortened(0 if item.is_group else max(room, 0)))
        room -= len(diffs[-1].lines)
    return events.FileEffect(review.headline(), tuple(diffs), len(review.items), observed)
