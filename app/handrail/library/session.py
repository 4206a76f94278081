"""One conversation, as a program holds it."""

import asyncio
import atexit
import concurrent.futures
import concurrent.futures.thread
import contextlib
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, Self

from handrail.agent.engine import Engine, new_conversation_id
from handrail.agent.opening import require_sendable
from handrail.agent.options import Options
from handrail.agent.trajectory import PendingCall, Trajectory
from handrail.errors import SetupError
from handrail.library.approvals import OnApproval
from handrail.library.plan import Plan
from handrail.library.runner import Runner
from handrail.library.storage import Storage
from handrail_tools.threads import in_thread

_Work = Callable[[Runner], Awaitable[Trajectory]]
_OPEN: set[Session] = set()


class Session:
    """`async with` gives the same session with `send` and `decide` to be awaited."""

    def __init__(
        self,
        plan: Callable[[], Plan],
        storage: Storage,
        on_approval: OnApproval | None,
        session_id: str | None,
    ) -> None:
        self.id = new_conversation_id() if session_id is None else session_id
        self._storage = storage
        self._is_closed = self._is_async = False
        self._errands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._engine = Engine(storage.open_home(), Options(mode="ask"))
        facts = storage, plan, on_approval, self.id, session_id is not None
        self._opened = self._engine.submit(lambda services: Runner(services, *facts))
        _OPEN.add(self)

    @property
    def trajectory(self) -> Trajectory:
        """As it was when the last `send` or `decide` returned."""
        return self._opened.result().trajectory

    @property
    def pending(self) -> PendingCall | None:
        return self.trajectory.pending

    def send(self, prompt: str | None = None, *, mentions: bool = False) -> Trajectory:
        """Run until the model has finished, or a call waits. With no prompt, go on after a failure.

        A call that was waiting does not run. With `mentions`, the prompt may name the resources
        and prompts of MCP servers.
        """
        return self._wait(_sending(prompt, mentions))

    def decide(self, approve: bool, note: str = "", pending_id: str | None = None) -> Trajectory:
        """Answer for the pending call, and run on. With `pending_id`, only if it is that one."""
        return self._wait(_deciding(approve, note, pending_id))

    def steer(self, text: str) -> None:
        """Give the running turn a message at its next step. Any thread may call this."""
        require_sendable(text)
        self._opened.result().conversation.steering.append(text)

    def stop(self) -> None:
        """End the running turn. Any thread may call this."""
        if not self._is_closed:
            conversation = self._opened.result().conversation
            self._engine.submit(lambda _: conversation.stop())

    def close(self) -> None:
        """Stop its turn, servers and background commands."""
        if not self._is_closed:
            self._is_closed = True
            _OPEN.discard(self)
            if self._opened.exception() is None:
                self._engine.submit(lambda _: self._opened.result().keep_if_pending()).result()
            self._engine.close()
            self._storage.close_home(self._engine.home)

    def __enter__(self) -> Self:
        if error := self._opened.exception():
            self.close()
            raise error
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> AsyncSession:
        await in_thread(self.__enter__)
        self._opened.result().loop = asyncio.get_running_loop()
        self._is_async = True
        return AsyncSession(self)

    async def __aexit__(self, *_: object) -> None:
        await in_thread(self.close)

    def _start(self, work: _Work) -> Future[Trajectory]:
        if self._is_closed:
            raise SetupError("This session is closed. Start another.")
        runner = self._opened.result()
        return self._engine.submit(lambda _: work(runner))

    def _wait(self, work: _Work) -> Trajectory:
        if self._is_async:
            raise SetupError("Use the session that `async with` gave, and await it.")
        self._opened.result().calling = self._on_callers_thread
        turn = self._start(work)
        turn.add_done_callback(lambda _: self._errands.put(lambda: None))
        try:
            while not turn.done():
                # Windows delivers no interrupt during a wait that has no timeout.
                with contextlib.suppress(queue.Empty):
                    self._errands.get(timeout=0.2)()
        except BaseException:
            self.stop()
            concurrent.futures.wait([turn])
            raise
        return turn.result()

    async def _on_callers_thread(self, callback: Callable[[], Any]) -> Any:
        """There, it can use the terminal or a toolkit's dialog, and Ctrl+C reaches it."""
        outcome: Future[Any] = Future()

        def run() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(callback())
                except Exception as error:
                    outcome.set_exception(error)

        self._errands.put(run)
        return await asyncio.wrap_future(outcome)


class AsyncSession:
    """Async tools and callbacks run on the loop that entered it."""

    def __init__(self, session: Session) -> None:
        self.id = session.id
        self.stop, self.steer = session.stop, session.steer
        self._session = session

    @property
    def trajectory(self) -> Trajectory:
        return self._session.trajectory

    @property
    def pending(self) -> PendingCall | None:
        return self._session.pending

    async def send(self, prompt: str | None = None, *, mentions: bool = False) -> Trajectory:
        return await self._wait(_sending(prompt, mentions))

    async def decide(
        self, approve: bool, note: str = "", pending_id: str | None = None
    ) -> Trajectory:
        return await self._wait(_deciding(approve, note, pending_id))

    async def _wait(self, work: _Work) -> Trajectory:
        turn = asyncio.wrap_future(self._session._start(work))
        try:
            return await asyncio.shield(turn)
        except asyncio.CancelledError:
            self.stop()
            with contextlib.suppress(Exception):
                await turn
            raise


def _sending(prompt: str | None, mentions: bool) -> _Work:
    if not isinstance(prompt, str | None):
        raise TypeError(f"A prompt must be a string, not a {type(prompt).__name__}.")
    return lambda runner: runner.send(prompt, mentions)


def _deciding(approve: bool, note: str, pending_id: str | None) -> _Work:
    # Anything else might be a call's id or the word "no", both of which are true.
    if not isinstance(approve, bool):
        raise TypeError(f"decide takes True or False first, not {approve!r}.")
    return lambda runner: runner.decide(approve, note, pending_id)


def _close_open_sessions() -> None:
    for session in list(_OPEN):
        session.close()


# Closing needs threads, which Python refuses to start by the time that atexit runs.
getattr(threading, "_register_atexit", atexit.register)(_close_open_sessions)
