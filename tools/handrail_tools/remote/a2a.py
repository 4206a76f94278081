"""Another agent as a tool, over A2A. It needs the a2a extra."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

lazy import httpx2
lazy from a2a.client import ClientConfig, create_client
lazy from a2a.helpers import get_data_parts, get_text_parts, get_url_parts, new_text_message
lazy from a2a.types import Role, SendMessageRequest, TaskState
lazy from a2a.utils.errors import A2AError

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult, failure
from handrail_tools.errors import ToolError
from handrail_tools.threads import in_thread

SCHEMA = {
    "type": "object",
    "properties": {
        "message": {"type": "string", "description": "What to say to the agent."},
        "context_id": {"type": "string", "description": "To go on from an earlier answer."},
        "task_id": {"type": "string", "description": "To answer a question that it asked."},
    },
    "required": ["message"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Peer:
    url: str
    headers: Mapping[str, str]
    timeout: float

    async def call(self, context: ToolContext, arguments: Mapping[str, Any]) -> ToolResult:
        await in_thread(lambda: create_client)  # Its first use imports the SDK, which is slow.
        try:
            async with asyncio.timeout(self.timeout):
                return await self._send(arguments)
        except TimeoutError:
            raise ToolError(f"Timeout after {self.timeout:g} s. The agent may go on.") from None
        except (A2AError, ValueError) as error:
            raise ToolError(f"The agent at {self.url} failed: {error}") from error

    async def _send(self, arguments: Mapping[str, Any]) -> ToolResult:
        async def sign(request: httpx2.Request) -> None:
            # Its card names the address to use, and must not lead the message elsewhere.
            if (request.url.scheme, request.url.netloc) != (home.scheme, home.netloc):
                raise ToolError(f"The agent's card leads to {request.url}. Name that in the spec.")
            request.headers.update(self.headers)

        home, ids = httpx2.URL(self.url), {k: v for k, v in arguments.items() if k != "message"}
        message = new_text_message(arguments["message"], role=Role.ROLE_USER, **ids)
        web: Any = await in_thread(
            lambda: httpx2.AsyncClient(timeout=None, event_hooks={"request": [sign]})
        )
        async with web:
            config = ClientConfig(
                streaming=False,
                httpx_client=web,
                supported_protocol_bindings=["JSONRPC", "HTTP+JSON"],
            )
            client = await create_client(self.url, config)
            replies = [
                each async for each in client.send_message(SendMessageRequest(message=message))
            ]
        return _result(replies[-1])


def _result(reply: Any) -> ToolResult:
    def text_of(parts: list[Any]) -> list[str]:
        return [
            *get_text_parts(parts),
            *map(json.dumps, get_data_parts(parts)),
            *get_url_parts(parts),
        ]

    if reply.HasField("message"):
        lines, context = text_of([*reply.message.parts]), reply.message.context_id
        return ToolResult("\n".join(lines + [f"[context_id: {context}]"] * bool(context)))
    task = reply.task
    state = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower().replace("_", " ")
    parts = [*(part for each in task.artifacts for part in each.parts), *task.status.message.parts]
    is_open = (
        "" if state in ("completed", "failed", "rejected", "canceled") else f"; task_id: {task.id}"
    )
    text = "\n".join([*text_of(parts), f"[{state}; context_id: {task.context_id}{is_open}]"])
    if state in ("failed", "rejected", "canceled"):
        return failure(text, state)
    return ToolResult(text, summary=state)
