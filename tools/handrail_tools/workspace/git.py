"""Asking git a question."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from handrail_tools import system

# A repository's own config may name programs: a file monitor, hooks, and the transport by which a
# missing object is fetched. A folder that only looks like a repository can come with any clone.
_RUNS_NOTHING = (
    *("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"),
    *("-c", "safe.bareRepository=explicit"),
)
_FETCHES_NOTHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}
_settings: dict[Path, tuple[object, list[Path], dict[str, str]]] = {}


def ask_git(
    folder: Path, *arguments: str, variables: Mapping[str, str] | None = None, stdin: str = ""
) -> str | None:
    """What it prints, or None if it fails or is not installed."""
    if (git := system.find_program("git", os.get_exec_path())) is None:
        return None
    try:
        done = subprocess.run(
            [str(git), *_RUNS_NOTHING, "--literal-pathspecs", *arguments],
            cwd=folder,
            env={**os.environ, **_FETCHES_NOTHING, **(variables or {})},
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=10,
            **system.NO_CONSOLE,
        )
    except OSError, subprocess.TimeoutExpired:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


def find_repository(directory: Path) -> tuple[Path, Path] | None:
    """Return the working tree that contains `directory`, and its git directory."""
    for top in (directory, *directory.parents):
        dot_git = top / ".git"
        if dot_git.is_dir():
            return top, dot_git
        if dot_git.is_file():
            return top, top / _read_first_line(dot_git).removeprefix("gitdir: ")
    return None


def get_common_directory(git_directory: Path) -> Path:
    """Return the directory with the refs and config, which a linked worktree shares."""
    path = Path(os.path.normpath(git_directory))
    return path.parent.parent if path.parent.name == "worktrees" else path


def read_head(directory: Path) -> str:
    """Return a value that changes when the branch is switched, or "" outside a repository."""
    if (repository := find_repository(directory)) is None:
        return ""
    head = _read_first_line(repository[1] / "HEAD")
    if head != "ref: refs/heads/.invalid":
        return head
    # That is the stub of a repository whose refs are in a reftable.
    branch = ask_git(directory, "symbolic-ref", "-q", "HEAD")
    return branch or ask_git(directory, "rev-parse", "HEAD") or ""


def read_head_commit(directory: Path) -> str:
    """Return the id of the commit at HEAD, or "". Git runs only if the ref is in no file."""
    if (repository := find_repository(directory)) is None:
        return ""
    git_directory = repository[1]
    value = _read_first_line(git_directory / "HEAD")
    if value.startswith("ref: refs/heads/"):
        value = _read_ref(get_common_directory(git_directory), value.removeprefix("ref: "))
    if not re.fullmatch(r"[0-9a-f]{40,64}", value):
        value = ask_git(directory, "rev-parse", "-q", "--verify", "HEAD") or ""
    return value.strip()


def find_working_tree(git_directory: Path) -> Path:
    """Return the working tree of a `.git`, or of a linked worktree's or submodule's directory."""
    if git_directory.name == ".git":
        return git_directory.parent
    if dot_git := _read_first_line(git_directory / "gitdir"):
        return Path(os.path.normpath(git_directory / dot_git)).parent
    settings = git_config(git_directory, "--file", "config", "--get-regexp", r"^core\.worktree$")
    return Path(os.path.normpath(git_directory / settings[-1][1])) if settings else git_directory


def _read_ref(common_directory: Path, ref: str) -> str:
    if os.path.lexists(common_directory / ref):
        return _read_first_line(common_directory / ref)
    with contextlib.suppress(OSError):
        if (path := common_directory / "packed-refs").is_file():
            lines, is_found, _ = path.read_bytes().partition(os.fsencode(f" {ref}\n"))
            return os.fsdecode(lines.rpartition(b"\n")[2]) if is_found else ""
    return ""


def _read_first_line(path: Path) -> str:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return os.fsdecode(file.readline(4096)).strip()
    return ""


def git_config(folder: Path, *arguments: str) -> list[tuple[str, str]]:
    entries = (ask_git(folder, "config", "-z", *arguments) or "").split("\0")
    return [entry.partition("\n")[::2] for entry in entries if entry]


def settings_in(top: Path) -> dict[str, str]:
    """A working tree's settings. Git is asked again only if a file that it reads has changed."""
    variables = {k: v for k, v in os.environ.items() if k.startswith(("GIT_", "HOME", "XDG_"))}
    xdg = Path(variables.get("XDG_CONFIG_HOME") or "~/.config", "git", "config")
    files = [top / ".git" / "config", Path("~/.gitconfig"), xdg, Path("/etc/gitconfig")]
    known = _settings.get(top)
    if known is None or known[0] != (variables, _contents([*files, *known[1]])):
        before = _contents(files)
        entries = (ask_git(top, "config", "-z", "--list", "--show-origin") or "").split("\0")
        origins = {
            top / each.removeprefix("file:") for each in entries[:-1:2] if each[:5] == "file:"
        }
        values = dict(each.partition("\n")[::2] for each in entries[1::2])
        # These bring in files, or settings, that cannot be listed.
        is_open = any(key.startswith(("include", "extensions.")) for key in values)
        if (
            is_open
            or before[0] is None
            or any(name.startswith("GIT_CONFIG_G") for name in variables)
        ):
            return values
        others = sorted(origins)
        known = _settings[top] = (variables, before + _contents(others)), others, values
    return known[2]


def _contents(files: Iterable[Path]) -> list[bytes | None]:
    contents: list[bytes | None] = []
    for file in files:
        try:
            contents.append(Path(os.path.expanduser(file)).read_bytes())
        except OSError:
            contents.append(None)
    return contents
