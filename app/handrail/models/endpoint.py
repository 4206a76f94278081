"""Where a model is served."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Endpoint:
    name: str
    title: str
    api: Literal["anthropic", "openai", "tour"] = "openai"
    base_url: str = ""
    key_variable: str = ""
    needs_key: bool = False
    prices: str = ""
    context_window: int = 0
    """In place of what the endpoint says."""

    @property
    def owns_sdk(self) -> bool:
        """Whether variables such as OPENAI_ORG_ID were meant for it."""
        return self.name == self.api and bool(self.key_variable)
