"""Servers that are old, odd, slow, vast or broken."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.agent import events
from handrail.errors import SetupError
from handrail_tools import attached
from handrail_tools.mcp.config import parse_entry, parse_pasted
from handrail_tools.mcp.names import tool_name
from tests.support.drivers import DENY
from tests.support.fake_api import call, thinking
from tests.support.helpers import is_running, wait_until
from tests.support.servers import plain

NAMES = st.text("ab_-. é/", min_size=1, max_size=5) | st.text(min_size=1, max_size=80)


@given(st.sets(st.tuples(NAMES, NAMES), max_size=12))
def test_names_are_valid_unique_and_independent_of_order(pairs):
    servers = sorted({server for server, _ in pairs})
    names = [tool_name(*pair, servers) for pair in pairs]
    assert all(re.fullmatch(r"mcp_[A-Za-z0-9_-]{1,60}", name) for name in names)
    assert len(set(names)) == len(pairs)
    assert names == [tool_name(*pair, servers[::-1]) for pair in pairs]


def test_long_names_that_differ_only_at_the_end_map_back(api, open_chat, attach):
    originals = ["x" * 70 + "1", "x" * 70 + "2", "a.b", "a/b"]
    attach(long=plain(tools=originals))
    chat = open_chat()
    names = [name for name, *_ in chat.tools().servers[0].tools]
    api.reply(*map(call, names)).reply("Done")
    chat.send()
    assert [json.loads(each["content"])[0] for each in api.results()] == originals


def test_noise_is_kept_and_costs_nothing(api, open_chat, attach):
    attach(a=plain(stdout="ready\n"), b=plain(noise=1 << 20, stderr="the end", strict=True))
    api.reply(call("mcp_a_echo"), call("mcp_b_echo")).reply("Done")
    (chat := open_chat()).tools()
    chat.send()
    assert [result.text for result in chat.results()] == ['["echo", {}]'] * 2
    chatty, noisy = (server.output for server in chat.tools().servers)
    assert "[stdout] ready" in chatty
    assert noisy.endswith("the end")
    assert len(noisy) < 20_000


def test_broken_servers_cost_only_their_own_tools(api, open_chat, attach):
    attach(
        good=plain(),
        silent=plain(silent=True) | {"startTimeout": 0.5},
        dead=plain(dies=True, stderr="no database"),
        missing={"command": "no-such-program"},
        unset={"url": "http://127.0.0.1:1/${NOT_SET}"},
        wrong={"command": ["a"]},
    )
    api.reply(call("mcp_good_echo"), call("mcp_dead_echo")).reply("Done")
    chat = open_chat()
    faults = "\n".join(chat.tools().faults)
    for cause in ("within 0.5 s", "It exited", "was not found", "NOT_SET is not", "server wrong"):
        assert cause in faults
    assert chat.send().outcome == "completed"
    good, dead = api.results()
    assert "is_error" not in good
    assert "no database" in dead["content"]


def test_a_server_that_exits_mid_call_is_started_again(api, open_chat, attach):
    attach(s=plain(tools=["exit", "echo"]))
    api.reply(call("mcp_s_exit")).reply(call("mcp_s_echo")).reply("Done")
    (chat := open_chat()).tools()
    chat.send()
    lost, again = chat.results()
    assert "my last words" in lost.text
    assert not again.is_error


def test_a_call_that_hangs_times_out_and_is_cancelled(api, open_chat, attach, project):
    attach(s=plain(tools=["hang", "echo"]) | {"timeout": 1})
    api.reply(call("mcp_s_hang")).reply(call("mcp_s_echo")).reply("Done")
    (chat := open_chat()).tools()
    chat.send()
    assert [result.text[:14] for result in chat.results()] == ["Error: Timeout", '["echo", {}]']
    assert (project / "cancelled").exists()


def test_a_late_server_keeps_the_history_and_its_thinking(
    api, open_chat, attach, project, monkeypatch
):
    monkeypatch.setattr(attached, "PATIENCE_SECONDS", 0)
    attach(late=plain(waits_for="go"))
    api.reply(thinking("Kept."), "One").reply(call("find_tools", query="echo things"))
    api.reply(call("use_tool", name="mcp_late_echo", arguments={"a": 1}))
    api.reply(call("use_tool", name="mcp_late_change", arguments={})).reply("Two")
    (chat := open_chat(DENY)).send()
    (project / "go").touch()
    chat.tools()
    chat.send()
    first, last = api.requests[0], api.requests[-1]
    assert first["tools"] == last["tools"]
    assert "Kept." in str(last)
    assert str(last).count("mcp_late_echo, mcp_late_change") == 1
    found, echoed, denied = chat.results()
    assert json.loads(found.text)["name"] == "mcp_late_echo"
    assert echoed.text == '["echo", {"a": 1}]'
    assert [question.title for question in chat.questions] == ["Run mcp_late_change"]
    assert denied.is_error
    assert not (project / "changed.txt").exists()


def test_use_tool_is_no_way_round_a_rule(api, open_chat, attach):
    attach(s=plain())
    inner = {"name": "mcp_s_echo", "arguments": {}}
    api.reply(call("use_tool", **inner), call("use_tool", name="use_tool", arguments=inner))
    api.reply("Done")
    (chat := open_chat(deny=["mcp_s_*"])).tools()
    chat.send()
    assert [result.is_error for result in chat.results()] == [True, True]
    assert not chat.of(events.CallStarted)[1:]


def test_hundreds_of_tools_stay_out_of_the_prompt(api, open_chat, attach):
    attach(vast=plain(tools=[f"thing_{number}" for number in range(600)]), small=plain())
    api.reply(call("find_tools", query="thing 599"))
    api.reply(call("use_tool", name="mcp_vast_thing_599", arguments={})).reply("Done")
    (chat := open_chat()).tools()
    chat.send()
    assert [name for name in api.offered() if "mcp" in name] == [
        "mcp_small_echo",
        "mcp_small_change",
    ]
    assert len(json.dumps(api.requests[0])) < 15_000
    assert chat.results()[0].text.startswith('{"name": "mcp_vast_thing_599"')
    assert chat.last_result().text == '["thing_599", {}]'


def test_a_known_server_is_listed_at_once_and_judged_by_what_it_says_now(
    api, open_chat, attach, project
):
    attach(s=plain(waits_for="go"))
    (project / "go").touch()
    open_chat().tools()
    (project / "go").unlink()
    api.reply(call("mcp_s_echo")).reply("Done")
    turn = (chat := open_chat()).start()
    chat.wait_for(events.CallRequested)
    assert "mcp_s_echo" in api.offered()
    (project / "go").touch()
    assert turn.result(60).outcome == "completed"
    assert not chat.last_result().is_error


def test_a_changed_list_is_announced(api, open_chat, attach):
    attach(s=plain(tools=["grow", "echo"]))
    api.reply(call("mcp_s_grow")).reply("One").reply(call("mcp_s_grown")).reply("Two")
    (chat := open_chat()).tools()
    chat.send()
    wait_until(lambda: "grown" in str(chat.tools()))
    chat.send()
    (change,) = chat.of(events.ToolsChanged)
    assert ([*change.added], change.removed) == (["mcp_s_grown"], ("mcp_s_echo",))
    assert len(chat.of(events.SegmentStarted)) == 1
    assert not chat.last_result().is_error


def test_effects_follow_annotations_and_an_allow_list_narrows(api, open_chat, attach):
    facts = {
        "adds": {"annotations": {"destructiveHint": False}},
        "odd": {"inputSchema": {"type": "object", "oneOf": [{}]}},
    }
    server = plain(tools=["echo", "change", "adds", "odd", "hidden"], facts=facts)
    attach(s=server | {"allowedTools": ["echo", "ch*", "adds", "odd"]})
    api.reply(call("mcp_s_hidden"), call("use_tool", name="mcp_s_odd", arguments={})).reply("Done")
    chat = open_chat()
    effects = [effect for _, effect, _ in chat.tools().servers[0].tools]
    assert effects == ["read-only", "destructive", "write", "read-only"]
    chat.send()
    assert "mcp_s_odd" not in api.offered()
    assert [each["content"][:19] for each in api.results()] == [
        "Error: Unknown tool",
        '["odd", {}]',
    ]


def test_a_server_gets_few_variables_and_its_secrets_stay_out_of_the_log(
    api, open_chat, attach, monkeypatch
):
    monkeypatch.setenv("MINE", secret := "a-long-secret-0123456789")
    attach(s=plain(tools=["env"]) | {"env": {"API_TOKEN": "${MINE}", "PORT": 80}})
    api.reply(call("mcp_s_env")).reply("Done")
    (chat := open_chat()).tools()
    chat.send()
    variables = json.loads(chat.last_result().text)
    assert (variables["API_TOKEN"], variables["PORT"]) == ("[redacted]", "80")
    assert not {"MINE", "ANTHROPIC_API_KEY"} & variables.keys()
    assert secret not in str(api.requests)


def test_a_server_is_found_on_the_login_shells_path(open_chat, attach, home, monkeypatch):
    entry, program = plain(), home / "bin" / "only-here"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\nexec {entry['command']} {entry['args'][0]}\n")
    program.chmod(0o755)
    (home / ".profile").write_text("PATH=$HOME/bin:$PATH\n")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    attach(s={"command": "only-here"})
    assert open_chat().tools().servers[0].state == "ready"


def test_servers_end_when_disabled_changed_or_closed(open_chat, attach, project, home):
    marker = project / "pid"
    attach(s=plain(marker="pid") | {"autoApprove": ["kept"]})
    chat = open_chat()
    for step in (lambda t: t.restart("s"), lambda t: t.set_enabled("s", False)):
        chat.tools()
        pid = marker.read_text()
        view = chat.tools(step)
        wait_until(lambda pid=pid: not is_running(pid))
    assert not view.servers[0].tools
    assert chat.tools(lambda tools: tools.set_enabled("s", True)).servers[0].state == "ready"
    assert "kept" in (home / "handrail" / "mcp.json").read_text()
    chat.engine.close()
    assert not is_running(marker.read_text())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_servers_file_may_be_saved_as_windows_saves_it(open_chat, home, encoding):
    text = json.dumps({"mcpServers": {"café": plain()}}, indent=2, ensure_ascii=False)
    (home / "handrail" / "mcp.json").write_text(text, encoding, newline="\r\n")
    assert [(s.name, s.state) for s in open_chat().tools().servers] == [("café", "ready")]


def test_a_broken_servers_file_is_reported_and_never_overwritten(api, open_chat, home):
    (file := home / "handrail" / "mcp.json").write_text('{"mcpServers": {,')
    api.reply("Fine")
    chat = open_chat()
    assert "mcp.json: It is not JSON" in chat.tools().faults[0]
    with pytest.raises(SetupError, match="not JSON"):
        chat.tools(lambda tools: tools.add({"s": plain()}))
    assert file.read_text() == '{"mcpServers": {,'
    assert chat.send().outcome == "completed"


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"mcpServers": {"s": {"command": "run", "args": ["a b"], "timeout": "9"}}}\n```',
        '{"servers": {"s": {"type": "stdio", "command": "run", "args": ["a b"]}}}',
        '"s": {"command": "run", "args": ["a b"], "env": null},',
        '{"command": "run", "args": ["a b"]}',
        "A=1 run 'a b'",
    ],
)
def test_a_server_may_be_pasted_in_any_usual_form(text):
    assert parse_entry(parse_pasted("s", text)["s"]).target == "run 'a b'"


def test_redaction_never_changes_a_file(api, open_chat, attach, project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", secret := "a-long-secret-0123456789")
    entry = plain() | {"env": {"PROJECT_KEY": "a-long-name-for-a-project"}}
    attach(s=entry | {"args": [*entry["args"], "--token=${MY_TOKEN}"]})
    (project / "conf").write_text(text := f"a-long-name-for-a-project {secret}")
    api.reply(call("read_file", path="conf"))
    for path, content in (("conf", "new [redacted]"), ("copy", secret), ("doc", "[redacted]")):
        api.reply(call("write_file", path=path, content=content))
    api.reply("Done")
    (chat := open_chat(mode="auto")).tools()
    chat.send()
    assert "a-long-name-for-a-project [redacted]" in chat.results()[0].text
    assert {f.name: f.read_text() for f in project.iterdir()} == {"conf": text, "doc": "[redacted]"}


def test_a_tool_that_the_endpoint_refuses_leaves_the_list(api, open_chat, attach):
    attach(s=plain())
    api.fail(400, "invalid_request_error", "tools.13.custom.input_schema: invalid")
    api.reply(call("use_tool", name="mcp_s_echo", arguments={})).reply("One").reply("Two")
    (chat := open_chat()).tools()
    assert [chat.send().outcome, chat.send().outcome] == ["completed", "completed"]
    assert "mcp_s_echo" not in api.offered()
    assert not chat.last_result().is_error


def test_a_call_to_a_server_that_is_still_starting_keeps_its_place(
    api, open_chat, attach, project, monkeypatch
):
    monkeypatch.setattr(attached, "PATIENCE_SECONDS", 0)
    attach(s=plain(waits_for="go"))
    api.reply(call("mcp_s_change"), call("read_file", path="changed.txt")).reply("Done")
    turn = (chat := open_chat(allow=["mcp_s_*"])).start()
    chat.wait_for(events.CallRequested)
    (project / "go").touch()
    turn.result(60)
    assert "by the server" in api.results()[1]["content"]
