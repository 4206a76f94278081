"""Seeded projects and conversations."""

import contextlib
import keyword
import random
import shutil

from handrail.agent import events
from handrail.agent.log import ConversationLog
from handrail.models.messages import Reply
from handrail.store.database import Database
from handrail.store.home import Home
from tests.support.helpers import commit_all, write_files

_RANDOM = random.Random(0)
WORDS = [
    *keyword.kwlist,
    *("".join(_RANDOM.choices("etaoinshrdlucmfp", k=_RANDOM.randint(3, 9))) for _ in range(5000)),
]


def words(count):
    return " ".join(_RANDOM.choices(WORDS, k=count))


def code(lines):
    names = iter(_RANDOM.choices(WORDS[50:], k=2 * lines))
    return "".join(f"v_{next(names)} = f_{next(names)}({line})\n" for line in range(lines))


def markdown():
    prose = f"{words(12)} **{words(2)}** `{words(1)}`.\n\n- {words(8)}\n- {words(8)}"
    return f"{prose}\n\n```python\n{code(20)}```\n\n"


def make_projects(scratch, given):
    if given:
        return [shutil.copytree(each, scratch / each.name, symlinks=True) for each in given]
    projects, texts = [], [code(_RANDOM.randint(10, 300)) for _ in range(200)]
    for files in (80, 7_800, 78_000):
        projects.append(root := scratch / f"{files}-files")
        folders = ["/".join(_RANDOM.choices(WORDS[50:90], k=3)) for _ in range(files // 15)]
        names = (f"{_RANDOM.choice(folders)}/{words(1)}_{n}.py" for n in range(files))
        write_files(root, {name: _RANDOM.choice(texts) for name in names})
        commit_all(root)
    return projects


def store_conversation(name, folder, messages):
    (home := Home.find()).create()
    with contextlib.closing(Database(home.database_file)) as database:
        logged = []
        for _ in range(messages // 2):
            reply = Reply(({"type": "text", "text": markdown()},), "end_turn")
            logged += events.UserMessage(words(15)), events.ReplyReceived(reply)
            logged.append(events.TurnEnded("completed"))
        ConversationLog(database, name, folder).record(*logged)
