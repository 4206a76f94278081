"""What is logged at the start of a turn, and how a message becomes an event."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from handrail.agent import events
from handrail.agent.approval import Approver, about_form
from handrail.agent.briefing import run_command
from handrail.agent.history import History
from handrail.agent.prompt import instructions_in, system_prompt
from handrail.agent.setup import Setup
from handrail.errors import SetupError
from handrail.models.faults import host_of
from handrail_tools.contract.forms import Form
from handrail_tools.errors import ToolError
from handrail_tools.mcp.mentions import fetch_mentioned

MESSAGE_LIMIT = 1_000_000


def require_sendable(text: str) -> None:
    if not text.strip():
        raise SetupError("The message is empty. Say what you would like done.")
    if len(text) > MESSAGE_LIMIT:
        raise SetupError(
            f"The message is over {MESSAGE_LIMIT:,} characters. Put it in a file and name that."
        )


async def compose(text: str, setup: Setup, approver: Approver | None) -> events.UserMessage:
    """With the command, prompt and resources that it names. Raises SetupError if one fails."""
    require_sendable(text)
    if not setup.mentions:
        return events.UserMessage(text)
    approver = approver if setup.attended else None

    async def fill_in(form: Form) -> dict[str, Any] | None:
        return approver and (await approver(about_form(form))).values

    servers = setup.tools.attached.servers if setup.tools.attached else {}
    try:
        fetched = await fetch_mentioned(text, servers, approver and fill_in)
    except ToolError as error:
        raise SetupError(str(error)) from None
    command = run_command(text, setup.knowledge)
    return events.UserMessage(text, (command, *fetched) if command else fetched)


def changes_of_setup(
    history: History, setup: Setup, root: Path, *, model_is_chosen: bool
) -> Iterator[events.LoggedEvent]:
    if history.told.segment is None or not _still_fits(history.told.segment, setup):
        extras = setup.tools.listed_extras()
        prompt = system_prompt(setup.instructions, root if setup.describes_project else None)
        yield events.SegmentStarted(prompt, setup.tools.definitions + extras, attached=len(extras))
    if setup.spec and setup.spec.version != (history.spec and history.spec.version):
        yield setup.spec
    endpoint = setup.model.endpoint
    # Anthropic passes over another of its models' thinking. Other servers may refuse it.
    model = "" if endpoint.api == "anthropic" else setup.model.id
    thinker = f"{endpoint.api} {host_of(endpoint.base_url)} {model}"
    using = events.ModelSet(setup.settings.model, setup.settings.effort, model_is_chosen, thinker)
    if using != history.model:
        yield using


def require_same_host(history: History, setup: Setup) -> None:
    """A provider's address may be changed, or a variable unset, with no thought for old chats."""
    now = urlsplit(setup.model.endpoint.base_url).hostname
    if history.model and (was := urlsplit(f"//{history.model.thinker.split()[1]}").hostname) != now:
        raise SetupError(
            f"This conversation was held with {was}, and its provider is now at {now}. "
            "To send it there, pick its model again, or give --model."
        )


def _still_fits(segment: events.SegmentStarted, setup: Setup) -> bool:
    fixed = segment.tools[: len(segment.tools) - segment.attached]
    wanted = system_prompt(setup.instructions, None)
    same_prompt = setup.attended or wanted == instructions_in(segment.system)
    return same_prompt and fixed == setup.tools.definitions
