"""Syntax colours. Loading a lexer takes several frames, so that happens in a thread."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import Any

lazy from pygments import lexers, util
lazy from pygments.lexer import Lexer

_TOKENS = {
    "Comment": "comment",
    "Keyword": "keyword",
    "Operator.Word": "keyword",
    "Literal.String": "string",
    "Literal.Number": "number",
    **dict.fromkeys(["Name.Function", "Name.Class", "Name.Decorator", "Name.Tag"], "name"),
    **dict.fromkeys(["Name.Builtin", "Name.Attribute", "Generic.Heading"], "name"),
    "Generic.Inserted": "success",
    "Generic.Deleted": "danger",
}
_lexers: dict[str, Lexer | None] = {}
_kinds: dict[str, str] = {}
"""The language of each whole name or ending. It is filled in with the first lexer."""


class Highlighter:
    def __init__(self, on_loaded: Callable[[], None]) -> None:
        self._on_loaded = on_loaded
        self._loading: set[str] = set()

    def spans(self, text: str, language: str) -> Iterator[tuple[str, str]]:
        """All of `text` in pieces, each with a colour token. Plain until the lexer is ready."""
        if language not in _lexers and (kind := _kind_of(language)) in _lexers:
            language = kind
        if language and language not in _lexers and language not in self._loading:
            loading = asyncio.get_event_loop().run_in_executor(None, _load, language)
            loading.add_done_callback(lambda _: self._on_loaded())
            self._loading.add(language)
        return _spans(text, _lexers.get(language))

    def cancel(self) -> None:
        self._on_loaded = lambda: None


def whole_file(text: str, name: str) -> Iterator[tuple[str, str]]:
    """As `Highlighter.spans`, for a thread."""
    _load(f"/{name}")
    return _spans(text, _lexers[f"/{name}"])


def _spans(text: str, lexer: Lexer | None) -> Iterator[tuple[str, str]]:
    start, colour = 0, "text"
    # Some lexers take quadratic time on a long line.
    if lexer is not None and max(map(len, text.split("\n"))) <= 500:
        for index, token, _ in lexer.get_tokens_unprocessed(text + "\n"):
            if _colour(token) != colour and index >= start:
                yield text[start:index], colour
                start, colour = index, _colour(token)
    yield text[start:], colour


@cache
def _colour(token: Any) -> str:
    name = ".".join(token)
    return next((colour for kind, colour in _TOKENS.items() if name.startswith(kind)), "text")


def _load(language: str) -> None:
    _list_file_names()
    try:
        if not (kind := _kind_of(language)).startswith("/"):
            _lexers[kind] = lexers.get_lexer_by_name(kind)
        else:
            _lexers[kind] = lexers.get_lexer_for_filename(kind[1:])
    except util.ClassNotFound:
        _lexers[kind] = None
    _lexers[language] = _lexers[kind]


@cache
def _list_file_names() -> None:
    aliases: dict[str, list[str]] = defaultdict(list)
    for _, names, patterns, _ in lexers.get_all_lexers(plugins=False):
        for pattern in patterns if names else ():
            aliases[pattern].append(names[0])
    for pattern, choices in aliases.items():
        if len(choices) == 1 or "*" not in pattern:
            _kinds[pattern] = choices[0]


def _kind_of(language: str) -> str:
    """Pygments takes several frames to match a file's name, so the plain cases are looked up."""
    name = language.removeprefix("/")
    usual = _kinds.get(name) or _kinds.get(f"*{PurePosixPath(name).suffix}")
    return usual if usual and name != language else language
