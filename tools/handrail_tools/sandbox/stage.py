"""A sandbox that has been built and waits for its command.

Building one takes longer than most commands, so the next is built while the model thinks. Until
its command comes it looks at nothing in the project, so its overlays cache nothing stale.
"""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from handrail_tools import system
from handrail_tools.errors import ToolError
from handrail_tools.sandbox.secrets import Withheld
from handrail_tools.shell.process import Exit, Program

WAITER = ("--chdir", "/", "--", "/bin/sh")
_SPARE_SECONDS = 60


@dataclass(frozen=True)
class Layout:
    """All that a sandbox is built from. One serves any command that has an equal layout."""

    network: bool
    withheld: Withheld
    sources: tuple[tuple[int, int, int] | None, ...]
    """The identity and mode of everything that is mounted."""


@dataclass(frozen=True)
class Stage:
    layout: Layout
    folder: Path
    waiter: Program
    taken: asyncio.Event = field(default_factory=asyncio.Event)

    def now(self) -> int:
        """By the file system's clock."""
        os.utime(self.folder)
        return self.folder.stat().st_ctime_ns

    async def run(
        self,
        line: str,
        cwd: Path,
        environment: Mapping[str, str],
        timeout: float,
        on_text: Callable[[str], None],
    ) -> Exit:
        words = (shlex.quote(f"{k}={v}") for k, v in environment.items() if _is_shell_name(k))
        script = (
            f"cd {shlex.quote(str(cwd))} && unset OLDPWD && export {' '.join(words)}"
            f" && exec bash -c {shlex.quote(line)} </dev/null\n"
        )
        try:
            if "\0" in script:
                raise ToolError("A command cannot hold a NUL character.")
            data = os.fsencode(script)
        except ToolError, UnicodeError:
            await self.dismiss()
            raise
        self.waiter.tell(data)
        return await self.waiter.finish(timeout, on_text)

    async def dismiss(self) -> None:
        self.waiter.tell(b"")
        await self.waiter.finish(1, lambda _: None)
        await asyncio.to_thread(system.remove_tree, self.folder)


class Spare:
    """At most one stage. It is soon given up, since it keeps the project's disk busy.

    A task holds it, so that even an event loop that is closing dismisses it.
    """

    def __init__(self) -> None:
        self._ready: Stage | None = None
        self._settled = asyncio.Event()
        self._holder: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def build(self, make: Callable[[], Awaitable[Stage]]) -> None:
        if self._holder is None or self._holder.done():
            settled = self._settled = asyncio.Event()
            self._holder = task = asyncio.create_task(self._hold(make, settled))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: settled.set())

    async def take(self, layout: Layout) -> Stage | None:
        """Any that does not fit is given up."""
        if (holder := self._holder) is None:
            return None
        await self._settled.wait()
        if holder is not self._holder:
            return None  # Another command was first.
        stage, self._ready, self._holder = self._ready, None, None
        if stage is None:
            return None
        holder.cancel()
        if stage.layout != layout or stage.waiter.exited.is_set():
            return None
        stage.taken.set()
        return stage

    async def close(self) -> None:
        if (holder := self._holder) is not None:
            await self._settled.wait()
            holder.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _hold(self, make: Callable[[], Awaitable[Stage]], settled: asyncio.Event) -> None:
        try:
            stage = self._ready = await make()
        except OSError:
            return  # The next command meets it again, and says so.
        try:
            settled.set()
            await asyncio.sleep(_SPARE_SECONDS)
        finally:
            if self._ready is stage:
                self._ready = None
            if not stage.taken.is_set():
                await stage.dismiss()


def identity(path: str | Path) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mode


def _is_shell_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()
