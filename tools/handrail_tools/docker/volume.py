"""A project's volume on one engine: who holds it, and the container that tends it."""

import asyncio
import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from docker.errors import APIError, NotFound
from docker.types import Mount
from filelock import FileLock, Timeout

from handrail_tools.changes.store import ChangeStore
from handrail_tools.docker.client import UnreachableError
from handrail_tools.docker.command import lacks_shell
from handrail_tools.docker.engine import Container, DockerEngine, settle
from handrail_tools.docker.helper import IDLE, Helper
from handrail_tools.docker.mirror import Mirror
from handrail_tools.errors import ToolError

_IDLE_SECONDS = 300
_POLL_SECONDS = 0.05
_SPARE_IMAGES = ("busybox", "alpine", "python:3.11-alpine", "ubuntu", "debian", "node:20")


class Volume:
    def __init__(self, engine: DockerEngine, root: Path, store: ChangeStore) -> None:
        self._engine = engine
        self._root = root
        self._folder = store.project_folder(root)
        key = hashlib.sha256(os.fsencode(f"{engine.installation}{root}")).hexdigest()[:12]
        self.name = f"handrail-{re.sub(r'[^A-Za-z0-9]+', '-', root.name)[:40].strip('-')}-{key}"
        place = hashlib.sha256(os.fsencode(engine.client.address.url)).hexdigest()[:12]
        self._record = self._folder / f"volume-{place}"
        self._tending: tuple[Container, Mirror] | None = None
        self._retiring: asyncio.TimerHandle | None = None

    @property
    def mount(self) -> Mount:
        labels = self._engine.labels(self._root)
        return Mount("/workspace", self.name, no_copy=True, labels=labels)

    @contextlib.asynccontextmanager
    async def held(self, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        """Keep other calls out, in this process and any other."""
        # One lock for every engine, since two addresses may lead to the same one.
        lock = FileLock(self._folder / "volume.lock", blocking=False, thread_local=False)
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                on_wait()
                await asyncio.sleep(_POLL_SECONDS)
        if self._retiring is not None:
            self._retiring.cancel()
        try:
            yield
        finally:
            self._retiring = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.retire)
            lock.release()

    async def tend(self, image: str) -> None:
        """Have a helper running, from `image` if that has the programs, or else a common one."""
        if self._tending is not None and await self._is_running(self._tending[0]):
            return
        self.retire()
        if not (lacking := await self._try_helper(image)):
            return
        for spare in _SPARE_IMAGES:
            is_there = await self._engine.image_config(spare) is not None
            if is_there and not await self._try_helper(spare):
                return
        raise ToolError(
            f"Container failed: copying the project needs {', '.join(lacking)}, which {image} "
            "lacks. Run any command in busybox first: it then does the copying for every image."
        )

    async def work[T](self, task: Callable[[Mirror], T]) -> T:
        """Run `task` in a thread. One that fails or is stopped leaves nothing that is trusted."""
        if self._tending is None:
            raise ToolError("Container failed: the project's volume is no longer open.")
        mirror = self._tending[1]
        try:
            return await self._engine.call(lambda: task(mirror))
        except asyncio.CancelledError, UnreachableError:
            await settle(*self.retire())
            raise

    def retire(self) -> list[asyncio.Task[None]]:
        if self._tending is None:
            return []
        (container, mirror), self._tending = self._tending, None
        mirror.helper.stop.set()
        return [self._engine.remove(container)]

    async def clear(self) -> None:
        def refuse() -> None:
            raise ToolError("A command is using that volume. Clear it when the command is over.")

        async with self.held(refuse):
            await settle(*self.retire())
            await self._engine.call(lambda: remove_volume(self._engine, self.name))
            self._record.unlink(missing_ok=True)

    async def _is_running(self, container: Container) -> bool:
        def inspect() -> bool:
            with contextlib.suppress(NotFound):
                state = self._engine.client.inspect_container(container.name)["State"]
                return bool(state["Status"] == "running")
            return False

        return await self._engine.ask(inspect)

    async def _try_helper(self, image: str) -> list[str]:
        """The programs that `image` lacks. With none, it is now the helper."""
        engine, host = self._engine, {"mounts": [self.mount], "network_mode": "none"}
        container = Container("helper", image, self._root)
        engine.create(container, [IDLE], host, use_config_proxy=False)
        helper = Helper(engine.client, container.name, self._folder)
        self._tending = container, Mirror(helper, self._record)
        lacking = ["a helper"]
        try:
            await container.wait_until_created()
            await engine.call(lambda: engine.client.start(container.name))
            lacking = await engine.call(helper.missing_programs)
        except ToolError as error:
            raise lacks_shell(image, error) or error from None
        finally:
            if lacking:
                self.retire()
        return lacking


def remove_volume(engine: DockerEngine, name: str) -> None:
    try:
        engine.client.remove_volume(name)
    except APIError as error:
        if error.status_code == 409:
            raise ToolError(
                "A container is using that volume, perhaps another Handrail's."
            ) from None
        if error.status_code != 404:
            raise
