"""Which endpoint a model's name leads to, with its key and its connection."""

import asyncio
import os
import tomllib
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import msgspec

import handrail_resources
from handrail.errors import MissingKeyError, SetupError
from handrail.models.endpoint import Endpoint
from handrail.store.keys import Keys
from handrail.store.settings import ProviderSettings, Settings
from handrail_tools.shell.environment import OWN_KEYS
from handrail_tools.threads import in_thread
lazy from handrail.agent.tour import TourApi
lazy from handrail.models.anthropic_api import AnthropicApi
lazy from handrail.models.api import Api
lazy from handrail.models.openai_api import OpenAiApi

DEFAULT_PROVIDER = "anthropic"


@dataclass(frozen=True)
class Model:
    endpoint: Endpoint
    id: str
    key: str


TOUR = Model(Endpoint("tour", "The tour", "tour", "tour://script", prices="free"), "script", "")


def endpoints(settings: Settings) -> dict[str, Endpoint]:
    found = {}
    for name in dict.fromkeys([*_presets(), *settings.providers]):
        preset = Endpoint(name, **_presets().get(name, {"title": name}))
        preset = replace(preset, needs_key=bool(preset.key_variable))
        own = settings.providers.get(name, ProviderSettings())
        if name == DEFAULT_PROVIDER:
            preset = replace(preset, base_url=settings.base_url)
        if own.base_url and own.base_url.rstrip("/") != preset.base_url:
            # The variable holds the provider's key, and this is not the provider's address.
            preset = replace(preset, key_variable="", needs_key=False)
        chosen = replace(preset, **msgspec.to_builtins(own))
        found[name] = replace(chosen, base_url=chosen.base_url.rstrip("/"))
    return found


def split_model(settings: Settings, model: str, *, strictly: bool = False) -> tuple[Endpoint, str]:
    """`provider:id`, or just an id for Anthropic. An id may have colons of its own."""
    known, (name, colon, rest) = endpoints(settings), model.partition(":")
    if colon and name.lower() in known:
        return known[name.lower()], rest
    # A slip in a provider's name must not send the conversation to Anthropic. But the ids of a
    # gateway or a local server that stands in for it may have colons and slashes.
    strictly |= settings.base_url == _presets()[DEFAULT_PROVIDER]["base_url"]
    first, slash, rest = model.partition("/")
    if first.lower() in known and (strictly or not slash):
        raise SetupError(f"{first} is a provider. Name its model as {first}:{rest or 'ID'}.")
    if colon and strictly:
        raise SetupError(f"There is no provider called {name}. There are {', '.join(known)}.")
    return known[DEFAULT_PROVIDER], model


def model_name(provider: str, model: str) -> str:
    return model if provider == DEFAULT_PROVIDER else f"{provider}:{model}"


class Providers:
    """Make and use it on the engine's thread. It reaches an endpoint only when asked to."""

    def __init__(self, keys: Keys) -> None:
        self.secrets: set[str] = set()
        """The keys that are known, of providers that are not in use too."""
        self._keys = keys
        self._apis: dict[tuple[Endpoint, str], Api] = {}

    async def key(self, endpoint: Endpoint) -> str:
        if not endpoint.base_url:
            raise SetupError(f"{endpoint.title} has no address. Give it one on the Models page.")
        key = await self._keys.find(endpoint.base_url, endpoint.key_variable)
        if key is None and endpoint.needs_key:
            advice = f"Set {endpoint.key_variable}, or enter one in Handrail's window."
            raise MissingKeyError(f"There is no API key for {endpoint.title}. {advice}")
        OWN_KEYS.add(endpoint.key_variable)
        self.secrets.add(key or "")
        return key or ""

    async def model(self, settings: Settings) -> Model:
        endpoint, model = split_model(settings, settings.model)
        variables = (each.key_variable for each in endpoints(settings).values())
        self.secrets.update(os.environ.get(name, "").strip() for name in variables if name)
        if not model:
            raise SetupError(f"Name a model after {settings.model}. handrail models lists them.")
        return Model(endpoint, model, await self.key(endpoint))

    async def api(self, endpoint: Endpoint, key: str) -> Api:
        if (endpoint, key) not in self._apis:
            api = await in_thread(lambda: _connect(endpoint, key))
            self._apis.setdefault((endpoint, key), api)
        return self._apis[endpoint, key]

    async def close(self) -> None:
        await asyncio.gather(*(api.close() for api in self._apis.values()))


@cache
def _presets() -> dict[str, dict[str, Any]]:
    return tomllib.loads(handrail_resources.read_text("providers.toml"))


def _connect(endpoint: Endpoint, key: str) -> Api:
    if endpoint.api == "anthropic":
        return AnthropicApi(endpoint, key)
    if endpoint.api == "tour":
        return TourApi(endpoint, key)
    return OpenAiApi(endpoint, key)
