"""A log as text, with nothing left out that a person would want to follow."""

import json
import textwrap

from handrail.agent import events
from handrail.agent.blocks import text_in
from handrail.agent.wording import visible

_DECIDERS: dict[events.Decider, str] = {
    "mode": "by the mode",
    "rule": "by the rule",
    "user": "by the user",
    "program": "by the program",
    "retry": "again after a crash",
    "nobody": "for want of anyone to ask",
}


def describe_decision(allowed: bool, by: events.Decider, note: str) -> str:
    said = f" {note}" if by == "rule" else f": {note}" * bool(note)
    return f"{'allowed' if allowed else 'denied'} {_DECIDERS[by]}{said}"


def narrate(event: events.Event) -> str:
    """Safe to print, and empty for an event that is not worth telling."""
    speaker, text = told(event)
    return textwrap.indent(visible(f"[{speaker}] {text}"), "    ").strip() if text else ""


def told(event: events.Event) -> tuple[str, str]:
    match event:
        case events.UserMessage(text):
            return "user", text
        case events.ReplyReceived(reply):
            return "model", text_in(reply.blocks)
        case events.CallRequested(_, name, given):
            return "call", f"{name} {json.dumps(given, ensure_ascii=False)}"
        case events.CallDecided(_, allowed, by, note) if by != "mode" or not allowed:
            return "decision", describe_decision(allowed, by, note)
        case events.CallFinished():
            return "result", event.result.text.replace("\r\n", "\n") or "(no output)"
        case events.CallsSuspended():
            return "pending", event.title
        case events.Recovered(text):
            return "recovery", text
        case events.Undone():
            return "undo", event.headline or "Went back"
        case events.Redone():
            return "redo", event.headline or "Went forward"
        case events.Compacted(summary) | events.SummaryEdited(summary):
            return "summary", summary
        case events.Delegated(_, inner):
            speaker, text = told(inner)
            return f"sub-agent {speaker}", text
        case events.ModelSet(model, effort):
            return "using", f"{model} {effort or ''}"
        case events.Instructed(name):
            return "instructions", name
        case events.SpecUsed():
            return "spec", f"{event.name} {event.version}"
        case events.Notice(text) | events.Nudge(text):
            return "handrail", text
        case events.Retrying():
            return "handrail", f"{event.cause} Trying again."
        case events.TurnEnded(outcome, message):
            return "turn", f"{outcome}. {message}".strip(". ")
    return "", ""
