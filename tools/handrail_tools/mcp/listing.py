"""Asking a server for its catalog, page by page."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, MCPError, types

from handrail_tools.contract.described import flaw_of
from handrail_tools.contract.tool import Effect
from handrail_tools.mcp.catalog import Catalog, PromptFacts, ResourceFacts, ToolFacts
from handrail_tools.threads import in_thread

_MOST_TOOLS = 10_000
_MOST_OTHERS = 1000
_LONGEST_DESCRIPTION = 4000
_OTHERS_SECONDS = 10


async def read_catalog(client: Client) -> Catalog:
    able = client.server_capabilities
    resources: list[types.Resource] = []
    prompts: list[types.Prompt] = []
    tools = await _pages(client.list_tools, "tools", _MOST_TOOLS) if able.tools else []
    # A server that fails at these still has its tools.
    with contextlib.suppress(MCPError, ValueError, TimeoutError):
        async with asyncio.timeout(_OTHERS_SECONDS):
            if able.prompts:
                prompts = await _pages(client.list_prompts, "prompts", _MOST_OTHERS)
            if able.resources:
                resources = await _pages(client.list_resources, "resources", _MOST_OTHERS)
    return Catalog(
        await in_thread(lambda: tuple(map(_tool, {each.name: each for each in tools}.values()))),
        tuple(ResourceFacts(each.uri, each.title or each.name) for each in resources),
        tuple(map(_prompt, prompts)),
        (client.instructions or "")[:_LONGEST_DESCRIPTION],
    )


async def _pages(ask: Callable[..., Awaitable[Any]], kind: str, limit: int) -> list[Any]:
    found, cursors = [], [None]
    while True:
        page = await ask(cursor=cursors[-1], cache_mode="refresh")
        found += getattr(page, kind)
        if (
            not page.next_cursor
            or page.next_cursor in cursors
            or max(len(found), len(cursors)) > limit
        ):
            return found[:limit]
        cursors.append(page.next_cursor)


def _tool(tool: types.Tool) -> ToolFacts:
    hints = tool.annotations or types.ToolAnnotations()
    effect = Effect.WRITE if hints.destructive_hint is False else Effect.DESTRUCTIVE
    if hints.read_only_hint and not hints.destructive_hint:
        effect = Effect.READ_ONLY
    description = (tool.description or tool.title or tool.name)[:_LONGEST_DESCRIPTION]
    return ToolFacts(
        tool.name, description, tool.input_schema, effect, not flaw_of(tool.input_schema)
    )


def _prompt(prompt: types.Prompt) -> PromptFacts:
    arguments = prompt.arguments or ()
    schema = {
        "properties": {
            a.name: {"type": "string", "description": a.description or ""} for a in arguments
        },
        "required": [each.name for each in arguments if each.required],
    }
    return PromptFacts(prompt.name, prompt.description or "", schema)
