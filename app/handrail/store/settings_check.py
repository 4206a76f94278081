"""Every mistake in a settings file, each with its line."""

import bisect
import contextlib
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from typing import Any, get_type_hints

import msgspec

from handrail.errors import SetupError
from handrail.store.settings import Settings
from handrail_tools.mcp.config import is_web_address

_MOST = 20
_QUOTED = r"'(\w+)'"
_LONGEST_LOCATED = 1000
_Path = tuple[str, ...]
_WORDS = {
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a table",
}


def mistakes_in(text: str, check_rule: Callable[[str], object] = str) -> list[str]:
    """`check_rule` raises SetupError for a rule that is wrong."""
    lines, data = text.split("\n"), None
    found: list[tuple[int, str]] = []
    while data is None and len(found) < _MOST:
        try:
            data = tomllib.loads("\n".join(lines) + "\n")
        except tomllib.TOMLDecodeError as error:
            cause, _, place = str(error).partition(" (at ")
            number = re.search(r"line (\d+)", place)
            end = min(int(number[1]), len(lines)) if number else len(lines)
            start = _last_whole(lines, end - 1)[0]
            found.append((end if number else start + 1, cause))
            if not number or start + 1 != end or lines[start].lstrip().startswith("["):
                del lines[start:]  # What follows an open list or a broken heading would seem wrong.
            else:
                lines[start] = ""
    for path, cause in islice(_check(data or {}, (), check_rule), _MOST):
        name = ".".join(path)
        found.append((_line_of(lines, path), f"{name}: {cause}"))
    return [f"Line {line}: " * bool(line) + cause.rstrip(".") for line, cause in sorted(found)]


def _check(
    value: Any, path: _Path, check_rule: Callable[[str], object]
) -> Iterator[tuple[_Path, str]]:
    """Each value is tried alone, since the validator stops at the first mistake."""
    try:
        hollow = {} if isinstance(value, dict) else value
        msgspec.convert(reduce(lambda inner, key: {key: inner}, path[::-1], hollow), Settings)
    except msgspec.ValidationError as error:
        yield path, _reworded(str(error), path)
        return
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _check(inner, (*path, key), check_rule)
    elif path[-1] == "base_url" and (value or len(path) == 1) and not is_web_address(value):
        yield path, "Not a web address. Use one like https://api.example.com"
    elif path[0] == "rules":
        for rule in value:
            try:
                check_rule(rule)
            except SetupError as error:
                yield path, str(error)


def _reworded(cause: str, path: _Path) -> str:
    cause = cause.partition(" - at `")[0].replace(" | null", "")
    if "unknown field" in cause:
        return "There is no such setting"
    if "enum" in cause and (hint := get_type_hints(Settings).get(path[-1])):
        return (
            f"{cause.replace('enum ', '')}. Use one of {', '.join(re.findall(_QUOTED, str(hint)))}"
        )
    cause = re.sub(r"`str` matching regex '.*'", "the name of an image", cause)
    return re.sub(r"`\w+`", lambda match: _WORDS.get(match[0], match[0]), cause)


def _last_whole(lines: list[str], limit: int) -> tuple[int, dict[str, Any]]:
    """The most lines, up to `limit`, that are TOML by themselves, and what they hold."""
    for count in range(limit, max(limit - _LONGEST_LOCATED, 0), -1):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return count, tomllib.loads("\n".join(lines[:count]))
    return 0, {}


def _line_of(lines: list[str], path: _Path) -> int:
    """The parser keeps no positions, so this finds the shortest start of the file that has it."""

    def has_it(limit: int) -> bool:
        with contextlib.suppress(KeyError):
            reduce(lambda table, key: table[key], path, _last_whole(lines, limit)[1])
            return True
        return False

    end = bisect.bisect_left(range(len(lines) + 1), True, key=has_it)
    return _last_whole(lines, end - 1)[0] + 1
