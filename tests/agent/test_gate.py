import asyncio
import os
import re
import shutil

import pytest

from handrail.agent import events
from handrail.agent.approval import Answer
from handrail_tools.contract.output import RESULT_LIMIT
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.tool import tool
from tests.support.drivers import ALWAYS, APPROVE, DENY, NEVER_ANSWER
from tests.support.fake_api import KEY, call, raw_call
from tests.support.helpers import wait_until

EDIT = call("edit_file", path="f", old_content="a", new_content="b")


@pytest.fixture(autouse=True)
def file(project):
    (project / "f").write_text("a\n")
    return project / "f"


def texts(api):
    return [result["content"] for result in api.results()]


def use_tools(chat, *tools):
    chat.engine.submit(lambda services: setattr(services, "tools", ToolRegistry(tools))).result()


def test_an_edit_lands_only_once_approved(api, open_chat, file):
    api.reply(EDIT).reply(EDIT).reply("Done")
    chat = open_chat(Answer(False, note="use tabs"), lambda: file.read_text() == "a\n" and APPROVE)
    assert chat.send().outcome == "completed"
    assert file.read_text() == "b\n"
    assert re.fullmatch("Error: The user denied.*use tabs", texts(api)[0])
    assert chat.questions[0].title == "Change f"
    assert [line.mark + line.text for line in chat.questions[0].review.items[0].diff.lines] == [
        "-a",
        "+b",
    ]
    steps = [type(e).__name__ for e in chat.events if getattr(e, "call_id", "") == "toolu_2"]
    assert steps == ["CallRequested", "CallWaiting", "CallDecided", "CallStarted", "CallFinished"]


def test_a_file_changed_while_the_question_is_open_is_not_overwritten(api, open_chat, file):
    api.reply(EDIT).reply("Done")
    open_chat(lambda: file.write_text("a by hand\n") and APPROVE).send()
    assert file.read_text() == "a by hand\n"
    assert "changed after this was proposed" in texts(api)[0]


def test_what_the_model_read_is_remembered_across_a_restart(api, open_chat, file):
    api.reply(call("read_file", path="f")).reply("Read").reply(EDIT).reply("Done")
    first = open_chat()
    first.send()
    file.write_text("a by hand\n")
    open_chat(conversation_id=first.id, mode="auto").send()
    assert "changed since you last read it" in texts(api)[-1]


def test_a_read_in_the_same_reply_does_not_excuse_a_stale_write(api, open_chat, file):
    read = call("read_file", path="f")
    api.reply(read).reply("Read").reply(read, call("write_file", path="f", content="old"))
    api.reply(EDIT, call("edit_file", path="f", old_content="by", new_content="per")).reply("Ok")
    chat = open_chat(mode="auto")
    chat.send()
    file.write_text("a\nby me\n")
    chat.send()
    assert file.read_text() == "b\nper me\n"


@pytest.mark.parametrize(("mode", "reopened"), [("auto", None), ("plan", "plan")])
def test_a_conversation_reopens_in_its_mode_unless_that_was_auto(api, open_chat, mode, reopened):
    api.reply("Done")
    (first := open_chat(mode=mode)).send()
    assert open_chat(conversation_id=first.id).conversation.mode == reopened


def test_a_removed_rule_stops_applying_within_the_turn(api, open_chat, project):
    api.reply(*(call("bash", command=name, direct=True) for name in ("true", "pwd", "true"))).reply(
        "Done"
    )

    def remove_and_approve():
        database = chat.conversation._services.database
        database.forget_rule(project, "bash(true)+direct")
        return APPROVE

    (chat := open_chat(ALWAYS, remove_and_approve)).send()
    assert [question.command for question in chat.questions] == ["true", "pwd", "true"]


def test_the_redacted_key_is_not_written_over_the_real_one(api, open_chat, file):
    file.write_text(f"key = {KEY}\n")
    api.reply(call("write_file", path="f", content="key = [redacted]\nmore\n")).reply("Done")
    open_chat(mode="auto").send()
    assert KEY in file.read_text()


