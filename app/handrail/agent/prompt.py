"""The system prompt. It is written once for a conversation and then kept as it is."""

import datetime
import platform
from pathlib import Path

import handrail_resources

_HEADING = "\n\n# Environment\n"


def system_prompt(instructions: str | None, project: Path | None) -> str:
    text = (instructions or handrail_resources.read_text("prompts/system.md")).strip()
    if project is None:
        return text
    in_git = any((folder / ".git").exists() for folder in (project, *project.parents))
    environment = handrail_resources.read_text("prompts/environment.md").format(
        project=project,
        git="a git repository" if in_git else "not a git repository",
        system=platform.system().replace("Darwin", "macOS"),
        date=datetime.date.today().isoformat(),
    )
    return text + _HEADING + environment


def instructions_in(prompt: str) -> str:
    return prompt.rpartition(f"{_HEADING}- Project: ")[0] or prompt
