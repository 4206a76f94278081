"""The kinds of row in a conversation."""

import html
from collections.abc import Iterator

from handrail.agent import events
from handrail.agent.meter import rounded
from handrail.agent.wording import (
    DROPPED,
    as_undoing,
    one_line,
    title_for,
    visible,
)
from handrail.ui.blocks.specs import Banner, Block, Header, Picture, Prose, Row, panels, text_lines
from handrail.ui.chat.markdown import GrowingMarkdown
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.words import counted

RETRY, CHANGE_KEY, UNDO, REDO = "Retry", "Change key", "Undo", "Redo"
CONTINUE, EDIT_SUMMARY = "Continue", "Edit summary"
DETAIL_INDENT = 24
FOLDED_LINES = 16
_FOLDED_CHARACTERS = 2000


def pictures_in(result: ToolResult) -> Iterator[Block]:
    for each in result.attachments:
        if each.media_type.startswith("image/"):
            yield Picture(each.media_type, each.base64, gap=4, indent=DETAIL_INDENT)


class TextRow(Row):
    def __init__(self, text: str) -> None:
        self.text = text

    def source(self) -> str:
        return self.text

    def rough_height(self) -> int:
        return 40 + 21 * self.text.count("\n")


class AttachedRow(TextRow):
    """A file, a resource, a prompt or instructions that came with a message."""

    def __init__(self, icon: str, verb: str, name: str, content: ToolResult) -> None:
        super().__init__(content.text)
        self._title = icon, verb, one_line(name)
        self._pictures = list(pictures_in(content))

    def build(self) -> Iterator[Block]:
        if self._pictures:
            yield from (Header(*self._title, gap=4), *self._pictures)
            return
        size = counted(len(self.text), "character")
        yield Header(*self._title, size, expanded=self.expanded, gap=4)
        if self.expanded:
            yield from panels(text_lines(self.text), source=self.text, gap=4)

    def rough_height(self) -> int:
        return 32


class UserRow(TextRow):
    turn = 0

    def build(self) -> Iterator[Block]:
        text = DROPPED.sub("", self.text).strip("\n") or title_for(self.text)
        start = "\n".join(text[:_FOLDED_CHARACTERS].split("\n")[:FOLDED_LINES])
        yield from panels(text_lines(text if self.expanded else start), is_message=True, gap=24)
        if start != text:
            verb = "Show less" if self.expanded else "Show all"
            size = f"{len(text):,} characters"
            yield Header("chat", verb, status=size, expanded=self.expanded, gap=4)


class ReplyRow(TextRow):
    _markdown: GrowingMarkdown | None = None

    def build(self) -> list[Block]:
        self._markdown = self._markdown or GrowingMarkdown()
        return self._markdown.blocks(self.text)


class ThinkingRow(TextRow):
    _markdown: GrowingMarkdown | None = None

    def header(self) -> Header:
        return Header("thought", "Thinking", expanded=self.expanded, gap=8)

    def build(self) -> Iterator[Block]:
        yield self.header()
        if self.expanded:
            self._markdown = self._markdown or GrowingMarkdown("muted", DETAIL_INDENT)
            yield from self._markdown.blocks(self.text)

    def source(self) -> str:
        return self.text if self.expanded else ""

    def findable(self) -> str:
        return self.text

    def rough_height(self) -> int:
        return 36


class NoticeRow(TextRow):
    def build(self) -> Iterator[Block]:
        yield Prose(html.escape(visible(self.text)), tone="faint", gap=12)


class FailureRow(TextRow):
    buttons: tuple[str, ...] = ()
    tone = "danger"

    def build(self) -> Iterator[Block]:
        yield Banner(visible(self.text), self.buttons, self.tone, gap=12)


class SpendingRow(TextRow):
    def build(self) -> Iterator[Block]:
        yield Prose(f"<small>{html.escape(self.text)}</small>", tone="faint", gap=8)

    def source(self) -> str:
        return ""


class SummaryRow(ThinkingRow):
    can_edit = False

    def __init__(self, compacted: events.Compacted) -> None:
        super().__init__(compacted.summary)
        self.status = f"{rounded(compacted.tokens)} tokens"

    def header(self) -> Header:
        verb, buttons = "Summed up the conversation so far", (EDIT_SUMMARY,) * self.can_edit
        return Header(
            "summary", verb, "", self.status, expanded=self.expanded, buttons=buttons, gap=12
        )

    def rewrite(self, text: str) -> None:
        self.text, self.status, self._markdown = text, "edited by you", None
        self.changed()


class UndoRow(TextRow):
    def __init__(self, verb: str, headline: str) -> None:
        super().__init__(f"{verb}: {as_undoing(headline, is_done=True)}" if headline else verb)
        self.can_redo = False

    def build(self) -> Iterator[Block]:
        yield Header("undo", one_line(self.text), buttons=(REDO,) * self.can_redo, gap=12)
