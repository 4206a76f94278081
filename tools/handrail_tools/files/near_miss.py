"""Why an edit's text was not found."""

import re
import unicodedata

lazy from rapidfuzz import fuzz, process
lazy from rapidfuzz.distance import Prefix

_SHOWN_LINES = 30
_SHOWN_WIDTH = 300
_NAMES = {" ": "a space", "\t": "a tab", "\n": "the end of the line", "": "nothing more"}


def describe_miss(view: str, old: str) -> str:
    """Show the nearest text, and name the first character that differs."""
    lines = view.split("\n")
    wanted = old.strip("\n").split("\n")
    first = _nearest(lines, wanted)
    if first is None:
        return "Nothing in the file is close to old_content. Read the file again."
    found = lines[first : first + len(wanted)]
    shown = [f"{n}│{line[:_SHOWN_WIDTH]}" for n, line in enumerate(found[:_SHOWN_LINES], first + 1)]
    if len(found) > _SHOWN_LINES:
        shown.append(f"[For more, use read_file with offset={first + _SHOWN_LINES + 1}.]")
    if all(re.match(r"\s*\d+│", line) for line in wanted):
        difference = "old_content has line numbers in it. Leave out each number and │."
    else:
        difference = _first_difference(found, wanted, first + 1)
    return "\n".join([f"The nearest text is at line {first + 1}:", *shown, difference])


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    # The longest lines say the most about where the text was meant to be.
    anchors = sorted(range(len(wanted)), key=lambda index: -len(wanted[index].strip()))[:3]
    stripped = [line.strip()[:1000] for line in lines]
    candidates = {
        max(number - anchor, 0)
        for anchor in anchors
        for _, _, number in process.extract(
            wanted[anchor].strip()[:1000], stripped, scorer=_likeness, limit=20, score_cutoff=55
        )
    }
    text = "\n".join(wanted)[:20_000]
    score = _likeness if len(wanted) == 1 and len(text) <= 1000 else fuzz.ratio
    return max(
        sorted(candidates),
        key=lambda first: score(text, "\n".join(lines[first : first + len(wanted)])[:20_000]),
        default=None,
    )


def _likeness(wanted: str, line: str, **_: object) -> float:
    # The wanted text may be part of a line, but a line must not pass for part of the text.
    return (fuzz.partial_ratio if len(line) > len(wanted) else fuzz.ratio)(wanted, line)


def _first_difference(found: list[str], wanted: list[str], first_number: int) -> str:
    start = 0
    if wanted[0].strip() and found[0].strip()[:4] != wanted[0].strip()[:4]:
        # The text starts in the middle of a line.
        alignment = fuzz.partial_ratio_alignment(wanted[0][:1000], found[0])
        start = alignment.dest_start if alignment else 0
    have, want = "\n".join(found)[start:], "\n".join(wanted)
    same = Prefix.similarity(have, want)
    if same == len(want):
        return "It differs in the line ends before or after it."
    number = first_number + have.count("\n", 0, same)
    kind = "Only whitespace differs. " if "".join(want.split()) in "".join(have.split()) else ""
    before = have[:same].rpartition("\n")[2][-30:]
    place = f"after {before!r}" if before else "at its start"
    return (
        f"{kind}In line {number}, {place}, the file has {_name(have[same : same + 1])} "
        f"where old_content has {_name(want[same])}."
    )


def _name(char: str) -> str:
    if char in _NAMES:
        return _NAMES[char]
    return f"{char!r} (U+{ord(char):04X} {unicodedata.name(char, 'unnamed')})"
