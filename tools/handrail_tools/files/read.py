"""The read_file tool."""

from typing import Annotated

import msgspec
from annotated_types import Ge

from handrail_tools.changes.blobs import digest_of
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.output import RESULT_LIMIT
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import PathArgument, tool
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError
from handrail_tools.files.load import load
from handrail_tools.files.media import read_image, read_pdf_pages
from handrail_tools.files.seen import ALL_LINES, Coverage, LineRanges, join_ranges, record_read
from handrail_tools.workspace.text import NotTextError, TextFile

_LINE_LIMIT = 2000
_NOTE_CHARS = 400


@tool(annotations=["read-only"])
def read_file(
    context: ToolContext,
    path: PathArgument,
    offset: Annotated[int, Ge(0)] = 1,
    limit: Annotated[int, Ge(1)] = 2000,
    encoding: str = "",
) -> ToolResult:
    """Read a text file, an image or a PDF.

    Each line of text is shown as its number, then │, then the line exactly as it is, tabs
    included. The number and │ are not part of the file.

    Args:
        path: Relative to the project, absolute, or starting with ~.
        offset: The first line to show (for a PDF, the first page), counting from 1.
        limit: The most lines (or pages) to show.
    """
    target = context.workspace.resolve(path)
    name = context.workspace.name(target)
    data = load(context.workspace, target)
    result, coverage = show_file(
        name, data, max(offset, 1), limit, encoding=encoding, max_chars=context.room
    )
    return msgspec.structs.replace(result, seen=record_read(context, name, coverage))


def show_file(
    name: str,
    data: bytes,
    first: int,
    limit: int,
    *,
    encoding: str = "",
    max_chars: int = RESULT_LIMIT,
) -> tuple[ToolResult, Coverage]:
    """Return the result, and how much of `data` it shows within `max_chars` characters."""
    digest = digest_of(data)
    if data.startswith(b"%PDF-"):
        result, unread_pages = read_pdf_pages(name, data, first, limit)
        return result, Coverage(digest, join_ranges(unread_pages))
    try:
        file = TextFile(data, encoding)
    except NotTextError:
        if image := read_image(name, data):
            return image, Coverage(digest)
        if encoding:
            raise ToolError(f"{name} is not text in encoding={encoding!r}.") from None
        note = f"{name} is a binary file of {counted(len(data), 'byte')}, and cannot be shown."
        return ToolResult(note, summary="binary"), Coverage(digest, None)
    budget = min(max_chars, RESULT_LIMIT) - _NOTE_CHARS
    result, unread_lines = _number(file.view, first, limit, budget)
    if file.is_guess:
        result = msgspec.structs.replace(result, text=f"{result.text}\n{file.describe_guess()}")
    if len(result.text) > max_chars:
        unread_lines = ALL_LINES  # One line exceeds the budget, so the caller will truncate it.
    return result, Coverage(digest, unread_lines)


def _number(view: str, first: int, limit: int, budget: int) -> tuple[ToolResult, LineRanges]:
    if not view:
        return ToolResult("The file is empty.", summary="empty"), ()
    total = view.count("\n") + (not view.endswith("\n"))
    if first > total:
        raise ToolError(f"offset {first} is past the end: the file has {counted(total, 'line')}.")
    wanted = min(first - 1 + limit, total)
    shown: list[str] = []
    cut_lines = []
    for number, line in enumerate(view.split("\n", wanted)[first - 1 : wanted], first):
        if len(line) > _LINE_LIMIT:
            cut_lines.append(range(number, number + 1))
            line = (
                f"{line[:_LINE_LIMIT]} [Line cut: it has {len(line):,} characters. For more, run "
                f"sed -n {number}p FILE | cut -c {_LINE_LIMIT + 1}-{_LINE_LIMIT * 10}]"
            )
        numbered = f"{number}│{line}"
        budget -= len(numbered) + 1
        if budget < 0 and shown:
            break
        shown.append(numbered)
    last = first + len(shown) - 1
    if last < total:
        shown.append(f"[Lines {first} to {last} of {total}. For more, use offset={last + 1}.]")
    whole = first == 1 and last == total
    summary = counted(total, "line") if whole else f"lines {first} to {last}"
    unread_lines = join_ranges([range(1, first), *cut_lines, range(last + 1, total + 1)])
    return ToolResult("\n".join(shown), summary=summary), unread_lines
