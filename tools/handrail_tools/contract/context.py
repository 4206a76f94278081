"""What the gate gives a tool to work with."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import NO_CHANGES, ChangeSet
from handrail_tools.contract.forms import FormFiller
from handrail_tools.contract.output import RESULT_LIMIT, OutputLog
from handrail_tools.contract.results import ToolResult
from handrail_tools.workspace.paths import Workspace

if TYPE_CHECKING:  # A dataclass would resolve a lazy import at once.
    from handrail_tools.docker.service import DockerAccess
    from handrail_tools.sandbox.bubblewrap import Sandbox
    from handrail_tools.search.index import SearchIndex
    from handrail_tools.shell.background import Jobs


@dataclass
class Hold:
    """What a call keeps until its changes have been decided on."""

    until_decided: AsyncExitStack = field(default_factory=AsyncExitStack)
    remarks: Sequence[str] = ()
    """What the changes do not show, for a user who is asked to delete something."""
    on_denial: Callable[[], Awaitable[str]] | None = None
    """Takes back what the call left outside the project, and says so for the model."""

    async def take_back(self) -> list[str]:
        return [await self.on_denial()] if self.on_denial else []


class AgentHooks(Protocol):
    def set_plan(self, steps: Sequence[tuple[str, str]]) -> None: ...

    async def ask(self, question: str, options: Sequence[str]) -> str:
        """Empty if nobody answers."""

    async def delegate(self, prompt: str) -> ToolResult: ...

    async def visit(self, url: str) -> None:
        """Raises ToolError unless the call may go on to this address."""


@dataclass(frozen=True)
class ToolContext:
    """Passed to a parameter of this type, which the model does not see."""

    workspace: Workspace
    blobs: BlobStore
    seen: Mapping[str, str]
    """The digest of each file as the model last knew it."""
    output: OutputLog
    jobs: Jobs
    owner: str
    """The conversation, whose background commands are its own."""
    agent: AgentHooks
    sandbox: Sandbox | None = None
    index: SearchIndex | None = None
    pending: ChangeSet = NO_CHANGES
    """Edits earlier in the same reply, which have not landed yet."""
    docker: DockerAccess | None = None
    shows_secrets: bool = False
    """Whether a rehearsal may see secrets that are not committed."""
    hold: Hold = field(default_factory=Hold)
    report: Callable[[str], None] = lambda doing: None
    """Tells the user, from any thread, what is taking time. An empty string ends that."""
    fill_in: FormFiller | None = None
    """Puts a form to the user, if there is one."""
    loop: asyncio.AbstractEventLoop | None = None
    """Where a program's own async tools must run, if it has an event loop."""
    room: int = RESULT_LIMIT
    """The most characters that the model's context allows a result."""
