"""What is done to a stored conversation as a whole: titles, forks, exports and deletion."""

import json
import re
import textwrap
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from handrail.agent import events
from handrail.agent.blocks import text_in
from handrail.agent.engine import new_conversation_id
from handrail.agent.finding import forget_text
from handrail.agent.log import encode, owning, read_events
from handrail.agent.narration import told
from handrail.agent.wording import (
    DROPPED,
    call_status,
    spell_out,
    without_colours,
)
from handrail.store.database import Database, StoreError, Summary
from handrail.store.home import Home
from handrail.store.settings import Mode
from handrail_tools import system

_RECALLED = 200
_OPENING = (
    events.SegmentStarted | events.ModelSet | events.ModeSet | events.Instructed | events.Notice
)


@dataclass(frozen=True)
class Fork:
    id: str
    model: events.ModelSet | None
    mode: Mode | None
    """Both as they were for the message at which it was cut."""


def fork(database: Database, conversation: str, before_message: int | None = None) -> Fork:
    """A copy shares the project's files, as any two conversations do."""
    about, new_id = require(database, conversation), new_conversation_id()
    log = [event for _, event in read_events(database, conversation)]
    starts = [at for at, event in enumerate(log) if isinstance(event, events.UserMessage)]
    del log[len(log) if before_message is None else starts[before_message] :]
    model = next((event for event in reversed(log) if isinstance(event, events.ModelSet)), None)
    mode = next((event.mode for event in reversed(log) if isinstance(event, events.ModeSet)), None)
    if before_message is not None:
        while log and isinstance(log[-1], _OPENING):
            log.pop()
        if log and not isinstance(log[-1], events.BETWEEN_TURNS):
            log.append(events.TurnEnded("stopped"))
    if log:
        copy = Summary(new_id, about.project, f"{about.title} (fork)", time.time())
        database.append(copy, 0, list(map(encode, log)))
    return Fork(new_id, model, mode)


def delete(database: Database, home: Home, conversation: str) -> None:
    """With its long results and attachments, unless a fork or a draft still names them."""
    texts = (
        json.loads(data)["text"] for data in database.events_of_type(conversation, "user_message")
    )
    dropped = {Path(file).parent.name for text in texts for file in DROPPED.findall(text)}
    with owning(home, conversation):
        database.delete(conversation)
    forget_text(home, conversation)
    for folder in (
        home.output(conversation),
        *(home.attachments_folder / name for name in dropped),
    ):
        if folder.exists() and not database.mentions(folder.name):
            system.remove_tree(folder)


def recall(database: Database, about: list[Summary]) -> list[str]:
    """The user's latest messages in these conversations, newest first."""
    found = (data for each in about for data in database.events_of_type(each.id, "user_message"))
    return [*dict.fromkeys(json.loads(data)["text"] for data in islice(found, _RECALLED))]


def export(database: Database, conversation: str, *, as_json: bool) -> bytes:
    about, log = require(database, conversation), read_events(database, conversation)
    if as_json:
        facts = {"id": about.id, "title": about.title, "project": about.project.name}
        whole = facts | {"events": [json.loads(encode(event)) for _, event in log]}
        return json.dumps(whole, indent=1).encode()
    parts = _as_markdown(events.unwrapped(event) for _, event in log)
    return "\n\n".join([f"# {about.title}", *filter(None, parts)]).encode() + b"\n"


def require(database: Database, conversation: str) -> Summary:
    if (about := database.conversation(conversation)) is None:
        raise StoreError("This conversation has no messages, or has been deleted.")
    return about


def _as_markdown(log: Iterator[events.Event]) -> Iterator[str]:
    calls = {}
    for event in log:
        match event:
            case events.UserMessage(text):
                yield f"## You\n\n{textwrap.indent(text, '> ', lambda _: True)}\n\n## Handrail"
            case events.ReplyReceived(reply):
                yield text_in(reply.blocks)
            case events.CallRequested():
                calls[event.call_id] = f"{event.name}\n{spell_out(event.input)}".strip()
            case events.CallFinished():
                title = f"{calls.get(event.call_id, '')}\n({call_status(event)})"
                yield _fenced(f"{title}\n{without_colours(event.result.text)}".strip(), "text")
                for diff in event.effect.diffs if event.effect else ():
                    yield _fenced(f"{diff.path}\n{diff.unified()}".strip(), "diff")
            case (
                events.Undone()
                | events.Redone()
                | events.Recovered()
                | events.Notice()
                | events.Compacted()
            ):
                kind, text = told(event)
                yield f"**{kind.capitalize()}:** {text}"
            case events.TurnEnded(outcome, message) if outcome != "completed":
                yield f"**{outcome.capitalize()}.** {message}".strip()


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
