"""Calls and their output in words for people, for the window and the terminal alike."""

import json
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import islice

from handrail.agent.events import CallFinished, CallRequested
from handrail_tools.changes.diff import VERBS, FileDiff
from handrail_tools.contract.words import counted, short_path

STOP_WAITS = "Stop is waiting for this call, which cannot be interrupted."
_CALLS = {
    "read_file": ("Read", "path"),
    "list_dir": ("List", "path"),
    "glob": ("Find", "pattern"),
    "grep": ("Search", "pattern"),
    "write_file": ("Write", "path"),
    "edit_file": ("Edit", "path"),
    "bash": ("Run", "command"),
    "docker_run": ("Run", "command"),
    "docker_list": ("List containers", ""),
    "docker_images": ("List images", ""),
    "process": ("Background", "action"),
    "web_fetch": ("Fetch", "url"),
    "task": ("Sub-agent", "prompt"),
    "ask_user": ("Ask", "question"),
    "update_plan": ("Update the plan", ""),
    "find_tools": ("Find tools", "query"),
}
MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|(\S+))')
DROPPED = re.compile(r'(?m)\n?^@"([^"\n]+[/\\]attachments[/\\][0-9a-f]{8}[/\\][^"\n]+)"$')
"""The line by which a message names a copy of what was dropped or pasted."""
_PLEASANTRY = re.compile(r"(?i)^(?:(?:hi|hey|hello|please|can you|could you|would you)\b[,! ]+)+")
_VERB = re.compile(r"(?i)(?:^|(?<=, )|(?<= and ))(?:create|delete|change|rename|update|write)(?= )")
_TITLE_LENGTH = 60
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Controls, and characters that hide or reorder text. The joiners that scripts and emoji need stay.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u00ad\u061c\u180e\u200b\u200f\u2028-\u202e\u2060-\u206f"
    "\ufeff\ufdd0\ufdd1\ufff9-\ufffc\ud800-\udfff\U000e0000-\U000e007f]"
)

# What looks like a space, or like nothing, and is neither to a shell or a file system.
_LOOKS_BLANK = re.compile(
    "[\u00a0\u034f\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200e\u202f\u205f\u2800\u3000"
    "\u3164\uffa0\ufe00-\ufe0d\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0100-\U000e01ef]"
)
_LEFTWARD = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]+"
_LEFTWARD_WORD = re.compile(_LEFTWARD)
_LEFTWARD_PHRASE = re.compile(f"{_LEFTWARD}(?: {_LEFTWARD})*")
_KEPT_IN_PLACE = "\u200e\\g<0>\u200e"
_PADDING = re.compile(r"[ \t\n]{8,}")


def literally(text: str) -> str:
    """A command or a path that is to be approved: in its real order, with no gap to hide behind."""
    spelt = _PADDING.sub(_shortened, _LOOKS_BLANK.sub(_spell, text))
    return _LEFTWARD_WORD.sub(_KEPT_IN_PLACE, spelt)


def in_order(code: str) -> str:
    """Two right-to-left strings would otherwise swap places, with all that lies between them."""
    return code if code.isascii() else _LEFTWARD_PHRASE.sub(_KEPT_IN_PLACE, code)


def _shortened(match: re.Match[str]) -> str:
    lines = match[0].split("\n")
    if len(lines) > 4:
        lines[1:-1] = [f"<{len(lines) - 2:,} blank lines>"]
    return "\n".join(
        f" <{len(line):,} spaces> " if line.isspace() and len(line.expandtabs()) > 64 else line
        for line in lines
    )


def path_line(path: str) -> str:
    """Its end is what tells most."""
    edges_shown = re.sub(r"\A\s|\s\Z", "\N{SYMBOL FOR SPACE}", short_path(path, 290))
    return one_line(literally(edges_shown), 3000)


def visible(text: str) -> str:
    """Text with every character that could hide, move or restyle other text spelt out."""
    return _UNSEEN.sub(_spell, text)


