"""The common `mcpServers` shape. Keys that other programs add, such as autoApprove, do nothing."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Mapping
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec import Meta, Struct, field

from handrail_tools.errors import ToolError
from handrail_tools.workspace.text import TextFile

_SECRET_NAME = re.compile(
    r"(?i)(?:token|secret|passw(?:or)?d|api.?key|auth(?:orization)?|credentials?|cookie|_pat)$"
)
VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
Seconds = Annotated[float, Meta(gt=0)]


class ServerConfig(Struct, frozen=True, omit_defaults=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str | int | float | bool] = {}
    cwd: str = ""
    url: str = ""
    type: Literal["", "stdio", "http", "streamable-http", "streamableHttp", "sse"] = ""
    headers: dict[str, str] = {}
    bearer_token: str = field(default="", name="bearerToken")
    allowed_tools: tuple[str, ...] | None = field(default=None, name="allowedTools")
    disabled_tools: tuple[str, ...] = field(default=(), name="disabledTools")
    disabled: bool = False
    timeout: Seconds = 120
    start_timeout: Seconds = field(default=60, name="startTimeout")

    @property
    def call_seconds(self) -> float:
        """Some programs write this in milliseconds."""
        return self.timeout / 1000 if self.timeout > 3600 else self.timeout

    @property
    def target(self) -> str:
        """What it runs or reaches, as written."""
        return shlex.join([self.command, *self.args]) if self.command else self.url

    def expanded(self, root: Path) -> ServerConfig:
        """With each ${NAME} and ${NAME:-default} filled in. Raises ToolError if one is unset."""
        expand = partial(expand_variables, workspaceFolder=str(root))
        headers = {name: expand(value) for name, value in self.headers.items()}
        if self.bearer_token:
            headers["Authorization"] = f"Bearer {expand(self.bearer_token)}"
        if self.url and not is_web_address(expand(self.url)):
            raise ToolError(f"{self.url} is not a web address.")
        for name, value in headers.items():
            require_header(name, value)
        return msgspec.structs.replace(
            self,
            command=os.path.expanduser(expand(self.command)),
            args=tuple(map(expand, self.args)),
            env={
                k: expand(v if isinstance(v, str) else json.dumps(v)) for k, v in self.env.items()
            },
            cwd=os.path.expanduser(expand(self.cwd)),
            url=expand(self.url),
            headers={name: value.strip() for name, value in headers.items()},
        )

    def secrets(self, root: Path) -> list[str]:
        whole = self.expanded(root)
        names = (name for name, _ in VARIABLE.findall(repr(self)))
        named = [
            *whole.env.items(),
            *whole.headers.items(),
            *((n, os.getenv(n, "")) for n in names),
        ]
        named += [("", text) for text in (whole.url, *whole.args)]
        return [secret for name, value in named for secret in secrets_in(name, str(value))]


def secrets_in(name: str, value: str) -> list[str]:
    """A value whose name says that it is one, or the secret parts of an address."""
    if "://" in value:
        with contextlib.suppress(ValueError):
            parts = urlsplit(value)
            in_query = [
                s for k, v in parse_qsl(parts.query) if "://" not in v for s in secrets_in(k, v)
            ]
            return [parts.password, *in_query] if parts.password else in_query
    value = re.sub(r"(?i)^(?:bearer|basic|token) ", "", value)
    # A key may be no secret, as a project's is not. Those that are have digits.
    named = _SECRET_NAME.search(name) or (name.lower().endswith("key") and re.search(r"\d", value))
    return [value] if named and value and not os.path.isabs(value) else []


def expand_variables(text: str, **known: str) -> str:
    def value_of(match: re.Match[str]) -> str:
        if match[1].startswith("ANTHROPIC_"):
            raise ToolError(f"{match[1]} is Handrail's own, and is given to no tool.")
        if (value := known.get(match[1]) or os.environ.get(match[1]) or match[2]) is None:
            raise ToolError(f"The variable {match[1]} is not set.")
        return value

    return VARIABLE.sub(value_of, text)


def require_header(name: str, value: str) -> None:
    """A library's own complaint would quote the value, which may be a secret."""
    if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value.strip())):
        raise ToolError(f"The header {name} has a character that a header cannot hold.")


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def read_document(data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(TextFile(data).view.strip() or "{}")
    except (ValueError, RecursionError) as error:
        usual = "Look for a comment, a comma before a closing bracket, or a single backslash"
        raise ToolError(f"It is not JSON: {error}. {usual}.") from None
    if not isinstance(document, dict) or not isinstance(entries_in(document), dict):
        raise ToolError('It must look like {"mcpServers": {"name": {"command": "..."}}}.')
    return document


def entries_in(document: dict[str, Any]) -> dict[str, Any]:
    """The servers by name, which may also be under `servers` or at the top."""
    keys = sorted(key for key in document if key.lower() in ("mcpservers", "servers"))
    entries: dict[str, Any] = document[min(keys, key=str.lower)] if keys else document
    return entries


def parse_entry(entry: object) -> ServerConfig:
    if isinstance(entry, Mapping):
        entry = {key: value for key, value in entry.items() if value is not None}
        entry = {**entry, "disabled": True} if entry.get("enabled") is False else entry
    try:
        config = msgspec.convert(entry, ServerConfig, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"{str(error).replace('`$.', '`')}.") from None
    if bool(config.command) == bool(config.url):
        raise ToolError("A server needs either a command or a url.")
    return config


def parse_pasted(name: str, text: str) -> dict[str, Any]:
    """Entries from an mcpServers block, a part of one, an address or a command line."""
    name, text = name.strip(), re.sub(r"(?m)^\s*```\w*\s*$", "", text).strip().rstrip(",")
    if re.match(r'"[^"]*"\s*:', text):
        text = f"{{{text}}}"
    if text.startswith("{"):
        entries = entries_in(read_document(text.encode(errors="replace")))
        if not any(isinstance(entries.get(key), str) for key in ("command", "url")):
            return _checked(entries)
    elif is_web_address(text):
        entries = {"url": text}
    else:
        entries = _parse_command(text)
    if not name:
        raise ToolError("Give the server a name.")
    return _checked({name: entries})


def _parse_command(line: str) -> dict[str, Any]:
    try:
        words = shlex.split(line.replace("\\", "\\\\") if os.sep == "\\" else line)
        variables = [*takewhile(re.compile(r"\w+=").match, words)]
        command, *arguments = words[len(variables) :]
    except ValueError:
        raise ToolError("Give a command, an address or an mcpServers block.") from None
    env = {"env": dict(each.split("=", 1) for each in variables)} if variables else {}
    return {"command": command, "args": arguments, **env}


def _checked(entries: dict[str, Any]) -> dict[str, Any]:
    if not entries:
        raise ToolError("That block names no server.")
    for name, entry in entries.items():
        try:
            parse_entry(entry)
        except ToolError as error:
            raise ToolError(f"{name}: {error}") from None
    return entries
