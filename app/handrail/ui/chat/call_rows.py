"""The rows that show tool calls."""

import html
import json
from collections.abc import Iterator
from dataclasses import replace

from handrail.agent import events
from handrail.agent.wording import as_displayed, call_status, call_title, is_built_in, one_line
from handrail.ui.blocks.specs import Block, Header, Panel, Prose, Row, panels, text_lines
from handrail.ui.blocks.tints import output_lines
from handrail.ui.chat.rows import DETAIL_INDENT, FOLDED_LINES, UNDO, pictures_in
from handrail.ui.diff.rows import diff_header, diff_panels
from handrail_tools.contract.words import counted

READS = ("read_file", "list_dir", "grep", "glob")
_LIVE_LINES = 8
_MOST_FOLDED = 200
_ICONS = {
    **dict.fromkeys(["glob", "grep"], "search"),
    **dict.fromkeys(["write_file", "edit_file"], "edit"),
    **dict.fromkeys(["docker_run", "docker_list", "docker_images"], "container"),
    "read_file": "file",
    "web_fetch": "web",
    "task": "branch",
    "ask_user": "chat",
    "update_plan": "ticked",
    "list_dir": "folder",
    **dict.fromkeys(["bash", "process"], "terminal"),
}


class CallRow(Row):
    def __init__(self, request: events.CallRequested, *, follows_call: bool) -> None:
        self.request = request
        self.task = ""
        """The call that started the sub-agent whose call this is, if any."""
        self.run: ReadsRow | None = None
        self.state = "queued"
        self.output = ""
        self.doing = ""
        self.note = ""
        self.undo_label = ""
        self.finished: events.CallFinished | None = None
        self._is_attached = not is_built_in(request)
        self._acts_unseen = self._is_attached or "command" in request.input
        """Its changes are a side of what it does, so they are summed up and not spelt out."""
        self.gap = 2 if follows_call else 8

    def changed(self) -> None:
        super().changed()
        if self.run is not None:
            self.run.changed()

    def finish(self, finished: events.CallFinished) -> None:
        self.finished = finished
        self.output = self.doing = ""
        if finished.landed and finished.effect and not self._acts_unseen:
            self.expanded |= sum(len(diff.lines) for diff in finished.effect.diffs) <= FOLDED_LINES

    def build(self) -> Iterator[Block]:
        shift = DETAIL_INDENT * bool(self.task or self.run)
        return (replace(block, indent=block.indent + shift) for block in self._blocks_at_margin())

    def _blocks_at_margin(self) -> Iterator[Block]:
        finished = self.finished
        status, tone = self.state, "accent" if self.state != "queued" else "faint"
        if finished is not None:
            failed = finished.result.is_error
            status = call_status(finished)
            tone = "faint" if not failed else "danger" if finished.outcome == "done" else "warning"
        icon = _ICONS.get(self.request.name, "plug")
        buttons = (UNDO,) if finished and finished.landed and self.undo_label != "undone" else ()
        status = self.undo_label or status
        verb, subject = call_title(self.request)
        yield Header(icon, verb, subject, status, tone, self.expanded, None, buttons, gap=self.gap)
        if finished and finished.effect and self._acts_unseen and not self.expanded:
            yield Prose(
                _describe(finished.effect, finished, self.undo_label),
                tone="muted",
                indent=DETAIL_INDENT,
            )
        if self.doing:
            yield Prose(html.escape(one_line(self.doing)), tone="muted", indent=DETAIL_INDENT)
        if self.note:
            note = html.escape(one_line(self.note, 2000))
            yield Prose(f"“{note}”", tone="muted", gap=2, indent=DETAIL_INDENT)
        if self.expanded:
            yield from self._details()
        elif self.output:
            yield from panels(output_lines(self.output)[-_LIVE_LINES:], gap=4)
        if finished is not None:
            yield from pictures_in(finished.result)

    def findable(self) -> str:
        command, finished = self.request.input.get("command"), self.finished
        texts = [command if isinstance(command, str) else " ".join(call_title(self.request))]
        if finished and (self._acts_unseen or not finished.landed):
            texts.append(as_displayed(finished.result.text))
        for diff in finished.effect.diffs if finished and finished.effect else ():
            texts += (line.text for line in diff.lines)
        return "\n".join(texts)

    def source(self) -> str:
        shown = (block for block in self.blocks() if isinstance(block, Panel))
        lines = (
            line.mark[:1] * (line.mark != "note") + line.text for b in shown for line in b.lines
        )
        return "\n".join([" ".join(call_title(self.request)), *lines])

    def _details(self) -> Iterator[Block]:
        finished, command = self.finished, self.request.input.get("command")
        if isinstance(command, str) and not self._is_attached:
            yield from panels(text_lines(command), language="bash", source=command, gap=4)
        elif self.request.name in ("task", "ask_user"):
            asked = self.request.input.get("prompt") or self.request.input.get("question")
            yield from panels(text_lines(str(asked)), gap=4)
        elif (
            self._is_attached or not finished or (finished.result.is_error and not finished.effect)
        ):
            arguments = json.dumps(self.request.input, indent=2, ensure_ascii=False)
            yield from panels(text_lines(arguments), language="json", gap=4)
        text = self.output if finished is None else finished.result.text
        if text and (self._acts_unseen or not (finished and finished.landed)):
            yield from panels(output_lines(text), source=as_displayed(text), gap=4)
        for diff in finished.effect.diffs if finished and finished.effect else ():
            if self._acts_unseen:
                yield diff_header(diff, expanded=None)
            if not (self._acts_unseen and diff.status == "deleted"):
                yield from diff_panels(diff)


