"""Markdown as blocks. Raw HTML stays text, and no image is fetched."""

import html
from collections.abc import Iterator, Sequence
from functools import cache

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from handrail.agent.wording import visible
from handrail.ui.blocks.links import live_target
from handrail.ui.blocks.specs import Block, Prose, panels, text_lines

_INDENT = 24
_PARAGRAPH_LIMIT = 20_000


@cache
def parser() -> MarkdownIt:
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True})
    markdown.enable(["table", "strikethrough"]).disable("image")
    markdown.validateLink = lambda url: True  # type: ignore[method-assign]
    return markdown


class GrowingMarkdown:
    """Text that only grows. All but its last two top-level parts are parsed just once."""

    def __init__(self, tone: str = "text", indent: int = 0) -> None:
        self._tone = tone
        self._indent = indent
        self._settled: list[Block] = []
        self._settled_lines = 0

    def blocks(self, text: str) -> list[Block]:
        rest = text.replace("\r\n", "\n").split("\n", self._settled_lines)[-1]
        tokens = parser().parse(visible(rest))
        starts = [at for at, token in enumerate(tokens) if token.level == 0 and token.map]
        cut = starts[-2] if len(starts) > 2 else 0
        if cut and (lines := tokens[cut].map):
            self._settled += self._convert(tokens[:cut])
            self._settled_lines += lines[0]
        return [*self._settled, *self._convert(tokens[cut:])]

    def _convert(self, tokens: Sequence[Token]) -> Iterator[Block]:
        """Lists and quotes are flattened, so that code inside them is a block like any other."""
        depth = quotes = table_start = 0
        marker = ""
        in_table = False
        for at, token in enumerate(tokens):
            indent = self._indent + _INDENT * depth
            gap = 6 if depth else 12
            content = None
            match token.type:
                case "list_item_open":
                    depth += 1
                    marker = f"{token.info}." if token.info else "•"
                case "list_item_close":
                    depth -= 1
                    content = "" if marker else None
                case "blockquote_open" | "blockquote_close":
                    quotes += token.nesting
                case "table_open":
                    in_table, table_start = True, at
                case "table_close":
                    in_table, content = False, _render(tokens[table_start : at + 1])
                case "hr":
                    content = "<hr>"
                case "inline" if len(token.content) > _PARAGRAPH_LIMIT and not in_table:
                    yield from panels(text_lines(token.content), gap=gap, indent=indent)
                case "inline" if not in_table:
                    tag = html.escape(tokens[at - 1].tag)
                    content = f'<p class="{tag}">{_render([token])}</p>'
                    gap += 8 * tag.startswith("h")
                case "fence" | "code_block":
                    if marker:
                        yield Prose("", marker, gap=gap, indent=indent)
                        marker = ""
                    code = token.content.removesuffix("\n")
                    language = next(iter(token.info.lower().split()), "")
                    yield from panels(
                        text_lines(code), language=language, source=code, gap=gap, indent=indent
                    )
            if content is not None:
                yield Prose(content, marker, bool(quotes), self._tone, gap=gap, indent=indent)
                marker = ""


def _render(tokens: Sequence[Token]) -> str:
    for token in tokens:
        # Qt drops a cell's border when it has a style of its own.
        if style := token.attrs.pop("style", None):
            token.attrs["align"] = str(style).rpartition(":")[2]
        live = ""
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs["href"] = live = live_target(str(child.attrs["href"]))
            if child.type in ("link_open", "link_close") and not live:
                child.tag, child.attrs = "span", {}
    rendered: str = parser().renderer.render(tokens, parser().options, {})
    return rendered
