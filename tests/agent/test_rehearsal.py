"""Commands and undo, through the gate."""

import os

import pytest

from handrail.agent import events
from handrail.agent.approval import Answer
from handrail.errors import SetupError
from handrail.store.home import Home
from handrail_tools.changes.revision import Revision
from tests.support.drivers import ALWAYS, APPROVE, DENY
from tests.support.fake_api import call, thinking
from tests.support.helpers import commit_all, is_running, snapshot, wait_until, write_files

EVERYDAY = [
    *("ls -la", "cat cart.py | wc -l", "grep -rn total .", "find . -name '*.py'", "rg total"),
    *("git status", "git log --oneline", "git diff", "git blame cart.py", "git show --stat"),
    *("pytest -q", "python -m unittest", "mypy cart.py", "ruff check .", "ruff format --check ."),
    *("python -m compileall -q .", "python -c 'import cart; print(cart.total([1]))'"),
]
CART = "def total(prices: list[int]) -> int:\n    return sum(prices)\n"
TEST = """import unittest

from cart import total


class Total(unittest.TestCase):
    def test_total(self):
        assert total([1, 2]) == 3
"""


def bash(command, **flags):
    return call("bash", command=command, **flags)


def texts(api):
    return [result["content"] for result in api.results()]


@pytest.mark.parametrize("mode", ["ask", "plan"])
def test_everyday_commands_raise_no_question(api, open_chat, project, own_python, mode):
    write_files(project, {"cart.py": CART, "test_cart.py": TEST})
    commit_all(project)
    os.utime(project / "cart.py", (1, 1))  # Git now wants to refresh its index.
    before = snapshot(project)
    api.reply(*map(bash, EVERYDAY)).reply("Done")
    (chat := open_chat(mode=mode)).send()
    assert [result for result in api.results() if result.get("is_error")] == []
    assert (chat.questions, snapshot(project)) == ([], before)


@pytest.mark.parametrize("way", ["rehearsed", "direct", "no sandbox"])
def test_removing_everything_can_be_denied_and_undone(api, open_chat, project, settings_file, way):
    odd = ["-rf", "a b", "new\nline", os.fsdecode(b"caf\xe9"), "日本語", "*"]
    write_files(project, {name: name.encode(errors="replace") for name in odd})
    write_files(project, {".gitignore": "data/", "data/x.bin": b"\0\1", "sub/f": "f", "run": "#!"})
    commit_all(project / "sub")
    (project / "run").chmod(0o750)
    (project / "empty").mkdir(0o700)
    for name, target in {"link": "run", "dangling": "nowhere", "out": "/usr", "d": "data"}.items():
        (project / name).symlink_to(target)
    start = snapshot(project)
    settings_file.write_text("sandbox.enabled = false" if way == "no sandbox" else "")
    remove = bash("rm -rf -- * .[!.]*", direct=way == "direct")
    api.reply(remove).reply("Denied").reply(remove).reply("Gone")
    chat = open_chat(DENY, APPROVE, mode="auto")
    chat.send()
    assert snapshot(project) == start
    chat.send()
    assert snapshot(project) == {}
    reopened = open_chat(conversation_id=chat.id)
    preview = reopened.undo()
    assert snapshot(project) == start
    shown = chat.questions[0].review if way == "rehearsed" else preview.review
    names = {change.path for item in shown.items for change in item.changes}
    assert names >= {name for name in start if not (project / name).is_dir()}
    if way == "rehearsed":
        assert {item.diff.path for item in shown.items} >= {*odd, "data/x.bin", "link", "empty"}
        assert "delete the repository sub/.git/" in chat.questions[0].title
    else:
        assert "You can undo its changes" in chat.questions[0].consequence
        assert preview.label(preview.review.items[0]) == "changed while this ran"
    reopened.undo((), redo=True)
    assert snapshot(project) == {}


