"""Whether a new version of a text file takes back one of the user's edits."""

import bisect
import re
from collections import Counter

from handrail_tools.workspace.lines import Difference, differences

_CONFLICT_MARKER = re.compile(rb"^<{7} ", re.MULTILINE)


def reverts_an_edit(
    committed: bytes, edited: bytes, before: bytes, after: bytes, *, is_checked_out: bool
) -> bool:
    """The user turned `committed` into `edited`. A command turns `before` into `after`.

    A changed line normally counts as the edit carried further, but not after a checkout.
    Blank lines and trailing whitespace are ignored, so that a formatter reverts nothing.
    """
    if _CONFLICT_MARKER.search(after) and not _CONFLICT_MARKER.search(before):
        return True  # The conflict that the user had resolved is back.
    base, user_lines, before_lines, after_lines = (
        [line.rstrip() for line in content.splitlines() if line.strip()]
        for content in (committed, edited, before, after)
    )
    hunks_before, hunks_after = differences(base, before_lines), differences(base, after_lines)
    count_changes = Counter(after_lines)
    count_changes.subtract(before_lines)
    for hunk in differences(base, user_lines):
        removed, added = base[hunk[0] : hunk[1]], set(user_lines[hunk[2] : hunk[3]])
        if not _survives(hunk, added, hunks_before, before_lines):
            continue
        if not _survives(hunk, added, hunks_after, after_lines):
            return True
        loses_line = any(count_changes[line] < 0 for line in added)
        restores_line = any(count_changes[line] > 0 for line in removed)
        if is_checked_out and (loses_line or restores_line):
            return True
    return False


def _survives(
    hunk: Difference, added: set[bytes], others: list[Difference], lines: list[bytes]
) -> bool:
    """Return whether one of the sorted `others` still changes the lines that `hunk` changed."""
    start, end = hunk[:2]
    index = bisect.bisect_left(others, start, key=lambda other: other[1])
    while index < len(others) and others[index][0] <= end:
        old_start, old_end, new_start, new_end = others[index]
        overlaps = max(start, old_start) < min(end, old_end)
        inserts = start == end and new_end - new_start > old_end - old_start
        if overlaps or inserts or not added.isdisjoint(lines[new_start:new_end]):
            return True
        index += 1
    return False
