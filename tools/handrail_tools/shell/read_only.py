"""The short list of commands that plainly only read the project, for where there is no sandbox."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from handrail_tools import system
from handrail_tools.shell.environment import command_environment
from handrail_tools.shell.parse import ShellLine
from handrail_tools.workspace.git import ask_git, find_repository, git_config
from handrail_tools.workspace.paths import Workspace, is_secret
from handrail_tools.workspace.status import changed_paths

# Each program, with every option that it may be given.
_GIT_VIEW = (
    r"--|-\d+|-[npsw]|-U\d+|--(oneline|graph|all|decorate|stat|shortstat|numstat|name-only"
    r"|name-status|cached|staged|no-color|patch|follow|reverse|(max-count|since|author|grep)=[^/]*)"
)
_OPTIONS = {
    "pwd": "",
    "echo": r"-n",
    "ls": r"-[1aAdFhlRrSt]+",
    "cat": r"-n",
    "head": r"-[nc]?\d*",
    "tail": r"-[nc]?\d*",
    "wc": r"-[clmw]+",
    "grep": r"-[EFHcilnoqvw]+|-[ABC]\d*",
    "find": r"-(i?name|i?path|type|maxdepth|mindepth|not|o|print)",
    "git status": r"--|-[sb]+|--(short|branch|porcelain)",
    "git branch": r"-[arv]+|--show-current",
    "git ls-files": r"--",
    **dict.fromkeys(["git log", "git diff", "git show"], _GIT_VIEW),
}
# Any other key in a repository's config might name a program for git to run.
_PLAIN_CONFIG = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf"
    r"|precomposeunicode)|remote\..+\.(url|fetch|pushurl)|(branch|user|pull|push)\..+"
)


def only_reads(line: ShellLine, workspace: Workspace, cwd: Path) -> bool:
    """Reads the disk and may run git, so call it in a thread."""
    return line.plain and all(_only_reads(words, workspace, cwd) for words in line.commands)


def _only_reads(written: Sequence[str], workspace: Workspace, cwd: Path) -> bool:
    # What the shell would expand could be any path or option.
    unquoted = re.sub(r"""'[^']*'|"[^"$`\\]*\"""", "", " ".join(written))
    if re.search(r"""[$`*?[{\\"]|(^|[\s=:])~""", unquoted):
        return False
    words = shlex.split(" ".join(written))
    program = " ".join(words[: 2 if words[0] == "git" else 1])
    arguments = words[program.count(" ") + 1 :]
    if program not in _OPTIONS or not _is_system_program(words[0], workspace):
        return False
    for argument in arguments:
        if argument.startswith("-"):
            allowed = bool(re.fullmatch(_OPTIONS[program], argument))
        else:
            path = workspace.resolve(str(cwd / argument))
            names = argument, argument.rpartition(":")[2], workspace.name(path)
            allowed = workspace.contains(path) and not any(map(is_secret, names))
        if not allowed or (program == "git branch" and not argument.startswith("-")):
            return False
    if words[0] == "git" and not _runs_no_programs(cwd):
        return False
    return program != "git diff" or not _has_uncommitted_secret(cwd)


def _has_uncommitted_secret(cwd: Path) -> bool:
    repository = find_repository(cwd)
    statuses = changed_paths(repository[0]) if repository else {}
    return any(is_secret(name) for name, status in statuses.items() if status != "U")


def _is_system_program(name: str, workspace: Workspace) -> bool:
    folders = command_environment()["PATH"].split(os.pathsep)
    found = system.find_program(name, folders)
    return all(map(os.path.isabs, folders)) and not (found and workspace.contains(found))


def _runs_no_programs(cwd: Path) -> bool:
    top = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None)
    if top is None or not (top / ".git").is_dir():
        return False
    # Each of these leads git to a program, or to another repository.
    leads = "hooks/post-index-change", "commondir", "objects/info/alternates"
    has_submodule = "\x00160000 " in f"\0{ask_git(top, 'ls-files', '--stage', '-z')}"
    if has_submodule or any(os.path.lexists(top / ".git" / name) for name in leads):
        return False
    settings = git_config(cwd, "--local", "--list")
    return bool(settings) and all(_PLAIN_CONFIG.fullmatch(key) for key, _ in settings)