def test_git_clean_shows_the_very_files_that_would_go(api, open_chat, project):
    write_files(project, {".gitignore": "data/\n", "data/main.db": "rows", "data/c/x.pyc": ""})
    commit_all(project)
    api.reply(bash("git clean -fdx")).reply("Denied")
    (chat := open_chat(Answer(False, note="keep my data"), mode="auto")).send()
    (question,) = chat.questions
    assert (question.title, question.output) == ("Delete 2 files in data/", "Removing data/\n")
    assert [item.diff.path for item in question.review.items] == ["data/c/x.pyc", "data/main.db"]
    assert (project / "data/main.db").exists()
    assert texts(api)[0].startswith("Error: None of this command's changes landed.")
    assert all(part in texts(api)[0] for part in ("keep my data", "deleted data/main.db"))


@pytest.mark.parametrize(
    ("command", "options", "asks"),
    [
        ("echo b > mine", {}, True),
        ("echo b > mine", {"mode": "auto"}, False),
        ("mv mine moved", {"mode": "auto"}, False),
        ("rm mine", {"mode": "auto"}, True),
        ("rm mine", {"allow": ["@write"]}, True),
        ("rm mine", {"allow": ["bash(rm *)"]}, False),
        ("rm made", {"mode": "auto"}, False),
        ("git config a.b c", {"mode": "auto", "allow": ["bash"]}, True),
        ("mkdir -p target/debug; touch target/debug/app .coverage", {}, False),
        ("mkdir -p dist; touch dist/not-ignored", {}, True),
        ("rm -r build", {}, True),
        ("rm build/o", {}, True),
        ("mkdir -p data/target; touch data/target/labels", {}, True),
        ("rm mine twin; echo -n a > one", {"mode": "auto"}, True),
        ("rm build/o; echo 2 > build/p", {}, True),
    ],
)
def test_a_commands_changes_are_judged_by_effect(api, open_chat, project, command, options, asks):
    write_files(
        project,
        {
            ".gitignore": "target/\nbuild/\n.coverage\ndata/",
            "mine": "a",
            "twin": "a",
            "build/o": "o",
        },
    )
    commit_all(project)
    api.reply(call("write_file", path="made", content="x")).reply("Made").reply(bash(command))
    api.reply("Done")
    (first := open_chat(APPROVE)).send()
    before = snapshot(project)
    (chat := open_chat(DENY, conversation_id=first.id, **options)).send()
    assert (bool(chat.questions), snapshot(project) == before) == (asks, asks)
    assert ("[Landed: " in texts(api)[-1]) != asks


def test_file_rules_apply_to_what_a_command_changes(api, open_chat, project):
    write_files(project, {".gitignore": "out/", "docs/a": "a"})
    commit_all(project)
    api.reply(bash("mkdir out; touch out/{1..9}"), bash("touch out/more"), bash("echo b > docs/a"))
    api.reply("Done")
    (chat := open_chat(ALWAYS, deny=["edit_file(docs/**)"])).send()
    (question,) = chat.questions
    assert (question.title, question.rules) == (
        "Write out/ (9 ignored files)",
        ("write_file(out/**)",),
    )
    assert ((project / "out/more").exists(), (project / "docs/a").read_text()) == (True, "a")


def test_a_deny_rule_beats_routine_output(api, open_chat, project):
    write_files(project, {".gitignore": "dist/"})
    api.reply(bash("mkdir dist; touch dist/a")).reply("Done")
    open_chat(deny=["write_file(dist/**)"]).send()
    assert not (project / "dist").exists()


def test_new_times_obey_the_rules_and_hard_links_ask(api, open_chat, project, home):
    write_files(project, {"locked": "", "linked": ""})
    (home / "backup").hardlink_to(project / "linked")
    api.reply(bash("touch -d @1000 locked"), bash("echo x >> linked")).reply("Done")
    (chat := open_chat(mode="auto", deny=["write_file(locked)"])).send()
    assert (project / "locked").stat().st_mtime > 1000
    assert chat.questions[0].review.items[0].diff.note == "1 hard link too"
    assert (home / "backup").read_text() == ""


