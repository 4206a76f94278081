"""One engine, and the containers that this process has on it."""

import asyncio
import contextlib
import secrets
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from docker.errors import APIError, DockerException, NotFound
from docker.types import CancellableStream, LogConfig

from handrail_tools.docker.client import ANSWER_SECONDS, Client, release
from handrail_tools.docker.owners import OURS, OWNER, PROJECT, ROLE, Claim, installation_id
from handrail_tools.errors import ToolError
from handrail_tools.system import pipe_errors
from handrail_tools.threads import in_thread

Purpose = Literal["rehearsal", "direct", "helper"]
_HAND_BACK_SECONDS = 60
_PATIENCE_SECONDS = 5


@dataclass(eq=False)
class Container:
    purpose: Purpose
    image: str
    project: Path
    command: str = ""
    name: str = field(default_factory=lambda: f"handrail-{secrets.token_hex(6)}")
    stopped: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    """Done once the user has stopped it."""
    created: asyncio.Task[object] = field(init=False)
    removed: asyncio.Task[None] | None = None

    async def wait_until_created(self) -> None:
        # Through a Stop, so that removal cannot come before there is anything to remove.
        await asyncio.shield(self.created)


class DockerEngine:
    def __init__(self, client: Client, folder: Path) -> None:
        self.client = client
        self.installation = installation_id(folder)
        self.containers: list[Container] = []
        self._folder = folder
        self._claim: Claim | None = None

    async def call[T](self, work: Callable[[], T]) -> T:
        def run() -> T:
            with self.client.explaining():
                return work()

        return await in_thread(run)

    async def ask[T](self, question: Callable[[], T], seconds: float = ANSWER_SECONDS) -> T:
        """A call that any working engine answers at once."""
        try:
            async with asyncio.timeout(seconds):
                return await self.call(question)
        except TimeoutError:
            raise self.client.unreachable(TimeoutError()) from None

    async def follow(
        self, begin: Callable[[], Any], consume: Callable[[Iterator[Any]], None]
    ) -> None:
        """Read a stream in a thread. Cancelling this hangs up on the engine."""
        streams: list[CancellableStream[Any]] = []
        over = threading.Event()

        def hang_up() -> None:
            over.set()
            for stream in streams:
                with contextlib.suppress(OSError, AttributeError, DockerException, *pipe_errors()):
                    stream.close()

        def read() -> None:
            streams.append(begin())
            try:
                if not over.is_set():
                    consume(streams[0])
            finally:
                hang_up()
                release(streams[0])

        try:
            await self.call(read)
        finally:
            hang_up()

    async def image_config(self, image: str) -> dict[str, Any] | None:
        """None if the engine does not have the image."""

        def inspect() -> dict[str, Any] | None:
            with contextlib.suppress(NotFound):
                facts = self.client.inspect_image(image)  # type: ignore[no-untyped-call]
                return facts.get("Config") or {}
            return None

        return await self.ask(inspect)

    def labels(self, project: Path) -> dict[str, str]:
        return {OURS: self.installation, PROJECT: str(project).encode(errors="replace").decode()}

    def create(
        self, container: Container, script: list[str], host: dict[str, Any], **config: Any
    ) -> Container:
        """Begin making a container that gives `script` to sh. The caller must `remove` it."""
        if self._claim is None:
            self._claim = Claim.make(self._folder, self.client.address.name)
        labels = self.labels(container.project) | {
            OWNER: self._claim.owner,
            ROLE: container.purpose,
        }

        def create() -> object:
            return self.client.create_container(
                container.image,
                script,
                entrypoint=["sh", "-c"],
                name=container.name,
                labels=labels,
                user="0:0",
                working_dir="/workspace",
                stop_signal="SIGTERM",
                healthcheck={"test": ["NONE"]},
                host_config=self.client.create_host_config(
                    log_config=LogConfig(type="none"), **host
                ),
                **config,
            )

        container.created = asyncio.create_task(self.call(create))
        for left in self.containers:
            if left.removed is not None and left.removed.done():
                left.removed = asyncio.create_task(self._remove(left))
        self.containers.append(container)
        return container

    def remove(self, container: Container) -> asyncio.Task[None]:
        """If the engine is away, this is tried again with the next container, and on closing."""
        container.removed = container.removed or asyncio.create_task(self._remove(container))
        return container.removed

    async def close(self) -> None:
        for container in self.containers:
            if container.removed is not None and container.removed.done():
                container.removed = None
        await settle(*map(self.remove, self.containers))
        if self._claim is not None:
            self._claim.release(settled=not self.containers)
        self.client.close()

    async def _remove(self, container: Container) -> None:
        await asyncio.gather(container.created, return_exceptions=True)
        with contextlib.suppress(ToolError):
            await self.call(lambda: _remove(self.client, container.name, container.purpose))
            self.containers.remove(container)


async def settle(*tasks: asyncio.Task[None]) -> None:
    """Wait for clearing up, but not so long that a stuck engine holds up Stop or quitting."""
    if tasks:
        await asyncio.wait(tasks, timeout=_PATIENCE_SECONDS)


def remove_abandoned(client: Client, owner: str) -> None:
    with client.explaining():
        for found in client.containers(all=True, filters={"label": f"{OWNER}={owner}"}):
            _remove(client, found["Id"], found["Labels"].get(ROLE))


def _remove(client: Client, name: str, purpose: str) -> None:
    try:
        if purpose == "direct":
            # This only waits, while it gives the files that it made to the user.
            client.stop(name, timeout=_HAND_BACK_SECONDS)
        client.remove_container(name, v=True, force=True)
    except APIError as error:
        if error.status_code != 404 and "already in progress" not in str(error.explanation):
            raise
