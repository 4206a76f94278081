"""format3/ holds three projects and the data directory that commit 200c0d9 wrote for them.

Never regenerate it. It stores absolute paths under /mnt, so each test mounts a copy there.
"""

import contextlib
import json
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest

from handrail.agent.log import decode, encode
from tests.support.fake_api import call
from tests.support.terminal import handrail

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
RELEASED_TAGS = """
    segment_started tools_changed spec_used model_set instructed compacted summary_edited plan_set
    spent delegated mode_set user_message nudge notice reply_received call_requested call_decided
    call_started call_salvaged call_finished calls_suspended undoing undone redone turn_ended
"""
SHOP_AT_START = {"notes.txt": "notes\n", "old.txt": "obsolete\n", "price.py": "RATE = 1\n"}


@pytest.fixture
def released(tmp_path):
    copy = tmp_path / "released"
    shutil.copytree(Path(__file__).with_name("format3"), copy, copy_function=shutil.copyfile)
    for path in copy.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return copy


def run_mounted(released, project_name, *arguments, **options):
    script = f'mount --bind "$0" /mnt && cd /mnt/{project_name} && HANDRAIL_HOME=/mnt/home "$@"'
    under = "unshare", "-rm", "sh", "-c", script, released
    return handrail(released, *arguments, under=under, **options)


def read_texts(root):
    files = (path for path in root.rglob("*") if path.is_file() and path.name != "AGENTS.md")
    return {path.relative_to(root).as_posix(): path.read_text() for path in files}


def read_rows(released, query):
    with contextlib.closing(sqlite3.connect(released / "home/data/handrail.sqlite")) as connection:
        return [value for (value,) in connection.execute(query)]


def assert_contains(actual, expected):
    """Like equality, but `actual` may have more keys at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


def test_every_event_type_decodes_with_all_of_its_fields(released):
    rows = read_rows(released, "SELECT data FROM events")
    assert {json.loads(row)["type"] for row in rows} == set(RELEASED_TAGS.split())
    for row in rows:
        assert_contains(json.loads(encode(decode(row))), json.loads(row))


def test_a_conversation_redoes_continues_and_undoes_to_its_start(api, released):
    shop = released / "shop"
    assert run_mounted(released, "shop", "redo").returncode == 0
    assert (shop / "extra.txt").read_text() == "extra\n"
    api.reply(call("edit_file", path="price.py", old_content="2", new_content="3")).reply("Done")
    assert run_mounted(released, "shop", "run", "--continue", "--mode=auto", "Go").returncode == 0
    assert "The rate is 2." in json.dumps(api.requests[0]["messages"][0])
    latest = read_texts(shop)
    assert latest["price.py"] == "RATE = 3\n"
    for _ in range(6):
        assert run_mounted(released, "shop", "undo", "--include-unattributed").returncode == 0
    assert read_texts(shop) == SHOP_AT_START | {"scratch.txt": "scratch\n"}
    for _ in range(6):
        assert run_mounted(released, "shop", "redo").returncode == 0
    assert read_texts(shop) == latest


def test_a_pending_library_call_is_approved_by_its_released_id(api, released):
    (session_id,) = read_rows(released, "SELECT id FROM conversations WHERE title = 'Append b.'")
    program = f"""
from handrail import Agent, AgentSpec
agent = Agent(spec=AgentSpec("editor", "Edit files."), data_dir="/mnt/home")
with agent.start_session({session_id!r}) as session:
    print(session.decide(True, pending_id="1bf4668437f39f1d").result)
"""
    api.reply("Appended")
    done = run_mounted(released, "library", command=[sys.executable, "-c", program])
    assert done.stdout == "Appended\n"
    assert read_texts(released / "library") == {"a.txt": "a\nb\n"}


def test_an_interrupted_journal_is_rolled_back(api, released):
    api.reply("Done")
    assert run_mounted(released, "interrupted", "run", "--continue", "Go").returncode == 0
    assert read_texts(released / "interrupted") == {f"f{n}.txt": f"old {n}\n" for n in range(4)}
