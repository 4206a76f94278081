"""Calling a user's own function, away from the engine's thread, which it must never hold up."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from functools import cache
from typing import Any

lazy from pydantic_core import PydanticSerializationError, to_json

from handrail_tools.contract.results import ToolResult
from handrail_tools.errors import ToolError
from handrail_tools.threads import in_thread

_POLL_SECONDS = 0.002
_starting = threading.Lock()


async def call_function(
    call: Callable[[], Any], lock: threading.Lock | None, loop: asyncio.AbstractEventLoop | None
) -> ToolResult:
    """A Stop cancels an async function. A plain one cannot be ended, and keeps `lock` meanwhile."""
    abandoned = False

    def call_plainly() -> Any:
        with lock or contextlib.nullcontext():
            try:
                return None if abandoned else call()
            except (SystemExit, KeyboardInterrupt, StopIteration, CancelledError) as error:
                raise ToolError(f"The tool raised {error!r}.") from error

    async def wait_for(begin: Callable[[], Awaitable[Any]]) -> Any:
        # Polled, since a loop that blocked on the lock could not finish the call that holds it.
        while lock is not None and not lock.acquire(blocking=False):
            await asyncio.sleep(_POLL_SECONDS)
        try:
            return await begin()
        except (CancelledError, asyncio.CancelledError) as error:
            if abandoned:
                raise asyncio.CancelledError from None
            raise ToolError(f"The tool raised {error!r}.") from error
        finally:
            if lock is not None:
                lock.release()

    try:
        if inspect.iscoroutinefunction(call):
            value = await await_on(loop, wait_for(call))
        elif inspect.isawaitable(value := await in_thread(call_plainly)):
            awaitable = value
            value = await await_on(loop, wait_for(lambda: awaitable))
    finally:
        abandoned = True
    return ToolResult(value if isinstance(value, str) else await in_thread(lambda: _as_json(value)))


async def await_on(loop: asyncio.AbstractEventLoop | None, work: Awaitable[Any]) -> Any:
    """On a program's own loop, or else on the one that is kept for users' code."""

    async def wait() -> Any:
        try:
            return await work
        except (SystemExit, KeyboardInterrupt) as error:
            # As itself, it would end the loop.
            raise RuntimeError(f"{error!r} was raised in an async function.") from error

    with _starting:
        chosen = loop or _shared_loop()
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(wait(), chosen))


def _as_json(value: object) -> str:
    try:
        return to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str).decode()
    except PydanticSerializationError as error:
        raise ToolError(f"The tool ran, but its result cannot be put as JSON: {error}") from error


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """One for the life of the process, since a tool's state may be tied to it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tools", daemon=True).start()
    return loop