class ReadsRow(Row):
    """Reads and searches that follow each other, as one line."""

    def __init__(self, first: CallRow) -> None:
        self.calls: list[CallRow] = []
        self.expanded, self._gap, first.gap = first.expanded, first.gap, 2
        self.add(first)

    @property
    def is_full(self) -> bool:
        return len(self.calls) == _MOST_FOLDED

    def add(self, call: CallRow) -> None:
        self.calls.append(call)
        call.run = self
        call.changed()

    def build(self) -> Iterator[Block]:
        failed = sum(bool(c.finished and c.finished.result.is_error) for c in self.calls)
        status, tone = f"{failed} failed" * bool(failed), "warning"
        if states := {call.state for call in self.calls if call.finished is None}:
            status, tone = max(states), "accent"
        yield Header("search", self._title(), "", status, tone, self.expanded, gap=self._gap)
        for call in self.calls:
            if self.expanded:
                yield from call.blocks()
            elif call.finished is not None:
                yield from pictures_in(call.finished.result)

    def owner(self, part: int) -> Row:
        for call in self.calls if part and self.expanded else ():
            if (part := part - len(call.blocks())) <= 0:
                return call
        return self

    def source(self) -> str:
        return "\n".join(call.source() for call in self.calls)

    def findable(self) -> str:
        return "\n".join(call.findable() for call in self.calls)

    def unfold(self, text: str) -> None:
        super().unfold(text)
        for call in self.calls:
            if text in call.findable().lower():
                call.unfold(text)

    def _title(self) -> str:
        def subjects(*names: str) -> set[str]:
            return {call_title(c.request)[1] for c in self.calls if c.request.name in names}

        files, folders, sought = (
            subjects("read_file"),
            subjects("list_dir"),
            subjects("grep", "glob"),
        )
        patterns = (
            f"“{one_line(min(sought), 40)}”" if len(sought) == 1 else f"{len(sought)} patterns"
        )
        parts = [
            f"read {counted(len(files), 'file')}" * bool(files),
            f"listed {counted(len(folders), 'folder')}" * bool(folders),
            f"searched for {patterns}" * bool(sought),
        ]
        title = ", ".join(filter(None, parts))
        return title[0].upper() + title[1:]


def _describe(effect: events.FileEffect, finished: events.CallFinished, undo_label: str) -> str:
    how = (
        "Changed while this ran"
        if effect.observed
        else "Landed"
        if finished.landed
        else "Not landed"
    )
    how += f", then {undo_label}" * bool(undo_label)
    return html.escape(one_line(f"{how}: {effect.headline[:1].lower()}{effect.headline[1:]}"))
