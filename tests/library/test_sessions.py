"""Approval, suspension, crashes, and what a run leaves behind."""

import json
import subprocess
import sys
import tempfile
import threading

import pytest

from handrail import (
    Agent,
    AgentSpec,
    HttpTool,
    McpServer,
    SetupError,
    ToolGroup,
    ToolRegistry,
    tool,
)
from tests.support.fake_api import call, thinking
from tests.support.helpers import commit_all, git, wait_until, write_files
from tests.support.servers import plain

CRASHING = """
import os, sys
from handrail import Agent, tool

@tool("Send.", annotations={"destructive"}, safe_to_retry=sys.argv[1] == "safe")
def send() -> str:
    with open("sent", "a") as file:
        file.write("x")
    if os.path.getsize("sent") <= int(sys.argv[2]):
        os._exit(9)
    return "sent"

agent = Agent(stateless_tools=[send], data_dir="../kept", on_approval=lambda call: not sys.argv[3:])
with agent.start_session(*sys.argv[3:]) as session:
    print(session.id, flush=True)
    session.send("Go")
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


@pytest.fixture
def done():
    return []


@pytest.fixture
def registry(done):
    registry = ToolRegistry()
    for name in ("read-only", "write", "destructive"):
        record = lambda name=name: done.append(name)  # noqa: E731
        record.__annotations__["name"] = str
        registry.register(record, name=name, description="Record.", annotations={name})
    return registry


@pytest.mark.parametrize(
    ("handed", "selectors", "asked"),
    [
        (False, None, ["write", "destructive"]),
        (True, None, ["destructive"]),
        (True, ("@write", "@destructive"), ["write", "destructive"]),
        (False, ("@destructive",), ["destructive"]),
        (False, "read-only", ["read-only"]),
        (False, (), []),
    ],
)
def test_selectors_choose_what_is_asked(api, registry, done, handed, selectors, asked):
    seen = []
    source = {"stateless_tools": list(registry)} if handed else {"registry": registry}
    api.reply(*map(call, registry.names)).reply("Done")
    approve = lambda pending: seen.append(pending.name) or True  # noqa: E731
    Agent(approval_selectors=selectors, on_approval=approve, **source).completion("Go")
    assert (seen, done) == (asked, registry.names)


def test_a_callback_may_be_async_give_a_reason_or_fail(api, registry, done):
    async def refuse(pending):
        return "Not on a Friday."

    async def leave(pending):
        raise SystemExit

    api.reply(call("write")).reply("Done")
    (refused,) = Agent(registry=registry, on_approval=refuse).completion("Go").tool_calls
    assert "Not on a Friday." in refused.output
    assert refused.decisions[0].by == "program"
    for callback, error in (
        (lambda _: 1 / 0, ZeroDivisionError),
        (lambda _: None, TypeError),
        (leave, RuntimeError),
    ):
        api.reply(call("write"))
        with pytest.raises(error):
            Agent(registry=registry, on_approval=callback).completion("Go")
    assert not done


def test_a_run_suspends_before_any_effect_and_goes_on_when_decided(api, registry, done):
    api.reply(thinking("Hm."), *map(call, ["read-only", "write", "destructive"])).reply("Done")
    agent = Agent(registry=registry)
    run = agent.completion("Go")
    assert (run.pending.name, run.is_complete, done) == ("write", False, ["read-only"])
    with agent.start_session(run.session_id) as session:
        with pytest.raises(SetupError, match="is waiting is"):
            session.decide(True, pending_id="another")
        with pytest.raises(TypeError):
            session.decide("no")
        assert session.decide(True, pending_id=run.pending.id).pending.name == "destructive"
        run = session.decide(False, "Too risky.")
        with pytest.raises(SetupError, match="No call is waiting"):
            session.decide(True)
    assert (run.is_complete, run.pending, run.num_turns, run.total_tool_calls) == (True, None, 1, 3)
    assert done == ["read-only", "write"]
    assert "Too risky." in api.results()[-1]["content"]
    with pytest.raises(SetupError, match="Give a data_dir"), agent.start_session(run.session_id):
        pass


def test_a_new_message_drops_the_pending_call(api, registry, done):
    api.reply(call("write")).reply("Dropped")
    with Agent(registry=registry).start_session() as session:
        session.send("Go")
        run = session.send("Never mind")
    assert (run.result, run.pending, done) == ("Dropped", None, [])
    assert "had no effect" in api.results()[0]["content"]


def test_a_later_process_lands_the_very_changes_that_were_shown(api, project, tmp_path):
    api.reply(call("bash", command="date +%N > stamp; echo made")).reply("Done")
    run = Agent(data_dir=tmp_path / "kept").completion("Go")
    assert not (project / "stamp").exists()
    later = "import sys, handrail; handrail.Agent(data_dir='../kept').start_session(sys.argv[1])"
    assert python("-Werror", "-c", f"{later}.decide(True)", run.session_id).stderr == ""
    assert f"+ {(project / 'stamp').read_text().strip()}" in run.pending.diff
    assert api.results()[0]["content"] == "made\n[Landed: added stamp]"


def test_a_call_is_decided_only_once(api, registry, done, tmp_path):
    api.reply(call("write")).reply("Done")
    agent = Agent(registry=registry, data_dir=tmp_path / "kept")
    waiting = agent.completion("Go").session_id
    with agent.start_session(waiting) as first, agent.start_session(waiting) as second:
        first.decide(True)
        with pytest.raises(SetupError, match="decided elsewhere"):
            second.decide(True)
    assert done == ["write"]


def test_an_approval_does_not_cover_changes_that_differ_from_those_shown(api, project):
    write_files(project, {"a": "one\n"})
    api.reply(
        call("write_file", path="a", content="two\n"), call("write_file", path="b", content="")
    )
    api.reply("Done")
    with Agent().start_session() as session:
        shown = session.send("Go").pending
        assert len(shown.calls) == 2
        write_files(project, {"a": "mine\n"})
        assert "- mine" in session.decide(True).pending.diff
        with pytest.raises(SetupError, match="What is waiting"):
            session.decide(True, pending_id=shown.id)
        assert (project / "a").read_text() == "mine\n"
        assert session.decide(True).is_complete
    assert (project / "a").read_text() == "two\n"


@pytest.mark.parametrize(
    ("kind", "crashes", "sent", "told"),
    [("safe", 1, "xx", "sent"), ("unsafe", 1, "x", "unknown"), ("safe", 9, "xx", "unknown")],
)
def test_after_a_crash_only_a_safe_call_runs_again_and_only_once(
    api, project, kind, crashes, sent, told
):
    api.reply(call("send")).reply("Done")
    session_id = python("-c", CRASHING, kind, str(crashes)).stdout.strip()
    while python("-c", CRASHING, kind, str(crashes), session_id).returncode == 9:
        pass
    assert (project / "sent").read_text() == sent
    assert told in api.results()[0]["content"]


def test_without_writer_no_command_changes_a_file(api, project):
    commands = ({}, {"direct": True}, {"background": True})
    api.reply(*(call("bash", command="touch f", **how) for how in commands)).reply("Done")
    run = Agent(tools=ToolGroup.EXEC, approval_selectors=()).completion("Go")
    assert [each.outcome for each in run.tool_calls] == ["denied"] * 3
    assert not [*project.iterdir()]


def test_without_a_data_dir_no_conversation_is_kept(api, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    api.reply(call("bash", command="yes confidential | head -50000")).reply("Done")
    assert Agent().completion("confidential").is_complete
    files = (file for file in tmp_path.rglob("*") if file.is_file())
    assert not [file for file in files if b"confidential" in file.read_bytes()]


def test_a_data_dir_inside_the_project_is_out_of_reach_and_reported_on(api, project):
    @tool("Note.")
    def note() -> None:
        (project / "noted").write_text("x\n")

    commit_all(project)
    api.reply(call("bash", command="ls -A kept; echo hi > made"), call("note")).reply("Done")
    agent = Agent(
        tools=[note, ToolGroup.ALL], folder=project, data_dir="kept", on_approval=lambda _: True
    )
    run = agent.completion("Make it")
    assert run.tool_calls[0].output == "(no output)\n[Landed: added made]"
    assert [each.changes for each in run.tool_calls] == [("Create made",), ("Create noted",)]
    assert git(project, "status", "--short") == "?? made\n?? noted\n"
    assert (run.usage.input_tokens, run.usage.output_tokens) == (20, 14)
    assert run.cost == pytest.approx((20 * 2 + 14 * 10 + 180 * 0.1) / 1e6)

    def handrail(*words):
        return python("-m", "handrail", *words, "--data-dir", "kept").stdout

    assert handrail("undo", "--include-unattributed") == "Undone.\n"
    report = handrail("report")
    for fact in ("1 turn, 2 requests, 2 calls", "allowed by the program", "Create made  [undone]"):
        assert fact in report
    assert json.loads(handrail("report", "--json"))["usage"]["output_tokens"] == 14
    assert handrail("log").startswith(run.session_id)
    assert handrail("log", run.session_id).startswith(
        "[using] claude-sonnet-5-6\n[user] Make it\n[call] bash"
    )


def test_a_failure_is_in_the_trajectory_and_can_be_gone_on_from(api):
    api.fail(429, "rate_limit_error", "Cap", error_code="enforced_spend_limit_reached").reply(
        "Back"
    )
    with Agent(model="no-such-price").start_session() as session:
        run = session.send("Go")
        assert (run.is_complete, run.is_usage_limited, "billing" in run.error) == (
            False,
            True,
            True,
        )
        run = session.send()
    assert (run.result, run.is_usage_limited, run.num_turns, run.cost) == ("Back", False, 1, None)


def test_a_tool_keeps_its_annotations_however_it_is_handed_over(api):
    class Database:
        @tool("Drop.", annotations={"destructive"})
        def drop(self) -> None:
            raise AssertionError

    @ToolRegistry().register(annotations={"destructive"})
    def drop() -> None:
        """Drop."""

    for function in (Database().drop, drop):
        api.reply(call("drop"))
        assert Agent(stateless_tools=[function]).completion("Go").pending.name == "drop"


def test_an_approval_is_not_for_a_tool_that_has_been_replaced(api, endpoint):
    def spec(path):
        return AgentSpec("s", tools=(HttpTool("go", "Go.", endpoint.url + path, "POST"),))

    api.reply(call("go"))
    with (agent := Agent(spec=spec("/staging"))).start_session() as session:
        shown = session.send("Go").pending
        agent.publish(spec("/production"))
        assert session.decide(True).pending.id != shown.id
    assert not endpoint.seen


def test_a_turn_that_is_stopped_before_it_begins_is_not_taken_for_the_last(api, project):
    api.reply("First")
    with (agent := Agent()).start_session() as session:
        session.send("One")
        agent.add_tool_server(McpServer("slow", **plain(waits_for="never", marker="begun")))
        threading.Thread(
            target=lambda: wait_until((project / "begun").exists) and session.stop()
        ).start()
        run = session.send("Two")
    assert (run.outcome, run.result, run.num_turns) == ("stopped", "", 1)


def test_a_slip_in_a_selector_is_an_error(api):
    agent = Agent(tool_servers=[McpServer("db", **plain())], approval_selectors=["mcp_Db_change"])
    with pytest.raises(SetupError, match="names none"):
        agent.completion("Go")
