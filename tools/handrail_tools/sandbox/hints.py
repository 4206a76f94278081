"""One line for the model when output shows that a command met a limit of the sandbox."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_NO_NETWORK = re.compile(
    r"(?i)network is unreachable|could not resolve|name resolution|EAI_AGAIN|ENOTFOUND|getaddrinfo"
    r"|name or service not known|dns error|failed to establish a new connection"
    r"|no matching distribution|failure resolving|bad address|temporary error \(try again"
)
_HINTS = {
    r"(?i)connection refused|ECONNREFUSED|failed to connect|cannot connect to|\.sock\b": (
        "The sandbox cannot reach servers or sockets on this machine. If it must, set direct."
    ),
    r"(?i)cross-device link|EXDEV": (
        "The sandbox cannot rename a folder in one step. Use plain mv, or set direct."
    ),
    r"not a git repository|unable to normalize alternate|alternates": (
        "The sandbox hides a git folder elsewhere that does not point back to the project. If that "
        "is the cause, set direct; the user can mend it with git worktree repair or core.worktree."
    ),
    r"hardlink different from source": "In the sandbox, git clone needs --no-hardlinks.",
    r"'\.\./[^']*' does not|\.\./\S*: No such file": (
        "The sandbox hides what lies beside the project. If that is the cause, set direct."
    ),
    r"Value too large for defined data type|EOVERFLOW": (
        "The sandbox cannot change a file that belongs to another user or group. Set direct."
    ),
    r"Read-only file system|EROFS": "The sandbox writes only to the project and /tmp. Set direct.",
    r"(?i)gpg failed|publickey|could not read username|authentication failed|no new privileges": (
        "The sandbox has none of the user's keys or logins. Set direct."
    ),
}
_NOT_FOUND = re.compile(r"No such file|not found|ENOENT|cannot access|can't open")
_INSTALLED = re.compile(
    r"Successfully installed|Installed \d+ package|added \d+ package|Installed package"
)


def hint_for_no_changes(output: str) -> str | None:
    if _INSTALLED.search(output):
        return "What is installed outside the project is thrown away. To keep it, set direct."
    return None


def hint_for_container(output: str, *, network: bool, direct: bool) -> str | None:
    if not network and _NO_NETWORK.search(output):
        return "The container has no network. If this needs it, set network."
    if not direct and "not a git repository" in output:
        return "The container's copy has no .git. Use bash for git, or set direct."
    return None


def hint_for(output: str, shown: Sequence[Path], *, network: bool) -> str | None:
    if not network and _NO_NETWORK.search(output):
        return "The sandbox has no network. If this needs it, set network."
    for pattern, hint in _HINTS.items():
        if re.search(pattern, output):
            return hint
    for line in filter(_NOT_FOUND.search, output.splitlines()[-50:]):
        for path in re.findall(r"(?<![\w.])/[^\s:'\"`,)]+", line[:1000]):
            inside = path.startswith(("/usr/", "/bin/")) or any(
                map(Path(path).is_relative_to, shown)
            )
            if not inside and os.path.exists(path):
                return f"The sandbox hides {path}. Use read_file, or set direct."
    return None


def how_to_get_a_sandbox(reason: str) -> str:
    """For the user, given why there is none."""
    fixes = {
        "turned off": "Remove sandbox.enabled from the settings.",
        "needs Linux": "Start Docker, and ask for commands to be run in a container.",
        "installed|or later": "Install the package bubblewrap, version 0.11 or later.",
        "home folder": "Open a folder further down, or move HANDRAIL_HOME out of this one.",
        "namespace|uid map|not permitted": (
            "Allow user namespaces: set the sysctl kernel.unprivileged_userns_clone to 1, or on "
            "Ubuntu enable AppArmor's profile bwrap-userns-restrict."
        ),
    }
    usual = "Keep the project and Handrail's data on a local disk, with nothing mounted inside."
    return next((fix for sign, fix in fixes.items() if re.search(sign, reason)), usual)
