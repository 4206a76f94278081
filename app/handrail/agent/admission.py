"""Deciding whether calls go ahead, and asking the user when the policy says to."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from handrail.agent import events
from handrail.agent.action import Action
from handrail.agent.approval import (
    Answer,
    Approver,
    Evidence,
    Question,
    SuspendedError,
    about_form,
    pose,
)
from handrail.agent.call import Call, DeniedError
from handrail.agent.log import Log
from handrail.agent.policy import Decision, Policy
from handrail.store.settings import Mode
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.contract.forms import Form


@dataclass
class Admission:
    log: Log
    policy: Callable[[], Policy]
    mode: Callable[[], Mode]
    approver: Approver | None
    remember: Callable[[Sequence[str]], None]
    """Stores the rules of an "Always allow"."""
    suspends: bool = False
    """With no approver, whether a question ends the turn, or is a refusal."""
    given: dict[frozenset[str], tuple[ChangeSet | str | None, Answer]] = field(default_factory=dict)
    """Answers from before this turn, each for some calls and the changes or host it was shown."""
    rejected: bool = False
    """Whether the user has turned down anything in the current reply."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)

    def decide(self, action: Action) -> Decision:
        return self.policy().decide(action, self.mode())

    def refuse_early(self, call: Call, action: Action) -> None:
        """Raise if no answer could let the call through, which spares the work of preparing one."""
        decision = self.decide(action)
        hopeless = decision.verdict == "ask" and self.approver is None and not self.suspends
        if decision.verdict == "deny" or (hopeless and frozenset([call.id]) not in self.given):
            self._settle([call], decision, None)

    async def admit(self, actions: Mapping[Call, Action], evidence: Evidence) -> Answer | None:
        """Decide for these calls as one, and record it. Raises DeniedError if they may not go on.

        Gives the user's answer, if they were asked.
        """
        answer = self._take_given(actions, evidence)
        may_ask = self.approver is not None or self.suspends
        if answer is None and may_ask and self._strictest(actions).verdict == "ask":
            async with self.asking:
                # The answer to an earlier question, or a change of mode, may settle this one.
                if (decision := self._strictest(actions)).verdict == "ask":
                    question = pose(
                        [*actions.values()], evidence, decision.rule, self._rules(actions)
                    )
                    answer = await self.ask([*actions], question)
                    if answer.approved and answer.always:
                        self.remember(question.rules)
        self._settle(
            [*actions], self._strictest(actions), answer, host=next(iter(actions.values())).host
        )
        return answer

    async def ask(self, calls: Sequence[Call], question: Question) -> Answer:
        question = replace(
            question, calls=tuple(call.request for call in calls), sub_agent=self.log.job
        )
        if self.approver is None:
            raise SuspendedError(question)
        for call in calls:
            self.log.listener(events.CallWaiting(call.id))
        return await self.approver(question)

    async def fill_in(self, call: Call, form: Form) -> dict[str, Any] | None:
        async with self.asking:
            try:
                return (await self.ask([call], about_form(form))).values
            finally:
                self.log.listener(events.CallResumed(call.id))

    async def consult(self, call: Call, text: str, options: Sequence[str]) -> str:
        _, answer = self.given.pop(frozenset([call.id]), (None, None))
        if answer is None and (self.approver or self.suspends):
            async with self.asking:
                answer = await self.ask([call], Question(text, "", options=tuple(options)))
        return answer.note.strip() if answer else ""

    def _take_given(self, actions: Mapping[Call, Action], evidence: Evidence) -> Answer | None:
        """An approval holds only for the very changes that were shown."""
        key, host = frozenset(call.id for call in actions), next(iter(actions.values())).host
        shown, answer = self.given.get(key, (None, None))
        if isinstance(shown, str) and shown != (host or None):
            return None  # It is for a later step of the call: a redirect, or its own question.
        self.given.pop(key, None)
        proposed = evidence.review.changes if evidence.review else host or None
        return None if answer is None or (answer.approved and shown != proposed) else answer

    def _strictest(self, actions: Mapping[Call, Action]) -> Decision:
        strictness = ["allow", "ask", "deny"].index
        return max(map(self.decide, actions.values()), key=lambda d: strictness(d.verdict))

    def _rules(self, actions: Mapping[Call, Action]) -> tuple[str, ...]:
        asked = [action for action in actions.values() if self.decide(action).verdict == "ask"]
        suggestions = [self.policy().suggest(action, self.mode()) for action in asked]
        rules = tuple(dict.fromkeys(rule for rules in suggestions for rule in rules))
        return rules if all(suggestions) and len(rules) <= 4 else ()

    def _settle(
        self, calls: Sequence[Call], decision: Decision, answer: Answer | None, host: str = ""
    ) -> None:
        decided = [_decided(call.id, decision, answer) for call in calls]
        if answer is not None:
            decided = [msgspec.structs.replace(each, host=host) for each in decided]
        self.log.record(*decided)
        if not decided[0].allowed:
            self.rejected |= answer is not None and not answer.approved
            raise DeniedError(_explain_denial(decided[0]))


def _decided(call_id: str, decision: Decision, answer: Answer | None) -> events.CallDecided:
    if answer is not None and decision.verdict != "deny":
        return events.CallDecided(call_id, answer.approved, answer.by, answer.note.strip())
    if decision.verdict == "ask":
        return events.CallDecided(call_id, False, "nobody")
    if decision.rule is None:
        return events.CallDecided(call_id, decision.verdict == "allow", "mode")
    return events.CallDecided(call_id, decision.verdict == "allow", "rule", decision.rule.text)


def _explain_denial(decided: events.CallDecided) -> str:
    match decided.by:
        case "rule":
            return f"Permission denied by the user's rule {decided.note}. Do not work round it."
        case "mode":
            return "Permission denied: plan mode allows no changes. Give your plan."
        case "nobody":
            return (
                "Permission denied: this needs approval, and nobody is there to give it. "
                "The user can run it in a terminal, or allow it with --allow."
            )
    if decided.note:
        return f"The user denied this call, so it changed no file. Their note: {decided.note}"
    return "The user denied this call, so it changed no file. Do not work round that."
