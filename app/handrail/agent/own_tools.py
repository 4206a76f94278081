"""The tools that work on the conversation, and not on the project."""

from typing import Annotated, Literal, TypedDict

from annotated_types import MaxLen, MinLen

from handrail_tools.builtin import builtin_tools
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.groups import ToolGroup
from handrail_tools.contract.registry import ToolRegistry
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import tool


class Step(TypedDict):
    text: str
    status: Literal["todo", "doing", "done"]


@tool(annotations=["read-only"])
async def update_plan(context: ToolContext, steps: Annotated[list[Step], MaxLen(50)]) -> ToolResult:
    """Set the whole checklist that the user sees. Keep it current in work of several steps."""
    context.agent.set_plan([(step["text"], step["status"]) for step in steps])
    done = sum(step["status"] == "done" for step in steps)
    return ToolResult("Noted.", summary=f"{done} of {len(steps)} done")


@tool(annotations=["read-only"])
async def ask_user(
    context: ToolContext,
    question: Annotated[str, MinLen(1)],
    options: Annotated[list[str], MaxLen(8)] = [],  # noqa: B006
) -> ToolResult:
    """Ask the user what only they can decide. They may pick an option or write their own."""
    answer = await context.agent.ask(question, options)
    if not answer:
        return ToolResult("No answer was given. Choose sensibly, and say so.", summary="no answer")
    return ToolResult(f"The user answered: {answer}", summary=answer[:60])


@tool(annotations=["read-only"])
async def task(context: ToolContext, prompt: Annotated[str, MinLen(1)]) -> ToolResult:
    """Give a sub-agent a job, such as a broad search, and get its report. It has your tools but
    sees only the prompt. Several in one reply run side by side, so keep them to different files."""
    return await context.agent.delegate(prompt)


NOT_FOR_SUB_AGENTS = (update_plan.name, ask_user.name, task.name)


def all_tools(groups: ToolGroup = ToolGroup.ALL) -> ToolRegistry:
    wanted = {
        task: ToolGroup.PARALLEL,
        ask_user: ToolGroup.INTERACTION,
        update_plan: ToolGroup.INTERACTION,
    }
    return ToolRegistry(
        [*builtin_tools(groups), *(t for t, group in wanted.items() if group & groups)]
    )
