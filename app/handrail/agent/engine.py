"""The engine: plain asyncio on a thread of its own, for the window and the terminal alike."""

import asyncio
import inspect
import secrets
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, overload

from handrail.agent.options import Options
from handrail.store.home import Home
lazy from handrail.agent.services import Services


def new_conversation_id() -> str:
    return secrets.token_hex(6)


class Engine:
    def __init__(self, home: Home, options: Options) -> None:
        self.home = home
        self._options = options
        self._services: Services | None = None
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()

    @overload
    def submit[T](self, work: Callable[[Services], Awaitable[T]]) -> Future[T]: ...
    @overload
    def submit[T](self, work: Callable[[Services], T]) -> Future[T]: ...
    def submit(self, work: Callable[[Services], Any]) -> Future[Any]:
        """Run `work` on the engine's thread. Requests start in the order given."""
        return asyncio.run_coroutine_threadsafe(self._perform(work), self._loop)

    @overload
    def call[T](self, work: Callable[[Services], Awaitable[T]]) -> asyncio.Future[T]: ...
    @overload
    def call[T](self, work: Callable[[Services], T]) -> asyncio.Future[T]: ...
    def call(self, work: Callable[[Services], Any]) -> asyncio.Future[Any]:
        """As `submit`, for a caller on another event loop."""
        return asyncio.wrap_future(self.submit(work))

    def close(self) -> None:
        """Stop every turn, wait until its calls have results, and end the thread."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            # The collector may close a forgotten engine from any thread, this one too.
            if threading.current_thread() is not self._thread:
                self._thread.join()

    async def _perform(self, work: Callable[[Services], Any]) -> Any:
        if self._services is None:
            self._services = Services(self.home, self._options)
        result = work(self._services)
        return await result if inspect.isawaitable(result) else result

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        await self._closing.wait()
        if self._services is not None:
            await self._services.close()
