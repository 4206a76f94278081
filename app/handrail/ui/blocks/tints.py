"""Lines that bring their own colours: a lexed file's, or a program's output."""

import re
from collections.abc import Iterable, Iterator

from handrail.agent.wording import latest_lines, visible, without_colours
from handrail.ui.blocks.specs import Line

_STYLE = re.compile(r"\x1b\[([0-9;]{0,40})m")
# The theme's nearest, since a terminal's own would not be readable on both backgrounds.
_PALETTE = ("muted", "danger", "success", "warning", "name", "keyword", "accent", "text")


def tinted_lines(spans: Iterable[tuple[str, str]]) -> Iterator[Line]:
    """Each span is a text and its colour token."""
    text = ""
    tints: list[tuple[int, str]] = []
    for span, token in spans:
        for index, piece in enumerate(span.split("\n")):
            if index:
                yield Line(text, tints=tuple(tints))
                text, tints = "", []
            if piece and token != (tints[-1][1] if tints else "text"):
                tints.append((len(text), token))
            text += visible(piece)
    yield Line(text, tints=tuple(tints))


def output_lines(output: str) -> list[Line]:
    lines = list(tinted_lines(_spans(latest_lines(output))))
    while len(lines) > 1 and not lines[-1].text.strip():
        lines.pop()
    return lines


def _spans(output: str) -> Iterator[tuple[str, str]]:
    token = "text"
    for index, part in enumerate(_STYLE.split(output)):
        if index % 2:
            token = _after(part, token)
        else:
            yield without_colours(part), token


def _after(style: str, token: str) -> str:
    codes = (int(code or 0) for code in style.split(";"))
    for code in codes:
        if code in (38, 48):
            is_indexed = next(codes, 0) == 5
            values = [next(codes, 0) for _ in range(1 if is_indexed else 3)]
            if code == 38:
                token = _PALETTE[values[0] % 8] if is_indexed and values[0] < 16 else "text"
        elif code in (0, 39) or (code == 22 and token == "muted"):
            token = "text"
        elif code == 2:
            token = "muted"
        elif code // 10 in (3, 9) and code % 10 < len(_PALETTE):
            token = _PALETTE[code % 10]
    return token
