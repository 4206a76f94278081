"""Splitting text into lines and comparing them."""

import io
from collections.abc import Hashable, Sequence

lazy from rapidfuzz.distance import Indel

Difference = tuple[int, int, int, int]
"""Lines `old[a:b]` became `new[c:d]`."""

# Comparing this many lines at a time takes 18 MB, and holds other threads up for under a frame.
_WINDOW = 12_000


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, a form feed does not end one."""
    return io.StringIO(text, newline="\n").readlines()


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Difference]:
    """The fewest changed lines, unless more than a window of lines is inserted at one place."""
    numbers: dict[Hashable, int] = {}
    left, right = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
    while left and right and left[-1] == right[-1]:
        del left[-1], right[-1]
    found: list[Difference] = []
    a = c = 0
    while a < len(left) or c < len(right):
        steps = Indel.opcodes(left[a : a + _WINDOW], right[c : c + _WINDOW]).as_list()
        if a + _WINDOW < len(left) or c + _WINDOW < len(right):
            # Lines at a window's edge may have their match just beyond it.
            while steps[-1][0] != "equal" and max(steps[-1][1], steps[-1][3]) > _WINDOW // 2:
                steps.pop()
        for tag, old_start, old_end, new_start, new_end in steps:
            if tag != "equal":
                start = a + old_start, c + new_start
                if found and found[-1][1::2] == start:
                    start = found.pop()[::2]
                found.append((start[0], a + old_end, start[1], c + new_end))
        a, c = a + steps[-1][2], c + steps[-1][4]
    return found


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to `base`, or None if they touch the same or neighbouring lines."""
    lines, *sides = (data.splitlines(keepends=True) for data in (base, ours, theirs))
    edits = {(a, b, tuple(side[c:d])) for side in sides for a, b, c, d in differences(lines, side)}
    merged: list[bytes] = []
    position = -1
    for start, end, replacement in sorted(edits):
        if start <= position:
            return None
        merged += [*lines[max(position, 0) : start], *replacement]
        position = end
    return b"".join([*merged, *lines[max(position, 0) :]])
