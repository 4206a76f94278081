"""What attached tools and the library cost."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.measuring import show, timed
from tests.support.fake_api import call
from tests.support.servers import official, plain, write_servers

CALLS = 200


def per_call(api, agent, step):
    with agent.start_session() as session:
        api.reply(step).reply("Ready")
        session.send("Warm up")
        for _ in range(CALLS):
            api.reply(step)
        api.reply("Done")
        seconds = timed(lambda: session.send("Go"), 1)
    assert not any(each.is_error for each in session.trajectory.tool_calls)
    return seconds / CALLS


async def sdk_alone(entry):
    from mcp import Client, StdioServerParameters, stdio_client

    with open(os.devnull, "w") as quiet:
        async with Client(stdio_client(StdioServerParameters(**entry), quiet)) as client:
            start = time.perf_counter()
            for _ in range(CALLS):
                await client.call_tool("get-sum", {"a": 1, "b": 2})
            return (time.perf_counter() - start) / CALLS


def library(api, folder):
    from handrail import Agent, McpServer, tool

    @tool("Add.")
    def add(a: int, b: int) -> int:
        return a + b

    agent, entry = Agent(stateless_tools=[add], folder=folder), official("everything")
    show(
        "A step that calls a built-in tool that does nothing",
        per_call(api, agent, call("process", action="list")),
    )
    show("A step that calls a Python tool", per_call(api, agent, call("add", a=1, b=2)))
    show(
        "A completion, after the first",
        timed(lambda: api.reply("Hi") and agent.completion("Go"), 5),
    )
    served = Agent(tool_servers=[McpServer("e", **entry)], folder=folder)
    show("A step that calls an MCP tool", per_call(api, served, call("mcp_e_get-sum", a=1, b=2)))
    show("That call with the MCP SDK alone", asyncio.run(sdk_alone(entry)))


def terminal(api, folder):
    def run():
        api.reply("Hi")
        command = [sys.executable, "-m", "handrail", "run", "-C", folder, "Go"]
        subprocess.run(command, check=True, capture_output=True)

    file = Path(os.environ["HANDRAIL_HOME"], "mcp.json")
    four = {name: official(name) for name in ("everything", "git", "time")}
    for name, servers in {
        "no server": {},
        "the four official servers": four | {"files": official("filesystem")},
        "a server of 2,000 tools": {"vast": plain(tools=[f"t{n}" for n in range(2000)])},
        "a server that never answers": {"silent": plain(silent=True)},
    }.items():
        write_servers(file, **servers)
        run()
        show(f"handrail run, from start to exit, with {name}", timed(run, 5))


def measure(api, projects):
    library(api, projects[0])
    terminal(api, projects[0])
