"""The Markdown that tells the model about a project: instructions, skills and commands."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

lazy import yaml

from handrail.store.home import Home
from handrail_tools.errors import ToolError, explain
from handrail_tools.workspace.paths import is_secret
from handrail_tools.workspace.text import TextFile

_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_PLACES = (".claude", ".agents", ".handrail")
_SIZE_LIMIT = 1 << 20
_MOST_ENTRIES = 200
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    """A skill or a command."""

    name: str
    description: str
    file: Path
    body: str
    is_for_model: bool
    """Or else only the user may start it."""


@dataclass
class Knowledge:
    top: Path | None = None
    """The repository or project. A link that leaves it is not followed. None reads nothing."""
    instructions: dict[Path, str] = field(default_factory=dict)
    skills: dict[str, Entry] = field(default_factory=dict)
    commands: dict[str, Entry] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @cached_property
    def skill_folders(self) -> list[Path]:
        return [skill.file.parent.resolve() for skill in self.skills.values()]

    def instructions_in(self, folder: Path, *, is_users: bool = False) -> dict[Path, str]:
        found: dict[Path, str] = {}
        for file in _files_called(folder, _NAMES if self.top else ()):
            content = self.read(file, is_users=is_users)
            body = content.view.strip()
            text = _prepend_notice(content, body)
            # CLAUDE.md is often a link to the other, or only names it.
            if body not in ("", "@AGENTS.md", "AGENTS.md") and text not in found.values():
                found[file] = text
        return found

    def read(self, file: Path, *, is_users: bool) -> TextFile:
        """Return the content of `file`, which is empty if it cannot be read."""
        try:
            real = Path(os.path.realpath(file))
            is_private = is_secret(real.as_posix()) or ".git" in real.parts
            if not is_users and (is_private or not (self.top and real.is_relative_to(self.top))):
                raise ToolError("It is a link to a private file, or to one outside the project.")
            if not real.is_file() or real.stat().st_size > _SIZE_LIMIT:
                raise ToolError("It is not a plain file of up to 1 MB.")
            content = TextFile(real.read_bytes())
        except (OSError, ToolError) as error:
            self.problems.append(f"{file} was not read. {explain(error)}")
            return TextFile(b"")
        if content.is_guess:
            self.problems.append(
                f"The encoding of {file} is a guess: {content.encoding}. Save it as UTF-8."
            )
        return content


def read_knowledge(root: Path, home: Home | None) -> Knowledge:
    """With no `home`, only the project's. Its entries replace the user's of the same name."""
    folders = [root, *root.parents]
    top = next((f for f in folders if (f / ".git").exists() and f != Path.home()), root)
    known = Knowledge(top)
    if home is not None:
        known.instructions |= known.instructions_in(home.config, is_users=True)
    places = [(home.config, True)] if home else []
    for folder in reversed(folders[: folders.index(top) + 1]):
        known.instructions |= known.instructions_in(folder)
        places += ((folder / name, False) for name in _PLACES)
    for place, is_users in places:
        for folder in _listed(place / "skills"):
            for file in _files_called(folder, ["SKILL.md"]):
                if entry := _entry(folder.name, file, known.read(file, is_users=is_users)):
                    known.skills[entry.name] = entry
        for file in (f for each in _listed(place / "commands") for f in _listed(each) or [each]):
            if file.suffix.lower() != ".md":
                continue
            if entry := _entry(file.stem, file, known.read(file, is_users=is_users)):
                known.commands[entry.name] = entry
    return known


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())[:_MOST_ENTRIES]
    except OSError:
        return []


def _files_called(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """In any of the ways that people write the name."""
    for name in names:
        place, _, last = name.rpartition("/")
        with contextlib.suppress(OSError):
            found = [each for each in os.listdir(folder / place) if each.lower() == last.lower()]
            if found:
                yield folder / place / (last if last in found else min(found))


def _prepend_notice(content: TextFile, text: str) -> str:
    """The notice of a guessed encoding comes first, so that truncating `text` keeps it."""
    return f"{content.describe_guess()}\n{text}" if content.is_guess else text


def _entry(name: str, file: Path, content: TextFile) -> Entry | None:
    text = content.view
    match = _FRONT_MATTER.match(text)
    body = text[match.end() if match else 0 :].strip()
    about, only_by_hand = (
        _field(match[1] if match else "", key)
        for key in ("description", "disable-model-invocation")
    )
    about = " ".join((about or body.partition("\n")[0].lstrip("# ")).split())
    name = re.sub(r"\s", "-", name).lower()
    if not body:
        return None
    is_for_model = only_by_hand.lower() != "true"
    return Entry(name, about[:1024], file, _prepend_notice(content, body), is_for_model)


def _field(front_matter: str, key: str) -> str:
    """Each on its own, since other assistants let people write what is not YAML."""
    if not (entry := re.search(rf"(?m)^{key}:(.*(?:\n(?:[ \t].*|$))*)", front_matter)):
        return ""
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        if isinstance(value := yaml.load(entry[0], yaml.BaseLoader), dict) and isinstance(
            value[key], str
        ):
            return str(value[key])
    return entry[1].strip()
