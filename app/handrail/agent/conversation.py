"""A conversation: its log, and the running of one turn at a time."""

import asyncio
import contextlib
import logging
import re
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from functools import partial

import msgspec

from handrail.agent import events
from handrail.agent.approval import Answer, Approver, SuspendedError
from handrail.agent.changelog import UndoRequest
from handrail.agent.compaction import Compactor
from handrail.agent.effects import to_the_end
from handrail.agent.gate import Gate
from handrail.agent.gauge import Gauge, measure
from handrail.agent.log import BusyError, ConversationLog, Listener, owning
from handrail.agent.mentions import attach_files
from handrail.agent.opening import changes_of_setup, compose, require_same_host, require_sendable
from handrail.agent.providers import split_model
from handrail.agent.recovery import build_recovery_events, is_unsettled, salvage, settle, unsalvaged
from handrail.agent.services import Choose, Services
from handrail.agent.setup import Setup
from handrail.agent.suspension import resume, suspend
from handrail.agent.turn import Turn
from handrail.agent.undo import UndoPreview
from handrail.errors import SetupError
from handrail.models.messages import ModelError
from handrail.store.database import StoreError
from handrail.store.settings import DEFAULT_MODEL, Effort, Mode, Settings
from handrail_tools.changes.recovery import Recovery
from handrail_tools.changes.review import Item
from handrail_tools.errors import ToolError
from handrail_tools.workspace.git_credentials import list_git_credentials
from handrail_tools.workspace.paths import Workspace

_log = logging.getLogger(__name__)
COMPACT = re.compile(r"\s*/compact(?:\s+(.*))?", re.DOTALL)
# Replacing a key as short as a word would mangle ordinary text, and it is no secret anyway.
_SHORTEST_SECRET = 16
_Decision = tuple[events.CallsSuspended, Answer]
_Outcome = events.TurnEnded | events.CallsSuspended


