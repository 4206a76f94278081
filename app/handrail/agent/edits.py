"""Consecutive edits in one reply, which are reviewed and landed as one ChangeSet."""

import asyncio
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import msgspec

from handrail.agent.action import Action
from handrail.agent.admission import Admission
from handrail.agent.approval import Answer, Evidence
from handrail.agent.call import Call, DeniedError
from handrail.agent.effects import Effects
from handrail_tools.changes.changeset import NO_CHANGES, ChangeSet, FileChange, is_folder
from handrail_tools.changes.review import Review
from handrail_tools.contract.results import ToolResult
from handrail_tools.errors import ToolError
from handrail_tools.files.seen import Coverage
from handrail_tools.files.syntax import new_syntax_errors


@dataclass(frozen=True)
class _Edit:
    action: Action
    result: ToolResult
    changes: ChangeSet

    @property
    def path(self) -> str:
        return self.changes.changes[-1].path


class EditBatch:
    def __init__(
        self, admission: Admission, effects: Effects, known: Mapping[str, str], since: float
    ) -> None:
        self.known = dict(known)
        """What the model knows of each file, if these edits land."""
        self._since = since
        self._admission = admission
        self._effects = effects
        self._blobs = effects.project.store.blobs
        self._edits: dict[Call, _Edit] = {}
        self.pending = NO_CHANGES

    async def add(self, call: Call, action: Action, result: ToolResult, changes: ChangeSet) -> None:
        if call.request.name == "write_file":
            self._require_not_fresh(changes.changes[-1], self.known)
        action, call.review = await self._effects.examine(action, changes)
        self._admission.refuse_early(call, action)
        self.pending = self.pending.then(changes)
        self._edits[call] = _Edit(action, result, changes)
        self.known |= result.seen

    async def settle(self) -> dict[str, str]:
        """Ask once, land what is accepted, and finish every call. Gives what the model knows."""
        edits = self._edits
        try:
            if not edits:
                return {}
            review = (
                next(iter(edits)).review if len(edits) == 1 else await self._review(self.pending)
            )
            actions = {call: edit.action for call, edit in edits.items()}
            answer = await self._admission.admit(actions, Evidence(review)) or Answer(True)
            accepted = self.pending if answer.changes is None else answer.changes
            revised = self._revised(accepted)
            parts = self._parts(accepted, revised)
            for call in (call for call in parts if edits[call].path in revised):
                call.review = await self._review(parts[call])
            faults = await asyncio.to_thread(new_syntax_errors, accepted, self._blobs)
            notes = await self._effects.land(accepted, parts) if parts else []
        except Exception as error:
            for call in edits:
                call.fail(error)
            return {}
        self._admission.rejected |= bool(revised)
        known: dict[str, str] = {}
        for call, edit in reversed(edits.items()):
            if edit.path not in revised:
                lines = [f"[{note}]" for note in (faults.pop(edit.path, ""), *notes) if note]
                result = msgspec.structs.replace(
                    edit.result, text="\n".join([edit.result.text, *lines])
                )
                edits[call] = replace(edit, result=result)
                notes = []
        for call, edit in edits.items():
            if edit.path in revised:
                self._finish_revised(call, edit, revised[edit.path], answer.note.strip())
            else:
                call.finish("done", edit.result)
                known |= edit.result.seen
        return known

    def _require_not_fresh(self, change: FileChange, known: Container[str]) -> None:
        """A file that the model has never read may be what another conversation has just made."""
        if change.before and change.path not in known:
            file = self._effects.project.workspace.root / change.path
            if file.exists() and file.stat().st_ctime > self._since:
                raise ToolError(f"{change.path} has changed during this turn. Read it first.")

    async def _review(self, changes: ChangeSet) -> Review:
        return await asyncio.to_thread(Review, changes, self._blobs)

    def _revised(self, accepted: ChangeSet) -> dict[str, FileChange | None]:
        """For each file that does not land as proposed, what lands instead."""
        landing = {change.path: change for change in accepted.real}
        files = (change for change in self.pending.real if not is_folder(change.after))
        return {c.path: landing.get(c.path) for c in files if landing.get(c.path) != c}

    def _parts(
        self, accepted: ChangeSet, revised: dict[str, FileChange | None]
    ) -> dict[Call, ChangeSet]:
        """A revised file is credited whole to the last call that edited it."""
        last = {edit.path: call for call, edit in self._edits.items()}
        folders = [change for change in accepted.changes if is_folder(change.after)]
        parts = {}
        for call, edit in self._edits.items():
            if edit.path not in revised:
                parts[call] = edit.changes
            elif (change := revised[edit.path]) and last[edit.path] is call:
                needed = (folder for folder in folders if edit.path.startswith(folder.path + "/"))
                parts[call] = ChangeSet((*needed, change))
        return parts

    def _finish_revised(
        self, call: Call, edit: _Edit, change: FileChange | None, note: str
    ) -> None:
        said = f" Their note: {note}" if note else ""
        if change is None or change.after is None:
            call.fail(DeniedError(f"The user rejected the change to {edit.path}.{said}"))
        elif call.landed and call.review is not None:
            diff = call.review.items[0].diff.unified()
            text = f"The user changed what you proposed for {edit.path}.{said} This landed:\n{diff}"
            proposed = Coverage.parse(edit.result.seen.get(edit.path, change.after.digest))
            seen = {edit.path: proposed.transfer_to(change.after.digest).serialize()}
            call.finish("done", ToolResult(text, seen=seen))
        else:
            text = f"The user changed what you proposed. See the last result for {edit.path}."
            call.review = None
            call.finish("done", ToolResult(text, summary="revised"))
