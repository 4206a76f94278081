"""Showing changes and asking about them on the terminal."""

import os
import sys
from collections.abc import Callable, Sequence

from handrail.agent.approval import Answer, Question
from handrail.agent.rules import describe_rule
from handrail.agent.wording import (
    as_displayed,
    describe_row,
    in_order,
    literally,
    one_line,
    visible,
)
from handrail_tools import system
from handrail_tools.changes.review import Item, Review
from handrail_tools.contract.forms import Field, Form
from handrail_tools.errors import ToolError

_BOLD, _DIM, _RED, _GREEN, _YELLOW = 1, 2, 31, 32, 33
_OUTPUT_LINES = 12
_DELETED_LINES = 10


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def ask_on_terminal(question: Question) -> Answer:
    _say("")
    if question.sub_agent:
        _say(f"A sub-agent asks. Its job: {one_line(question.sub_agent, 100)}", _DIM)
    if question.options is not None:
        return _choose(question.title, question.options)
    if question.form is not None:
        return _fill_in(question, question.form)
    if question.place:
        _say(one_line(question.place), _DIM)
    for line in literally(question.command).split("\n") if question.command else ():
        _say("$ " + visible(line))
    if question.arguments:
        _say(visible(literally(question.arguments)))
    for line in as_displayed(question.output).splitlines()[-_OUTPUT_LINES:]:
        _say("  " + line[:500], _DIM)
    if question.review is not None:
        show_review(question.review)
    # Last, so that a long diff cannot push them off the screen.
    _say(one_line(literally(question.title), 20_000), _BOLD)
    for warning in question.warnings:
        _say(visible(warning), _YELLOW)
    _say(visible(question.consequence), _DIM)
    always = (
        f"a = always allow {literally(' and '.join(map(describe_rule, question.rules)))}, "
        if question.rules
        else ""
    )
    reply = _read(f"y = approve, {always}n or a note for the model = deny: ")
    if reply.lower() in ("y", "yes"):
        return Answer(approved=True)
    if reply.lower() in ("a", "always") and question.rules:
        return Answer(approved=True, always=True)
    return Answer(approved=False, note="" if reply.lower() in ("n", "no", "a") else reply)


def _choose(question: str, options: Sequence[str]) -> Answer:
    _say(visible(question), _BOLD)
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    for number, option in numbered.items():
        _say(f"  {number}. {one_line(option, 1000)}")
    reply = _read("A number, or your own answer: " if options else "Your answer: ")
    return Answer(True, note=numbered.get(reply, reply))


def _fill_in(question: Question, form: Form) -> Answer:
    _say(one_line(question.title), _BOLD)
    _say(visible(form.message))
    _say(question.consequence, _DIM)
    prompt = f"y = {'fill it in' if form.fields else 'accept'}, n = decline: "
    while (choice := _read(prompt).lower()) not in ("n", "no", ""):
        if choice not in ("y", "yes"):
            continue
        try:
            return Answer(True, values=form.read({f.name: _enter(f) for f in form.fields}))
        except ToolError as error:
            _say(visible(str(error)), _RED)
    return Answer(approved=False)


def _enter(field: Field) -> object:
    if field.help:
        _say(one_line(field.help, 1000), _DIM)
    choices = [
        value if title == value else f"{value} ({title})" for value, title in field.choices.items()
    ]
    facts = [
        "y/n" if field.kind == "boolean" else ", ".join(choices),
        "several, with commas" * (field.kind == "array"),
        "optional" * (not field.required) if field.default is None else f"default {field.default}",
    ]
    hint = "; ".join(filter(None, facts))
    if not (text := _read(one_line(field.title + f" [{hint}]" * bool(hint), 2000) + ": ")):
        return field.default
    if field.kind == "boolean":
        return {"y": True, "n": False}.get(text[0].lower(), text)
    return [each.strip() for each in text.split(",")] if field.kind == "array" else text


def confirm(prompt: str) -> str:
    """The first letter of the answer."""
    return _read(prompt)[:1].lower()


def show_review(review: Review, label: Callable[[Item], str] = lambda item: "") -> None:
    for item in review.items:
        if not item.loaded and item.diff.status != "deleted" and not item.is_group:
            item.load(review.blobs)
        diff = item.diff.shortened(_DELETED_LINES) if item.diff.status == "deleted" else item.diff
        _say(describe_row(diff) + f"  [{label(item)}]" * bool(label(item)), _BOLD)
        if diff.lines and not item.is_group:
            for line, text in zip(diff.lines, diff.unified().split("\n"), strict=True):
                _say(visible(in_order(text)), {"+": _GREEN, "-": _RED, "note": _DIM}.get(line.mark))


def _read(prompt: str) -> str:
    system.discard_typeahead()
    print(visible(prompt), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def _say(text: str, style: int | None = None) -> None:
    coloured = style is not None and sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    print(f"\x1b[{style}m{text}\x1b[0m" if coloured else text, file=sys.stderr)