def test_plan_mode_is_enforced_for_every_tool(api, open_chat, project, file):
    api.reply(call("bash", command="echo x > g"), EDIT, call("read_file", path="f")).reply("Plan")
    chat = open_chat(APPROVE, mode="plan", allow=["@destructive"])
    chat.send()
    assert (os.listdir(project), file.read_text(), chat.questions) == (["f"], "a\n", [])
    assert ["Permission denied: plan mode" in text for text in texts(api)] == [1, 1, 0]
    assert "Plan mode is on" in str(api.requests[0]["messages"][0])


def test_switching_to_plan_during_a_question_refuses_the_call(api, open_chat, file):
    api.reply(EDIT).reply("Done")
    chat = open_chat(lambda: setattr(chat.conversation, "mode", "plan") or APPROVE)
    chat.send()
    assert file.read_text() == "a\n"
    assert "Plan mode is on" in str(api.requests[-1]["messages"][-1])


def test_with_nobody_to_ask_nothing_runs(api, open_chat, project):
    api.reply(call("bash", command="touch g"), call("write_file", path="h", content="")).reply("No")
    assert open_chat(nobody=True).send().outcome == "completed"
    assert os.listdir(project) == ["f"]


def test_always_allow_lasts_for_the_project_and_is_kept_outside_it(api, open_chat, project):
    for _ in range(2):
        api.reply(call("bash", command="echo hi", direct=True)).reply(
            call("bash", command="echo hi", direct=True)
        ).reply("Ok")
    first, second = open_chat(ALWAYS), open_chat()
    first.send()
    second.send()
    assert [question.rules for question in first.questions] == [("bash(echo hi)+direct",)]
    assert (second.questions, texts(api), os.listdir(project)) == ([], ["hi", "hi"], ["f"])
    assert first.engine.submit(lambda s: s.database.allowed_rules(project.parent)).result() == []


def test_rules_come_from_the_settings_but_never_from_the_project(
    api, open_chat, project, settings_file
):
    (project / ".handrail").mkdir()
    (project / ".handrail/settings.toml").write_text('[rules]\nallow = ["bash"]')
    settings_file.write_text('[rules]\ndeny = ["read_file(f)"]')
    api.reply(call("read_file", path="f"), call("bash", command="ls", direct=True)).reply("Done")
    chat = open_chat(DENY)
    chat.send()
    assert "rule read_file(f)" in texts(api)[0]
    assert [question.command for question in chat.questions] == ["ls"]


def test_reads_outside_and_of_secrets_ask_one_at_a_time(api, open_chat, project, home):
    (home / "note").write_text("outside")
    (project / ".env").write_text("TOKEN=hunter2")
    api.reply(call("read_file", path="~/note"), call("read_file", path=".env")).reply("Done")
    chat = open_chat(APPROVE, DENY)
    chat.send()
    assert texts(api)[0] == "1│outside"
    assert "hunter2" not in str(api.requests)
    assert [question.warnings for question in chat.questions] == [
        ("This reaches outside the project.",),
        ("This file usually holds keys or passwords.",),
    ]


def test_reads_run_together_and_results_keep_their_order(api, open_chat):
    second_ran, order = asyncio.Event(), []

    @tool("Read.", annotations=["read-only"])
    async def look(name: str) -> str:
        await second_ran.wait() if name == "first" else second_ran.set()
        order.append(name)
        return name

    @tool("Write.")
    def change() -> str:
        order.append("write")
        return "write"

    looks = [call("look", name=name) for name in ("first", "second", "third")]
    api.reply(*looks[:2], call("change"), looks[2]).reply("Done")
    use_tools(chat := open_chat(APPROVE, mode="auto"), look, change)
    chat.send()
    assert order == ["second", "first", "write", "third"]
    assert texts(api) == ["first", "second", "write", "third"]
    assert len(chat.questions) == 1, "auto mode lands only what can be undone"


