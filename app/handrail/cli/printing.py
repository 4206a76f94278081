"""Events on the terminal."""

import json
import sys
import time
from typing import TextIO

from handrail.agent import events
from handrail.agent.log import encode
from handrail.agent.meter import Meter, describe_spending
from handrail.agent.wording import (
    STOP_WAITS,
    as_displayed,
    call_status,
    call_title,
    one_line,
    visible,
)

_OUTPUT_LINES = 12
_COMMANDS = ("bash", "docker_run")
_PROGRESS_SECONDS = 2


class JsonPrinter:
    """One event a line, after a first line that names the conversation."""

    def __init__(self, conversation_id: str, out: TextIO) -> None:
        self._out = out.buffer
        self._heading = json.dumps({"type": "conversation", "id": conversation_id}) + "\n"

    def show(self, event: events.Event) -> None:
        self._out.write(self._heading.encode() + encode(event) + b"\n")
        self._out.flush()
        self._heading = ""


class TextPrinter:
    """The model's words go to stdout, and everything else to stderr."""

    def __init__(self, conversation_id: str, out: TextIO) -> None:
        self._out = out
        self._conversation_id = conversation_id
        self._calls: dict[str, events.CallRequested] = {}
        self._meter = Meter()
        self._in_line = self._is_planning = False
        self._quiet_until = 0.0

    def show(self, event: events.Event) -> None:
        self._meter.apply(event)
        match event := events.unwrapped(event):
            case events.ModeSet(mode):
                self._is_planning = mode == "plan"
            case events.Compacting():
                self._note("Summing up the conversation…")
            case events.Compacted():
                self._note(f"Summed up. To read it: handrail log {self._conversation_id}")
            case events.PlanSet(steps):
                self._note("\n".join(f"  {one_line(str(step))}" for step in steps))
            case events.ReplyProgress("text", text):
                print(visible(text.replace("\r", "")), end="", file=self._out, flush=True)
                self._in_line = not text.endswith("\n")
            case events.ReplyReceived():
                self._end_line()
            case events.CallRequested():
                self._calls[event.call_id] = event
            case events.CallStarted(call_id, "") if self._calls[call_id].name in _COMMANDS:
                self._note(f"$ {call_title(self._calls[call_id])[1]}")
            case events.CallFinished(call_id) if call_id in self._calls:
                self._show_result(self._calls.pop(call_id), event)
            case events.CallProgress(_, doing) if doing and (
                doing == STOP_WAITS or time.monotonic() > self._quiet_until
            ):
                self._quiet_until = time.monotonic() + _PROGRESS_SECONDS
                self._note(f"  {one_line(doing)}")
            case events.Retrying():
                self._note(f"{visible(event.cause)} Trying again in {max(event.seconds, 1):.0f} s.")
            case events.Undone(is_recovery=True):
                self._note("To reverse that: handrail redo")
            case events.Notice() | events.Recovered():
                self._note(visible(event.text))
            case events.TurnEnded():
                self._end(event)

    def _end(self, ending: events.TurnEnded) -> None:
        going_on = f"handrail run --resume {self._conversation_id}"
        if (spent := self._meter.last_turn).usage.prompt_tokens:
            self._note(f"[{describe_spending(spent)}]")
        match ending.outcome:
            case "failed":
                hint = " handrail doctor says which key is in use." if ending.needs_key else ""
                self._note(f"handrail: {visible(ending.message)}{hint}")
            case "stopped" | "paused":
                why = f"{ending.outcome.capitalize()}. {visible(ending.message)}".strip()
                self._note(f"{why} To go on: {going_on} PROMPT")
            case "completed" if self._is_planning:
                self._note(f"To approve the plan: {going_on} --mode ask 'Go ahead'")

    def _show_result(self, call: events.CallRequested, finished: events.CallFinished) -> None:
        result = finished.result
        ran = call.name in _COMMANDS and finished.outcome == "done"
        if ran:
            lines = as_displayed(result.text).split("\n")
            shown = ["…", *lines[-_OUTPUT_LINES:]] if len(lines) > _OUTPUT_LINES else lines
            self._note("\n".join(f"  {line[:500]}" for line in shown))
            return
        self._note(f"· {' '.join(call_title(call))}  ({call_status(finished)})")
        if result.is_error and finished.outcome != "stopped":
            self._note("  " + one_line(result.text.partition("\n")[0]))

    def _note(self, text: str) -> None:
        self._end_line()
        print(text, file=sys.stderr, flush=True)

    def _end_line(self) -> None:
        if self._in_line:
            print(file=self._out, flush=True)
            self._in_line = False
