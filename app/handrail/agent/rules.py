"""One rule: its syntax, and the calls that it speaks of."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from handrail.agent.action import Action
from handrail.errors import SetupError
from handrail_tools.contract.tool import Effect
from handrail_tools.search.ripgrep import matcher
from handrail_tools.web.hosts import matches_host, may_be_local
from handrail_tools.workspace.paths import is_secret

_SYNTAX = re.compile(
    r"([\w*-]+)(?:\((.+)\))?((?:\+(?:network|direct|background|pull))*)", re.DOTALL
)
_WILDCARD = re.compile(r"(?<!\\)\*")
_SELECTORS = {f"@{effect}": effect for effect in Effect}
_WRAPPERS = {"sudo", "doas", "env", "command", "exec", "time", "timeout", "nice", "nohup", "xargs"}


@dataclass(frozen=True)
class Rule:
    text: str
    selector: Effect | None = None
    tool: str = ""
    pattern: str = ""
    grants: frozenset[str] = frozenset()

    def restricts(self, action: Action) -> bool:
        """Whether it applies as an ask or a deny. In doubt, it does."""
        if self == GIT_RULE:
            return bool(action.git_paths)
        if self.selector is not None:
            writes = self.selector is Effect.WRITE and action.effect is Effect.DESTRUCTIVE
            return writes or self.selector in (action.effect, action.declared)
        if action.shell and self.speaks_of_files and self._restricts_any(action.touched, action):
            return True
        # A command that the user has forbidden is no better for being in a container.
        if not (self.names(action) or (action.image and self.pattern and self.tool == "bash")):
            return False
        # An attached tool has no path or command that a pattern could rule out.
        if not self.pattern or (action.origin and "*" not in self.tool):
            return True
        if action.host:
            return matches_host(self.pattern, action.host)
        if action.shell is not None:
            spellings = (text for words in action.shell.commands for text in _spellings(words))
            return any(map(self.matches_command, [action.command.strip(), *spellings]))
        return self._restricts_any(action.paths + action.written_paths, action)

    @property
    def speaks_of_files(self) -> bool:
        """Such a rule applies to what a command changes, too."""
        return bool(self.pattern and fnmatch.filter(["write_file", "edit_file"], self.tool))

    def grants_what(self, action: Action) -> bool:
        """Whether it lets the call as far past the sandbox as it wants to go."""
        granted = set(self.grants)
        if "direct" in granted and not action.image:
            granted.add("network")
        return bool(action.no_sandbox) or granted.issuperset(action.grants)

    def _restricts_any(self, paths: Sequence[str], action: Action) -> bool:
        matches = matcher(self._glob.lower(), any_depth=True)
        spellings: set[str] = set()
        for path in paths:
            for form in (path, posixpath.join("/", path), posixpath.join(action.root, path)):
                while form and form not in spellings:
                    spellings.add(form)
                    form = form.rpartition("/")[0]
        return any(matches(form.lower()) or matches(form.lower() + "/") for form in spellings)

    def allows_host(self, host: str) -> bool:
        """A host that may be on this machine or its network must be named, and not swept in."""
        named = bool(self.pattern) and not self.pattern.startswith("*")
        return matches_host(self.pattern or "*", host) and (named or not may_be_local(host))

    def names(self, action: Action) -> bool:
        return fnmatch.fnmatchcase(action.tool, self.tool)

    def matches_command(self, command: str) -> bool:
        """`*` is any text and `\\*` a star. A final ` *` also matches no arguments at all."""
        pieces = [piece.replace("\\*", "*") for piece in _WILDCARD.split(self.pattern)]
        pattern = "*".join(re.sub(r"[*?[]", r"[\g<0>]", piece) for piece in pieces)
        return any(fnmatch.fnmatchcase(text, pattern) for text in (command, command + " "))

    @property
    def is_exact(self) -> bool:
        return _WILDCARD.search(self.pattern) is None

    def allows_path(self, path: str, action: Action) -> bool:
        """A path outside the project, or a secret, must be named and not just swept in."""
        glob = self._glob
        if action.reads_secret and (glob.startswith("!") or not is_secret(glob)):
            return False
        if os.path.isabs(glob):
            path = path if os.path.isabs(path) else posixpath.join(action.root, path)
        elif os.path.isabs(path):
            return False
        matches = matcher(glob or "**")
        return not glob or matches(path) or (glob.endswith("/**") and matches(path + "/"))

    @property
    def _glob(self) -> str:
        pattern = self.pattern.removeprefix("./")
        if pattern.startswith("~/"):
            pattern = os.path.realpath(os.path.expanduser("~")).replace(os.sep, "/") + pattern[1:]
        return pattern + "**" if pattern.endswith("/") else pattern


GIT_RULE = Rule("@git")
"""Covers a command's changes inside `.git`. As an allow rule, it covers no loss."""


def describe_rule(text: str) -> str:
    """Return the rule `text`, with an explanation if its syntax does not show what it covers."""
    if text == GIT_RULE.text:
        return f"{text} (staging, committing and branching, unless work is lost)"
    return text


def parse_rule(text: str, tools: Sequence[str] | None = None) -> Rule:
    """With `tools`, a rule that can match none of them is taken for a slip."""
    text = text.strip()
    if text == GIT_RULE.text:
        return GIT_RULE
    if text in _SELECTORS:
        return Rule(text, selector=_SELECTORS[text])
    match = _SYNTAX.fullmatch(text)
    if match is None or (match[2] and not match[2].strip()):
        raise SetupError(
            f"Cannot understand the rule {text!r}. "
            "Write one like @write, bash, bash(npm test*) or edit_file(docs/**)."
        )
    if tools is not None and not (match[1].startswith("mcp_") or fnmatch.filter(tools, match[1])):
        raise SetupError(f"The rule {text!r} names no tool. The tools are {', '.join(tools)}.")
    grants = frozenset(match[3].split("+"))
    return Rule(text, tool=match[1], pattern=(match[2] or "").strip(), grants=grants)


def _spellings(words: Sequence[str]) -> Iterator[str]:
    """A command as written, and without quotes, variables, folders or a wrapper such as sudo."""
    yield " ".join(words)
    bare = [re.sub(r"""["'\\]""", "", word) for word in words]
    while bare and re.match(r"\w+=", bare[0]):
        del bare[0]
    wrapped = bool(bare) and os.path.basename(bare[0]) in _WRAPPERS
    for start in range(min(len(bare), 12 if wrapped else 1)):
        yield " ".join([os.path.basename(bare[start]), *bare[start + 1 :]])
