"""The edit_file and write_file tools. They propose changes; they write nothing."""

import contextlib
import os
import re
import stat
from pathlib import Path

import msgspec

from handrail_tools.changes.blobs import digest_of
from handrail_tools.changes.changeset import propose_content
from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.output import REDACTED
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import PathArgument, tool
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError
from handrail_tools.files.load import load
from handrail_tools.files.near_miss import describe_miss
from handrail_tools.files.seen import record_edit, reject_partial_read, require_current
from handrail_tools.workspace.encoding import encode_text, get_codec_name, is_utf8_text
from handrail_tools.workspace.paths import is_secret
from handrail_tools.workspace.text import GuessedEncodingError, NotTextError, TextFile

_LISTED_MATCHES = 20
_LINE_ENDS = "A file keeps its line ends and encoding; to convert those, run a command."


@tool(annotations=["write"], proposes=True)
def edit_file(
    context: ToolContext,
    path: PathArgument,
    old_content: str,
    new_content: str,
    replace_all: bool = False,
    encoding: str = "",
) -> ToolResult:
    """Replace exact text in a file.

    Read the file first. Copy old_content exactly, with its indentation and without line numbers.
    It must match one place. Write line ends as \\n: the file keeps its line ends and encoding.

    Args:
        new_content: The text to put in its place, taken literally.
        replace_all: Replace every match, as when renaming.
    """
    target = context.workspace.resolve(path)
    name = context.workspace.name(target)
    data = _load_to_change(context, target)
    file = _decode_to_edit(data, encoding)
    _check_new_text(context, file, new_content)
    old = file.as_view(old_content)
    if not old and file.view:
        raise ToolError("old_content is empty. Give the text to replace, or use write_file.")
    if old == file.as_view(new_content):
        raise ToolError(f"old_content and new_content are the same. {_LINE_ENDS}")
    # For a single edit, matches that overlap are just as ambiguous.
    pattern = re.escape(old) if replace_all else f"(?={re.escape(old)})"
    if old not in file.view:
        message = f"Match not found in {name}. {describe_miss(file.view, old)}"
        if file.is_guess:
            message += (
                f"\n[The encoding is a guess: {file.encoding}. If it is wrong, set encoding.]"
            )
        raise ToolError(message)
    starts = [match.start() for match in re.compile(pattern).finditer(file.view)]
    lines = [file.view.count("\n", 0, start) + 1 for start in starts[:_LISTED_MATCHES]]
    where = ", ".join(map(str, dict.fromkeys(lines))) + (", …" if len(starts) > len(lines) else "")
    if len(starts) > 1 and not replace_all:
        raise ToolError(
            f"old_content matches {len(starts)} places in {name}, at lines {where}. "
            "Include more of the text around one, or set replace_all."
        )
    new = _replace_spans(file, [(start, start + len(old)) for start in starts], new_content)
    text = f"Edited {name}: {counted(len(starts), 'replacement')}, at line {where}."
    result = ToolResult(text, seen=record_edit(context, name, file, new))
    return _propose(context, target, data, new, result)


@tool(annotations=["write"], proposes=True)
def write_file(
    context: ToolContext, path: PathArgument, content: str, encoding: str = ""
) -> ToolResult:
    """Create a file, with any folders that it needs, or replace all of one.

    To change part of a file, use edit_file. Read all of a file to replace it. A new file holds
    exactly the text given, so end it with a newline.
    """
    target = context.workspace.resolve(path)
    name = context.workspace.name(target)
    if path.endswith(("/", os.sep)):
        raise ToolError(f"{path} names a folder. Give the file's name too.")
    _check_new_text(context, None, content)
    text = f"Created {name}."
    old = None
    if os.path.lexists(target) or _pending(context, name) is not None:
        old = _load_to_change(context, target)
        coverage = require_current(context, name, old)
        reject_partial_read(name, coverage)
        text = f"Wrote {name}."
        if old and coverage.unread_lines is None:
            size = counted(len(old), "byte")
            text += f" It replaced {size} that you had not read. Tell the user."
    new = _encode_content(context, old, content, encoding)
    return _propose(context, target, old, new, ToolResult(text, seen={name: digest_of(new)}))


def _encode_content(context: ToolContext, old: bytes | None, content: str, encoding: str) -> bytes:
    """Return `content` as bytes. If `old` is text, they keep its BOM and line ends."""
    if old:
        with contextlib.suppress(NotTextError):
            _check_new_text(context, TextFile(old), content)
        with contextlib.suppress(NotTextError):
            file = TextFile(old, encoding)
            return _replace_spans(file, [(0, len(file.view))], content.removeprefix("\ufeff"))
    return encode_text(content, get_codec_name(encoding or "utf-8"))


def _decode_to_edit(data: bytes, encoding: str) -> TextFile:
    try:
        file = TextFile(data, encoding)
    except NotTextError:
        if encoding:
            raise ToolError(f"The file is not text in encoding={encoding!r}.") from None
        raise
    if file.encoding != "utf-8" and not data.isascii() and is_utf8_text(data):
        raise ToolError(
            f"The file is valid UTF-8, so encoding={encoding!r} would mix two encodings in it. "
            "Omit encoding."
        )
    return file


def _replace_spans(file: TextFile, spans: list[tuple[int, int]], text: str) -> bytes:
    try:
        return file.replace(spans, text)
    except GuessedEncodingError as error:
        raise ToolError(
            f"{error} Use read_file with encoding to find the one in which the text looks right, "
            "then repeat this call with that encoding."
        ) from None


def _pending(context: ToolContext, name: str) -> bytes | None:
    states = (change.after for change in context.pending.changes if change.path == name)
    return next((context.blobs.get(s.digest) for s in states if s and s.kind == "file"), None)


def _load_to_change(context: ToolContext, target: Path) -> bytes:
    name = context.workspace.name(target)
    if (pending := _pending(context, name)) is not None:
        require_current(context, name, pending)
        return pending
    guarded = is_secret(name) or not context.workspace.contains(target)
    if guarded and name not in context.seen:
        # Otherwise a missed match would show the model a file that it has no leave to read.
        raise ToolError(f"Read {name} with read_file before changing it.")
    data = load(context.workspace, target)
    require_current(context, name, data)
    writable = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    if not (target.stat().st_mode & writable and os.access(target, os.W_OK)):
        raise ToolError(f"Permission denied: {name} is read-only.")
    return data


def _check_new_text(context: ToolContext, file: TextFile | None, text: str) -> None:
    if "\0" in text:
        raise ToolError("The text holds a NUL character, which would make the file binary.")
    if file and REDACTED in text and any(secret in file.view for secret in context.output.secrets):
        raise ToolError(
            f"{REDACTED} stands for a key that is really in this file, and writing it would "
            "destroy the key. Use edit_file on the text around it."
        )


def _propose(
    context: ToolContext, target: Path, old: bytes | None, new: bytes, result: ToolResult
) -> ToolResult:
    if old == new:
        text = f"{context.workspace.name(target)} already has this text. {_LINE_ENDS}"
        return ToolResult(text, summary="no change", seen=result.seen)
    changes = propose_content(context.workspace, context.blobs, target, old, new)
    return msgspec.structs.replace(result, changes=changes)