class Conversation:
    """Use it on the engine's thread. Another may set `mode` and `choice`, and change `steering`."""

    def __init__(
        self,
        services: Services,
        conversation_id: str,
        workspace: Workspace,
        listener: Listener,
        approver: Approver | None,
        prepare: Callable[[Choose], Awaitable[Setup]] | None = None,
    ) -> None:
        """Load the conversation, telling `listener` of every event so far.

        A program gives `prepare`, in place of the user's rules and tools.
        """
        self.id = conversation_id
        self.workspace = workspace
        self.log = ConversationLog(services.database, conversation_id, workspace.root)
        self.log.listener = listener
        self.steering: deque[str] = deque()
        """Messages for the running turn's next step. Each stays here until it is logged."""
        self.choice: tuple[str, Effort | None] | None = None
        """The model and effort for the next turn, if the user has just picked them."""
        self._services = services
        self._approver = approver
        self._reports_recoveries = prepare is None
        self._prepare = prepare or partial(services.prepare, workspace)
        self._turn: asyncio.Task[events.TurnEnded] | None = None
        self._salvaging = asyncio.Lock()
        self.log.catch_up()
        # Auto is never taken up again unasked: it may have been meant for one run.
        last = self.log.history.chosen_mode
        self.mode: Mode | None = services.options.mode or (None if last == "auto" else last)
        """None means the mode in the settings."""
        if is_unsettled(self.log):
            with contextlib.suppress(BusyError), self._owned():
                pass

    def choose(self, settings: Settings) -> Settings:
        """A conversation changes provider only when told to: it may be local for a reason."""
        options, last = self._services.options, self.log.history.model
        model, effort = self.choice or (settings.model, settings.effort)
        if last is None and self.log.history.told.messages:
            last = events.ModelSet(DEFAULT_MODEL, None, False, "")
        if self.choice is None and last is not None:
            provider = partial(split_model, settings)
            if not options.model and (
                last.is_chosen or provider(last.model)[0] != provider(model)[0]
            ):
                model = last.model
            effort = last.effort if last.is_chosen and not options.effort else effort
        return msgspec.structs.replace(settings, model=model, effort=effort)

    def gauge(self) -> Gauge:
        return measure(self.log.history.told, self.log.history.window)

    async def send(self, text: str | None) -> events.TurnEnded:
        """Run a turn. With no text, take up the last one again.

        A SetupError means that the turn did not start and that `text` was not recorded.
        """
        return await self._take_turn(text, None)

    async def decide(self, suspended: events.CallsSuspended, answer: Answer) -> events.TurnEnded:
        """Go on with a turn that was suspended."""
        return await self._take_turn(None, (suspended, answer))

    def stop(self) -> None:
        if self._turn is not None and not self._turn.cancelling():
            self._turn.cancel()

    def edit_summary(self, shown: str, text: str) -> None:
        with self._owned():
            summary = self.log.history.told.summary
            if summary is None or summary.summary != shown:
                raise SetupError("The model no longer works from that summary.")
            require_sendable(text)
            self.log.record(events.SummaryEdited(text.strip()))

    async def salvage(self) -> None:
        """Report, and make undoable, what a kill or a full disk kept out of the log."""
        async with self._salvaging:
            project = self._services.project(self.workspace)
            if any(unsalvaged(self.log, project)):
                with contextlib.suppress(BusyError), self._owned():
                    await salvage(self.log, project)
            if self.log.history.told.messages:
                with contextlib.suppress(SetupError):
                    await self._services.recover(self.workspace)
                    if self._list_unreported():
                        with self._owned():
                            await self._record_after_recoveries(())

    def _list_unreported(self) -> list[Recovery]:
        """A program has no user to report to, and an open call must get its result first."""
        if not self._reports_recoveries or self.log.history.open_calls:
            return []
        return self._services.project(self.workspace).lander.recoveries.list_unreported()

    async def _record_after_recoveries(self, batch: Iterable[events.LoggedEvent]) -> None:
        """Log the project's unreported recoveries and `batch` together. Own the log first."""
        project, recoveries = self._services.project(self.workspace), self._list_unreported()
        reports = []
        for recovery in recoveries:
            reports += await asyncio.to_thread(build_recovery_events, project, recovery)
        self.log.record(*reports, *batch)
        for recovery in recoveries:
            project.lander.recoveries.mark_reported(recovery)

    async def preview_undo(self, request: UndoRequest) -> UndoPreview:
        """Change nothing, but work out what an undo would do. Raises SetupError if it cannot."""
        version = self.log.changes.version
        await self.salvage()
        if self.log.changes.version != version:
            raise SetupError("More changes have just been found, from before a crash. Try again.")
        with self._owned():
            project = self._services.project(self.workspace)
            return await asyncio.to_thread(UndoPreview, project, self.log.changes, request)

    async def undo(self, preview: UndoPreview, leaving: Collection[Item] = ()) -> None:
        """Do what was previewed, but for the rows in `leaving`."""
        await asyncio.shield(self._services.keep(self._undo(preview, leaving)))

    async def _undo(self, preview: UndoPreview, leaving: Collection[Item]) -> None:
        with self._owned():
            if self.log.changes.version != preview.version:
                raise SetupError("More has changed since that preview. Try again.")
            self.log.close_calls()
            self.log.record(undoing := await asyncio.to_thread(preview.announce, leaving))
            await to_the_end(partial(preview.carry_out, undoing))
            self.log.record(undoing.outcome)

    async def _take_turn(self, text: str | None, decision: _Decision | None) -> events.TurnEnded:
        if self._turn is not None:
            raise BusyError
        self._turn = turn = self._services.keep(self._run(text, decision))
        try:
            await asyncio.wait([turn])
        finally:
            self.stop()
            self._turn = None
        return events.TurnEnded("stopped") if turn.cancelled() else turn.result()

    async def _run(self, text: str | None, decision: _Decision | None) -> events.TurnEnded:
        log, history = self.log, self.log.history
        if text is not None:
            require_sendable(text)
        log.catch_up()
        await self.salvage()
        setup = await self._prepare(self.choose)
        if setup.attended and not (self.choice or self._services.options.model):
            require_same_host(history, setup)
        secrets = [*self._services.providers.secrets, *setup.secrets]
        log.secrets = [
            *(secret for secret in secrets if len(secret) >= _SHORTEST_SECRET),
            *await asyncio.to_thread(list_git_credentials, self.workspace.root),
        ]
        compacting = COMPACT.fullmatch(text or "") if setup.mentions else None
        message = await self._compose(text, setup) if text and not compacting else None
        turn = Turn(
            self._services,
            self.id,
            self.workspace,
            setup,
            lambda: self.mode or setup.settings.mode,
            self._approver,
        )
        gate = turn.gate(log)
        with self._owned():
            if decision is not None:
                if decision[0] != history.suspended:
                    raise SetupError("That call has been decided elsewhere in the meantime.")
                await resume(gate, *decision)
            elif compacting and not history.told.messages:
                raise SetupError("There is nothing to sum up yet.")
            elif history.suspended or compacting:
                log.close_calls()
            await self._record_after_recoveries(self._opening(turn, message, goes_on=not text))
            try:
                focus = compacting and (compacting[1] or "").strip()
                return self._end(await self._work(turn, gate, focus))
            except StoreError as error:
                log.listener(ending := events.TurnEnded("failed", str(error)))
                return ending

    def _opening(
        self, turn: Turn, message: events.UserMessage | None, *, goes_on: bool
    ) -> Iterator[events.LoggedEvent]:
        history, options = self.log.history, self._services.options
        was_chosen = history.model is not None and history.model.is_chosen
        is_chosen = bool(was_chosen or self.choice or options.model or options.effort)
        yield from changes_of_setup(
            history, turn.setup, self.workspace.root, model_is_chosen=is_chosen
        )
        # Even when unchanged, so that every turn starts with an event.
        yield events.ModeSet(turn.mode())
        messages = history.told.messages
        if message is not None:
            yield from map(events.Notice, [] if messages else turn.setup.knowledge.problems)
            window = history.window or turn.setup.model.endpoint.context_window
            yield from turn.briefing().news(self.log, window)
            yield message
        elif (
            goes_on and not history.open_calls and (not messages or messages[-1]["role"] != "user")
        ):
            yield events.Nudge("Go on.")

    async def _work(self, turn: Turn, gate: Gate, focus: str | None) -> _Outcome:
        """With a `focus`, even an empty one, the turn only sums the conversation up."""
        try:
            loop = await turn.loop(self.log, gate)
            loop.take_steering = partial(self._take_steering, turn.setup)
            if focus is not None:
                await Compactor(loop.requester).compact(focus)
                return events.TurnEnded("completed")
            try:
                return await loop.run()
            except SuspendedError as raised:
                return await suspend(raised, gate)
        except asyncio.CancelledError:
            return events.TurnEnded("stopped")
        except ModelError as error:
            return events.TurnEnded("failed", str(error), error.fault == "key", error.usage_limited)
        except (SetupError, ToolError) as error:
            return events.TurnEnded("failed", str(error))
        except Exception as error:
            _log.exception("the turn failed")
            cause = f"Handrail hit a fault of its own ({type(error).__name__}: {error})."
            return events.TurnEnded("failed", f"{cause} Try again; HANDRAIL_LOG=debug shows more.")

    async def _take_steering(self, setup: Setup) -> bool:
        taken, using = False, self.log.history.model
        if self.choice and using and self.choice[0] != using.model:
            return False  # The messages are meant for the model that was just picked.
        for text in self.steering.copy():
            notes = []
            try:
                message = await self._compose(text, setup)
            except SetupError as error:
                message, notes = events.UserMessage(text), [events.Notice(str(error))]
            with contextlib.suppress(ValueError):  # The user may have just taken it back.
                self.steering.remove(text)
                self.log.record(message, *notes)
                taken = True
        return taken

    async def _compose(self, text: str, setup: Setup) -> events.UserMessage:
        message = await compose(text, setup, self._approver)
        if not (setup.attended and "@" in text):
            return message
        place = self.workspace, self._services.home
        files = await asyncio.to_thread(attach_files, text, setup.policy(), *place)
        return events.UserMessage(text, (*message.attached, *files))

    def _end(self, outcome: _Outcome) -> events.TurnEnded:
        if isinstance(outcome, events.TurnEnded):
            self.log.close_calls(outcome)
            return outcome
        self.log.record(outcome, ending := events.TurnEnded("suspended"))
        return ending

    @contextlib.contextmanager
    def _owned(self) -> Iterator[None]:
        """Be the only writer of the log, and first close any turn that a dead writer left open."""
        with owning(self._services.home, self.id):
            self.log.catch_up()
            if is_unsettled(self.log):
                settle(self.log, self._services.project(self.workspace))
            yield
