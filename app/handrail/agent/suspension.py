"""Ending a turn on an open question, and taking it up again, perhaps in another process."""

import asyncio
import contextlib
from collections.abc import Sequence

import msgspec

from handrail.agent import events
from handrail.agent.approval import Answer, Question, SuspendedError
from handrail.agent.gate import Gate
from handrail.agent.wording import describe_row
from handrail_tools.errors import ToolError

_LONGEST_DIFF = 200_000


def describe_question(question: Question) -> events.CallsSuspended:
    """It reads files, so call it in a thread."""
    parts, size = [], 0
    for item in question.review.items if question.review else ():
        if size < _LONGEST_DIFF and question.review and not (item.loaded or item.is_group):
            item.load(question.review.blobs)
        diff = item.diff.unified() if not item.is_group else ""
        size += len(diff)
        shown = diff if size <= _LONGEST_DIFF or not diff else "[Too long to show.]"
        parts.append(f"{describe_row(item.diff)}\n{shown}".rstrip("\n"))
    call_ids = tuple(call.call_id for call in question.calls)
    return events.CallsSuspended(
        call_ids,
        question.title,
        question.warnings,
        "\n".join(parts),
        host=question.host,
        options=question.options,
    )


async def suspend(raised: SuspendedError, gate: Gate) -> events.CallsSuspended:
    review, rehearsal = raised.question.review, raised.rehearsal
    store = gate.effects.project.store
    return msgspec.structs.replace(
        await asyncio.to_thread(describe_question, raised.question),
        changes=await asyncio.to_thread(store.save, review.changes) if review else "",
        result=rehearsal and msgspec.structs.replace(rehearsal, changes=None),
        terms=_terms(gate, [call.call_id for call in raised.question.calls]),
    )


async def resume(gate: Gate, suspended: events.CallsSuspended, answer: Answer) -> None:
    """If the tools differ now, or the changes are no longer stored, the calls ask again."""
    if answer.approved and suspended.terms != _terms(gate, suspended.call_ids):
        return
    changes = None
    if suspended.changes:
        with contextlib.suppress(ToolError):
            changes = await asyncio.to_thread(gate.effects.project.store.load, suspended.changes)
        if changes is None and answer.approved:
            return
    shown = "" if suspended.options is not None else suspended.host or changes
    gate.admission.given[frozenset(suspended.call_ids)] = shown, answer
    if changes is not None and suspended.result is not None:
        rehearsal = msgspec.structs.replace(suspended.result, changes=changes)
        gate.rehearsed[suspended.call_ids[0]] = rehearsal


def _terms(gate: Gate, call_ids: Sequence[str]) -> str:
    requests, spec = gate.effects.log.history.requests, gate.setup.spec
    tools = filter(None, (gate.tools.peek(requests[each].name) for each in call_ids))
    return ", ".join([spec.version if spec else "", *(f"{t.effect} {t.origin}" for t in tools)])
