"""The part of a session that lives on the engine's thread."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import msgspec

from handrail.agent import events
from handrail.agent.approval import Answer, Question
from handrail.agent.conversation import Conversation
from handrail.agent.narration import narrate
from handrail.agent.services import Choose, Services, with_settings
from handrail.agent.setup import Setup
from handrail.agent.toolbox import Toolbox
from handrail.agent.trajectory import Recorder, Trajectory
from handrail.errors import SetupError
from handrail.library.approvals import Calling, OnApproval, ask_program
from handrail.library.plan import Plan
from handrail.library.storage import Storage
from handrail.store.knowledge import Knowledge, read_knowledge
from handrail_tools.threads import in_thread

_log = logging.getLogger("handrail")


class Runner:
    def __init__(
        self,
        services: Services,
        storage: Storage,
        plan: Callable[[], Plan],
        on_approval: OnApproval | None,
        session_id: str,
        resumes: bool,
    ) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None
        """The program's, if it has one."""
        self.calling: Calling = in_thread
        """How its callback is run."""
        self._services = services
        self._storage = storage
        self._plan = plan
        self._failure: BaseException | None = None
        self._mentions = False
        self._warned: set[str] = set()
        resumed = session_id if resumes else None
        workspace = storage.workspace(services.home, services.database, resumed)
        self._attached = services.attach(workspace, taken=())
        approver = on_approval and partial(self._ask, on_approval)
        self.conversation = Conversation(
            services, session_id, workspace, lambda event: None, approver, self._prepare
        )
        if os.environ.get("HANDRAIL_LOG", "").lower() == "full":
            self.conversation.log.listener = _print
        self._recorder = Recorder(session_id)
        self.trajectory = self._recorder.catch_up(services.database)

    async def send(self, prompt: str | None, mentions: bool) -> Trajectory:
        self._mentions = mentions
        if prompt and (too_late := self.conversation.steering):
            prompt = "\n\n".join([*(too_late.popleft() for _ in range(len(too_late))), prompt])
        return await self._run(self.conversation.send(prompt))

    async def decide(self, approved: bool, note: str, pending_id: str | None) -> Trajectory:
        suspended, pending = self._recorder.suspended, self.trajectory.pending
        if suspended is None or pending is None:
            raise SetupError("No call is waiting for a decision.")
        if pending_id not in (None, pending.id):
            raise SetupError(
                f"What is waiting is {pending.id} ({pending.title}), not {pending_id}."
            )
        answer = Answer(approved, note=note, by="program")
        return await self._run(self.conversation.decide(suspended, answer))

    def keep_if_pending(self) -> None:
        if self.conversation.log.history.suspended:
            self._storage.keep_pending(self._services.database, self.conversation.id)

    async def _run(self, turn: Awaitable[events.TurnEnded]) -> Trajectory:
        length = self._recorder.length
        try:
            ending = await turn
        finally:
            self.trajectory = self._recorder.catch_up(self._services.database)
        if ending.outcome == "stopped" and self._recorder.length == length:
            # It was stopped before it began, so the log still ends with the turn before.
            self.trajectory = replace(self.trajectory, outcome="stopped", result="", error="")
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure
        if ending.outcome == "failed" and self.trajectory.error != ending.message:
            raise SetupError(ending.message)  # It could not even be logged.
        return self.trajectory

    async def _ask(self, callback: OnApproval, question: Question) -> Answer:
        try:
            return await ask_program(callback, question, self.calling, self.loop)
        except Exception as error:
            # The fault is the program's to see, and not the model's.
            self._failure = error
            self.conversation.stop()
            return await asyncio.Future()

    async def _prepare(self, choose: Choose) -> Setup:
        services, attached = self._services, self._attached
        workspace = self.conversation.workspace
        settings = choose(await services.make_ready(workspace))
        if (report := await services.recover(workspace)) and report not in self._warned:
            self._warned.add(report)
            _log.warning("%s", report)
        plan = await asyncio.to_thread(self._plan)
        plan.require_named_tools()
        if plan.model is not None:
            settings = msgspec.structs.replace(settings, **msgspec.to_builtins(plan.model))
        model = await services.providers.model(settings)
        attached.configure(plan.servers, {})
        tools = with_settings(plan.tools, settings)
        offered = attached if plan.servers else None
        toolbox = await asyncio.to_thread(Toolbox, tools, offered, plan.allowed_tools)
        # A program has one chance to do its job, so it waits for the tools that it named.
        await asyncio.gather(services.providers.api(model.endpoint, model.key), attached.settle())
        for name, server in attached.servers.items():
            if server.problem and name not in self._warned:
                self._warned.add(name)
                _log.warning("%s", server.failure(server.problem))
        reads = toolbox.peek("read_file") is not None and plan.instructions is None
        knowledge = (
            await asyncio.to_thread(read_knowledge, workspace.root, None) if reads else Knowledge()
        )
        return Setup(
            settings,
            lambda: plan.policy,
            model,
            toolbox,
            knowledge,
            plan.instructions,
            describes_project=any(toolbox.peek(t.name) and not t.origin for t in tools),
            spec=plan.spec,
            secrets=[*plan.secrets, *attached.secrets()],
            attended=False,
            mentions=self._mentions,
            watches_tools=self._storage.offers_undo,
            loop=self.loop,
        )


def _print(event: events.Event) -> None:
    if line := narrate(event):
        with contextlib.suppress(OSError, UnicodeError):
            print(line, flush=True)
