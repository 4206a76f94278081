"""`handrail models`: the providers, or one provider's models, which also tests the connection."""

import argparse
import sys

from handrail.agent.engine import Engine
from handrail.agent.meter import rounded
from handrail.agent.providers import endpoints, model_name, split_model
from handrail.agent.services import Services
from handrail.agent.wording import one_line
from handrail.models.faults import host_of
from handrail.models.messages import ModelError


def models(engine: Engine, arguments: argparse.Namespace) -> int:
    try:
        lines = engine.submit(lambda services: _list(services, arguments.provider)).result()
    except ModelError as error:
        print(f"handrail: {one_line(str(error), 2000)}", file=sys.stderr)
        return 1
    print("\n".join(map(one_line, lines)))
    return 0


async def _list(services: Services, provider: str | None) -> list[str]:
    settings = services.settings()
    if provider is None:
        return [
            f"{each.name:<12}{host_of(each.base_url) or 'no address':<36}{each.key_variable}"
            for each in endpoints(settings).values()
        ]
    endpoint, _ = split_model(settings, f"{provider}:", strictly=True)
    api = await services.providers.api(endpoint, await services.providers.key(endpoint))
    return [
        f"{model_name(endpoint.name, each.id):<50}{rounded(each.window) if each.window else ''}"
        for each in await api.models()
    ] or ["It answers, but has no models."]
