"""Everything that one turn needs. The app makes it from the user's files, a program by itself."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from handrail.agent.events import SpecUsed
from handrail.agent.policy import Policy
from handrail.agent.providers import Model
from handrail.agent.toolbox import Toolbox
from handrail.store.knowledge import Knowledge
from handrail.store.settings import Settings


@dataclass(frozen=True)
class Setup:
    settings: Settings
    policy: Callable[[], Policy]
    model: Model
    tools: Toolbox
    knowledge: Knowledge
    instructions: str | None = None
    """In place of Handrail's own."""
    describes_project: bool = True
    spec: SpecUsed | None = None
    secrets: Sequence[str] = ()
    attended: bool = True
    """False for a program. It fills in no forms, and if it has no approver, the turn suspends."""
    mentions: bool = True
    """Whether a message may name commands, resources and prompts."""
    watches_tools: bool = True
    """Whether snapshots are taken around attached tools, as they are around direct commands."""
    loop: asyncio.AbstractEventLoop | None = None
