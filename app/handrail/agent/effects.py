"""A call's effect on files: landing what it proposes, or watching what it does for real."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial

from handrail.agent import events
from handrail.agent.action import Action
from handrail.agent.call import Call
from handrail.agent.log import Log
from handrail.agent.project import Project
from handrail_tools.changes.authorship import ConversationChanges, GeneratedOutputs
from handrail_tools.changes.changeset import ChangeSet, FileState
from handrail_tools.changes.land import RolledBackError
from handrail_tools.changes.losses import find_losses
from handrail_tools.changes.outputs import Outputs
from handrail_tools.changes.review import Review
from handrail_tools.changes.snapshots import Snapshot
from handrail_tools.contract.words import listed
from handrail_tools.errors import ToolError

_SLOW_SNAPSHOT = "Taking a snapshot, so that this can be undone. Only the first one is slow."


async def through_stop[T](work: Awaitable[T], on_stop: Callable[[], None] = lambda: None) -> T:
    """Wait for `work` even through a Stop, so that the log can say how it ended.

    The Stop is not lost: the `gather` above the call raises it.
    """
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            on_stop()
    return task.result()


async def to_the_end[T](work: Callable[[], T]) -> T:
    return await through_stop(asyncio.to_thread(work))


@dataclass(frozen=True)
class Effects:
    log: Log
    project: Project

    async def examine(self, action: Action, changes: ChangeSet) -> tuple[Action, Review]:
        names = [landing.changes for landing in self.log.changes.landings() if not landing.observed]
        workspace, store = self.project.workspace, self.project.store

        def work() -> tuple[Action, Review]:
            conversation = ConversationChanges(store, names)
            generated = GeneratedOutputs(self.project.lander.folder)

            def is_generated(name: str, state: FileState) -> bool:
                return generated.contains(name, state) or conversation.has_made(name, state)

            outputs = Outputs(workspace, changes, is_generated)
            command_outputs = outputs if action.command else None
            losses = find_losses(changes, workspace, store.blobs, conversation, command_outputs)
            review = Review(changes, store.blobs, command_outputs, losses=losses)
            return action.proposing(changes, outputs, losses), review

        return await asyncio.to_thread(work)

    async def land(self, whole: ChangeSet, parts: Mapping[Call, ChangeSet]) -> list[str]:
        """Land `whole`, and credit each call with its part, which is what its Undo takes back.

        Returns notes for the result.
        """
        store = self.project.store
        transaction, *names = await asyncio.to_thread(
            lambda: list(map(store.save, [whole, *parts.values()]))
        )
        credits = dict(zip(parts, names, strict=True))
        self.log.record(
            *(
                events.CallStarted(call.id, name, time=time.time(), transaction=transaction)
                for call, name in credits.items()
            )
        )

        def apply() -> list[str]:
            notes = self.project.lander.land(whole)
            if any(call.rehearsed for call in parts):
                GeneratedOutputs(self.project.lander.folder).record(whole)
            return notes

        try:
            notes = await to_the_end(apply)
        except RolledBackError as error:
            if error.remaining.changes:
                await to_the_end(partial(self._credit_remaining, [*parts][-1], error.remaining))
            raise
        for call, name in credits.items():
            call.landed = name
        return notes

    def _credit_remaining(self, call: Call, remaining: ChangeSet) -> None:
        """Let Undo reach what a rollback had to leave."""
        with contextlib.suppress(OSError):
            call.landed = self.project.store.save(remaining)
            call.review = Review(remaining, self.project.store.blobs)

    async def land_times(self, changes: ChangeSet) -> None:
        """A command that only made files newer has nothing to show or undo."""
        with contextlib.suppress(ToolError):
            await to_the_end(lambda: self.project.lander.land(changes))

    async def snapshot(self, call: Call) -> tuple[Snapshot | None, str]:
        """A snapshot if one can be had, and what to tell the user that it protects."""
        stop = threading.Event()
        notice = asyncio.get_running_loop().call_later(1, call.report, _SLOW_SNAPSHOT)
        try:
            snapshot = await asyncio.to_thread(self.project.snapshots.take, stop)
        except ToolError as error:
            return None, f"It cannot be undone, because no snapshot could be taken: {error}."
        finally:
            stop.set()
            notice.cancel()
            call.report("")
        gaps = snapshot.unprotected(self.project.workspace.root)
        but = f", except in {listed(gaps)}" if gaps else ""
        return snapshot, f"You can undo its changes to the project's files{but}, but nothing else."

    @contextlib.asynccontextmanager
    async def watching(self, call: Call, before: Snapshot) -> AsyncIterator[list[str]]:
        """Credit `call` with whatever changes meanwhile. Gives notes, filled in at the end."""
        notes: list[str] = []

        def compare() -> None:
            changes, gaps = self.project.snapshots.changes_since(before)
            if changes.real:
                outputs = Outputs(self.project.workspace, changes)
                call.review = Review(changes, self.project.store.blobs, outputs)
                call.landed, call.observed = self.project.store.save(changes), True
                notes.append(f"Changed while this ran: {call.review.list_files()}")
            if changes.lost:
                notes.append(f"Gone, with no copy kept: {listed(changes.lost)}")
            if new_gaps := sorted(set(gaps) - set(before.unprotected(self.project.workspace.root))):
                notes.append(f"Too large to follow or undo: {listed(new_gaps)}")

        call.snapshot = held = self.project.snapshots.hold(before)

        async def beat() -> None:
            while True:
                self.project.snapshots.note_alive(held)
                await asyncio.sleep(1)

        beating = asyncio.create_task(beat())
        try:
            yield notes
        finally:
            try:
                await to_the_end(compare)
                # Until the log has its changes, the snapshot is the only way back.
                call.once_logged = partial(self.project.snapshots.release, held)
            except (ToolError, OSError) as error:
                notes.append(f"What it changed is not known yet, so cannot be undone: {error}")
            finally:
                beating.cancel()
