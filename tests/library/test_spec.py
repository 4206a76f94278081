"""Specs, and the tools that they name."""

import pytest

from handrail import (
    A2APeer,
    Agent,
    AgentSpec,
    CodeTool,
    HttpTool,
    McpServer,
    ModelRef,
    SpecValidationError,
)
from tests.support.fake_api import call
from tests.support.servers import plain

PART = {"properties": {"part": {"type": "string"}, "tags": {"type": "array"}}, "required": ["part"]}


def test_a_spec_survives_json_and_its_version_depends_only_on_its_content():
    def spec(annotations, **more):
        tools = [CodeTool("a"), HttpTool("b", "B.", "http://x/", annotations=annotations, **more)]
        return AgentSpec("s", "Help.", ModelRef("m"), tools)

    first = spec({"write", "read-only"})
    assert AgentSpec.from_json(first.to_json()).to_dict() == first.to_dict()
    assert first.version == spec(["read-only", "write"], timeout=30.0).version == "5512697ae2c33949"
    assert first.version != spec({"write"}).version
    with pytest.raises(SpecValidationError, match="unknown field `colour`"):
        AgentSpec.from_json('{"name": "s", "colour": 1}')


def test_publishing_lists_every_problem_and_changes_nothing(api):
    tools = (
        CodeTool("x"),
        CodeTool("x"),
        print,
        HttpTool("bash", "", "https://{host}/", method="FETCH"),
        HttpTool("a b", "", "https://{host}/{id}", annotations={"safe"}, credential="UNSET"),
        HttpTool("c", "C.", "https://x/?api_key=abc", credential="ANTHROPIC_API_KEY"),
        A2APeer("bash", "D.", "nowhere"),
        McpServer("m", args=("--token=a",), env={"GITHUB_TOKEN": "abc", "DB": "pg://u:pw@h/db"}),
    )
    agent = Agent(spec=AgentSpec("good"))
    with pytest.raises(SpecValidationError) as raised:
        agent.publish(AgentSpec("", model=ModelRef(""), tools=tools))
    for problem in (
        *("code tool 'x' is not registered", "'x' is named 2 times", "'print' is not a CodeTool"),
        *("'FETCH'", "needs a name of", "no description", "choose its host", "'safe' is not"),
        *("UNSET is not set", "{id} in its url", "secret in its url", "Handrail's own"),
        *("name of another", "not a web address", "either a command", "secret in GITHUB_TOKEN"),
        *("the spec has no name", "model.model", "secret in --token", "secret in DB"),
    ):
        assert problem in str(raised.value)
    assert (agent.spec.name, api.requests) == ("good", [])


def test_each_run_records_the_version_that_it_used(api):
    api.reply("One").reply("Two")
    agent = Agent(spec=(first := AgentSpec("s", "Be brief.")))
    with agent.start_session() as session:
        assert session.send("Go").spec_version == first.version
        second = agent.publish(AgentSpec("s", "Be"))
        assert session.send("Go").spec_version == second != first.version
    assert api.requests[1]["system"][0]["text"].startswith("Be\n\n# Environment")


def test_arguments_stay_data_in_an_http_call(api, endpoint):
    url = endpoint.url + "/parts/{part}"
    tools = HttpTool("get", "Get.", url, schema=PART), HttpTool("put", "Put.", url, "POST", PART)
    api.reply(
        call("get", part="../a b?c#d", tags=["x&y", 2]),
        call("put", part="p", tags=["t"]),
        *(call("get", part=".."), call("get", part="p", admin=True), call("get", part="moved")),
    ).reply("Done")
    run = Agent(spec=AgentSpec("s", tools=tools), approval_selectors=()).completion("Go")
    assert [each[:3] for each in endpoint.seen] == [
        ("GET", "/parts/..%2Fa%20b%3Fc%23d?tags=x%26y&tags=2", ""),
        ("POST", "/parts/p", '{"tags":["t"]}'),
        ("GET", "/parts/moved", ""),
    ]
    assert [each.is_error for each in run.tool_calls] == [False, False, True, True, True]


def test_a_peer_can_ask_back(api, serve):
    spec = AgentSpec("s", tools=(A2APeer("peer", "A peer.", serve("peer")),))
    api.reply(call("peer", message="ask me")).reply("Asked")
    with Agent(spec=spec, approval_selectors=()).start_session() as session:
        question, state = session.send("Go").tool_calls[0].output.split("\n")
        ids = dict(part.split(": ") for part in state.strip("[]").split("; ")[1:])
        api.reply(call("peer", message="red", **ids)).reply("Done")
        answer = session.send("Red").tool_calls[1].output
    assert (question, state[:15]) == ("Which?", "[input required")
    assert answer.startswith("You chose red\n[completed")


def test_a_programs_servers_are_waited_for_and_a_dead_one_is_a_warning(api, caplog):
    servers = [McpServer("good", **plain()), McpServer("dead", **plain(dies=True, stderr="why"))]
    api.reply(call("mcp_good_echo"), call("mcp_good_change"))
    run = Agent(tool_servers=servers).completion("Go")
    assert (run.tool_calls[0].output, run.pending.name) == ('["echo", {}]', "mcp_good_change")
    assert "dead failed. It exited.\nIts last output:\nwhy" in caplog.text
