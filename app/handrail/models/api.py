"""What the two kinds of API have in common."""

import contextlib
import os
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import httpx2

from handrail.models.endpoint import Endpoint
from handrail.models.faults import describe_refusal, unreachable
from handrail.models.messages import ModelError, Request
from handrail.models.prices import listed_window
from handrail.models.stream import ReplyBuilder
from handrail_tools.threads import in_thread

# Each kind of server has its own name for it.
_WINDOW_FIELDS = (
    *("max_input_tokens", "context_length", "context_window", "max_model_len"),
    *("max_context_length", "meta.n_ctx"),
)
LOOK_UP_SECONDS = 10


@dataclass(frozen=True)
class ModelInfo:
    id: str
    window: int = 0
    """0 if it is not known."""
    max_tokens: int = 32_000
    thinks: bool = False
    takes_effort: bool = False


class Api:
    """A subclass streams and lists. Retries are not the SDKs', so they can be seen and stopped."""

    kind: str
    sdk: Any

    def __init__(self, endpoint: Endpoint, key: str) -> None:
        self.endpoint = endpoint
        self._key = key
        self._known: dict[str, ModelInfo] = {}
        self._has_answered = self._was_loading = False

    @cached_property
    def _web(self) -> Any:
        return self.sdk.DefaultAsyncHttpxClient(event_hooks={"request": [self._sign]})

    async def close(self) -> None:
        await self._web.aclose()

    async def stream(self, request: Request, reply: ReplyBuilder) -> None:
        """Feed a whole reply to `reply`, or raise ModelError."""
        with self._explained():
            await self._stream(request, await self.info(request.model), reply)
        self._has_answered = True
        if not reply.complete:
            raise ModelError("busy", "The reply ended before it was complete.", "Try again.")

    async def models(self) -> list[ModelInfo]:
        with self._explained():
            listing = await self._list()
            entries = listing if isinstance(listing, list) else listing["data"]
            return [describe_model(each["id"].removeprefix("models/"), each) for each in entries]

    async def info(self, model: str) -> ModelInfo:
        """What the endpoint says of a model, or else the price list. It is kept."""
        if model not in self._known or (self._was_loading and not self._known[model].window):
            self._was_loading = False
            self._known.pop(model, None)
            found = await self._optional(lambda: self._look_up(model))
            found = found or self._among(model, await self._optional(self.models) or [])
            if not found.window:
                window = await in_thread(lambda: listed_window(self.endpoint.prices, model))
                found = replace(found, window=window)
            return self._known.setdefault(model, found)
        return self._known[model]

    def window(self, model: str) -> int:
        known = self._known[model].window if model in self._known else 0
        return min(filter(None, [self.endpoint.context_window, known]), default=0)

    def learn(self, model: str, **facts: Any) -> None:
        """A refusal has shown that the model is not as it was described."""
        self._known[model] = replace(self._known.get(model, ModelInfo(model)), **facts)

    async def _stream(self, request: Request, info: ModelInfo, reply: ReplyBuilder) -> None:
        raise NotImplementedError

    async def _list(self) -> Any:
        raise NotImplementedError

    async def _look_up(self, model: str) -> ModelInfo | None:
        return None

    def _among(self, model: str, listed: list[ModelInfo]) -> ModelInfo:
        """A server with one model answers to any name."""
        named = (each for each in listed if each.id == model or len(listed) == 1)
        return next(named, ModelInfo(model))

    async def _optional(self, ask: Callable[[], Awaitable[Any]]) -> Any:
        """Gateways and local servers often have no such route."""
        try:
            with self._explained():
                return await ask()
        except ModelError as error:
            if error.fault == "unreachable" or (
                error.status in (0, 429, 529) and error.fault == "busy"
            ):
                raise
            self._was_loading |= error.status == 503
            return None

    async def _sign(self, request: httpx2.Request) -> None:
        """The SDKs add headers from the environment, which may hold another provider's key."""
        if not self.endpoint.owns_sdk:
            lines = os.environ.get(f"{self.endpoint.api.upper()}_CUSTOM_HEADERS", "").split("\n")
            added = (line.partition(":")[0].strip() for line in lines if ":" in line)
            for name in (*added, "OpenAI-Organization", "OpenAI-Project", "Authorization"):
                request.headers.pop(name, None)
            home = httpx2.URL(self.endpoint.base_url)
            if self._key and (request.url.scheme, request.url.netloc) == (home.scheme, home.netloc):
                request.headers["Authorization"] = f"Bearer {self._key}"

    def _require_stream(self, response: httpx2.Response) -> None:
        if "event-stream" not in response.headers.get("content-type", ""):
            raise ValueError("not a stream")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        url = self.endpoint.base_url
        try:
            yield
        except self.sdk.APIStatusError as error:
            raise describe_refusal(
                url, error.status_code, error.body, error.response.headers
            ) from error
        except self.sdk.APIConnectionError as error:
            raise unreachable(url, error, was_reached=self._has_answered) from error
        except self.sdk.APIError as error:
            raise describe_refusal(url, 200, error.body, {}) from error
        except httpx2.HTTPError as error:
            raise ModelError(
                "busy", "The connection broke during the reply.", "Try again."
            ) from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = f"The endpoint did not answer as {self.kind} does."
            raise ModelError("other", cause, "Check its address.") from error


def describe_model(model: str, facts: Any) -> ModelInfo:
    windows = (_field(facts, path) for path in _WINDOW_FIELDS)
    return ModelInfo(
        model,
        next((each for each in windows if type(each) is int and each > 0), 0),
        min(_field(facts, "max_tokens") or 32_000, 64_000),
        thinks=bool(_field(facts, "capabilities.thinking.types.adaptive.supported")),
        takes_effort=bool(_field(facts, "capabilities.effort.supported")),
    )


def _field(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value
