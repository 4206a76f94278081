"""Finding an engine and talking to it. Everything here blocks."""

import contextlib
import http.client
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from docker import APIClient, ContextAPI, errors
from docker.constants import DEFAULT_NPIPE, DEFAULT_UNIX_SOCKET, MINIMUM_DOCKER_API_VERSION
from docker.context.config import get_current_context_name
from docker.types import CancellableStream
from docker.utils import kwargs_from_env
from docker.utils.socket import NPIPE_ENDED

from handrail_tools import system
from handrail_tools.docker.transport import Adapter, Ssh, dial_unix
from handrail_tools.errors import ToolError
from handrail_tools.shell.environment import command_environment

Frames = Iterator[list[tuple[int, bytes]]]
"""Output as it comes, each piece with its channel."""
STDERR = 2
ANSWER_SECONDS = 10
_WORK_SECONDS = 600
_NEWEST_API = "1.45"
_FRAME = struct.Struct(">BxxxL")
_CHOOSE = "set engine under [docker] in settings.toml"
_BROKEN_CONNECTION: tuple[type[Exception], ...] = (
    *(requests.RequestException, urllib3.exceptions.HTTPError, http.client.HTTPException),
    *(ConnectionError, TimeoutError),
    *system.pipe_errors(),
)


class UnreachableError(ToolError):
    pass


@dataclass(frozen=True)
class Address:
    name: str
    """What `find_engine` takes to find it again."""
    url: str
    tls: Any = field(default=None, compare=False)

    @property
    def may_be_local(self) -> bool:
        parts = urlsplit(self.url)
        loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
        return parts.scheme in ("unix", "npipe") or (loopback and parts.scheme != "ssh")


def find_engine(setting: str) -> Address:
    """With no setting, the engine that the docker command would use."""
    variables = os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT")
    name = setting.strip() or variables or get_current_context_name()
    try:
        if ":" in name:
            return Address(name, name, kwargs_from_env().get("tls"))
        context = ContextAPI.get_context(name)
    except Exception as error:  # The SDK raises a bare one for a damaged context.
        raise UnreachableError(f"The Docker engine {name} cannot be used: {error}") from error
    # The SDK would take the default engine instead, and run things in the wrong place.
    if context is None:
        raise UnreachableError(
            f"There is no Docker context called {name}. See docker context ls, or {_CHOOSE} to an "
            "address such as ssh://user@host or unix:///run/docker.sock."
        )
    url = context.Host or (DEFAULT_NPIPE if os.name == "nt" else DEFAULT_UNIX_SOCKET)
    return Address(name, url.replace("http+unix", "unix"), context.TLSConfig)


class Client(APIClient):
    def __init__(self, address: Address) -> None:
        """Raises UnreachableError, saying what to do, unless the engine answers."""
        # The SDK looks on our own PATH for the programs that hold registry logins.
        os.environ["PATH"] = command_environment()["PATH"]
        self.address = address
        try:
            self._ssh = Ssh(address.url) if address.url.startswith("ssh://") else None
            adapter = Adapter(self._ssh.dial) if self._ssh else None
            if address.url.startswith("unix://"):
                adapter = Adapter(partial(dial_unix, address.url))
            url, tls = ("tcp://docker:1", None) if adapter else (address.url, address.tls)
            super().__init__(url, MINIMUM_DOCKER_API_VERSION, ANSWER_SECONDS, tls or False)
        except (errors.DockerException, ValueError) as error:
            message = f"{address.url} is not the address of a Docker engine: {error}"
            raise UnreachableError(message) from error
        self.trust_env = False
        if adapter is not None:
            self.mount("http://", adapter)
        try:
            self.title = self._greet()
        except ToolError:
            self.close()
            raise
        self.timeout = _WORK_SECONDS

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the SDK's failures into ones that say what to do."""
        try:
            yield
        except errors.APIError as error:
            raise ToolError(f"Container failed: {error.explanation or error}") from error
        except _BROKEN_CONNECTION as error:
            raise self.unreachable(error) from error
        except errors.DockerException as error:
            raise ToolError(f"Container failed: {error}") from error

    def unreachable(self, error: BaseException) -> UnreachableError:
        while cause := error.__cause__ or error.__context__:
            error = cause
        advice = f"Start Docker (or install it), or {_CHOOSE}."
        if isinstance(error, TimeoutError):
            reason = "it does not answer"
        elif self._ssh is not None and self._ssh.complaint:
            reason = self._ssh.complaint.rstrip(".")
            advice = "ssh must log in without asking anything, and find docker there."
        elif isinstance(error, PermissionError):
            reason, advice = "permission denied", "Join the docker group, or use rootless Docker."
        elif isinstance(error, FileNotFoundError | ConnectionRefusedError):
            reason = "it is not running"
        else:
            reason = getattr(error, "strerror", None) or str(error)[:200]
        return UnreachableError(
            f"Docker cannot be reached at {self.address.url}: {reason}. {advice}"
        )

    def _greet(self) -> str:
        try:
            with self.explaining():
                facts = self.version(api_version=False)
            newest = min(facts["ApiVersion"], _NEWEST_API, key=_numbers)
            self._version = max(newest, facts.get("MinAPIVersion") or newest, key=_numbers)
        except UnreachableError:
            raise
        except (ToolError, KeyError, TypeError, ValueError) as error:
            cause = str(error).removeprefix("Container failed: ")[:200]
            message = f"What answers at {self.address.url} is not a working Docker engine: {cause}"
            raise UnreachableError(message) from error
        if facts.get("Os") == "windows":
            raise UnreachableError("Docker is set to Windows containers. Switch it to Linux ones.")
        return f"Docker {facts.get('Version', '').partition('+')[0]}"

    def attach_both_ways(self, container: str) -> Any:
        """A stream of frames. `send` writes to the container, whose stdin ends if we hang up."""
        wanted = dict.fromkeys(["stdin", "stdout", "stderr", "stream"], 1)
        socket: Any = self.attach_socket(container, wanted)
        # A command may be silent for any time. Its caller has the clock.
        self._disable_socket_timeout(socket)  # type: ignore[attr-defined]
        return CancellableStream(_frames(socket._response), socket._response)

    def _read_from_socket(self, response: Any, *_: object, **__: object) -> Frames:
        """Workaround: the SDK reads past its own buffer, losing what came with the headers."""
        self._raise_for_status(response)  # type: ignore[attr-defined]
        return _frames(response)

    def _stream_helper(self, response: Any, decode: bool = False) -> Any:
        """Workaround: the SDK gives no way to interrupt a pull."""
        items = super()._stream_helper(response, decode)  # type: ignore[misc]
        return CancellableStream(items, response) if decode else items


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))


def send(stream: Any, data: bytes) -> None:
    raw = stream._response.raw._fp.fp.raw
    (getattr(raw, "_sock", None) or raw.sock).sendall(data)  # The second is a Windows pipe.


def release(stream: Any) -> None:
    """`close` only interrupts a stream. Its reader must then call this."""
    stream._response.close()


def _read(reader: Any) -> Any:
    try:
        return reader.read1(1 << 16)
    except system.pipe_errors() as error:
        if error.args[0] != NPIPE_ENDED:
            raise
        return b""


def _frames(response: Any) -> Frames:
    with response:
        reader, data = response.raw._fp.fp, b""
        while piece := _read(reader):
            data, frames, start = data + piece, [], 0
            while len(data) >= (body := start + _FRAME.size):
                channel, size = _FRAME.unpack_from(data, start)
                if len(data) < body + size:
                    break
                start = body + size
                frames.append((channel, data[body:start]))
            data = data[start:]
            yield frames