def test_any_result_is_bounded_and_any_crash_is_a_result(api, open_chat):
    @tool("Flood.", annotations=["read-only"])
    def flood() -> str:
        return "line\n" * 100_000

    @tool("Crash.", annotations=["read-only"])
    def crash() -> str:
        raise ZeroDivisionError("oops")

    api.reply(call("flood"), call("crash")).reply("Done")
    use_tools(chat := open_chat(), flood, crash)
    chat.send()
    assert len(texts(api)[0]) < RESULT_LIMIT
    assert "All of it is in" in texts(api)[0]
    assert texts(api)[1] == "Error: ZeroDivisionError: oops"


def test_the_rest_of_long_output_can_be_read_without_asking(api, open_chat):
    api.reply(call("bash", command="seq 50000")).reply("Long")
    chat = open_chat(APPROVE)
    chat.send()
    saved = re.search(r"is in (.*): use", texts(api)[0])[1]
    api.reply(call("grep", pattern="^25000$", path=saved)).reply("Found")
    chat.send()
    assert texts(api)[1].endswith(":25000: 25000")
    assert not chat.questions


def test_bad_calls_get_errors_that_say_what_to_try(api, open_chat):
    api.reply(
        call("teleport"),
        call("read_file", file="f"),
        raw_call("write_file", '{"path": "g", "content": "unfinished'),
        raw_call("list_dir", "[1]"),
        raw_call("list_dir", ""),
    ).reply("Done")
    open_chat().send()
    unknown, misnamed, cut, not_object, empty = texts(api)
    assert unknown.startswith("Error: Unknown tool: teleport. The tools are read_file")
    assert misnamed.endswith("It takes path, offset, limit, encoding.")
    assert "not a JSON object" in cut
    assert "not a JSON object" in not_object
    assert empty == "f"


def test_stop_dismisses_a_question(api, open_chat, file):
    api.reply(EDIT, call("write_file", path="g", content="")).reply("Fine")
    chat = open_chat(NEVER_ANSWER)
    turn = chat.start()
    wait_until(lambda: chat.questions)
    chat.stop()
    assert turn.result(30).outcome == "stopped"
    chat.send()
    assert file.read_text() == "a\n"
    assert ["had no effect" in text for text in texts(api)] == [True, True]


def test_a_project_that_vanishes_ends_the_turn_and_is_not_made_again(api, open_chat, project):
    api.reply(call("write_file", path="d/g", content="x"))
    ending = open_chat(lambda: shutil.rmtree(project) or APPROVE).send()
    assert ending.outcome == "failed"
    assert "is missing" in ending.message
    assert not project.exists()


def test_the_key_never_reaches_the_model_or_the_log(api, open_chat, project, home):
    (project / "notes").write_text(f"key = {KEY}\n" * 2000)
    api.reply(call("read_file", path="notes"), call("bash", command="cat notes")).reply("Done")
    chat = open_chat(APPROVE)
    chat.send(f"My key is {KEY}")
    assert KEY not in str(api.requests) + str(chat.events)
    assert not [p for p in home.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()]


def test_a_file_name_that_is_not_utf8_does_not_break_the_conversation(api, open_chat, project):
    (project / os.fsdecode(b"caf\xe9")).touch()
    api.reply(call("list_dir")).reply("Done")
    assert open_chat().send("caf\udce9").outcome == "completed"
    assert texts(api) == ["caf?\nf"]


def test_output_is_streamed_while_a_command_runs(api, open_chat, project):
    api.reply(
        call("bash", command="echo early; until [ -e go ]; do sleep 0.01; done", direct=True)
    ).reply("Ok")
    chat = open_chat(APPROVE)
    turn = chat.start()
    assert chat.wait_for(events.CallOutput).latest == "early\n"
    (project / "go").touch()
    assert turn.result(30).outcome == "completed"
