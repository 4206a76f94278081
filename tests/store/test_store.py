import contextlib
import sqlite3
import stat
import threading
from asyncio import run

import pytest

from handrail.agent.events import CallStarted
from handrail.agent.log import read_events
from handrail.errors import SetupError
from handrail.store import database as database_module
from handrail.store.database import Database, StoreError, Summary
from handrail.store.home import Home
from handrail.store.keys import Keys
from handrail.store.settings import load_settings, save_setting


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_open_however_they_were_saved(settings_file, encoding):
    settings_file.write_bytes('# café\r\nmode = "auto"\r\n'.encode(encoding))
    assert load_settings(settings_file).mode == "auto"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("mode = ", "Invalid value"),
        ("\nmode = auto", "Line 2: "),
        ('modle = "x"', "Line 1: modle: There is no such setting"),
        ('mode = "yolo"', "'yolo'. Use one of ask, auto, plan"),
        ('[rules]\nallow = "bash"', "Line 2: rules.allow: Expected a list"),
        ('base_url = "localhost:80"', "Not a web address"),
        ("\0\0\1", "not text"),
    ],
)
def test_broken_settings_name_the_file_and_the_fault(settings_file, text, said):
    settings_file.write_text(text)
    with pytest.raises(SetupError) as caught:
        load_settings(settings_file)
    assert said in str(caught.value)
    assert str(settings_file) in str(caught.value)


def test_a_key_is_kept_for_its_own_endpoint(memory_keyring):
    assert run(Keys().save("https://a", " key\n"))
    assert (run(Keys().find("https://a")), run(Keys().find("https://b"))) == ("key", None)
    with pytest.raises(SetupError, match="odd characters"):
        run(Keys().save("https://a", "sk-\u2026"))


def test_without_a_keyring_a_key_lasts_for_one_run():
    keys = Keys()
    assert not run(keys.has_keyring())
    assert not run(keys.save("https://a", "key"))
    assert (run(keys.find("https://a")), run(Keys().find("https://a"))) == ("key", None)


def test_a_keyring_that_never_answers_does_not_stop_a_quit(open_chat, memory_keyring, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    asked, unlocked = threading.Event(), threading.Event()
    memory_keyring.get_password = lambda *_: asked.set() or unlocked.wait()
    turn = (chat := open_chat()).start()
    asked.wait()
    chat.engine.close()
    assert turn.done()
    unlocked.set()


def test_the_data_folder_is_private():
    Home.find().create()
    assert stat.S_IMODE(Home.find().data.stat().st_mode) == 0o700


def test_two_writers_cannot_interleave_events(home, project):
    about = Summary("c", project, "Title", 1)
    with contextlib.closing(Database(home / "db")) as database:
        database.append(about, 0, [b"a", b"b"])
        with pytest.raises(StoreError):
            database.append(about, 1, [b"x", b"y"])
        assert [data for _, data in database.events("c")] == [b"a", b"b"]
        assert database.conversations(project) == [about]


def test_a_store_of_format_1_opens_whole(home, project):
    old_event = b'{"type":"call_started","call_id":"a","changes":""}'
    with contextlib.closing(sqlite3.connect(home / "db")) as connection, connection:
        connection.executescript(f"{database_module._MIGRATIONS[0]} PRAGMA user_version = 1;")
        connection.execute(
            "INSERT INTO conversations VALUES ('c', ?, 'Title', 1)", [bytes(project)]
        )
        connection.execute("INSERT INTO events VALUES ('c', 0, 1, ?)", [old_event])
    with contextlib.closing(Database(home / "db")) as database:
        assert database.conversations(project) == [Summary("c", project, "Title", 1)]
        assert [*read_events(database, "c")] == [(1, CallStarted("a"))]
        assert database.trusted(project) is None


def test_a_store_of_format_2_keeps_its_drafts(home, project):
    with contextlib.closing(sqlite3.connect(home / "db")) as connection, connection:
        connection.executescript("".join(database_module._MIGRATIONS[:2]) + "PRAGMA user_version=2")
        connection.execute("INSERT INTO conversations VALUES ('c', ?, 'T', 1)", [bytes(project)])
        rows = [(bytes(project), "c", b"sent before"), (bytes(project), "", b"never sent")]
        connection.executemany("INSERT INTO drafts VALUES (?, ?, ?)", rows)
    with contextlib.closing(Database(home / "db")) as database:
        texts = [database.draft(each).text for each in ("c", *database.unsent(project))]
    assert texts == ["sent before", "never sent"]


def test_every_mistake_in_the_settings_is_listed_with_its_line(settings_file):
    settings_file.write_text('mode = "x"\n# Note\ntheme = dark\n[docker]\ncpus = "2"\nsize = 1\n')
    with pytest.raises(SetupError, match="has 4 mistakes") as caught:
        load_settings(settings_file)
    lines = [line.partition(":")[0] for line in str(caught.value).split("\n")[1:]]
    assert lines == ["Line 1", "Line 3", "Line 5", "Line 6"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saving_a_setting_keeps_comments_and_the_form_of_the_file(settings_file, encoding):
    text = '# Mine\r\nmode = "ask"  # usual\r\n[rules]\r\nallow = [\r\n  "bash",  # why\r\n]\r\n'
    settings_file.write_bytes(text.encode(encoding))
    save_setting(settings_file, ["mode"], "plan")
    assert settings_file.read_bytes() == text.replace("ask", "plan").encode(encoding)
    save_setting(settings_file, ["rules", "allow"], ["bash", "grep"])
    assert "# why" in settings_file.read_bytes().decode(encoding)
    assert load_settings(settings_file).rules.allow == ("bash", "grep")


def test_comments_stay_where_they_were_when_a_line_comes_or_goes(settings_file):
    settings_file.write_text('editor = "x"  # why\n\n# about rules\n[rules]\n')
    save_setting(settings_file, ["editor"], None)
    save_setting(settings_file, ["theme"], "dark")
    lines = [*filter(None, settings_file.read_text().split("\n"))]
    assert lines == ["# why", 'theme = "dark"', "# about rules", "[rules]"]


def test_a_broken_heading_does_not_hide_earlier_mistakes(settings_file):
    settings_file.write_text("theme = 1\n[docker\n")
    with pytest.raises(SetupError, match=r"(?s)Line 1.*Line 2"):
        load_settings(settings_file)


def test_a_newer_or_damaged_store_is_refused_and_left_alone(home):
    with contextlib.closing(sqlite3.connect(home / "newer")) as connection:
        connection.execute("PRAGMA user_version = 99")
    (home / "damaged").write_bytes(b"not a database, but perhaps precious" * 50)
    for name, said in (("newer", "newer Handrail"), ("damaged", "Move it aside")):
        before = (home / name).read_bytes()
        with pytest.raises(StoreError, match=said):
            Database(home / name)
        assert (home / name).read_bytes() == before
