"""List prices, from genai-prices' bundled data, which is imported when first needed."""

from typing import Any

lazy import genai_prices

from handrail.models.messages import Usage


def price(provider: str, model: str, usage: Usage) -> float | None:
    """In US dollars, or None if it is not known."""
    if provider == "free":
        return 0.0
    priced = _look_up(provider, model, usage) if usage.prompt_tokens else None
    return None if priced is None else float(priced.total_price)


def listed_window(provider: str, model: str) -> int:
    priced = _look_up(provider, model, Usage())
    return (priced and priced.model.context_window) or 0


def _look_up(provider: str, model: str, usage: Usage) -> Any:
    if provider in ("", "free"):
        return None
    # Its input_tokens takes in the cached ones.
    tokens = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.output_tokens,
        cache_write_tokens=usage.cache_creation_input_tokens,
        cache_read_tokens=usage.cache_read_input_tokens,
    )
    try:
        return genai_prices.calc_price(tokens, model, provider_id=provider)
    except LookupError, ValueError:
        return None