def test_network_asks_first_and_again_only_to_delete(api, open_chat, project):
    write_files(project, {"mine": ""})
    api.reply(bash("touch new", network=True), bash("rm mine", network=True)).reply("Done")
    (chat := open_chat(APPROVE, APPROVE, DENY)).send()
    titles = [question.title for question in chat.questions]
    assert titles == ["Run a command with the network"] * 2 + ["Delete mine"]
    assert "immediate and permanent" in chat.questions[0].consequence
    assert sorted(os.listdir(project)) == ["mine", "new"]


@pytest.mark.parametrize("answer", [APPROVE, Answer(False, note="use a dummy")])
def test_secrets_are_asked_about_once_and_only_when_missed(api, open_chat, project, answer):
    write_files(project, {".env": "hunter2"})
    api.reply(bash("ls"), bash("false"), bash("cat .env"), bash("cat .env")).reply("Done")
    (chat := open_chat(answer)).send()
    assert [question.title for question in chat.questions] == [
        "Let commands in this project read .env?"
    ]
    assert [text == "hunter2" for text in texts(api)[2:]] == [answer.approved] * 2
    assert answer.note in texts(api)[2]


def test_a_failed_snapshot_is_said_and_never_offered(api, open_chat, project, monkeypatch):
    monkeypatch.setattr("handrail_tools.changes.snapshots.PATH_LIMIT", 1)
    write_files(project, {"a": "", "b": ""})
    api.reply(bash("rm a", direct=True)).reply("Done")
    (chat := open_chat(APPROVE)).send()
    assert "It cannot be undone, because no snapshot" in chat.questions[0].consequence
    assert chat.conversation.log.changes.last_undoable() == ()


def test_work_done_while_the_question_is_open_is_not_the_commands(api, open_chat, project):
    api.reply(bash("touch its; echo ready; sleep 60", direct=True))
    chat = open_chat(lambda: (project / "mine").touch() or APPROVE)
    turn = chat.start()
    chat.wait_for(events.CallOutput)
    chat.stop()
    turn.result(30)
    chat.undo()
    assert os.listdir(project) == ["mine"]


def test_a_project_that_holds_home_has_no_sandbox_and_says_why(
    api, open_chat, project, monkeypatch
):
    monkeypatch.setenv("HOME", str(project))
    api.reply(bash("touch f")).reply("Done")
    (chat := open_chat()).send()
    assert "no sandbox: the project holds your home folder" in chat.questions[0].consequence


def test_background_commands_can_be_read_and_stopped_and_end_with_the_app(api, open_chat):
    serve = bash("echo $$; exec sleep 999", background=True)
    api.reply(serve, serve, call("process", action="stop", id=1)).reply(
        call("process", action="list")
    )
    api.reply("Done")
    (chat := open_chat(APPROVE, APPROVE)).send()
    assert "cannot be undone" in chat.questions[0].consequence
    jobs = chat.engine.submit(lambda services: services.jobs.all).result()
    first, second = (wait_until(lambda job=job: job.output) for job in jobs.values())
    assert (is_running(first), is_running(second)) == (False, True)
    assert [line[:11] for line in texts(api)[-1].splitlines()] == ["1 (stopped)", "2 (running)"]
    chat.engine.close()
    assert not is_running(second)


def edit(path, old, new):
    return call("edit_file", path=path, old_content=old, new_content=new)


def test_neighbouring_edits_are_one_question_and_build_on_each_other(api, open_chat, project):
    write_files(project, {"a": "1\n"})
    create = call("write_file", path="d/b", content="x\n")
    api.reply(
        edit("a", "1", "2"), edit("a", "9", "0"), create, edit("d/b", "x", "y"), edit("a", "2", "3")
    )
    api.reply("Done")
    (chat := open_chat(APPROVE)).send()
    assert [question.title for question in chat.questions] == ["Change a and create d/b"]
    assert [(project / name).read_text() for name in ("a", "d/b")] == ["3\n", "y\n"]
    assert [text.startswith("Error") for text in texts(api)] == [False, True, False, False, False]
    chat.undo(("toolu_5",))
    assert (project / "a").read_text() == "2\n"
    chat.undo()
    assert (os.listdir(project), (project / "a").read_text()) == (["a"], "1\n")


