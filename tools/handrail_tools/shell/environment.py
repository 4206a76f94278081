"""The environment that commands run in."""

import os
import subprocess
import tempfile
import threading
from functools import cache

from handrail_tools import system

_LOGIN_TIMEOUT_SECONDS = 5
NOBODY_IS_WATCHING = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_SEQUENCE_EDITOR": "false",
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
FAIL_FAST_OFFLINE = dict.fromkeys(
    ["PIP_RETRIES", "npm_config_fetch_retries", "CARGO_NET_RETRY", "UV_HTTP_RETRIES"], "0"
)
OWN_KEYS: set[str] = set()
"""The variables from which Handrail has taken a key for a model."""
_asking = threading.Lock()


def command_environment() -> dict[str, str]:
    """Blocks while the login shell is asked for its PATH, which happens once."""
    environment = _without_keys()
    inherited = os.get_exec_path()
    with _asking:
        login = _login_path(system.login_shell(), os.path.expanduser("~"))
    # Started from a terminal, our PATH has everything and in the order that the user chose, as
    # with an active virtualenv. Started from the desktop, the profile's folders must come first.
    ours = [folder for folder in inherited if folder not in login]
    folders = inherited if set(login) <= set(inherited) else [*ours, *login]
    return {**environment, **NOBODY_IS_WATCHING, "PATH": os.pathsep.join(dict.fromkeys(folders))}


def _without_keys() -> dict[str, str]:
    names = (name for name in os.environ if not name.startswith("ANTHROPIC_"))
    return {name: os.environ[name] for name in names if name not in OWN_KEYS}


@cache
def _login_path(shell: str | None, home: str) -> tuple[str, ...]:
    if shell is None:
        return ()
    # A file, unlike a pipe, is not held open by whatever the profile leaves running.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                # Interactive, because most people set PATH in .bashrc or .zshrc.
                [shell, "-i", "-l", "-c", "echo; echo HANDRAIL_PATH; printenv PATH"],
                cwd=home,
                env=_without_keys(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                **system.NO_CONSOLE,
            )
        except OSError:
            return ()
        try:
            process.wait(_LOGIN_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            system.signal_group(process.pid, force=True)
            process.wait()
        output.seek(0)
        path = os.fsdecode(output.read()).partition("\nHANDRAIL_PATH\n")[2].partition("\n")[0]
    return tuple(filter(None, path.split(os.pathsep)))
