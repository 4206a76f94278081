"""The bash and process tools."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, MinLen

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.output import Redactor
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.tool import Grant, Role, tool
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError
from handrail_tools.sandbox.hints import hint_for, hint_for_no_changes
from handrail_tools.sandbox.rehearsal import command_result
from handrail_tools.shell.background import Job
from handrail_tools.shell.process import run_shell
lazy from handrail_tools.sandbox.bubblewrap import Sandbox

_STARTUP_SECONDS = 1


@tool(annotations=["destructive"])
async def bash(
    context: ToolContext,
    command: Annotated[str, MinLen(1), Role.SHELL_LINE],
    cwd: Annotated[str, Role.FOLDER_TO_RUN_IN] = ".",
    timeout: Annotated[float, Gt(0), Le(3600)] = 120,
    network: Grant = False,
    direct: Grant = False,
    background: Grant = False,
) -> ToolResult:
    """Run a command in a new bash shell: tests, builds, git and other programs.

    Where there is a sandbox, the command is rehearsed on a private view of the project. If it
    changes nothing, the user is not asked. Otherwise they review its changes, which land whole or
    not at all; the result says which. The sandbox has the project and the user's toolchains, a
    private /tmp that lasts between commands, and no network, home folder, logins or host servers.
    Each flag below asks the user first, so set one only when it is needed.

    There is no stdin or terminal, so skip prompts. Variables and cd do not carry over. Of long
    output you get the head and tail, and a file with the rest.

    Args:

        cwd: The folder to run in. Prefer this to cd.
        timeout: In seconds.
        network: Allow the network, as for installing packages. Files are still rehearsed.
        direct: Run for real, outside the sandbox: for git push, signing, private registries,
            docker build, live databases, local servers and paths outside the project.
        background: Run for real and keep running, as for a server. Use process to follow it.
    """
    folder = context.workspace.resolve_cwd(cwd)
    if not folder.is_dir():
        raise ToolError(f"Folder not found: {cwd}. Leave out cwd to run in the project.")
    if background:
        job = context.jobs.start(context.owner, command, folder, Redactor(context.output.secrets))
        return await _report(job, _STARTUP_SECONDS)
    if context.sandbox is not None and not direct:
        return await _rehearse(context, context.sandbox, command, folder, timeout, network)
    ending = await run_shell(command, folder, timeout, context.output.write)
    notes = ["Processes that it left running were ended."] if ending.left_processes else []
    return command_result(context.output.close(), ending, timeout, notes)


@tool(annotations=["read-only"])
async def process(
    context: ToolContext,
    action: Literal["list", "read", "stop"],
    id: int = 0,
    wait: Annotated[float, Ge(0), Le(600)] = 0,
) -> ToolResult:
    """List this conversation's background commands, read one's new output, or stop one.

    Args:

        id: The number that bash gave, for read and stop.
        wait: For read, the most seconds to wait for the command to end first.
    """
    jobs = {job.number: job for job in context.jobs.all.values() if job.owner == context.owner}
    lines = [f"{job.number} ({job.state}): {job.command[:200]}" for job in jobs.values()]
    listing = "\n".join(lines) or "There are no background commands. They end when Handrail does."
    if action == "list":
        return ToolResult(listing, summary=counted(len(jobs), "command"))
    if id not in jobs:
        raise ToolError(f"There is no background command {id}.\n{listing}")
    if action == "stop":
        await jobs[id].stop()
    return await _report(jobs[id], wait)


async def _report(job: Job, wait: float) -> ToolResult:
    await asyncio.wait([job.task], timeout=wait)
    text = f"Background command {job.number}: {job.state}.\n{job.read() or '(no new output)'}"
    return ToolResult(text, summary="started" if job.state == "running" else job.state)


async def _rehearse(
    context: ToolContext, sandbox: Sandbox, line: str, cwd: Path, timeout: float, network: bool
) -> ToolResult:
    if not any(map(cwd.is_relative_to, sandbox.layers)):
        raise ToolError(f"{cwd} is outside the project, so the sandbox hides it. Set direct.")
    done = await sandbox.rehearse(
        line,
        cwd,
        timeout,
        context.output.write,
        network=network,
        secrets=context.shows_secrets,
        known_digests=tuple(context.seen.values()),
    )
    output, hint = context.output.close(), None
    if done.ending.code != 0:
        hint = hint_for(output, sandbox.layers, network=network)
    elif not done.changes.real:
        hint = hint_for_no_changes(output)
    return done.result(line, output, timeout, [hint] if hint else [])
