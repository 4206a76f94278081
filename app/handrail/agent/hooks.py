"""What a tool may ask of the agent that called it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from handrail.agent import events
from handrail.agent.action import describe_visit
from handrail.agent.admission import Admission
from handrail.agent.approval import Evidence
from handrail.agent.call import SKIPPED, Call, DeniedError
from handrail_tools.contract.results import ToolResult


@dataclass(frozen=True)
class Hooks:
    call: Call
    admission: Admission
    run_sub_agent: Callable[[Call, str], Awaitable[ToolResult]]

    def set_plan(self, steps: Sequence[tuple[str, str]]) -> None:
        self.admission.log.record(events.PlanSet(tuple(events.Step(*step) for step in steps)))

    async def ask(self, question: str, options: Sequence[str]) -> str:
        return await self.admission.consult(self.call, question, options)

    async def delegate(self, prompt: str) -> ToolResult:
        if self.admission.rejected:
            raise DeniedError(SKIPPED)
        return await self.run_sub_agent(self.call, prompt)

    async def visit(self, url: str) -> None:
        action = describe_visit(self.call.request.name, url, self.admission.log.hosts)
        await self.admission.admit({self.call: action}, Evidence(is_redirect=True))
        self.admission.log.listener(events.CallResumed(self.call.id))