def test_the_model_gets_what_really_landed_and_the_rest_is_skipped(api, open_chat, project):
    write_files(project, {"a": "1\nmid\n2\n", "b": "1\n"})
    edits = edit("a", "1", "one"), edit("a", "2", "two"), edit("b", "1", "one")
    api.reply(*edits, bash("touch c"), call("read_file", path="b")).reply(edit("a", "1", "uno"))
    api.reply("Done")

    def take_part():
        revision = Revision(chat.questions[-1].review)
        revision.rejected_files.add("b")
        revision.rejected_hunks["a"].add(0)
        return Answer(True, note="only the second", changes=revision.result())

    (chat := open_chat(take_part, APPROVE)).send()
    _, landed, rejected, skipped, read, later = texts(api)
    assert landed.endswith("second This landed:\n    1   1\n    2   mid\n    3 - 2\n    3 + two")
    assert rejected.startswith("Error: The user rejected the change to b.")
    assert (skipped[:14], read, later[:8]) == ("Error: Skipped", "1│1", "Edited a")
    chat.undo()
    assert (project / "a").read_text() == "1\nmid\n2\n"


def test_the_model_is_told_of_an_undo_and_a_redo(api, open_chat, project):
    api.reply(call("write_file", path="f", content="x")).reply("Made").reply("Seen").reply("Seen")
    (chat := open_chat(mode="auto")).send()
    chat.undo()
    chat.send()
    assert "undid earlier changes. The undo did this: deleted f" in str(api.requests[-1])
    chat.undo((), redo=True)
    chat.send()
    assert "redid changes that they had undone: added f" in str(api.requests[-1])
    with pytest.raises(SetupError, match="nothing to redo"):
        chat.undo((), redo=True)


@pytest.mark.parametrize("redo", [False, True])
def test_going_back_to_a_message_keeps_the_history_valid(api, open_chat, project, redo):
    chat = open_chat(mode="auto")
    for name in ("one", "two", "three"):
        api.reply(thinking(name), call("write_file", path=name, content="x")).reply("Made")
        chat.send(f"Make {name}")
    chat.undo(chat.conversation.log.changes.undoable(1), rewind=1)
    if redo:
        chat.undo((), redo=True)
    api.reply("Fine")
    assert open_chat(conversation_id=chat.id).send().outcome == "completed"
    assert len(os.listdir(project)) == (3 if redo else 1)
    assert [f"Make {n}" in str(api.requests[-1]) for n in ("one", "two", "three")] == [
        1,
        redo,
        redo,
    ]


def test_a_sandbox_that_was_built_in_advance_sees_what_changed_meanwhile(api, open_chat, project):
    write_files(project, {"sub/a": "1", "gone": ""})
    chat = open_chat()

    def look():
        api.reply(call("bash", command="ls -A . ..; cat a; stat -c %a ..", cwd="sub")).reply("Seen")
        chat.send()
        wait_until(lambda: len([*Home.find().data.glob("projects/*/rehearsal-*/work0/work")]) == 1)
        return chat.last_result().text.split()

    project.chmod(0o755)
    assert look() == [".:", "a", "..:", "gone", "sub", "1755"]
    (project / "gone").unlink()
    (project / "sub").rename(project / "old")
    write_files(project, {"sub/a": "2"})
    assert look() == [".:", "a", "..:", "old", "sub", "2755"]
    write_files(project, {"sub/.env": "TOKEN=1"})
    assert look()[:6] == [".:", "a", "..:", "old", "sub", "2755"]
    project.rename(project.with_name("moved"))
    write_files(project, {"sub/a": "3"})
    project.chmod(0o700)
    assert look() == [".:", "a", "..:", "sub", "3700"]
    chat.engine.close()
    assert not [*Home.find().data.glob("projects/*/rehearsal-*")]
