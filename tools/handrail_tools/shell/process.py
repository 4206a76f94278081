"""Running a shell line so that nothing it starts outlives it."""

import asyncio
import codecs
import contextlib
import secrets
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

lazy import psutil

from handrail_tools import system
from handrail_tools.shell.environment import command_environment

_GRACE_SECONDS = 0.5
_DRAIN_SECONDS = 0.2
_MARKER = "HANDRAIL_COMMAND"
# Our end of the wrapper's stdin is a lifeline. However it closes, even by Handrail being killed,
# a watcher ends the process group. The command itself gets a null stdin.
_WRAPPER = """exec 3<&0 </dev/null
( (trap '' TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & )
exec "$BASH" -c "$1" bash 3<&-"""


@dataclass(frozen=True)
class Exit:
    code: int | None
    """None after a timeout."""
    left_processes: bool = False
    out_of_memory: bool = False


class Program(asyncio.SubprocessProtocol):
    """A process with stdout and stderr merged, whose stdin stays open while Handrail lives."""

    _transport: asyncio.SubprocessTransport

    def __init__(self) -> None:
        self._marker = secrets.token_hex(8)
        self._early: list[str] = []
        self._on_text: Callable[[str], None] = self._early.append
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.exited = asyncio.Event()
        self._output_ended = asyncio.Event()

    async def start(
        self, command: Sequence[str], cwd: Path, environment: Mapping[str, str]
    ) -> Self:
        self._transport, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *command,
            cwd=cwd,
            env={**environment, _MARKER: self._marker},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **system.NO_CONSOLE,
        )
        return self

    def tell(self, data: bytes) -> None:
        """The whole of its input."""
        pipe = self._transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(data)
        pipe.write_eof()

    async def finish(self, timeout: float | None, on_text: Callable[[str], None]) -> Exit:
        """A timeout or cancellation ends the whole process tree."""
        clean, self._on_text = False, on_text
        try:
            for text in self._early:
                on_text(text)
            if not await _within(timeout, self.exited):
                return Exit(None)
            clean = await _within(_DRAIN_SECONDS, self._output_ended)
            code = self._transport.get_returncode() or 0
            return Exit(code if code >= 0 else 128 - code, left_processes=not clean)
        finally:
            try:
                if not clean:
                    await asyncio.to_thread(_end_tree, self._transport.get_pid(), self._marker)
                    await _within(_DRAIN_SECONDS, self.exited)
                    await _within(_DRAIN_SECONDS, self._output_ended)
            finally:
                self._transport.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._on_text(self._decoder.decode(data))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._output_ended.set()

    def process_exited(self) -> None:
        self.exited.set()


async def run_shell(
    line: str, cwd: Path, timeout: float | None, on_text: Callable[[str], None]
) -> Exit:
    """Run `line` for real, in the user's environment."""
    environment = await asyncio.to_thread(command_environment) | {"PWD": str(cwd)}
    command = [str(system.find_bash(environment["PATH"])), "-c", _WRAPPER, "bash", line]
    return await (await Program().start(command, cwd, environment)).finish(timeout, on_text)


async def _within(seconds: float | None, event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _end_tree(leader: int, marker: str) -> None:
    """Gently, then by force. The marker finds processes that have left both group and parent."""
    tree: set[psutil.Process] = set()
    for force in (False, True):
        with contextlib.suppress(psutil.Error):
            shell = psutil.Process(leader)
            if shell.ppid() == psutil.Process().pid:
                tree.update([shell, *shell.children(recursive=True)])
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get(_MARKER) == marker:
                    tree.add(process)
        for process in tree:
            with contextlib.suppress(psutil.Error):
                process.kill() if force else process.terminate()
        system.signal_group(leader, force=force)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_working, tree)) and time.monotonic() < deadline:
            time.sleep(0.005)


def _is_working(process: psutil.Process) -> bool:
    # Polled, because waiting would take the shell's exit code from asyncio.
    try:
        return process.status() != psutil.STATUS_ZOMBIE and _WRAPPER not in process.cmdline()
    except psutil.Error:
        return False
