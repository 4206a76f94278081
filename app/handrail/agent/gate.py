"""The one path that every call takes: validate, decide, ask, run, review, land, bound, record."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from handrail.agent import events
from handrail.agent.action import Action, describe_action, describe_container, describe_visit
from handrail.agent.admission import Admission
from handrail.agent.approval import Answer, Evidence, SuspendedError, about_secrets
from handrail.agent.call import SKIPPED, Call, DeniedError
from handrail.agent.edits import EditBatch
from handrail.agent.effects import Effects, through_stop
from handrail.agent.hooks import Hooks
from handrail.agent.setup import Setup
from handrail.agent.toolbox import Toolbox
from handrail.agent.wording import STOP_WAITS, spell_out
from handrail.store.database import Database, StoreError
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import Effect, Role, Tool
from handrail_tools.docker.service import DockerAccess
from handrail_tools.errors import ToolError
from handrail_tools.shell.background import Jobs

_TAKE_BACK_SECONDS = 5


@dataclass(frozen=True)
class _Checked:
    tool: Tool
    arguments: dict[str, Any]
    action: Action
    context: ToolContext

    async def run(self) -> ToolResult:
        if self.tool.interruptible:
            return await self.tool.run(self.arguments, self.context)
        running = self.tool.run(self.arguments, self.context)
        return await through_stop(running, partial(self.context.report, STOP_WAITS))


@dataclass
class Gate:
    conversation: str
    setup: Setup
    admission: Admission
    effects: Effects
    jobs: Jobs
    database: Database
    docker: DockerAccess
    delegate: Callable[[Call, str], Awaitable[ToolResult]]
    paths_touched: set[str] = field(default_factory=set)
    rehearsed: dict[str, ToolResult] = field(default_factory=dict)
    """By call, the rehearsals from before a suspension."""
    _known: dict[str, str] = field(default_factory=dict)
    _began: float = field(default_factory=time.time)

    @property
    def tools(self) -> Toolbox:
        return self.setup.tools

    async def run_open_calls(
        self, room: int
    ) -> list[tuple[events.CallRequested, events.CallFinished]]:
        history = self.effects.log.history
        if history.started:
            self._allow_retries()
        # What this reply's reads will show played no part in writing its edits.
        self._known = dict(history.seen_before_reply)
        self.admission.rejected = history.rejected
        requests = (history.requests[each] for each in history.open_calls)
        calls = [Call(request, self.effects.log, self._output_folder, room) for request in requests]
        for together in self._schedule(calls):
            for outcome in await asyncio.gather(*together, return_exceptions=True):
                if outcome is not None:
                    raise outcome
        return [(call.request, call.finished) for call in calls if call.finished]

    def _allow_retries(self) -> None:
        """A crash cut these short. Each runs again only if its tool still says that it may."""
        log, history = self.effects.log, self.effects.log.history
        tools = {each: self.tools.peek(history.requests[each].name) for each in history.started}
        safe = {each for each, tool in tools.items() if tool and tool.safe_to_retry}
        log.close_calls(sparing=safe)
        for call_id in safe:
            self.admission.given[frozenset([call_id])] = None, Answer(True, by="retry")

    def _schedule(self, waiting: Sequence[Call]) -> Iterator[list[Coroutine[Any, Any, None]]]:
        """Neighbouring reads run together, neighbouring edits as one, and the rest in turn."""
        for kind, group in groupby(waiting, lambda call: self._kind(call.request)):
            calls = list(group)
            if kind == "read":
                yield [self._run(call) for call in calls]
            elif kind == "edit":
                yield [self._run_edits(calls)]
            else:
                yield from ([self._run(call)] for call in calls)

    def _kind(self, request: events.CallRequested) -> str:
        if (tool := self.tools.peek(request.name)) is None or self.tools.may_change(request.name):
            return "other"
        if tool.effect is Effect.READ_ONLY:
            return "read"
        return "edit" if tool.proposes else "other"

    @property
    def _has_user(self) -> bool:
        return self.setup.attended and self.admission.approver is not None

    @property
    def _output_folder(self) -> Path:
        return self.effects.project.home.output(self.conversation)

    async def _check(self, call: Call) -> _Checked:
        if reason := self.effects.log.history.malformed.get(call.id):
            raise ToolError(f"The input was not a JSON object: {reason}. Send it again.")
        if call.request.redacted:
            raise ToolError("The input holds one of the user's secrets, which no tool is given.")
        tool, project = await self.tools.get(call.request.name), self.effects.project
        if self.admission.rejected and tool.effect is not Effect.READ_ONLY:
            raise DeniedError(SKIPPED)
        arguments = tool.validate(call.request.input)
        project.workspace.require_root()
        context = ToolContext(
            project.workspace,
            project.store.blobs,
            self._known,
            call.output,
            self.jobs,
            self.conversation,
            Hooks(call, self.admission, self.delegate),
            index=project.index,
            docker=self.docker,
            report=call.report,
            fill_in=partial(self.admission.fill_in, call) if self._has_user else None,
            loop=self.setup.loop,
            room=call.room,
        )
        if tool.origin:
            given = spell_out(call.request.input)
            root = project.workspace.root.as_posix()
            action = Action(tool.name, tool.effect, root, origin=tool.origin, arguments=given)
            return _Checked(tool, arguments, action, context)
        if urls := tool.with_role(Role.URL, arguments):
            action = describe_visit(tool.name, urls[0], self.effects.log.hosts)
            return _Checked(tool, arguments, action, context)
        readable = [self._output_folder, *self.setup.knowledge.skill_folders]
        facts = tool, arguments, project.workspace, project.home, readable
        if not tool.named(Role.SHELL_LINE):
            return _Checked(tool, arguments, describe_action(*facts), context)
        shows_secrets = bool(self.database.shows_secrets(project.workspace.root))
        context = replace(context, shows_secrets=shows_secrets)
        if tool.named(Role.IMAGE):
            return await self._check_container(call, tool, arguments, context)
        sandbox = await project.sandbox(self.setup.settings.sandbox)
        if isinstance(sandbox, str):
            action = await asyncio.to_thread(describe_action, *facts, sandbox)
            return _Checked(tool, arguments, action, context)
        return _Checked(tool, arguments, describe_action(*facts), replace(context, sandbox=sandbox))

    async def _check_container(
        self, call: Call, tool: Tool, arguments: dict[str, Any], context: ToolContext
    ) -> _Checked:
        action = describe_container(tool, arguments, context.workspace)
        if self.admission.decide(action).verdict == "deny":
            self.admission.refuse_early(call, action)
        site = await self.docker.site()
        pulls = await site.must_pull(action.image, direct=action.grant == "direct")
        action = action.on_engine(site.remote_address, self.docker.settings.host_network, pulls)
        context = replace(context, docker=replace(self.docker, may_pull=pulls))
        return _Checked(tool, arguments, action, context)

    async def _run_edits(self, calls: Sequence[Call]) -> None:
        batch = EditBatch(self.admission, self.effects, self._known, self._began)
        for call in calls:
            try:
                checked = await self._check(call)
                if self.admission.decide(checked.action).verdict == "deny":
                    self.admission.refuse_early(call, checked.action)
                self.paths_touched.update(checked.action.paths)
                context = replace(checked.context, pending=batch.pending, seen=batch.known)
                result = await replace(checked, context=context).run()
                if result.changes is None:
                    call.finish("done", result)
                else:
                    await batch.add(call, checked.action, result, result.changes)
            except Exception as error:
                call.fail(error)
        self._known |= await batch.settle()

    async def _run(self, call: Call) -> None:
        try:
            checked = await self._check(call)
            async with checked.context.hold.until_decided:
                await self._see_through(call, checked)
        except asyncio.CancelledError:
            call.finish_stopped()
            raise
        except Exception as error:
            call.fail(error)

    async def _see_through(self, call: Call, checked: _Checked) -> None:
        action = checked.action
        call.rehearsed = action.is_rehearsed
        self.paths_touched.update(action.paths)
        safe = action.declared is Effect.READ_ONLY or action.is_rehearsed
        unwatched = action.grant == "background" or (action.origin and not self.setup.watches_tools)
        if call.id in self.rehearsed:
            result = self.rehearsed.pop(call.id)
        elif safe or unwatched:
            await self.admission.admit({call: action}, Evidence())
            result = await self._run_allowed(call, checked)
        else:
            result = await self._run_for_real(call, checked)
        if result.changes is not None and result.changes.real:
            await self._review(call, checked, result, result.changes)
            return
        if result.changes is not None:
            touching, _ = await self.effects.examine(action, result.changes)
            if self.admission.decide(touching).verdict == "allow":
                await self.effects.land_times(result.changes)
        call.finish("done", result)

    async def _run_allowed(self, call: Call, checked: _Checked) -> ToolResult:
        log = self.effects.log
        # Only once, or a tool that brings the process down would do so at every message.
        may_retry = checked.tool.safe_to_retry and call.id not in log.history.started
        log.record(events.CallStarted(call.id, safe_to_retry=may_retry, snapshot=call.snapshot))
        result = await checked.run()
        root, action = self.effects.project.workspace.root, checked.action
        undecided = result.missed_secrets and self.database.shows_secrets(root) is None
        # A rehearsal can be repeated freely, unless it used the network.
        if undecided and self._has_user and not action.grant:
            question = about_secrets(result.missed_secrets, action, call.output.close())
            answer = await self.admission.ask([call], question)
            self.database.set_shows_secrets(root, answer.approved)
            if answer.approved:
                call.restart_output()
                await checked.context.hold.until_decided.aclose()
                context = replace(checked.context, output=call.output, shows_secrets=True)
                return await self._run_allowed(call, replace(checked, context=context))
            note = f" Their note: {answer.note.strip()}" if answer.note.strip() else ""
            return _with_notes(result, [f"The user chose to keep them hidden.{note}"])
        return result

    async def _run_for_real(self, call: Call, checked: _Checked) -> ToolResult:
        self.admission.refuse_early(call, checked.action)
        before, protection = await self.effects.snapshot(call)
        if await self.admission.admit({call: checked.action}, Evidence(protection=protection)):
            # The user may have worked on while the question was open.
            promised = before is not None
            before, protection = await self.effects.snapshot(call)
            if promised and before is None:
                raise ToolError(f"It was not run. {protection}")
        if before is None:
            return _with_notes(await self._run_allowed(call, checked), [protection])
        async with self.effects.watching(call, before) as notes:
            result = await self._run_allowed(call, checked)
        return _with_notes(result, notes)

    async def _review(
        self, call: Call, ran: _Checked, result: ToolResult, changes: ChangeSet
    ) -> None:
        try:
            action, call.review = await self.effects.examine(ran.action, changes)
            evidence = Evidence(call.review, call.output.close(), remarks=ran.context.hold.remarks)
            await self.admission.admit({call: action}, evidence)
            notes = await self.effects.land(changes, {call: changes})
        except asyncio.CancelledError:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ran.context.hold.take_back(), _TAKE_BACK_SECONDS)
            raise
        except SuspendedError as suspension:
            suspension.rehearsal = _with_notes(result, await ran.context.hold.take_back())
            raise
        except StoreError:
            raise
        except (ToolError, OSError) as error:
            files = f"\nThey were: {call.review.list_files()}" if call.review else ""
            denied = isinstance(error, DeniedError)
            extent = "This command's changes were rolled back in part"
            if not call.landed:
                extent = "None of this command's changes landed"
            text = f"Error: {extent}. {error}{'' if call.landed else files}\n{result.text}"
            outcome = ToolResult(text, is_error=True, summary="denied" if denied else "not landed")
            outcome = _with_notes(outcome, await ran.context.hold.take_back())
            call.finish("denied" if denied else "done", outcome)
        else:
            call.finish(
                "done", _with_notes(result, [f"Landed: {call.review.list_files()}", *notes])
            )


def _with_notes(result: ToolResult, notes: Sequence[str]) -> ToolResult:
    return msgspec.structs.replace(
        result, text="\n".join([result.text, *(f"[{n}]" for n in notes)])
    )
