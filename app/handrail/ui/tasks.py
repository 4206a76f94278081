"""The window's coroutines."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from handrail.errors import SetupError

_log = logging.getLogger(__name__)


class Tasks:
    """Keeps tasks alive, and shows their failures."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        if self._closed:
            work.close()
            return
        task = asyncio.ensure_future(work)
        self._running.add(task)
        task.add_done_callback(self._finished)

    async def close(self) -> None:
        """Cancel every task, and start no more."""
        self._closed = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, SetupError):
            self._report(str(error))
        elif error is not None:
            _log.error("a task of the window failed", exc_info=error)
            self._report(f"Handrail hit a fault of its own ({type(error).__name__}: {error}).")
