"""Settling what a kill or a full disk left open in a conversation's log."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from handrail.agent import events
from handrail.agent.call import effect_of
from handrail.agent.log import Log
from handrail.agent.project import Project
from handrail_tools.changes.changeset import ChangeSet, Held
from handrail_tools.changes.outputs import Outputs
from handrail_tools.changes.recovery import Recovery
from handrail_tools.changes.review import Review
from handrail_tools.contract.results import failure
from handrail_tools.errors import ToolError

_WORTH_RETRYING_SECONDS = 10


def is_unsettled(log: Log) -> bool:
    return log.history.in_turn or log.changes.undoing is not None


def settle(log: Log, project: Project) -> None:
    """Call this, and `salvage`, while owning the log."""
    if (undoing := log.changes.undoing) is not None:
        with contextlib.suppress(ToolError, OSError):
            if _has_landed(undoing, project):
                log.record(undoing.outcome)
    if log.history.in_turn:
        with contextlib.suppress(ToolError, OSError):
            if finished := list(_finish_rolled_back_calls(log, project)):
                log.record(*finished)
        ending = events.TurnEnded("failed", events.CRASHED)
        log.close_calls(ending, sparing=log.history.retryable)


def unsalvaged(log: Log, project: Project) -> Iterator[tuple[str, Held, float]]:
    """Each call whose snapshot is still held, and when it was last seen running."""
    for call_id, held in [*log.changes.watched.items()]:
        if (last_alive := project.snapshots.last_alive(held)) is not None:
            yield call_id, held, last_alive


async def salvage(log: Log, project: Project) -> None:
    """Find what calls changed for real. If that fails, as on a full disk, it can be tried again."""

    def find(call_id: str, held: Held, last_alive: float) -> events.CallSalvaged | None:
        if not (changes := project.snapshots.salvage(held, last_alive)).real:
            return None
        review = Review(changes, project.store.blobs, Outputs(project.workspace, changes))
        effect = effect_of(review, observed=True)
        return events.CallSalvaged(call_id, project.store.save(changes), effect, last_alive)

    for call_id, held, last_alive in unsalvaged(log, project):
        started = time.monotonic()
        try:
            found = await asyncio.to_thread(find, call_id, held, last_alive)
        except ToolError, OSError:
            if time.monotonic() - started > _WORTH_RETRYING_SECONDS:
                log.changes.watched.pop(call_id, None)  # Until Handrail next starts.
            continue
        if found is None:
            project.snapshots.release(held)
        else:
            log.record(found)  # The snapshot is left to expire, since a fork may need it too.


def _has_landed(undoing: events.Undoing, project: Project) -> bool:
    def outcome(changes: ChangeSet) -> object:
        return {change.path: change.after for change in changes.real}

    project.lander.recover()
    wanted = outcome(project.store.load(undoing.changes))
    return wanted in map(outcome, project.lander.list_applied(undoing.mark))


def _finish_rolled_back_calls(log: Log, project: Project) -> Iterator[events.LoggedEvent]:
    """Finish each open call whose changes were not applied, so that Undo cannot revert them."""
    if not log.changes.applying:
        return
    project.lander.recover()
    applied_names = set(project.lander.applied.list_names())
    for call_id, (started, parent_id) in log.changes.applying.items():
        recovery = project.lander.recoveries.find(started.transaction or started.changes)
        if recovery is not None and recovery.time < started.time:
            recovery = None  # It is for an earlier attempt at the same ChangeSet.
        if recovery is None and (started.transaction in applied_names or not started.transaction):
            continue
        if recovery is not None and recovery.remaining == recovery.interrupted:
            continue
        summary = recovery.summary if recovery else "Handrail closed before it changed any file."
        result = failure(f"This call's changes were not applied. {summary}", "rolled back")
        effect, name = None, ""
        if recovery is not None and recovery.remaining:
            paths = {change.path for change in project.store.load(started.changes).real}
            remaining = project.store.load(recovery.remaining).changes
            if own := tuple(change for change in remaining if change.path in paths):
                name = project.store.save(ChangeSet(own))
                effect = effect_of(Review(ChangeSet(own), project.store.blobs), observed=False)
        finished = events.CallFinished(call_id, "stopped", result, effect, name, started.time)
        yield events.Delegated(parent_id, finished) if parent_id else finished


def build_recovery_events(project: Project, recovery: Recovery) -> list[events.LoggedEvent]:
    """Report `recovery` as an undo, so that Redo reverses it. Call it in a thread."""
    report: list[events.LoggedEvent] = [events.Recovered(recovery.summary)]
    if recovery.reverted:
        with contextlib.suppress(ToolError):
            changes = project.store.load(recovery.reverted)
            outputs = Outputs(project.workspace, changes)
            review = Review(changes, project.store.blobs, outputs, undoing=True)
            report.append(
                events.Undone(
                    call_ids=(),
                    changes=recovery.reverted,
                    headline=review.headline(),
                    files=review.list_files(),
                    time=time.time(),
                    is_recovery=True,
                )
            )
    return report
