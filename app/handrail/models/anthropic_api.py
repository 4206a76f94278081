"""The Anthropic Messages API. Importing this is slow, so do it in a thread."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import anthropic
import httpx2
import msgspec

from handrail.models.api import LOOK_UP_SECONDS, Api, ModelInfo, describe_model
from handrail.models.endpoint import Endpoint
from handrail.models.faults import describe_refusal
from handrail.models.messages import Message, Request
from handrail.models.stream import ReplyBuilder

_CACHED = {"type": "ephemeral"}
# Known in advance, which spares the usual first request a round trip.
_USUAL = ModelInfo("claude-sonnet-5-6", 1_000_000, 64_000, thinks=True, takes_effort=True)


class AnthropicApi(Api):
    kind = "the Anthropic Messages API"
    sdk = anthropic

    def __init__(self, endpoint: Endpoint, key: str) -> None:
        super().__init__(endpoint, key)
        self._known[_USUAL.id] = _USUAL
        self._client = anthropic.AsyncAnthropic(
            api_key=key or "none",
            base_url=endpoint.base_url,
            http_client=self._web,
            max_retries=0,
            open_telemetry=False,
        )

    async def _stream(self, request: Request, info: ModelInfo, reply: ReplyBuilder) -> None:
        # Encoded here, since the SDK would first copy the whole history, at every step.
        response = await self._client.post(
            "/v1/messages",
            cast_to=httpx2.Response,
            content=msgspec.json.encode(_options(request, info)),
            stream=True,
        )
        async with contextlib.aclosing(response):
            self._require_stream(response)
            async for frame in anthropic.AsyncStream.raw_events(response):
                if frame.event == "error":
                    raise describe_refusal(self.endpoint.base_url, 200, json.loads(frame.data), {})
                if frame.event:
                    reply.add(json.loads(frame.data))

    async def _list(self) -> Any:
        asking = self._client.models.with_raw_response.list(limit=1000, timeout=LOOK_UP_SECONDS)
        return (await asking).http_response.json()

    async def _look_up(self, model: str) -> ModelInfo:
        asking = self._client.models.with_raw_response.retrieve(model, timeout=LOOK_UP_SECONDS)
        return describe_model(model, (await asking).http_response.json())


def _options(request: Request, info: ModelInfo) -> dict[str, Any]:
    options: dict[str, Any] = {
        "model": request.model,
        "stream": True,
        "max_tokens": request.max_tokens or info.max_tokens,
        # One breakpoint serves every conversation in the project; another follows the end.
        "system": [{"type": "text", "text": request.system, "cache_control": _CACHED}],
        "cache_control": _CACHED,
        "tools": request.tools,
        "messages": _marking_last_request(request.messages),
    }
    if info.thinks:
        options["thinking"] = {"type": "adaptive", "display": "summarized"}
    if info.takes_effort and request.effort:
        options["output_config"] = {"effort": request.effort}
    return options


def _marking_last_request(messages: Sequence[Message]) -> Sequence[Message]:
    """The cache looks back only 20 blocks from a breakpoint, and one step can add more."""
    added = 0
    for index in range(len(messages) - 1, 0, -1):
        added += len(messages[index]["content"])
        if messages[index]["role"] == "assistant":
            earlier = messages[index - 1]
            if added < 20 or earlier["role"] != "user":
                break
            *rest, last = earlier["content"]
            marked = earlier | {"content": [*rest, last | {"cache_control": _CACHED}]}
            return [*messages[: index - 1], marked, *messages[index:]]
    return messages
