"""The docker_run, docker_list and docker_images tools."""

import posixpath
import re
from typing import Annotated, Any

from annotated_types import Gt, Le, MinLen

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import Grant, Role, tool
from handrail_tools.contract.words import byte_size, counted
from handrail_tools.docker.owners import ROLE
from handrail_tools.docker.settings import IMAGE_NAME, LONGEST_TIMEOUT, DockerSettings
from handrail_tools.errors import ToolError
from handrail_tools.sandbox.hints import hint_for_container
from handrail_tools.sandbox.rehearsal import command_result
from handrail_tools.workspace.paths import Workspace
lazy from handrail_tools.docker.command import Request
lazy from handrail_tools.docker.site import Site

_DEFAULTS = DockerSettings()
_COMMAND_BYTES = 120_000


@tool(annotations=["destructive"])
async def docker_run(
    context: ToolContext,
    command: Annotated[str, MinLen(1), Role.SHELL_LINE],
    image: Annotated[str, Role.IMAGE] = _DEFAULTS.image,
    workdir: Annotated[str, Role.FOLDER_TO_RUN_IN] = "/workspace",
    timeout: Annotated[float, Gt(0), Le(LONGEST_TIMEOUT)] = _DEFAULTS.timeout,
    network: Grant = False,
    direct: Grant = False,
) -> ToolResult:
    """Run a shell line as root in a fresh Docker container: for risky work, for tools that this
    machine lacks, and where bash has no sandbox.

    /workspace is a copy of the project, without .git or what git ignores. Changes to it are
    reviewed and land whole, as with bash. Ignored output, such as node_modules, stays in that copy
    between calls and never reaches the project. What is installed outside /workspace lasts for one
    call, so chain steps with &&, or install into an ignored folder such as .venv. The user's skills
    folder, if any, is at /skills, read-only.

    Args:
        command: The shell line. The image's entrypoint is not run.
        image: Any image with sh, such as python:3.11-alpine, node:20, ubuntu:latest or
            rust:alpine. Pulling one asks the user first.

        timeout: In seconds.
        network: Allow the network. Asks first.
        direct: Mount the real project, with .git and ignored files, in place of the copy. Asks
            first.
    """
    site = await _site(context)
    if "\0" in command + workdir or len(command.encode(errors="replace")) > _COMMAND_BYTES:
        raise ToolError("A command cannot hold NUL or be over 120 KB. Put it in a file.")
    request = Request(command, image, in_container(context.workspace, workdir), timeout, network)
    try:
        done = None if direct else await site.rehearse(request, context)
        ending = done.ending if done else await site.run_direct(request, context)
    except ToolError as error:
        so_far = context.output.close().rstrip("\n")
        landed = "" if direct or not so_far else " None of its changes landed."
        raise ToolError(f"{error}{landed}\n{so_far}".rstrip("\n")) from error
    output, notes = context.output.close(), []
    if ending.out_of_memory:
        limit = context.docker and context.docker.settings.memory_mb
        allowed = f"The user's settings allow {limit:,} MB." if limit else "The engine had no more."
        notes.append(f"Out of memory: a process was killed. {allowed}")
    if ending.code and (hint := hint_for_container(output, network=network, direct=direct)):
        notes.append(hint)
    if done is None:
        return command_result(output, ending, timeout, notes)
    return done.result(command, output, timeout, notes)


@tool(annotations=["read-only"])
async def docker_list(context: ToolContext, all: bool = False) -> ToolResult:
    """List the Docker engine's running containers, or with all, the stopped ones too."""
    engine = (await _site(context)).engine
    found = await engine.ask(lambda: engine.client.containers(all=all))
    lines = [
        "\t".join(
            [c["Id"][:12], ",".join(c["Names"]).lstrip("/"), c["Image"], c["Status"], *_ports(c)]
        )
        for c in found
        if (c["Labels"] or {}).get(ROLE) != "helper"
    ]
    nothing = "There are no containers." if all else "No containers are running."
    return ToolResult("\n".join(lines) or nothing, summary=counted(len(lines), "container"))


@tool(annotations=["read-only"])
async def docker_images(context: ToolContext) -> ToolResult:
    """List the images that the Docker engine has, which need no pull."""
    engine = (await _site(context)).engine
    lines = sorted(
        f"{tag}\t{byte_size(image['Size'])}"
        for image in await engine.ask(engine.client.images)
        for tag in image["RepoTags"] or ()
        if tag != "<none>:<none>"
    )
    text = "\n".join(lines) or "There are no images. docker_run pulls one, if the user agrees."
    return ToolResult(text, summary=counted(len(lines), "image"))


def require_image_name(image: str) -> None:
    if len(image) > 400 or not re.fullmatch(IMAGE_NAME, image, re.ASCII):
        raise ToolError(f"{image!r} is not an image's name. Give one like python:3.11-alpine.")


def in_container(workspace: Workspace, workdir: str) -> str:
    """A model may also give a path from the project, or the project's path on this machine."""
    folder, root = workdir.replace("\\", "/"), workspace.root.as_posix()
    if (folder + "/").startswith(root + "/") and not root.startswith("/workspace"):
        folder = "." + folder.removeprefix(root)
    return posixpath.normpath(posixpath.join("/workspace", folder))


async def _site(context: ToolContext) -> Site:
    if context.docker is None:
        raise ToolError("Docker is not set up here.")
    return await context.docker.site()


def _ports(container: dict[str, Any]) -> list[str]:
    published = (port for port in container["Ports"] or () if port.get("PublicPort"))
    return sorted({f"{port['PublicPort']}->{port['PrivatePort']}" for port in published})
