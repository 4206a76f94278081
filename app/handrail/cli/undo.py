"""`handrail undo` and `handrail redo`."""

import argparse
import sys
from dataclasses import replace

from handrail.agent.changelog import UndoRequest
from handrail.agent.conversation import Conversation
from handrail.agent.engine import Engine
from handrail.agent.folders import open_workspace
from handrail.agent.services import Services
from handrail.agent.undo import UndoPreview
from handrail.agent.wording import describe_row, one_line, visible
from handrail.cli.questions import confirm, has_terminal, show_review
from handrail.errors import SetupError
from handrail_tools.changes.review import Item
from handrail_tools.contract.words import listed


def undo(engine: Engine, arguments: argparse.Namespace) -> int:
    protects = not (has_terminal() or arguments.include_unattributed)
    return _take_back(engine, arguments, UndoRequest(protects_unattributed=protects))


def redo(engine: Engine, arguments: argparse.Namespace) -> int:
    return _take_back(engine, arguments, UndoRequest(redo=True))


def _take_back(engine: Engine, arguments: argparse.Namespace, request: UndoRequest) -> int:
    folder, keep_mine, redo = arguments.folder, arguments.keep_mine, request.redo
    verb = "redo" if redo else "undo"
    if engine.submit(lambda services: _recover(services, folder)).result():
        print(f"To reverse that: handrail redo. To {verb} more, run this again.", file=sys.stderr)
        return 1 if redo else 0
    found = engine.submit(lambda services: _preview(services, folder, request)).result()
    if found is None:
        print(f"There is nothing to {verb}.", file=sys.stderr)
        return 1
    conversation, preview = found
    print(f"To {verb}: {one_line(preview.review.headline(), 1000)}", file=sys.stderr)
    show_review(preview.review, preview.label)
    for note in preview.notes:
        print(visible(note), file=sys.stderr)
    leaving = [item for item in preview.review.items if preview.is_conflict(item)]
    if has_terminal() and preview.review.items:
        if (picked := _pick(preview, leaving, ask_about_conflicts=not keep_mine)) is None:
            return 1
        leaving = picked
    elif leaving and not keep_mine:
        print(f"handrail: {visible(_explain_refusal(preview, leaving, verb))}", file=sys.stderr)
        return 1
    try:
        engine.submit(lambda _: conversation.undo(preview, leaving)).result()
    except SetupError as error:
        print(f"handrail: {visible(str(error))}", file=sys.stderr)
        return 1
    if len(leaving) == len(preview.review.items):
        is_skipped = all(map(preview.has_later_edits, leaving))
        advice = f" To go further, {verb} again." if is_skipped else ""
        print(f"Nothing was changed.{advice}", file=sys.stderr)
        return 1
    if leaving:
        print(f"Left alone: {visible(listed([i.diff.path for i in leaving], 20))}", file=sys.stderr)
    print("Redone." if redo else "Undone.")
    return 0


def _explain_refusal(preview: UndoPreview, conflicts: list[Item], verb: str) -> str:
    edited = [item.diff.path for item in conflicts if preview.has_later_edits(item)]
    others = [item.diff.path for item in conflicts if not preview.has_later_edits(item)]
    reasons = [f"these conflict with later work: {listed(edited)}"] if edited else []
    advice = f"Choose in a terminal, or {verb} the rest with --keep-mine."
    if others:
        reasons.append(f"you may have changed these while the command ran: {listed(others)}")
        advice += " If you did not, add --include-unattributed."
    return f"Nothing was changed, because {'; and '.join(reasons)}. {advice}"


async def _recover(services: Services, folder: str) -> bool:
    """Report any interrupted change. Return whether recovery reverted files, as an undo does."""
    workspace = open_workspace(folder)
    if not (report := await services.recover(workspace)):
        return False
    print(visible(report), file=sys.stderr)
    log = services.project(workspace).lander.recoveries
    has_reverted = any(recovery.reverted for recovery in log.list_unreported())
    for summary in services.database.conversations(workspace.root):
        await Conversation(services, summary.id, workspace, lambda event: None, None).salvage()
        if not log.list_unreported():
            return has_reverted
    return False


async def _preview(
    services: Services, folder: str, template: UndoRequest
) -> tuple[Conversation, UndoPreview] | None:
    workspace, redo = open_workspace(folder), template.redo
    latest: tuple[float, Conversation, UndoRequest] | None = None
    for summary in services.database.conversations(workspace.root):
        if latest is not None and summary.updated < latest[0]:
            break
        conversation = Conversation(services, summary.id, workspace, lambda event: None, None)
        await conversation.salvage()
        changes = conversation.log.changes
        request = template if redo else replace(template, call_ids=changes.last_undoable())
        landings = (each for each in changes.landings() if each.call_id in request.call_ids)
        times = [each.time for each in changes.undos] if redo else [each.time for each in landings]
        if times and (latest is None or max(times) > latest[0]):
            latest = max(times), conversation, request
    return latest and (latest[1], await latest[1].preview_undo(latest[2]))


def _pick(
    preview: UndoPreview, conflicts: list[Item], *, ask_about_conflicts: bool
) -> list[Item] | None:
    """The rows to leave alone, or None to do nothing."""
    choice = confirm("y = go ahead, p = pick files, n = cancel: ")
    if choice not in ("y", "p"):
        return None
    leaving = []
    for item in preview.review.items:
        row = describe_row(item.diff)
        if item in conflicts:
            wanted = ask_about_conflicts and confirm(f"{row}, losing the later edits? y/n: ") == "y"
        else:
            wanted = choice == "y" or confirm(f"{row}? y/n: ") == "y"
        leaving += [] if wanted else [item]
    return leaving
