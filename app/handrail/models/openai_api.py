"""The OpenAI Chat Completions API. Importing this is slow, so do it in a thread."""

from dataclasses import replace
from typing import Any

import msgspec
import openai

from handrail.models.api import LOOK_UP_SECONDS, Api, ModelInfo
from handrail.models.endpoint import Endpoint
from handrail.models.messages import Request
from handrail.models.openai_wire import ChunkReader, to_messages, to_tools
from handrail.models.stream import ReplyBuilder


class OpenAiApi(Api):
    kind = "the OpenAI Chat Completions API"
    sdk = openai

    def __init__(self, endpoint: Endpoint, key: str) -> None:
        super().__init__(endpoint, key)
        self._client = openai.AsyncOpenAI(
            api_key=key or "none", base_url=endpoint.base_url, http_client=self._web, max_retries=0
        )

    async def _stream(self, request: Request, info: ModelInfo, reply: ReplyBuilder) -> None:
        body: dict[str, Any] = {
            "model": request.model,
            "messages": to_messages(request.system, request.messages),
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            body["tools"] = to_tools(request.tools)
        if request.max_tokens:
            name = "max_completion_tokens" if self.endpoint.name == "openai" else "max_tokens"
            body[name] = request.max_tokens
        if request.effort and info.takes_effort:
            body["reasoning_effort"] = request.effort
        # As plain data, since the SDK's types would hide the fields that other servers add.
        chunks = await self._client.post(
            "/chat/completions",
            content=msgspec.json.encode(body),
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[Any],
        )
        async with chunks:
            self._require_stream(chunks.response)
            reader = ChunkReader(reply)
            async for chunk in chunks:
                reader.add(chunk)
        reader.end()

    async def _list(self) -> Any:
        return await self._client.get(
            "/models", cast_to=object, options={"timeout": LOOK_UP_SECONDS}
        )

    def _among(self, model: str, listed: list[ModelInfo]) -> ModelInfo:
        """No listing says whether a model takes an effort, so it is tried."""
        return replace(super()._among(model, listed), takes_effort=True)
