"""A program's callback as the one who answers."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from handrail.agent.approval import Answer, Question
from handrail.agent.suspension import describe_question
from handrail.agent.trajectory import PendingCall, ToolCall
from handrail_tools.contract.functions import await_on
from handrail_tools.threads import in_thread

OnApproval = Callable[[PendingCall], bool | str | Awaitable[bool | str]]
"""Only True approves. A string denies, and goes to the model as the reason."""
Calling = Callable[[Callable[[], Any]], Awaitable[Any]]


async def ask_program(
    callback: OnApproval, question: Question, run: Calling, loop: asyncio.AbstractEventLoop | None
) -> Answer:
    calls = [ToolCall(each.call_id, each.name, each.input) for each in question.calls]
    pending = await in_thread(lambda: PendingCall.of(describe_question(question), calls))
    verdict = await run(lambda: callback(pending))
    if inspect.isawaitable(verdict):
        verdict = await await_on(loop, verdict)
    if not isinstance(verdict, bool | str):
        raise TypeError(f"on_approval must give True, False or a reason to deny, not {verdict!r}.")
    return Answer(verdict is True, note=verdict if isinstance(verdict, str) else "", by="program")
