"""One file's change as people read it."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from msgspec import Struct, field
lazy from rapidfuzz.distance import Postfix, Prefix

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileChange, FileState
from handrail_tools.contract.words import byte_size, counted
from handrail_tools.errors import ToolError
from handrail_tools.workspace.lines import Difference, differences
from handrail_tools.workspace.text import NotTextError, TextFile

TEXT_LIMIT = 16 << 20
_CONTEXT_LINES = 3
_LONG_LINE = 600
_SAME_SHOWN = 100
# A long run of changed lines alternates between old and new, so that both are on screen.
_RUN = 12

Status = Literal["added", "changed", "deleted", "renamed"]
VERBS = {"deleted": "Delete", "changed": "Change", "renamed": "Rename", "added": "Create"}


class DiffLine(Struct, frozen=True, array_like=True, gc=False):
    mark: Literal[" ", "+", "-", "note"] = field(name="mark")
    text: str = field(name="text")
    old_number: int = field(name="old_number", default=0)
    new_number: int = field(name="new_number", default=0)
    hunk: int = field(name="hunk", default=-1)
    """Counts each run of changed lines, from 0."""


class FileDiff(Struct, frozen=True):
    path: str = field(name="path")
    status: Status = field(name="status")
    note: str = field(name="note", default="")
    """What lines cannot show: a kind of file, a mode, a rename."""
    added: int = field(name="added", default=0)
    removed: int = field(name="removed", default=0)
    lines: tuple[DiffLine, ...] = field(name="lines", default=())

    def shortened(self, limit: int, width: int = 1000) -> FileDiff:
        lines = [
            msgspec.structs.replace(line, text=line.text[:width] + "…")
            if len(line.text) > width
            else line
            for line in self.lines[:limit]
        ]
        if len(self.lines) > limit > 0:
            lines.append(DiffLine("note", f"{len(self.lines) - limit:,} more lines"))
        return msgspec.structs.replace(self, lines=tuple(lines))

    def unified(self) -> str:
        rows = (
            f"({line.text})"
            if line.mark == "note"
            else f"{line.new_number or line.old_number:>5} {line.mark} {line.text}"
            for line in self.lines
        )
        return "\n".join(rows)


def outline(change: FileChange) -> FileDiff:
    """As much as can be said without reading the file."""
    before, after = change.before, change.after
    status: Status = "added" if before is None else "deleted" if after is None else "changed"
    kinds = [state.kind for state in (before, after) if state]
    note = "" if set(kinds) == {"file"} else " becomes a ".join(dict.fromkeys(kinds))
    if before and after and before.kind == after.kind and before.mode != after.mode:
        note = f"mode {before.mode:o} → {after.mode:o}"
    elif after and not before and after.kind == "file" and after.mode & 0o100:
        note = "executable"
    if change.other_names:
        note = f"{note} {counted(change.other_names, 'hard link')} too".strip()
    return FileDiff(change.path, status, note)


def texts_of(change: FileChange, blobs: BlobStore) -> tuple[TextFile | None, TextFile | None]:
    """Each side that is text. One that is not a file at all counts as empty."""
    old, new = _text(change.before, blobs), _text(change.after, blobs)
    if old is None or new is None or not (old.is_guess or new.is_guess):
        return old, new
    # Decoded in different encodings, unchanged text would look changed. A conversion to or from
    # a known encoding leaves no non-ASCII line as it was.
    are_both_guesses = old.is_guess and new.is_guess
    if not (are_both_guesses or _share_non_ascii_line(old.data, new.data)):
        return old, new
    if not new.is_guess:
        return _decode_as(old, new.encoding), new
    return old, _decode_as(new, old.encoding)


def diff_file(change: FileChange, blobs: BlobStore) -> FileDiff:
    base = outline(change)
    notes, lines = [base.note], []
    sides = [state for state in (change.before, change.after) if state and state.digest]
    if targets := [blobs.get(s.digest).decode(errors="replace") for s in sides if s.kind == "link"]:
        notes.append("to " + " → ".join(targets))
    old, new = texts_of(change, blobs)
    if old is None or new is None:
        sizes = [blobs.size(state.digest) for state in sides if state.kind == "file"]
        kind = "too large to show" if max(sizes) > TEXT_LIMIT else "binary"
        notes.append(f"{kind}, {' → '.join(map(byte_size, sizes))}")
    else:
        lines = list(_compare(old.lines(), new.lines()))
        both_have_lines = "\n" in old.view and "\n" in new.view
        if both_have_lines and old.describe_form() != new.describe_form():
            notes.append(f"{old.describe_form()} → {new.describe_form()}")
        guesses = dict.fromkeys(side.encoding for side in (old, new) if side.is_guess)
        if guesses:
            notes.append(f"guessed encoding: {' → '.join(guesses)}")
    return FileDiff(
        path=change.path,
        status=base.status,
        note=" · ".join(filter(None, notes)) or ("" if lines else "empty"),
        added=sum(line.mark == "+" for line in lines),
        removed=sum(line.mark == "-" for line in lines),
        lines=tuple(lines),
    )


def changed_spans(text: str, other: str) -> list[tuple[int, int]]:
    """Where the words of a line differ from those of its counterpart. Empty if most of them do."""
    words, others = (re.findall(r"\w+|\s+|.", line) for line in (text, other))
    spans = [
        (len("".join(words[:start])), len("".join(words[:end])))
        for start, end, _, _ in differences(words, others)
        if end > start
    ]
    return spans if sum(end - start for start, end in spans) < 0.7 * len(text.strip()) else []


def _text(state: FileState | None, blobs: BlobStore) -> TextFile | None:
    if state is None or state.kind != "file":
        return TextFile(b"", "utf-8")
    try:
        fits = blobs.size(state.digest) <= TEXT_LIMIT
        return TextFile(blobs.get(state.digest)) if fits else None
    except NotTextError:
        return None


def _share_non_ascii_line(old: bytes, new: bytes) -> bool:
    old_lines = {line for line in old.splitlines() if not line.isascii()}
    return not old_lines.isdisjoint(new.splitlines())


def _decode_as(file: TextFile, encoding: str) -> TextFile:
    """Return `file` with `encoding` as its guess, or unchanged if that cannot decode it."""
    try:
        return TextFile(file.data, encoding, is_guess=True)
    except ToolError:
        return file


def _compare(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    found = differences(old, new)
    previous: Difference = (0, 0, 0, 0)
    end: Difference = (len(old), len(old), len(new), len(new))
    for index, difference in enumerate([*found, end] if found else []):
        old_start, _, new_start, _ = difference
        same = range(previous[1], old_start)
        trailing = _CONTEXT_LINES if index > 0 else 0
        leading = _CONTEXT_LINES if index < len(found) else 0
        hidden = same[trailing : max(len(same) - leading, 0)]
        if len(hidden) == 1:
            hidden = range(0)
        for number in [*same[:trailing], *same[len(same) - leading :]] if hidden else same:
            if hidden and trailing and number == hidden.stop:
                yield DiffLine("note", f"{len(hidden):,} unchanged lines")
            text = _bare(old[number])
            text = text if len(text) <= _LONG_LINE else text[:_LONG_LINE] + "…"
            yield DiffLine(" ", text, number + 1, number + 1 + new_start - old_start)
        yield from _hunk(old, new, difference, index)
        previous = difference


def _hunk(old: list[str], new: list[str], where: Difference, hunk: int) -> Iterator[DiffLine]:
    a, b, c, d = where
    removed, added = list(map(_bare, old[a:b])), list(map(_bare, new[c:d]))
    paired = len(removed) == len(added)
    for index in range(len(removed) if paired else 0):
        if len(removed[index]) > _LONG_LINE:
            removed[index], added[index] = _without_shared_ends(removed[index], added[index])
    step = _RUN if paired and len(removed) > 2 * _RUN else max(len(removed), len(added), 1)
    for start in range(0, max(len(removed), len(added)), step):
        for number, text in enumerate(removed[start : start + step], a + start + 1):
            yield DiffLine("-", text, number, 0, hunk)
        yield from _missing_newline(old, a + start, min(a + start + step, b))
        for number, text in enumerate(added[start : start + step], c + start + 1):
            yield DiffLine("+", text, 0, number, hunk)
        yield from _missing_newline(new, c + start, min(c + start + step, d))


def _missing_newline(lines: Sequence[str], start: int, end: int) -> Iterator[DiffLine]:
    if start < end == len(lines) and not lines[-1].endswith(("\n", "\r")):
        yield DiffLine("note", "No newline at end of file")


def _without_shared_ends(old: str, new: str) -> tuple[str, str]:
    head = Prefix.similarity(old, new)
    tail = max(Postfix.similarity(old[head:], new[head:]) - _SAME_SHOWN, 0)
    head = max(head - _SAME_SHOWN, 0)
    before, after = (f"[{size:,} unchanged characters]" if size else "" for size in (head, tail))
    return before + old[head : len(old) - tail] + after, before + new[
        head : len(new) - tail
    ] + after


def _bare(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")
