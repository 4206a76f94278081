"""Commands that go on running between calls. None outlives the app."""

import asyncio
import itertools
from dataclasses import dataclass, field
from pathlib import Path

from handrail_tools.contract.output import Redactor
from handrail_tools.errors import ToolError, explain
from handrail_tools.shell.process import run_shell

_KEPT = 30_000
_RUNNING_LIMIT = 16


@dataclass
class Job:
    number: int
    owner: str
    command: str
    output: str = ""
    """The latest of it."""
    unread: int = 0
    state: str = "running"
    task: asyncio.Task[None] = field(init=False)

    def read(self) -> str:
        text = self.output[max(len(self.output) - self.unread, 0) :]
        dropped, self.unread = self.unread - len(text), 0
        return f"[{dropped:,} earlier characters were dropped.]\n{text}" if dropped else text

    async def stop(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()
        await asyncio.wait([self.task])


class Jobs:
    def __init__(self) -> None:
        self.all: dict[int, Job] = {}
        self._numbers = itertools.count(1)

    def start(self, owner: str, command: str, cwd: Path, redactor: Redactor) -> Job:
        if sum(job.state == "running" for job in self.all.values()) >= _RUNNING_LIMIT:
            raise ToolError(
                f"{_RUNNING_LIMIT} commands are already running. Stop one with process."
            )
        job = Job(next(self._numbers), owner, command)
        job.task = asyncio.create_task(_run(job, cwd, redactor))
        self.all[job.number] = job
        return job

    async def stop_all(self) -> None:
        await asyncio.gather(*(job.stop() for job in self.all.values()))


async def _run(job: Job, cwd: Path, redactor: Redactor) -> None:
    def keep(text: str) -> None:
        text = redactor.feed(text)
        job.output = (job.output + text)[-_KEPT:]
        job.unread += len(text)

    ending = "stopped"
    try:
        ending = f"exit {(await run_shell(job.command, cwd, None, keep)).code}"
    except (OSError, ValueError, ToolError) as error:
        keep(explain(error))
        ending = "failed"
    finally:
        job.state = ending
