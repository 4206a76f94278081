"""Searching every conversation. Ripgrep reads a plain copy of each, made when it is out of date."""

import contextlib
import os
import re
import subprocess
import threading
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from handrail.agent import events
from handrail.agent.log import read_events
from handrail.agent.narration import told
from handrail.agent.wording import one_line
from handrail.store.database import Database, StoreError, Summary
from handrail.store.home import Home, write_private
from handrail_tools import system

MOST_HITS = 50
_SEARCHED = (
    *(events.UserMessage, events.ReplyReceived, events.CallRequested),
    *(events.CallFinished, events.Compacted, events.SummaryEdited),
)
_FIRST_LINE_ONLY = (
    *("--no-config", "--no-ignore", "--text", "--encoding=none", "--fixed-strings", "--null"),
    *("--ignore-case", "--max-count=1", "--byte-offset", "--max-columns=1", "--with-filename"),
)
_copying = threading.Lock()


@dataclass(frozen=True)
class Hit:
    about: Summary
    excerpt: str


def search(home: Home, query: str, is_wanted: Callable[[], bool]) -> list[Hit]:
    """Every project's conversations that hold the text, newest first. Call it in a thread."""
    try:
        return _search(home, plain, is_wanted) if (plain := _as_read(query)) else []
    except OSError as error:
        raise StoreError(f"Cannot search in {home.texts_folder}: {error.strerror}.") from error


def _search(home: Home, query: str, is_wanted: Callable[[], bool]) -> list[Hit]:
    # On a connection of its own, so that no turn waits for it.
    with _copying, contextlib.closing(Database(home.database_file)) as database:
        folder = home.texts_folder
        copies = {f"{each.id}-{each.updated!r}": each for each in database.conversations(None)}
        folder.mkdir(exist_ok=True)
        present = set(os.listdir(folder))
        for name in present - copies.keys():
            if not name.startswith("tmp"):  # Another process may be writing that.
                (folder / name).unlink(missing_ok=True)
        for name in copies.keys() - present:
            if is_wanted():
                text = _as_read("\n".join(_texts(database, copies[name].id)))
                write_private(folder / name, text.encode(errors="replace"))
        offsets = _offsets(folder, query) if is_wanted() else {}
        pattern = re.compile(re.escape(query), re.IGNORECASE)
        texts = (
            (
                about,
                _text_at(folder / name, offsets[name])
                if name in offsets
                else _as_read(about.title),
            )
            for name, about in copies.items()
        )
        found = ((about, match) for about, text in texts if (match := pattern.search(text)))
        return [Hit(about, _excerpt(match)) for about, match in islice(found, MOST_HITS)]


def forget_text(home: Home, conversation: str) -> None:
    for copy in home.texts_folder.glob(f"{conversation}-*"):
        copy.unlink(missing_ok=True)


def _as_read(text: str) -> str:
    """As somebody would type what they saw on screen."""
    plain = text.replace("**", "").replace("`", "").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return unicodedata.normalize("NFC", plain)


def _texts(database: Database, conversation: str) -> Iterator[str]:
    # One conversation that cannot be read must not hide the others.
    with contextlib.suppress(StoreError):
        for _, stored in read_events(database, conversation):
            if isinstance(event := events.unwrapped(stored), events.CallRequested):
                yield from map(str, (event.name, *event.input.values()))
            elif isinstance(event, _SEARCHED):
                yield told(event)[1]


def _offsets(folder: Path, query: str) -> dict[str, int]:
    """For each file that holds the text, where the first such line starts."""
    printed = subprocess.run(
        [str(system.find_ripgrep()), *_FIRST_LINE_ONLY, "--file=-", "."],
        input=query.encode(errors="replace"),
        cwd=folder,
        capture_output=True,
        **system.NO_CONSOLE,
    ).stdout
    return {name.decode(): int(at) for name, at in re.findall(rb"(?m)^..(.+?)\0(\d+)", printed)}


def _text_at(file: Path, offset: int) -> str:
    with contextlib.suppress(FileNotFoundError), file.open("rb") as copy:
        copy.seek(offset)
        return copy.readline().decode(errors="replace")
    return ""


def _excerpt(match: re.Match[str]) -> str:
    text, start = match.string, max(match.start() - 16, 0)
    before = re.sub(r"^\w+" if start else "^", "", text[start : match.start()])
    words = f"{before}{match[0]}{text[match.end() : match.end() + 80]}"
    return one_line("…" * bool(start) + " ".join(words.split()))
