"""Waiting for work that may block for ever, such as an engine's answer or a user's function."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def in_thread[T](work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it takes no place in a pool, and quitting does not wait."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:
            # As itself, a SystemExit would end the loop that waits.
            outcome.set_exception(RuntimeError(f"{error!r} was raised in a thread."))

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(outcome)
