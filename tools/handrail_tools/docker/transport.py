"""Connections to an engine, over a Unix socket or the user's own ssh program.

The SDK's open a connection for each URL. Of its two for ssh, one reads only part of ssh's
configuration, and the other has no timeouts and cannot be interrupted.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

from handrail_tools import system
from handrail_tools.errors import ToolError
from handrail_tools.shell.environment import command_environment

_PIECE = 1 << 16


class Adapter(HTTPAdapter):
    def __init__(self, dial: Callable[[], socket.socket]) -> None:
        super().__init__()

        class Connection(HTTPConnection):
            def _new_conn(self) -> socket.socket:
                return dial()

        self._pool = HTTPConnectionPool("docker", maxsize=4)
        self._pool.ConnectionCls = Connection

    def get_connection_with_tls_context(self, *_: Any, **__: Any) -> HTTPConnectionPool:
        return self._pool

    def close(self) -> None:
        self._pool.close()


def dial_unix(url: str) -> socket.socket:
    if sys.platform == "win32":
        raise OSError("Windows has no Unix sockets. Use an npipe:// address.")
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(url.removeprefix("unix://"))
    except OSError:
        connection.close()
        raise
    return connection


class Ssh:
    def __init__(self, url: str) -> None:
        self.complaint = ""
        """The last thing that ssh said."""
        self._command = _ssh_command(url)

    def dial(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        threading.Thread(target=self._relay, args=[theirs], daemon=True).start()
        return ours

    def _relay(self, end: socket.socket) -> None:
        """Copied by threads, because Windows cannot give a socket to a program as its stdin."""
        with end, tempfile.TemporaryFile() as said:
            with subprocess.Popen(
                self._command,
                env=command_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=said,
                bufsize=0,
                **system.NO_CONSOLE,
            ) as ssh:
                assert ssh.stdout is not None
                threading.Thread(target=_send, args=[end, ssh], daemon=True).start()
                with contextlib.suppress(OSError):
                    while data := ssh.stdout.read(_PIECE):
                        end.sendall(data)
            said.seek(0)
            self.complaint = said.read().decode(errors="replace").strip().rpartition("\n")[2]
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def _send(end: socket.socket, ssh: subprocess.Popen[bytes]) -> None:
    assert ssh.stdin is not None
    with contextlib.suppress(OSError, ValueError):
        while data := end.recv(_PIECE):
            while data:
                data = data[ssh.stdin.write(data) :]
    ssh.terminate()


def _ssh_command(url: str) -> list[str]:
    ssh = system.find_program("ssh", command_environment()["PATH"].split(os.pathsep))
    if ssh is None:
        raise ToolError(f"Reaching Docker at {url} needs the ssh program. Install OpenSSH.")
    parts = urlsplit(url)
    # The name is as written, since `hostname` would put an alias in lower case.
    host = parts.netloc.rpartition("@")[2].removesuffix(f":{parts.port}").strip("[]")
    command = [str(ssh), "-T", "-o", "BatchMode=yes"]
    command += ["-l", parts.username] if parts.username else []
    command += ["-p", str(parts.port)] if parts.port else []
    return [*command, "--", host, "docker system dial-stdio"]
