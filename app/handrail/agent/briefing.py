"""Telling the model what the project's files ask of it. That is appended, and so costs no cache."""

import re
import shlex
from collections.abc import Iterable, Iterator

from handrail.agent import events
from handrail.agent.gauge import characters_in
from handrail.agent.log import Log
from handrail.store.knowledge import Knowledge
from handrail_tools.contract.output import REDACTED
from handrail_tools.contract.results import ToolResult
from handrail_tools.workspace.paths import Workspace

SKILLS = "skills"
_LONGEST = 40_000
_NOT_THE_PROJECTS = {"node_modules", "site-packages", ".git", "vendor"}


class Briefing:
    """Lasts for one turn, so an edited file is told again at the next."""

    def __init__(self, knowledge: Knowledge, workspace: Workspace) -> None:
        self._knowledge = knowledge
        self._workspace = workspace
        self._looked_in = {workspace.root}
        self._notes = {workspace.name(file): text for file, text in knowledge.instructions.items()}
        if skills := [skill for skill in knowledge.skills.values() if skill.is_for_model]:
            lines = (f"- {s.name} ({workspace.name(s.file)}): {s.description}" for s in skills)
            self._notes[SKILLS] = "\n".join(lines)

    def look_near(self, paths: Iterable[str]) -> None:
        """A folder's own instructions count once a call has touched something in it."""
        root = self._workspace.root
        for path in (root / name for name in paths):
            for folder in reversed([path, *path.parents]):
                if folder.is_relative_to(root) and folder not in self._looked_in:
                    self._looked_in.add(folder)
                    if _NOT_THE_PROJECTS.isdisjoint(folder.relative_to(root).parts):
                        found = self._knowledge.instructions_in(folder).items()
                        self._notes |= {self._workspace.name(file): text for file, text in found}

    def news(self, log: Log, window: int) -> Iterator[events.Instructed]:
        told = log.history.told.notes
        self.look_near(told.keys() - {SKILLS} - self._notes.keys())
        limit = min(characters_in(1 / 8, window), _LONGEST)
        for name in told.keys() - self._notes.keys():
            yield events.Instructed(name, "")
        for name, whole in self._notes.items():
            text = whole if len(whole) <= limit else f"{whole[:limit]}\n[Cut here. Read the rest.]"
            for secret in log.secrets:
                text = text.replace(secret, REDACTED)
            if told.get(name) != text:
                yield events.Instructed(name, text)


def run_command(text: str, knowledge: Knowledge) -> ToolResult | None:
    """What a leading /name stands for, if that is a command or a skill."""
    word, rest = [*text.split(maxsplit=1), ""][:2]
    name = word[1:].lower()
    entry = knowledge.commands.get(name) or knowledge.skills.get(name)
    if not word.startswith("/") or entry is None:
        return None
    origin = f"Follow this skill, from {entry.file}:\n" * (name not in knowledge.commands)
    try:
        words = shlex.split(rest.replace("\\", "\\\\"))
    except ValueError:
        words = rest.split()

    def value_of(match: re.Match[str]) -> str:
        if match[1] == "ARGUMENTS":
            return rest.strip()
        return words[int(match[1]) - 1] if int(match[1]) <= len(words) else match[0]

    return ToolResult(origin + re.sub(r"\$(ARGUMENTS|[1-9])\b", value_of, entry.body), summary=word)
