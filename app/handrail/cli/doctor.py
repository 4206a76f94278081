"""`handrail doctor`: what works in a project, and the fix for what does not."""

import argparse
import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from handrail.agent.engine import Engine
from handrail.agent.folders import open_workspace
from handrail.agent.providers import split_model
from handrail.agent.services import Services
from handrail.agent.wording import visible
from handrail.errors import SetupError
from handrail.models.faults import host_of
from handrail.models.messages import ModelError
from handrail.store.knowledge import read_knowledge
from handrail_tools.changes.snapshots import SPARE_SPACE
from handrail_tools.contract.words import byte_size, counted
from handrail_tools.docker.overview import overview
from handrail_tools.sandbox.hints import how_to_get_a_sandbox

_SERVER_SECONDS = 60


class Finding(NamedTuple):
    text: str
    is_fault: bool = False
    """Handrail cannot do what it has been set up to do. Merely doing without a part is no fault."""


Check = Callable[[Services, str], Awaitable[Finding]]


def doctor(engine: Engine, arguments: argparse.Namespace) -> int:
    open_workspace(arguments.folder)
    has_faults = False
    for name, finding in _examine(engine, arguments.folder):
        has_faults |= finding.is_fault
        text = "PROBLEM: " * finding.is_fault + visible(finding.text)
        print(f"{name:<10}" + text.replace("\n", "\n" + " " * 10), flush=True)
    return int(has_faults)


def _examine(engine: Engine, folder: str) -> Iterator[tuple[str, Finding]]:
    """A fault that stops several checks, as in the settings, is told once."""
    told: set[str] = set()
    for name, check in _CHECKS.items():

        async def run(services: Services, check: Check = check) -> Finding:
            return await check(services, folder)

        try:
            yield name, engine.submit(run).result()
        except SetupError as error:
            is_news = str(error) not in told
            told.add(str(error))
            yield (
                name,
                Finding(str(error), True)
                if is_news
                else Finding("not checked, until the problem above is mended"),
            )


async def _store(services: Services, folder: str) -> Finding:
    services.database.check()
    data = services.home.data
    if (free := shutil.disk_usage(data).free) < SPARE_SPACE:
        advice = f"Snapshots need {byte_size(SPARE_SPACE)}. Make room, or set HANDRAIL_HOME."
        return Finding(f"{data} has {byte_size(free)} free. {advice}", True)
    kept = counted(len(services.database.conversations(None)), "conversation")
    return Finding(f"{data}: sound, with {kept}")


async def _settings(services: Services, folder: str) -> Finding:
    services.settings()
    return Finding(str(services.home.settings_file))


async def _project(services: Services, folder: str) -> Finding:
    root = (workspace := open_workspace(folder)).root
    faults = [*(await asyncio.to_thread(read_knowledge, root, services.home)).problems]
    if not os.access(root, os.W_OK):
        faults.append("You may not write there, so no change can land.")
    elif not shutil.disk_usage(root).free:
        faults.append("Its disk is full, so no change can land.")
    report = await services.recover(workspace)
    lines = [str(root), f"{report} handrail redo reverses a rollback." if report else "", *faults]
    return Finding("\n".join(filter(None, lines)), bool(faults))


async def _model(services: Services, folder: str) -> Finding:
    settings = services.settings()
    endpoint, model = split_model(settings, settings.model)
    return Finding(f"{model} at {host_of(endpoint.base_url)}{urlsplit(endpoint.base_url).path}")


async def _key(services: Services, folder: str) -> Finding:
    """Listing the models proves the key, and costs nothing."""
    settings = services.settings()
    endpoint, model = split_model(settings, settings.model)
    key = await services.providers.key(endpoint)
    found = "found" if key else "none needed"
    try:
        listed = await (await services.providers.api(endpoint, key)).models()
    except ModelError as error:
        if error.fault in ("key", "unreachable"):
            return Finding(str(error), True)
        return Finding(f"{found}, but the endpoint gave no list of models to prove it.\n{error}")
    is_listed = len(listed) == 1 or any(each.id.startswith(model) for each in listed)
    doubt = f"\nIt does not list {model}. See: handrail models {endpoint.name}"
    return Finding(f"{found}, and the endpoint answers" + doubt * (not is_listed))


async def _keyring(services: Services, folder: str) -> Finding:
    if await services.keys.has_keyring():
        return Finding("found")
    return Finding(
        "none, so a key that you enter lasts until Handrail closes.\n"
        "Install and unlock GNOME Keyring or KWallet, or give the key in its variable."
    )


async def _sandbox(services: Services, folder: str) -> Finding:
    if reason := await services.why_no_sandbox(open_workspace(folder)):
        return Finding(f"off, so commands ask first: {reason}.\n{how_to_get_a_sandbox(reason)}")
    return Finding("on")


async def _docker(services: Services, folder: str) -> Finding:
    docker = await overview(await services.docker_access())
    return Finding(docker.problem or f"{docker.title} at {docker.address}")


async def _attached(services: Services, folder: str) -> Finding:
    tools = await services.project_tools(open_workspace(folder))
    await tools.attached.settle(_SERVER_SECONDS)
    view = tools.view()
    sources = *view.servers, *view.files
    lines = [
        f"{each.name}: {each.state}" + f", {counted(len(each.tools), 'tool')}" * bool(each.tools)
        for each in sources
        if not each.problem
    ]
    if view.faults:
        lines[:0] = [*view.faults, "handrail tools shows what each printed."]
    if view.awaits_trust:
        lines.append("This project's own are off until it is trusted. See: handrail tools")
    return Finding("\n".join(lines) or "no MCP servers or Python tools", bool(view.faults))


_CHECKS: dict[str, Check] = {
    "Data": _store,
    "Settings": _settings,
    "Project": _project,
    "Model": _model,
    "Key": _key,
    "Keyring": _keyring,
    "Sandbox": _sandbox,
    "Docker": _docker,
    "Tools": _attached,
}
