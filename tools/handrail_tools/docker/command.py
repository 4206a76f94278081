"""Running one command in a fresh container."""

import asyncio
import codecs
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from docker.types import Mount

import handrail_resources
from handrail_tools.docker.client import STDERR, Frames, UnreachableError, send
from handrail_tools.docker.engine import Container, DockerEngine
from handrail_tools.docker.settings import DockerSettings
from handrail_tools.errors import ToolError
from handrail_tools.shell.environment import FAIL_FAST_OFFLINE, NOBODY_IS_WATCHING
from handrail_tools.shell.process import Exit

# The real folder is the user's, so git would refuse root.
_TRUST_THE_FOLDER = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}


@dataclass(frozen=True)
class Request:
    command: str
    image: str
    workdir: str
    timeout: float
    network: bool


def create_for(
    engine: DockerEngine,
    container: Container,
    request: Request,
    settings: DockerSettings,
    image_config: dict[str, Any],
    mounts: list[Mount],
) -> Container:
    memory = settings.memory_mb and settings.memory_mb << 20
    host: dict[str, Any] = {
        "mounts": mounts,
        "init": False,
        "network_mode": "none"
        if not request.network
        else "host"
        if settings.host_network
        else None,
        "mem_limit": memory,
        "memswap_limit": memory,
        "nano_cpus": settings.cpus and int(settings.cpus * 1e9),
    }
    if container.purpose == "direct":
        # Otherwise SELinux, or an engine that remaps users, shuts it out of the real folder.
        host |= {"security_opt": ["label=disable"], "userns_mode": "host"}
    variables = NOBODY_IS_WATCHING | _TRUST_THE_FOLDER | {"DEBIAN_FRONTEND": "noninteractive"}
    has_home = any(entry.startswith("HOME=") for entry in image_config.get("Env") or ())
    user = "" if has_home else (image_config.get("User") or "").partition(":")[0]
    script = handrail_resources.read_text("docker/run.sh").replace("\r", "")
    return engine.create(
        container,
        [script, "handrail", container.purpose, request.workdir, user, request.command],
        host,
        stdin_open=True,
        environment=variables | ({} if request.network else FAIL_FAST_OFFLINE),
        # The proxies in the user's Docker configuration may hold passwords.
        use_config_proxy=request.network,
    )


async def run_in(
    engine: DockerEngine,
    container: Container,
    timeout: float,
    on_text: Callable[[str], None],
    preparing: asyncio.Task[Any] | None = None,
) -> Exit:
    """The container starts while `preparing` goes on, and holds back the command until then."""
    client, name, loop = engine.client, container.name, asyncio.get_running_loop()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decided, ended, wanted = threading.Event(), threading.Event(), True

    async def show(data: bytes) -> None:
        if wanted:
            on_text(decoder.decode(data))

    def relay(stream: Frames) -> None:
        client.start(name)
        decided.wait()
        if wanted:
            send(stream, b"\n")
        for frames in stream:
            # Waiting for each piece holds back a command that prints without end.
            data = b"".join(data for channel, data in frames if channel != STDERR)
            if any(channel == STDERR for channel, _ in frames):
                ended.set()
            asyncio.run_coroutine_threadsafe(show(data), loop).result()

    def outcome() -> Exit:
        code = client.wait(name)["StatusCode"]
        state = client.inspect_container(name)["State"]
        if not ended.is_set():
            cause = "it ran out of memory" if state.get("OOMKilled") else "it was cut off"
            raise ToolError(f"Container failed: {cause} before the command ended.")
        return Exit(code, out_of_memory=bool(state.get("OOMKilled")))

    async def see_through() -> Exit:
        try:
            await container.wait_until_created()
            await engine.follow(lambda: client.attach_both_ways(name), relay)
            return await engine.call(outcome)
        except UnreachableError as error:
            raise UnreachableError(f"The engine went away during the command. {error}") from error
        except ToolError as error:
            if "range of cpus" in str(error).lower():
                raise ToolError(f"{error}. The user must lower cpus in settings.toml.") from error
            raise lacks_shell(container.image, error) or error from None

    async def within_time() -> Exit:
        if preparing is not None:
            await preparing
        decided.set()
        await asyncio.wait([running], timeout=timeout)
        return running.result() if running.done() else Exit(None)

    running, timed = asyncio.create_task(see_through()), asyncio.create_task(within_time())
    try:
        await asyncio.wait([timed, container.stopped], return_when=asyncio.FIRST_COMPLETED)
        if container.stopped.done():
            raise ToolError("The user stopped this container.")
        return timed.result()
    finally:
        wanted = False
        decided.set()
        for task in (tasks := [running, timed, *filter(None, [preparing])]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def lacks_shell(image: str, error: ToolError) -> ToolError | None:
    if "executable file" in str(error) and "not found" in str(error):
        return ToolError(
            f"Container failed: {image} has no sh to run a command. Use another image."
        )
    return None
