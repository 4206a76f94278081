"""Choices for one run of Handrail, which come before those in the settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # A dataclass would resolve a lazy import at once.
    from handrail.store.settings import Effort, Mode


@dataclass(frozen=True)
class Options:
    mode: Mode | None = None
    model: str | None = None
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    trust: bool = False
    """Trust the first project that is opened, as its files are then."""
    effort: Effort | None = None
