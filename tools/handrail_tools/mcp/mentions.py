"""In a message, `@server:uri` attaches a resource, and a leading `/server:name` runs a prompt."""

import re
import shlex
from collections.abc import Mapping

import msgspec

from handrail_tools.contract.forms import Form, FormFiller
from handrail_tools.contract.results import ToolResult
from handrail_tools.errors import ToolError
from handrail_tools.mcp.server import Server

_SIZE_LIMIT = 400_000


def mention(sign: str, server: str, name: str) -> str:
    """What to type for a resource or a prompt."""
    return f"{sign}{_one_word(server)}:{_one_word(name)}"


async def fetch_mentioned(
    text: str, servers: Mapping[str, Server], fill_in: FormFiller | None
) -> tuple[ToolResult, ...]:
    """Each has its mention as its summary. Raises ToolError if one cannot be had."""
    known = {_one_word(name): each for name, each in servers.items() if not each.config.disabled}
    if not known:
        return ()
    names, found = "|".join(map(re.escape, known)), {}
    if match := re.match(rf"\s*(/({names}):(\S+))(.*)", text, re.DOTALL):
        found[match[1]] = await _prompt(known[match[2]], match[3], match[4].strip(), fill_in)
    # A URI has a scheme, which keeps a word such as @git:main from being taken for one.
    for name, uri in dict.fromkeys(re.findall(rf"(?<![^\s(])@({names}):([\w+.-]+:\S+)", text)):
        server = known[name]
        connection = await server.connection()
        listed = {_one_word(each.uri): each.uri for each in server.catalog.resources}
        uri = uri if uri in listed else uri.rstrip(".,;:!?)")
        try:
            found[f"@{name}:{uri}"] = await connection.read(listed.get(uri, uri))
        except ToolError as error:
            raise ToolError(f"@{name}:{uri} cannot be read. {error}") from error
    if sum(len(each.text) for each in found.values()) > _SIZE_LIMIT:
        raise ToolError(f"What the message attaches is over {_SIZE_LIMIT:,} characters.")
    return tuple(msgspec.structs.replace(each, summary=label) for label, each in found.items())


async def _prompt(server: Server, name: str, rest: str, fill_in: FormFiller | None) -> ToolResult:
    connection = await server.connection()
    prompts = {_one_word(each.name): each for each in server.catalog.prompts}
    if (prompt := prompts.get(name)) is None:
        offered = ", ".join(prompts) or "none"
        raise ToolError(f"{server.name} has no prompt called {name}. It has {offered}.")
    properties, required = prompt.schema["properties"], prompt.schema["required"]
    values: dict[str, str] | None = {
        key: shlex.split(value)[0] if value[0] in "\"'" else value
        for key, value in re.findall(r"""([\w.-]+)=("[^"\\]*"|'[^']*'|[^\s"']\S*)""", rest)
        if key in properties
    }
    if rest and not values and len(only := required or [*properties]) == 1:
        values = {only[0]: rest}
    if missing := [key for key in required if key not in (values or ())]:
        if fill_in is None:
            raise ToolError(f"The prompt {name} needs {' '.join(f'{k}=…' for k in missing)}")
        filled = {k: facts | {"default": (values or {}).get(k)} for k, facts in properties.items()}
        schema = {"properties": filled, "required": required}
        values = await fill_in(Form(server.name, prompt.description or name, schema))
    if values is None:
        raise ToolError(f"The prompt {name} was not run.")
    try:
        return await connection.prompt(prompt.name, values)
    except ToolError as error:
        raise ToolError(f"The prompt {name} failed. {error}") from error


def _one_word(name: str) -> str:
    return re.sub(r"\s", "%20", name)
