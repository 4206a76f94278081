"""What a server offers. The last one seen is kept, so that no turn waits for a server to start."""

import contextlib
import secrets
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from handrail_tools.contract.tool import Effect


class ToolFacts(Struct, frozen=True):
    name: str = field(name="name")
    description: str = field(name="description")
    schema: dict[str, Any] = field(name="schema")
    effect: Effect = field(name="effect")
    schema_is_sound: bool = field(name="schema_is_sound")


class ResourceFacts(Struct, frozen=True):
    uri: str = field(name="uri")
    title: str = field(name="title")


class PromptFacts(Struct, frozen=True):
    name: str = field(name="name")
    description: str = field(name="description")
    schema: dict[str, Any] = field(name="schema")
    """Of its arguments, as a form."""


class Catalog(Struct, frozen=True):
    tools: tuple[ToolFacts, ...] = field(name="tools", default=())
    resources: tuple[ResourceFacts, ...] = field(name="resources", default=())
    prompts: tuple[PromptFacts, ...] = field(name="prompts", default=())
    instructions: str = field(name="instructions", default="")


def load_catalog(file: Path) -> Catalog | None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=Catalog)
    return None


def save_catalog(file: Path, catalog: Catalog) -> None:
    with contextlib.suppress(OSError, UnicodeError):
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_suffix(f".{secrets.token_hex(4)}")
        temporary.write_bytes(msgspec.json.encode(catalog))
        temporary.replace(file)
