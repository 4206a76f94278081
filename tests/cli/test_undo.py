from tests.support.fake_api import call
from tests.support.terminal import handrail


def test_undo_goes_back_a_turn_at_a_time_and_redo_returns(api, open_chat, project):
    chat = open_chat(mode="auto")
    for text in "12":
        api.reply(call("bash", command=f"echo {text} > f")).reply("Done")
        chat.send()
    first = handrail(project, "undo")
    assert (first.returncode, (project / "f").read_text()) == (0, "1\n")
    assert "To undo: Change f\nChange f\n    1 - 2\n    1 + 1\n" in first.stderr
    assert (handrail(project, "undo").returncode, list(project.iterdir())) == (0, [])
    assert handrail(project, "undo").stderr == "There is nothing to undo.\n"
    assert [handrail(project, "redo").returncode for _ in range(3)] == [0, 0, 1]
    assert (project / "f").read_text() == "2\n"


def test_undo_takes_the_latest_change_and_not_the_latest_conversation(api, open_chat, project):
    first, second = open_chat(mode="auto"), open_chat(mode="auto")
    for chat, name in ((first, "a"), (second, "b")):
        api.reply(call("write_file", path=name, content="")).reply("Done")
        chat.send()
    api.reply("Just talk")
    first.send()
    handrail(project, "undo")
    assert [path.name for path in project.iterdir()] == ["a"]


def test_with_nobody_to_ask_a_conflict_changes_nothing(api, open_chat, project):
    api.reply(call("bash", command="echo 1 | tee f g")).reply("Done")
    open_chat(mode="auto").send()
    (project / "f").write_text("mine")
    refused = handrail(project, "undo")
    assert (refused.returncode, (project / "g").exists()) == (1, True)
    assert "conflict with later work: f." in refused.stderr
    assert handrail(project, "undo", "--keep-mine").returncode == 0
    assert [path.read_text() for path in project.iterdir()] == ["mine"]
