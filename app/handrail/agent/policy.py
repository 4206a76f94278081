"""Whether an action goes ahead, is asked about, or is refused."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

lazy from wcmatch import glob

from handrail.agent.action import Action
from handrail.agent.rules import GIT_RULE, Rule, parse_rule
from handrail.store.settings import Mode
from handrail_tools.contract.tool import Effect

# Commands whose arguments vary from run to run without changing what they are for.
_ROUTINE = re.compile(
    r"(?:(?:\S*/)?(?:pytest|mypy|tsc|eslint|ruff \w+|python[\d.]* -m (?:pytest|unittest|mypy))"
    r"|(?:npm|pnpm|yarn) (?:test|run \w[\w:-]*)|(?:cargo|go) (?:test|build|check|clippy|vet)"
    r"|git status)(?= |$)"
)
_NO_WRITING = Rule("that no file may change (the agent has no WRITER tools)")


@dataclass(frozen=True)
class Decision:
    verdict: Literal["allow", "ask", "deny"]
    rule: Rule | None = None
    """The ask or deny rule that decided, or an allow rule that took part. None means the mode."""


@dataclass(frozen=True)
class Policy:
    allow: Sequence[Rule] = ()
    ask: Sequence[Rule] = ()
    deny: Sequence[Rule] = ()
    may_write: bool = True
    """If not, no built-in tool may change a file."""

    def allowing(self, texts: Sequence[str]) -> Policy:
        return replace(self, allow=[*self.allow, *map(parse_rule, texts)])

    def decide(self, action: Action, mode: Mode) -> Decision:
        if mode == "plan" and action.declared is not Effect.READ_ONLY:
            return Decision("deny")
        unseen = (
            action.shell and not action.is_rehearsed and action.declared is not Effect.READ_ONLY
        )
        if not self.may_write and (unseen or action.changed is not None):
            return Decision("deny", _NO_WRITING)
        for rule in self.deny:
            if rule.restricts(action):
                return Decision("deny", rule)
        for rule in self.ask:
            if rule.restricts(action):
                return Decision("ask", rule)
        if covering := self._covering(action):
            return Decision("allow", covering[0])
        if action.changed is None:
            return Decision("allow" if action.effect is Effect.READ_ONLY else "ask")
        # Leave to use the network was given for what it brings. Routine output needs no leave.
        lands = mode == "auto" or action.grant == "network" or not action.changed
        return Decision("allow" if lands and action.effect is Effect.WRITE else "ask")

    def suggest(self, action: Action, mode: Mode) -> tuple[str, ...]:
        """The narrowest useful rules that would have spared this question, if any would."""
        if "pull" in action.grants:
            return ()  # An image is pulled once, and the rule would cover every other.
        folders = [f"write_file({_escape(folder)}/**)" for folder in action.ignored_folders]
        folders += [GIT_RULE.text] if action.git_paths else []
        if action.shell is not None:
            grant = "".join(f"+{name}" for name in action.grants if not action.no_sandbox)
            unmet = (command for command, rules in self._rules_by_command(action) if not rules)
            calls = [f"{action.tool}({_command_pattern(text)}){grant}" for text in unmet if text]
        elif action.host:
            calls = [f"{action.tool}({action.host})"]
        elif action.origin:
            calls = [action.tool]
        else:
            calls = [f"{action.tool}({_path_pattern(path, action)})" for path in action.paths]
        for texts in (folders, list(dict.fromkeys(calls))):
            legible = len(texts) <= 4 and all(len(t) <= 200 and t.isprintable() for t in texts)
            if legible and self.allowing(texts).decide(action, mode).verdict == "allow":
                return tuple(texts)
        return ()

    def _covering(self, action: Action) -> list[Rule]:
        strictness = list(Effect).index
        if selectors := [
            rule
            for rule in self.allow
            if rule.selector and strictness(rule.selector) >= strictness(action.effect)
        ]:
            return selectors
        if action.protected:
            return []
        named = [rule for rule in self.allow if rule.names(action) and rule.grants_what(action)]
        if action.host:
            return [rule for rule in named if rule.allows_host(action.host)]
        if action.shell is None and action.deletes:
            return [rule for rule in named if not (rule.pattern or action.outside)]
        if action.shell is None:
            return (
                _covering_paths(named, action.paths, action)
                if action.paths
                else [r for r in named if not r.pattern]
            )
        if action.changed and not action.deletes:
            about_files = [rule for rule in self.allow if rule.speaks_of_files]
            covered = action.git_paths if GIT_RULE in self.allow else set()
            if not (paths := [path for path in action.changed if path not in covered]):
                return [GIT_RULE]
            if rules := _covering_paths(about_files, paths, action):
                return rules
        if action.changed and action.outside:
            return []
        if whole_tool := [rule for rule in named if not rule.pattern]:
            return whole_tool
        needed = [rules for _, rules in self._rules_by_command(action)]
        return needed[0] if action.shell.plain and not action.outside and all(needed) else []

    def _rules_by_command(self, action: Action) -> Iterator[tuple[str, list[Rule]]]:
        """An exact command such as `rm -rf *` means something else in another folder."""
        moved = action.paths != (".",)
        for words in action.shell.commands if action.shell else ():
            command = " ".join(words)
            usable = (
                rule
                for rule in self.allow
                if rule.grants_what(action) and not (moved and rule.is_exact)
            )
            yield (
                command,
                [rule for rule in usable if rule.names(action) and rule.matches_command(command)],
            )
            moved |= not {"cd", "pushd", "popd"}.isdisjoint(words)


def _command_pattern(command: str) -> str:
    routine = _ROUTINE.match(command)
    return (routine[0] if routine else command).replace("*", "\\*") + (" *" if routine else "")


def _covering_paths(rules: Sequence[Rule], paths: Sequence[str], action: Action) -> list[Rule]:
    covered = all(any(rule.allows_path(path, action) for rule in rules) for path in paths)
    return [rule for rule in rules if covered and rule.allows_path(paths[0], action)]


def _path_pattern(path: str, action: Action) -> str:
    folder = path.rpartition("/")[0]
    if action.changed is not None and folder and not os.path.isabs(path):
        return _escape(folder) + "/**"
    return _escape(path)


def _escape(path: str) -> str:
    return glob.escape(path)
