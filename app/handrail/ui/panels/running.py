"""The Running panel: background commands, containers, and what Docker keeps."""

import asyncio
import html
from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import Signal

from handrail.agent.engine import Engine
from handrail.agent.wording import as_displayed, one_line
from handrail.ui.blocks.specs import Block, Header, Prose, Row, panels
from handrail.ui.blocks.tints import output_lines
from handrail.ui.blocks.view import BlockView
from handrail.ui.chat.rows import NoticeRow
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail_tools.docker import overview as docker
from handrail_tools.errors import ToolError
lazy from handrail.agent.services import Services

STOP, CLEAR, CHECK = "Stop", "Clear", "Check again"
_POLL_SECONDS = 0.5
_OUTPUT_LINES = 8
_VOLUMES = "Clearing a volume drops its ignored output. The project is copied again when needed."


class _Job(NamedTuple):
    number: int
    command: str
    state: str
    output: str


class JobRow(Row):
    def __init__(self, job: _Job, *, expanded: bool) -> None:
        self.job = job
        self.expanded = expanded

    def build(self) -> Iterator[Block]:
        job = self.job
        status, buttons = ("", (STOP,)) if job.state == "running" else (job.state, ())
        subject = one_line(job.command)
        yield Header("terminal", "", subject, status, "faint", self.expanded, None, buttons, gap=12)
        if job.output.strip():
            lines = output_lines(job.output)
            yield from panels(lines if self.expanded else lines[-_OUTPUT_LINES:], gap=4)

    def source(self) -> str:
        return f"{self.job.command}\n{as_displayed(self.job.output)}"


class ContainerRow(Row):
    def __init__(self, container: docker.ContainerFacts) -> None:
        self.container = container

    def build(self) -> Iterator[Block]:
        facts = self.container
        if facts.command:
            yield Header("container", "", one_line(facts.command), buttons=(STOP,), gap=12)
        else:
            yield Header("container", "File copier", gap=12)
        yield _detail(f"{facts.image} · {facts.project.name}")

    def source(self) -> str:
        return f"{self.container.name} {self.container.command}"


class EngineRow(Row):
    def __init__(self, overview: docker.Overview) -> None:
        self._overview = overview

    def build(self) -> Iterator[Block]:
        overview = self._overview
        buttons = (CHECK,) if overview.problem else ()
        yield Header("container", one_line(overview.title) or "No Docker", buttons=buttons, gap=24)
        yield _detail(self.source())

    def source(self) -> str:
        return self._overview.problem or self._overview.address


class VolumeRow(Row):
    def __init__(self, volume: docker.VolumeFacts, note: str | None) -> None:
        """`note` is why it could not be cleared, or empty while it is being cleared."""
        self.volume = volume
        self._note = note

    def build(self) -> Iterator[Block]:
        name = self.volume.project.name if self.volume.project else "skills"
        status, buttons = ("clearing…", ()) if self._note == "" else ("", (CLEAR,))
        yield Header("folder", "Volume", one_line(name), status, buttons=buttons, gap=8)
        if self._note:
            yield _detail(self._note, "danger")

    def source(self) -> str:
        return self.volume.name


class RunningPanel(BlockView):
    counted = Signal(int)
    docker_checked = Signal(object)

    def __init__(self, engine: Engine, theme: Theme, tasks: Tasks) -> None:
        super().__init__(theme, column_width=4000, follows=False, margin=16)
        self._engine = engine
        self._tasks = tasks
        self._jobs: list[_Job] = []
        self._containers: list[docker.ContainerFacts] = []
        self._overview: docker.Overview | None = None
        self._volume_notes: dict[str, str] = {}
        self._listed: list[Row] = []
        self._following = self._wanted = self._checking = False
        self._busy: set[str] = set()
        self.show_rows(self._listed)
        self.activated.connect(self._activated)
        self._redraw()

    @property
    def commands(self) -> int:
        """How many run in the background."""
        return sum(job.state == "running" for job in self._jobs)

    def note_turn(self, conversation: str, *, running: bool) -> None:
        """Things start only in a turn, so the panel looks then, and until they are over."""
        (self._busy.add if running else self._busy.discard)(conversation)
        self._wanted |= running
        if running and not self._following:
            self._following = True
            self._tasks.start(self._follow())

    def check_docker(self) -> None:
        if not self._checking:
            self._checking = True
            self._tasks.start(self._check_docker())

    async def _check_docker(self) -> None:
        try:
            self._overview = await self._engine.call(_overview)
        finally:
            self._checking = False
        self.docker_checked.emit(self._overview)
        self._redraw()

    async def _follow(self) -> None:
        while self._following:
            self._wanted = False
            await asyncio.sleep(_POLL_SECONDS)
            jobs, containers = await self._engine.call(_list_running)
            if containers != self._containers:
                self.check_docker()
            if (jobs, containers) != (self._jobs, self._containers):
                self._jobs, self._containers = jobs, containers
                self._redraw()
            running = self.commands
            self.counted.emit(running + sum(bool(each.command) for each in containers))
            self._following = bool(running or containers or self._busy or self._wanted)

    def _redraw(self) -> None:
        opened = {
            row.job.number for row in self._listed if isinstance(row, JobRow) and row.expanded
        }
        rows: list[Row] = [ContainerRow(each) for each in self._containers if each.command]
        rows += (JobRow(job, expanded=job.number in opened) for job in self._jobs)
        rows = rows or [NoticeRow("Nothing is running.")]
        if (overview := self._overview) is not None:
            rows.append(EngineRow(overview))
            rows += (ContainerRow(each) for each in self._containers if not each.command)
            rows += (VolumeRow(v, self._volume_notes.get(v.name)) for v in overview.volumes)
            rows += [NoticeRow(_VOLUMES)] * bool(overview.volumes)
        self._listed[:] = rows
        self.refresh()

    def _activated(self, chosen: Row, action: str) -> None:
        if isinstance(chosen, JobRow) and action == STOP:
            self._engine.submit(lambda services: services.jobs.all[chosen.job.number].stop())
        elif isinstance(chosen, ContainerRow) and action == STOP:
            name = chosen.container.name
            self._engine.submit(lambda services: docker.stop_container(services.docker, name))
        elif isinstance(chosen, VolumeRow) and action == CLEAR:
            self._tasks.start(self._clear(chosen.volume))
        elif action == CHECK:
            self.check_docker()

    async def _clear(self, volume: docker.VolumeFacts) -> None:
        async def clear(services: Services) -> None:
            await docker.clear_volume(await services.docker_access(), volume)

        self._volume_notes[volume.name] = ""
        self._redraw()
        problem = None
        try:
            await self._engine.call(clear)
        except ToolError as error:
            problem = str(error)
        finally:
            del self._volume_notes[volume.name]
        if problem is not None:
            self._volume_notes[volume.name] = problem
        await self._check_docker()


def _detail(text: str, tone: str = "faint") -> Prose:
    return Prose(html.escape(one_line(text, 1000)), tone=tone, indent=24)


async def _overview(services: Services) -> docker.Overview:
    return await docker.overview(await services.docker_access())


def _list_running(services: Services) -> tuple[list[_Job], list[docker.ContainerFacts]]:
    jobs = reversed(services.jobs.all.values())
    listed = [_Job(job.number, job.command, job.state, job.output) for job in jobs][:50]
    return listed, docker.running_containers(services.docker)