def _spell(match: re.Match[str]) -> str:
    code = ord(match[0])
    if unicodedata.category(match[0]) == "Cs":
        return "\N{REPLACEMENT CHARACTER}"
    return chr(0x2400 + code) if code < 0x20 else f"<U+{code:04X}>"


def one_line(text: str, limit: int = 300) -> str:
    line = visible(text[:limit].strip()).replace("\n", " \N{RETURN SYMBOL} ").replace("\t", " ")
    return line + "…" if len(text) > limit else line


def mention(name: str) -> str:
    return f'@"{name}"' if re.search(r"\s", name) else f"@{name}"


def title_for(message: str) -> str:
    """Its first sentence, which costs no request."""
    named = MENTION.sub(
        lambda found: os.path.basename((found[1] or found[2]).rstrip("/")), message[:2000]
    )
    text = _PLEASANTRY.sub("", named.strip()) or named
    first = " ".join(re.split(r"(?<=.{12})(?:[.!]\s|(?<=\?)\s|\n)", text, maxsplit=1)[0].split())
    if len(first) > _TITLE_LENGTH:
        first = re.sub(r"\s\S{0,20}$", "", first[:_TITLE_LENGTH]) + "…"
    return first[:1].upper() + first[1:] if re.match(r"[a-z]+(?: |$)", first) else first


def without_colours(output: str) -> str:
    return _COLOURS.sub("", output)


def as_displayed(output: str) -> str:
    """A program's output as a terminal would leave it: no colour codes, no old progress bars."""
    return visible(latest_lines(without_colours(output)))


def latest_lines(output: str) -> str:
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.rstrip().split("\n"))


def spell_out(arguments: Mapping[str, object]) -> str:
    """Whole, with a text of several lines set out as it would read."""
    lines = []
    for key, value in arguments.items():
        name = key if key.isidentifier() else json.dumps(key, ensure_ascii=False)
        if isinstance(value, str) and "\n" in value:
            rows = value.replace("\r", "\N{SYMBOL FOR CARRIAGE RETURN}").split("\n")
            lines += [f"{name}: |", *(f"  {row}" for row in rows)]
        else:
            lines.append(f"{name}: {json.dumps(value, indent=2, ensure_ascii=False)}")
    return "\n".join(lines)


def is_built_in(call: CallRequested) -> bool:
    return call.name in _CALLS


def _briefly(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return one_line(text, 80)


def call_title(call: CallRequested) -> tuple[str, str]:
    """A verb and its object."""
    if not is_built_in(call):
        given = (f"{key}: {_briefly(value)}" for key, value in islice(call.input.items(), 8))
        return one_line(call.name, 64), one_line(", ".join(given))
    verb, parameter = _CALLS[call.name]
    subject = str(call.input.get(parameter) or ("." if call.name == "list_dir" else ""))
    place = call.input.get("cwd" if call.name == "bash" else "path")
    if call.name == "docker_run":
        place = call.input.get("image")
    if parameter != "path" and place not in (None, "", "."):
        subject += f"  in {place}"
    return one_line(verb, 64), one_line(subject)


def call_status(finished: CallFinished) -> str:
    summary, effect = finished.result.summary, finished.effect
    if not finished.landed or effect is None:
        return summary or ("failed" if finished.result.is_error else "done")
    return f"{summary} · {counted(effect.rows, 'change')}" if summary else line_counts(effect.diffs)


def as_undoing(headline: str, *, is_done: bool) -> str:
    """An undo's headline as the end of a sentence. What it creates was there before."""

    def reworded(found: re.Match[str]) -> str:
        verb = found[0].lower().replace("create", "restore")
        return ("wrote" if verb == "write" else f"{verb}d") if is_done else verb

    return _VERB.sub(reworded, headline)


def describe_row(diff: FileDiff) -> str:
    note = f" ({diff.note})" if diff.note else ""
    return f"{VERBS[diff.status]} {path_line(diff.path)} {one_line(note, 1000)}".strip()


def line_counts(diffs: Sequence[FileDiff]) -> str:
    added, removed = sum(diff.added for diff in diffs), sum(diff.removed for diff in diffs)
    return f"+{added:,} \N{MINUS SIGN}{removed:,}"
