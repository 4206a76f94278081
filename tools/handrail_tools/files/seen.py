"""What the model knows of a file, so that it never overwrites text that it has not read.

A conversation stores one string for each file:

    DIGEST                   the model knows all of the content with this digest
    partly DIGEST 5-9 20-30  it knows all but these lines (for a PDF, pages)
    partly DIGEST            it knows a part, and no line counts as read
    unread DIGEST            it has edited or opened the file without being shown any of it
"""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

from handrail_tools.changes.blobs import digest_of
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.words import listed
from handrail_tools.errors import ToolError
from handrail_tools.workspace.lines import differences, split_lines
from handrail_tools.workspace.text import TextFile

type LineRanges = tuple[range, ...]
"""Ascending, disjoint ranges of line numbers, which count from 1."""

ALL_LINES: LineRanges = (range(1, sys.maxsize),)
_MAX_LISTED_RANGES = 10


@dataclass(frozen=True)
class Coverage:
    """How much the model has read of the content with `digest`."""

    digest: str
    unread_lines: LineRanges | None = ()
    """None if it was never read at all."""

    @classmethod
    def parse(cls, value: str) -> Coverage:
        match value.split(" "):
            case ["unread", digest]:
                return cls(digest, None)
            case ["partly", digest, *words]:
                bounds = (word.split("-") for word in words)
                ranges = tuple(range(int(first), int(last) + 1) for first, last in bounds)
                return cls(digest, ranges or ALL_LINES)
        return cls(value)

    def serialize(self) -> str:
        if self.unread_lines is None:
            return f"unread {self.digest}"
        if not self.unread_lines:
            return self.digest
        if self.unread_lines == ALL_LINES:
            return f"partly {self.digest}"
        return " ".join(["partly", self.digest, *(f"{r[0]}-{r[-1]}" for r in self.unread_lines)])

    def merge_with(self, later: Coverage) -> Coverage:
        if self.unread_lines is None:
            return later
        if later.unread_lines is None:
            # An edit does not know of the reads in its own reply.
            return self if self.digest == later.digest else self.transfer_to(later.digest)
        if self.digest != later.digest:
            return later
        overlaps = (
            range(max(one.start, other.start), min(one.stop, other.stop))
            for one in self.unread_lines
            for other in later.unread_lines
        )
        return Coverage(self.digest, join_ranges(overlaps))

    def transfer_to(self, digest: str) -> Coverage:
        """Return the coverage after a change whose line numbers are not known."""
        return Coverage(digest, ALL_LINES if self.unread_lines else self.unread_lines)


def join_ranges(ranges: Iterable[range]) -> LineRanges:
    joined: list[range] = []
    for lines in sorted(filter(None, ranges), key=lambda lines: lines.start):
        if joined and lines.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, lines.stop))
        else:
            joined.append(lines)
    return tuple(joined)


def merge_seen(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Return `earlier` updated by `later`. Reads of the same content accumulate."""
    merged = {**earlier, **later}
    for name in later.keys() & earlier.keys():
        coverage = Coverage.parse(earlier[name]).merge_with(Coverage.parse(later[name]))
        merged[name] = coverage.serialize()
    return merged


def record_read(context: ToolContext, name: str, coverage: Coverage) -> dict[str, str]:
    """Return the `seen` of a result that shows `coverage` of the file `name`."""
    current = [known for known in _list_coverage(context, name) if known.digest == coverage.digest]
    return {name: reduce(Coverage.merge_with, [*current, coverage]).serialize()}


def record_edit(context: ToolContext, name: str, old: TextFile, new: bytes) -> dict[str, str]:
    """Return the `seen` of an edit that turns `old` into `new`. Unread lines stay unread."""
    coverage = require_current(context, name, old.data)
    if not coverage.unread_lines or coverage.unread_lines == ALL_LINES:
        return {name: coverage.transfer_to(digest_of(new)).serialize()}
    new_view = TextFile(new, old.encoding).view
    unread_lines = _shift_ranges(coverage.unread_lines, old.view, new_view)
    return {name: Coverage(digest_of(new), unread_lines).serialize()}


def require_current(context: ToolContext, name: str, data: bytes) -> Coverage:
    """Return the coverage of `data`. Raises ToolError if the model knows only other content."""
    digest = digest_of(data)
    known = _list_coverage(context, name)
    if not known:
        return Coverage(digest, None)
    if current := [coverage for coverage in known if coverage.digest == digest]:
        return reduce(Coverage.merge_with, current)
    raise ToolError(f"{name} has changed since you last read it. Read it again first.")


def reject_partial_read(name: str, coverage: Coverage) -> None:
    if not coverage.unread_lines:
        return
    message = f"{name} was not replaced, because you have read only part of it."
    if coverage.unread_lines != ALL_LINES:
        ranges = [f"{r[0]} to {r[-1]}" if len(r) > 1 else str(r[0]) for r in coverage.unread_lines]
        message += f" Unread or cut lines: {listed(ranges, _MAX_LISTED_RANGES)}."
    raise ToolError(
        f"{message} Use edit_file, or read the rest first. A line that is too long for read_file "
        "never counts as read."
    )


def _shift_ranges(ranges: LineRanges, old: str, new: str) -> LineRanges:
    """Return the lines of `new` that are, or that replace, the lines `ranges` of `old`."""
    changes = differences(split_lines(old), split_lines(new))
    shifted = []
    for lines in ranges:
        start, stop = lines.start, lines.stop
        for old_start, old_end, new_start, new_end in changes:
            if old_end < lines.start:
                start = lines.start + new_end - old_end
            elif old_start < lines.start:
                start = new_start + 1
            if old_start + 1 < lines.stop:
                stop = max(lines.stop + new_end - old_end, new_end + 1)
        shifted.append(range(start, stop))
    return join_ranges(shifted)


def _list_coverage(context: ToolContext, name: str) -> list[Coverage]:
    """Where letter case does not count, one file can have been read under several names."""
    root, folded = context.workspace.root, name.lower()
    return [
        Coverage.parse(value)
        for other, value in list(context.seen.items())
        if other == name or (other.lower() == folded and _same_file(root / other, root / name))
    ]


def _same_file(one: os.PathLike[str], other: os.PathLike[str]) -> bool:
    return os.path.exists(one) and os.path.exists(other) and os.path.samefile(one, other)
