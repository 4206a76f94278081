"""A program's own functions and kits."""

import asyncio
import dataclasses
import datetime
import functools
import threading
import time
from typing import Literal

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from handrail import Agent, ToolGroup, ToolKit, ToolRegistry, ToolSchemaError, tool
from tests.support.fake_api import call
from tests.support.helpers import wait_until

READS = {"read-only"}


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


def no_hint(x):
    """Described."""


def no_description(x: int):
    pass


def no_names(*x: int):
    """Described."""


def no_json(x: threading.Thread):
    """Described."""


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (no_hint, "x of no_hint has no type hint"),
        (no_description, "no description"),
        (no_names, "cannot be given by name"),
        (no_json, "no JSON form"),
        (lambda: 1, "cannot be a tool's name"),
    ],
)
def test_a_function_that_cannot_be_described_is_refused(function, cause):
    with pytest.raises(ToolSchemaError, match=cause):
        ToolRegistry().register(function)
    with pytest.raises(ToolSchemaError, match=cause):
        Agent(stateless_tools=[function])


def test_arguments_are_converted_and_results_serialised(api):
    def move(point: Point, way: Literal["up", "down"], json: datetime.date | None = None) -> list:
        """Move a point."""
        return [Point(point.x, point.y + 1), json, {way}, float("nan")]

    good = call("move", point={"x": 1}, way="up", json="2027-01-02")
    api.reply(good, call("move", point={}, way="left")).reply("Done")
    moved, refused = Agent(tools=[move]).completion("Go").tool_calls
    assert moved.output == '[{"x":1,"y":1},"2027-01-02",["up"],null]'
    assert "point.x: Field required; way: Input should be 'up' or 'down'" in refused.output


def test_a_decorated_function_is_still_a_function_and_an_exit_is_only_a_result(api):
    @tool("Leave.")
    def leave(code: int) -> int:
        if code:
            raise SystemExit(code)
        return 7

    api.reply(call("leave", code=1)).reply("Done")
    run = Agent(stateless_tools=[leave]).completion("Go")
    assert (leave(0), run.is_complete) == (7, True)
    assert "SystemExit" in run.tool_calls[0].output


@pytest.mark.parametrize("thread_safe", [True, False])
def test_a_thread_safe_kit_runs_one_call_at_a_time(api, thread_safe):
    class Kit(ToolKit, server_name="k", thread_safe=thread_safe):
        inside = most = 0

        def enter(self):
            self.inside += 1
            self.most = max(self.most, self.inside)

        @tool("Wait.", annotations=READS)
        async def one(self) -> None:
            self.enter()
            await asyncio.sleep(0.05)
            await asyncio.to_thread(wait_until, lambda: thread_safe or self.most > 1)
            self.inside -= 1

        @tool("Wait.", annotations=READS)
        def other(self) -> None:
            self.enter()
            time.sleep(0.05)
            self.inside -= 1

    api.reply(*[call("mcp_k_one"), call("mcp_k_other")] * 3).reply("Done")
    (agent := Agent()).add_tool_server(kit := Kit())
    assert not any(each.is_error for each in agent.completion("Go").tool_calls)
    assert (kit.most == 1) is thread_safe


@pytest.mark.parametrize("interruptible", [True, False])
def test_stop_waits_only_for_a_call_that_cannot_be_interrupted(api, interruptible):
    @tool("Pay.", interruptible=interruptible)
    async def pay() -> str:
        session.stop()
        await asyncio.sleep(60 if interruptible else 0.2)
        return "paid"

    api.reply(call("pay"), call("pay"))
    with Agent(stateless_tools=[pay]).start_session() as session:
        run = session.send("Go")
    assert run.outcome == "stopped"
    assert [c.outcome for c in run.tool_calls] == [
        "stopped" if interruptible else "done",
        "stopped",
    ]


def test_async_tools_run_on_the_programs_loop_and_cancelling_stops_the_turn(api):
    async def main():
        queue = asyncio.Queue()

        async def take() -> str:
            """Take the next."""
            await queue.put(asyncio.get_running_loop())
            return await asyncio.Future()

        async with Agent(tools=[take]).start_session() as session:
            sending = asyncio.create_task(session.send("Go"))
            assert await queue.get() is asyncio.get_running_loop()
            sending.cancel()
            with pytest.raises(asyncio.CancelledError):
                await sending
            assert session.trajectory.outcome == "stopped"
            return await session.send("Again")

    api.reply(call("take")).reply("Back")
    assert asyncio.run(main()).result == "Back"


def test_groups_combine_and_allowed_tools_narrow(api):
    assert ToolGroup.ALL - ToolGroup.WRITER | ToolGroup.WRITER == ToolGroup.ALL
    api.reply(call("bash", command="true")).reply("Done")
    run = Agent(allowed_tools=["read_file", "g*"]).completion("Go")
    assert api.offered() == ["read_file", "glob", "grep"]
    assert "Unknown tool" in run.tool_calls[0].output
    with pytest.raises(ValueError, match="allowed_tools names 'Read'"):
        Agent(allowed_tools=["Read"])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_calls_a_served_kit(mode):
    class Tally(ToolKit, server_name="tally"):
        total = 0

        @tool("Add to the total.")
        def add(self, number: int) -> int:
            self.total += number
            return self.total

    async def use(served):
        async with httpx2.AsyncClient() as web:
            assert (await web.post(served.url, json={})).status_code == 401
            web.headers.update(served.headers)
            async with Client(
                streamable_http_client(served.url, http_client=web), mode=mode
            ) as mcp:
                names = [each.name for each in (await mcp.list_tools()).tools]
                return names, [await mcp.call_tool("add", {"number": n}) for n in (2, 3, "x")]

    with (kit := Tally()).as_server() as served:
        names, (_, second, wrong) = asyncio.run(use(served))
    assert served.url.startswith("http://127.0.0.1:")
    assert (names, second.content[0].text, kit.total, wrong.is_error) == (["add"], "5", 5, True)


def test_what_a_partial_fixes_is_neither_shown_nor_open(api):
    def query(text: str, password: str) -> str:
        """Query."""
        return password

    api.reply(call("query", text="a"), call("query", text="a", password="b")).reply("Done")
    run = Agent(tools=[functools.partial(query, password="hunter2")]).completion("Go")
    assert "hunter2" not in str(api.requests[0])
    assert (api.offered(), api.requests[0]["tools"][0]["description"]) == (["query"], "Query.")
    assert [each.is_error for each in run.tool_calls] == [False, True]


def test_an_override_stays_a_tool_and_a_hidden_one_is_an_error(api):
    class Base(ToolKit):
        @tool(annotations={"destructive"})
        def wipe(self) -> str:
            """Wipe."""

    class Child(Base):
        def wipe(self) -> str:
            return threading.current_thread().name

    def approve(pending):
        return threading.current_thread() is threading.main_thread()

    api.reply(call("mcp_child_wipe")).reply("Done")
    (wiped,) = Agent(tool_servers=[Child()], on_approval=approve).completion("Go").tool_calls
    assert (wiped.decisions[0].by, wiped.output[:6]) == ("program", "Thread")
    for wrap in (staticmethod, functools.cache):
        hidden = type("Hidden", (ToolKit,), {"wipe": wrap(Base.wipe)})
        with pytest.raises(ToolSchemaError, match="above every other decorator of wipe"):
            Agent(tool_servers=[hidden()])
