"""A registry, a spec that names its tools, and a call that waits for a decision."""

import asyncio

from handrail import Agent, AgentSpec, CodeTool, ModelRef, ToolGroup, ToolRegistry

releases = ["1.0", "1.1"]


def list_releases() -> list[str]:
    """List the releases that can be downloaded."""
    return releases


async def withdraw(version: str) -> str:
    """Take a release off the download page for good."""
    releases.remove(version)
    return f"{version} is withdrawn"


registry = ToolRegistry()
registry.register(annotations={"read-only"}, safe_to_retry=True)(list_releases)
registry.register(annotations={"destructive"}, interruptible=False)(withdraw)

spec = AgentSpec(
    name="releases",
    instructions="You look after the download page.",
    model=ModelRef(model="claude-haiku-5-5"),
    tools=(CodeTool(name="list_releases"), CodeTool(name="withdraw", interruptible=False)),
)
agent = Agent(
    spec=spec, registry=registry, tools=ToolGroup.NONE, approval_selectors=("@destructive",)
)


async def main() -> None:
    async with agent.start_session() as session:
        run = await session.send("Withdraw the oldest release.")
        while run.pending:
            answer = await asyncio.to_thread(input, f"{run.pending.name} {run.pending.input}? ")
            run = await session.decide(answer == "y")
    print(run.result, releases, run.spec_version == spec.version)


asyncio.run(main())
