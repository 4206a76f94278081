"""Taking changes back, and putting them back again. Both are shown first."""

import time
from collections.abc import Collection

from handrail.agent import events
from handrail.agent.changelog import ChangeLog, UndoRequest
from handrail.agent.project import Project
from handrail.errors import SetupError
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.changes.git_state import split_git
from handrail_tools.changes.moves import Moves
from handrail_tools.changes.outputs import Outputs
from handrail_tools.changes.review import Item, Review
from handrail_tools.changes.undo import UndoPlan
from handrail_tools.changes.units import unit_of, with_guards
from handrail_tools.errors import ToolError, explain

_UNATTRIBUTED = (
    "The command ran outside the sandbox, so Handrail cannot tell its changes from any that you "
    "made while it ran."
)


class UndoPreview:
    """Making one and carrying it out both work on the disk, so do them in a thread."""

    def __init__(self, project: Project, log: ChangeLog, request: UndoRequest) -> None:
        self.request = request
        self.version = log.version
        self._project = project
        chosen = [each for each in log.landings() if each.call_id in request.call_ids]
        if request.redo and not log.undos:
            raise SetupError("There is nothing to redo.")
        names = [log.undos[-1].changes] if request.redo else [each.changes for each in chosen]
        try:
            with project.lander.locked():
                landed = list(map(project.store.load, names))
                self._plan = UndoPlan(project.workspace, project.store, landed)
                self._whole = self._guarded(self._plan.changes())
            self.review = self._review(self._whole)
        except (ToolError, OSError) as error:
            raise SetupError(f"This cannot be taken back: {explain(error)}") from error
        watched = (changes for each, changes in zip(chosen, landed, strict=False) if each.observed)
        self._observed = {change.path for changes in watched for change in changes.real}
        self._sole = {c.path for each in landed if each.lost for c in each.real if not c.before}
        self._units_by_call = {
            each.call_id: {
                unit for c in changes.real for unit in (unit_of(c.path), split_git(c.path)[0])
            }
            for each, changes in zip(chosen, landed, strict=False)
        }
        self._unattributed = self._find_unattributed()
        self.notes = self._plan.notes + ([_UNATTRIBUTED] if self._unattributed else [])

    def is_conflict(self, item: Item) -> bool:
        is_protected = self.request.protects_unattributed and self.is_unattributed(item)
        return is_protected or self.has_later_edits(item)

    def has_later_edits(self, item: Item) -> bool:
        return not self._plan.conflicts.isdisjoint(self.units(item))

    def is_unattributed(self, item: Item) -> bool:
        return any(change.path in self._unattributed for change in item.changes)

    def label(self, item: Item) -> str:
        paths = {change.path for change in item.changes}
        if not paths.isdisjoint(self._plan.tied_to_git):
            return "git has moved since"
        if self.has_later_edits(item):
            return "edited since" if paths.isdisjoint(self._sole) else "may be the only copy"
        if not paths.isdisjoint(self._plan.merged):
            return "later edits kept"
        return "changed while this ran" if not paths.isdisjoint(self._observed) else ""

    def units(self, item: Item) -> set[str]:
        """What must be left if this row is. A repository goes with all that is in it."""
        return {
            split_git(c.path)[0] if item.is_group and split_git(c.path)[0] else unit_of(c.path)
            for c in item.changes
        }

    def announce(self, leaving: Collection[Item]) -> events.Undoing:
        """Log this, then carry it out, then log its outcome."""
        project = self._project
        left = {unit for item in leaving for unit in self.units(item)}
        try:
            changes = self._guarded(self._plan.changes(left)) if left else self._whole
            name = project.store.save(changes)
            review = self._review(changes) if left else self.review
            mark = project.lander.applied.get_offset()
        except (ToolError, OSError) as error:
            raise SetupError(explain(error)) from error
        headline, files = (review.headline(), review.list_files()) if changes.changes else ("", "")
        if self.request.redo:
            return events.Undoing(events.Redone(headline, files), name, mark)
        chosen = {u for item in leaving if not self.has_later_edits(item) for u in self.units(item)}
        calls, stuck = self._units_by_call, left | self._plan.untouched
        partly = tuple(call for call, units in calls.items() if units & chosen)
        blocked = tuple(
            call for call, units in calls.items() if units & stuck and call not in partly
        )
        whole = tuple(call for call in calls if call not in partly + blocked)
        outcome = events.Undone(
            whole, name, headline, files, self.request.rewind, partly, blocked, time.time()
        )
        return events.Undoing(outcome, name, mark)

    def carry_out(self, undoing: events.Undoing) -> None:
        try:
            if (changes := self._project.store.load(undoing.changes)).changes:
                self._project.lander.land(changes)
        except (ToolError, OSError) as error:
            raise SetupError(explain(error)) from error

    def _find_unattributed(self) -> set[str]:
        """Return the observed paths whose content the undo discards. A rename discards none."""
        real = self._whole.real
        moved = Moves(real).list_sources()
        discarded = {c.path for c in real if c.before and c.before.digest} - moved
        return discarded & self._observed

    def _review(self, changes: ChangeSet) -> Review:
        outputs = Outputs(self._project.workspace, changes)
        return Review(changes, self._project.store.blobs, outputs, undoing=True)

    def _guarded(self, changes: ChangeSet) -> ChangeSet:
        return with_guards(changes, self._project.workspace, self._project.store.blobs)
