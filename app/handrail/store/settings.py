"""The user's settings.toml."""

import contextlib
import os
import threading
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
lazy import tomlkit

from handrail.errors import SetupError
from handrail.store.home import write_private
from handrail_tools.docker.settings import DockerSettings
from handrail_tools.errors import ToolError, explain
from handrail_tools.workspace.text import TextFile
lazy from handrail.store.settings_check import mistakes_in
lazy from handrail_tools.mcp.config import is_web_address

Mode = Literal["ask", "auto", "plan"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Count = Annotated[int, Meta(ge=1)]
TEXT_SIZES = range(11, 19)
_SIZE_LIMIT = 1 << 20
_SAVING = threading.Lock()
DEFAULT_MODEL = "claude-sonnet-5-6"


class RuleLists(Struct, frozen=True, forbid_unknown_fields=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class SandboxSettings(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
    folders: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()


class ProviderSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    api: Literal["anthropic", "openai"] | None = None
    base_url: str = ""
    key_variable: str | None = None
    context_window: Count | None = None


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """For one turn, its sub-agents included."""

    steps: Count | None = None
    cost: Annotated[float, Meta(gt=0)] | None = None


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    model: Annotated[str, Meta(min_length=1)] = DEFAULT_MODEL
    base_url: str = "https://api.anthropic.com"
    mode: Mode = "ask"
    effort: Effort | None = None
    max_tokens: Count | None = None
    compact_at: Annotated[int, Meta(ge=2000)] | None = None
    theme: Literal["system", "light", "dark"] = "system"
    text_size: Annotated[int, Meta(ge=TEXT_SIZES[0], le=TEXT_SIZES[-1])] = 13
    editor: str = ""
    notifications: bool = True
    providers: dict[str, ProviderSettings] = {}
    limits: Limits = Limits()
    rules: RuleLists = RuleLists()
    sandbox: SandboxSettings = SandboxSettings()
    docker: DockerSettings = DockerSettings()


def load_settings(file: Path) -> Settings:
    """The settings in force, with ANTHROPIC_BASE_URL applied."""
    settings = _parse(file, read_settings(file))
    url = (os.environ.get("ANTHROPIC_BASE_URL", "").strip() or settings.base_url).rstrip("/")
    if not is_web_address(url):
        raise SetupError(
            "ANTHROPIC_BASE_URL is not a web address. Use one like https://api.anthropic.com."
        )
    providers = {name.lower(): each for name, each in settings.providers.items()}
    return msgspec.structs.replace(settings, base_url=url, providers=providers)


def read_settings(file: Path) -> str:
    return _read(file).view


def save_setting(file: Path, path: Sequence[str], value: object) -> None:
    """Change one value, or with None remove it. The user's comments and layout are kept."""
    with _SAVING:
        _parse(file, (old := _read(file)).view)
        table: Any = (document := tomlkit.parse(old.view))
        for name in path[:-1]:
            table = table.setdefault(name, {})
        is_new, orphan = path[-1] not in table, ""
        if value is None:
            orphan = "" if is_new else table.item(path[-1]).trivia.comment
            table.pop(path[-1], None)
        elif isinstance(value, list) and isinstance(listed := table.get(path[-1]), list):
            # In place, for the sake of the comments between its items.
            for item in [item for item in listed if item not in value]:
                listed.remove(item)
            listed.extend([item for item in value if item not in listed])
        else:
            table[path[-1]] = value
        text = _placing_comments(old.view, tomlkit.dumps(document), orphan, is_new=is_new)
        if mistakes := mistakes_in(text):
            raise SetupError(f"{mistakes[0].partition(': ')[2]}.")
        try:
            write_private(file, old.replace([(0, len(old.view))], text))
        except (OSError, ToolError) as error:
            raise SetupError(f"Cannot change {file}: {explain(error)}.") from error


def _placing_comments(old: str, new: str, orphan: str, *, is_new: bool) -> str:
    """tomlkit drops a removed line's comment, and adds a line between a table and its comment."""
    before, lines = old.split("\n"), new.split("\n")
    at = next((n for n, (a, b) in enumerate(zip(before, lines, strict=False)) if a != b), 0)
    if orphan:
        lines.insert(at, orphan)
    elif is_new and before[at].startswith("["):
        added = len(lines) - len(before)
        while at and lines[at - 1].startswith("#"):
            lines.insert(at + added - 1, lines.pop(at - 1))
            at -= 1
    return "\n".join(lines)


def _read(file: Path) -> TextFile:
    try:
        if file.exists() and (not file.is_file() or file.stat().st_size > _SIZE_LIMIT):
            raise ToolError("it is not a plain file of up to 1 MB")
        return TextFile(file.read_bytes() if file.exists() else b"")
    except (OSError, ToolError) as error:
        cause = explain(error).rstrip(".")
        raise SetupError(f"Cannot read {file}: {cause}. Fix or remove it.") from error


def _parse(file: Path, text: str) -> Settings:
    with contextlib.suppress(tomllib.TOMLDecodeError, msgspec.ValidationError):
        settings = msgspec.convert(tomllib.loads(text), Settings)
        addresses = filter(None, (each.base_url for each in settings.providers.values()))
        if all(map(is_web_address, [settings.base_url, *addresses])):
            return settings
    count = f"{len(found)} mistakes" if len(found := mistakes_in(text)) > 1 else "a mistake"
    raise SetupError("\n".join([f"{file} has {count}:", *found]))
