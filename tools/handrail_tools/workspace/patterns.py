"""The patterns of one ignore file, matched as git matches them."""

import contextlib
import re
import string
from dataclasses import dataclass
from functools import cached_property

lazy from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

# A bracket expression, an escaped character, or any other character.
_TOKEN = re.compile(r"\[[!^]?+\]?+(?:\[:\w*:\]|\\.|[^\]\\])*+\]|\\.|.", re.DOTALL)
_BRACKET_ITEM = re.compile(r"\[:(\w*):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_POSIX_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": _GRAPHIC,
    "lower": string.ascii_lowercase,
    "print": _GRAPHIC + " ",
    "punct": string.punctuation,
    "space": " \t\n\r",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_FIRST_PLACEHOLDER = 0xE000


@dataclass(frozen=True)
class _Pattern:
    regex: str
    is_anchored: bool
    """Whether it matches the whole relative path, and not only its last component."""
    is_directory_only: bool
    is_negated: bool


class IgnorePatterns:
    def __init__(self, text: str, *, ignore_case: bool) -> None:
        self._flags = re.DOTALL | re.ASCII | (re.IGNORECASE if ignore_case else re.NOFLAG)
        self._patterns: list[_Pattern] = []
        for line in reversed(_to_byte_string(text).split("\n")):
            # Git skips a line that it cannot parse.
            with contextlib.suppress(ValueError):
                if pattern := _parse_line(line.removesuffix("\r")):
                    self._patterns.append(pattern)

    def get_verdict(self, path: str, is_directory: bool) -> bool | None:
        """Return whether the last pattern that matches `path` ignores it, or None if none does.

        Patterns that match only a directory above `path` do not count.
        """
        path = _to_byte_string(path)
        name_regex, path_regex = self._directory_regexes if is_directory else self._file_regexes
        matches = name_regex.fullmatch(path.rpartition("/")[2]), path_regex.fullmatch(path)
        indexes = [int(match.lastgroup[1:]) for match in matches if match and match.lastgroup]
        return not self._patterns[min(indexes)].is_negated if indexes else None

    @cached_property
    def _file_regexes(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return self._compile(is_directory=False)

    @cached_property
    def _directory_regexes(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return self._compile(is_directory=True)

    def _compile(self, *, is_directory: bool) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """Return a regex for names and one for paths. A group names the pattern that matched."""
        names: list[str] = []
        paths: list[str] = []
        for index, pattern in enumerate(self._patterns):
            if is_directory or not pattern.is_directory_only:
                alternatives = paths if pattern.is_anchored else names
                alternatives.append(f"{pattern.regex}(?P<p{index}>)")
        return re.compile("|".join(names), self._flags), re.compile("|".join(paths), self._flags)


def _to_byte_string(text: str) -> str:
    """Return one character for each UTF-8 byte, since git's `?` and `[]` match one byte."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode("latin-1")


def _parse_line(line: str) -> _Pattern | None:
    if line.startswith("#"):
        return None
    is_negated = line.startswith("!")
    tokens = _TOKEN.findall(line.removeprefix("!"))
    while tokens and tokens[-1] == " ":
        tokens.pop()
    is_directory_only = tokens[-1:] == ["/"]
    if is_directory_only:
        tokens.pop()
    if not tokens:
        return None
    is_anchored = "/" in "".join(tokens)
    if tokens[0] == "/":
        del tokens[0]
    return _Pattern(_translate_glob(tokens), is_anchored, is_directory_only, is_negated)


def _translate_glob(tokens: list[str]) -> str:
    """Return the regex for a glob. Raises ValueError if git would match nothing with it."""
    # pathspec differs from git on bracket expressions and trailing whitespace, so it gets
    # a placeholder for each.
    placeholders: dict[int, str] = {}
    glob = ""
    for token in tokens:
        if token in ("[", "\\"):
            raise ValueError(f"Unterminated {token}")
        if token.startswith("[") or token[-1].isspace():
            code = _FIRST_PLACEHOLDER + len(placeholders)
            placeholders[code] = _translate_bracket(token) if token[0] == "[" else token[-1]
            glob += chr(code)
        else:
            glob += "/" if token == "\\/" else token
    segments = ["**" if re.fullmatch(r"\*{2,}", part) else part for part in glob.split("/")]
    if "" in segments:
        raise ValueError("Empty path component")
    if segments[-1] == "**":
        segments.append("*")
    # pathspec has shortcuts for a lone `*` that also match everything below it.
    glob = "/".join("?*" if segment == "*" else segment for segment in segments)
    regex, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/{glob}")
    assert regex is not None
    return re.sub(r"\(\?P<\w+>", "(?:", regex).translate(placeholders)


def _translate_bracket(token: str) -> str:
    is_negated = token[1] in "!^"
    members = ""
    for class_name, first, last in _BRACKET_ITEM.findall(token[2 if is_negated else 1 : -1]):
        if first:
            members += first[-1]
            members += "".join(map(chr, range(ord(first[-1]), ord((last or first)[-1]) + 1)))
        elif class_name in _POSIX_CLASSES:
            members += _POSIX_CLASSES[class_name]
        else:
            raise ValueError(f"Unknown character class {class_name!r}")
    return f"(?!/)[{'^' if is_negated else ''}{re.escape(members)}]"
