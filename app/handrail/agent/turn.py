"""The parts of one turn, put together for the conversation itself and for each sub-agent."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from handrail.agent import blocks, events
from handrail.agent.admission import Admission
from handrail.agent.approval import Approver
from handrail.agent.briefing import Briefing
from handrail.agent.call import Call
from handrail.agent.compaction import as_text
from handrail.agent.effects import Effects
from handrail.agent.gate import Gate
from handrail.agent.log import Log, SubLog
from handrail.agent.loop import Loop
from handrail.agent.own_tools import NOT_FOR_SUB_AGENTS
from handrail.agent.requester import Requester
from handrail.agent.services import Services
from handrail.agent.setup import Setup
from handrail.agent.wording import describe_row
from handrail.models.messages import ModelError
from handrail.store.settings import Mode
from handrail_tools.contract.results import ToolResult, failure
from handrail_tools.contract.words import clipped, counted, listed
from handrail_tools.docker.service import DockerAccess
from handrail_tools.workspace.paths import Workspace
lazy from handrail.models.api import Api

_SIDE_BY_SIDE = 5
_UNFINISHED_WORK = 12_000
_SUB_AGENT = (
    "You are a sub-agent, and the next message is from the agent that started you. Nobody can "
    "answer questions. Only your last reply goes back, so make it a full report."
)


@dataclass
class Turn:
    services: Services
    conversation: str
    workspace: Workspace
    setup: Setup
    mode: Callable[[], Mode]
    approver: Approver | None
    _asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    _places: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_SIDE_BY_SIDE))

    async def loop(self, log: Log, gate: Gate) -> Loop:
        model = self.setup.model
        api: Api = await self.services.providers.api(model.endpoint, model.key)
        requester = Requester(log, api, model.id, self.setup.settings)
        return Loop(log, requester, gate, self.briefing())

    def briefing(self) -> Briefing:
        return Briefing(self.setup.knowledge, self.workspace)

    def gate(self, log: Log) -> Gate:
        """A sub-agent's has the same rules, mode and queue of questions. It cannot suspend."""
        services, setup, is_sub_agent = self.services, self.setup, isinstance(log, SubLog)
        if is_sub_agent:
            setup = replace(setup, tools=setup.tools.without(NOT_FOR_SUB_AGENTS))
        admission = Admission(
            log=log,
            policy=setup.policy,
            mode=self.mode,
            approver=self.approver,
            remember=partial(services.database.allow, self.workspace.root),
            suspends=not (setup.attended or is_sub_agent),
            asking=self._asking,
        )
        return Gate(
            conversation=self.conversation,
            setup=setup,
            admission=admission,
            effects=Effects(log, services.project(self.workspace)),
            jobs=services.jobs,
            database=services.database,
            docker=DockerAccess(services.docker, setup.settings.docker),
            delegate=partial(self._delegate, log),
        )

    async def _delegate(self, parent: Log, call: Call, prompt: str) -> ToolResult:
        log, outer = SubLog(parent, call.id, prompt), parent.history.told.segment
        gate = self.gate(log)
        assert outer is not None
        extras = gate.tools.listed_extras() if outer.attached else ()
        async with self._places:
            log.record(
                events.SegmentStarted(
                    outer.system, gate.tools.definitions + extras, False, len(extras)
                ),
                events.Nudge(_SUB_AGENT),
                events.UserMessage(prompt),
            )
            try:
                ending = await (await self.loop(log, gate)).run()
            except ModelError as error:
                ending = events.TurnEnded("failed", str(error))
            except asyncio.CancelledError:
                call.output.write(_changes_of(log))
                raise
            finally:
                log.close_calls()
        messages, note = log.history.told.messages, _changes_of(log)
        if ending.outcome != "completed":
            work = clipped("\n".join(as_text(messages[2:], 0)), _UNFINISHED_WORK)
            return failure(f"The sub-agent did not finish. {ending.message}\n{work}{note}")
        has_report = messages[-1]["role"] == "assistant"
        report = blocks.text_in(messages[-1]["content"]) if has_report else "(no report)"
        return ToolResult(report + note, summary=counted(len(log.finished), "call"))


def _changes_of(log: SubLog) -> str:
    effects = (each.effect for each in log.finished if each.landed and each.effect)
    rows = dict.fromkeys(describe_row(diff) for effect in effects for diff in effect.diffs)
    return f"\n[The sub-agent's changes landed: {listed([*rows], 50)}]" * bool(rows)
