"""What a call would do, in the terms that rules and modes speak of."""

import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handrail.store.home import Home
from handrail_tools.changes.changeset import (
    ChangeSet,
    parent_of,
)
from handrail_tools.changes.git_state import split_git
from handrail_tools.changes.losses import Losses
from handrail_tools.changes.outputs import Outputs
from handrail_tools.contract.tool import Effect, Role, Tool
from handrail_tools.docker.tools import in_container, require_image_name
from handrail_tools.web.hosts import host_in, parse_address
from handrail_tools.workspace.git_credentials import is_config_with_credentials
from handrail_tools.workspace.paths import Workspace, is_protected, is_secret
from handrail_tools.workspace.spelling import correct_spelling
lazy from handrail_tools.shell.parse import parse_shell
lazy from handrail_tools.shell.read_only import only_reads

if TYPE_CHECKING:  # A dataclass would resolve a lazy import at once.
    from handrail_tools.shell.parse import ShellLine


@dataclass(frozen=True)
class Action:
    tool: str
    declared: Effect
    root: str
    paths: tuple[str, ...] = ()
    """With links resolved."""
    written_paths: tuple[str, ...] = ()
    """As the call spells them."""
    command: str = ""
    shell: ShellLine | None = None
    grants: tuple[str, ...] = ()
    """What a rule must grant by name: pull, network, direct or background. The widest is last."""
    origin: str = ""
    """Set if the tool is not built in, as are its arguments."""
    arguments: str = ""
    host: str = ""
    is_new_host: bool = False
    image: str = ""
    """Set if the command runs in a container."""
    remote_engine: str = ""
    host_network: bool = False
    no_sandbox: str = ""
    """Why a command cannot be rehearsed, whatever its flags."""
    outside: bool = False
    reads_secret: bool = False
    protected: bool = False
    deletes: bool = False
    """It loses a file, a commit, a stash or an uncommitted change."""
    writes_through_links: bool = False
    changed: tuple[str, ...] | None = None
    """Once it has proposed a ChangeSet, the files in that, apart from routine build output."""
    touched: tuple[str, ...] = ()
    """Every path in it."""
    ignored_folders: tuple[str, ...] = ()
    """Set if these hold all that is changed outside `.git`."""

    @property
    def effect(self) -> Effect:
        risky = self.outside or self.reads_secret or self.protected or self.deletes
        return (
            Effect.DESTRUCTIVE
            if risky or self.writes_through_links or self.is_new_host
            else self.declared
        )

    @property
    def git_paths(self) -> set[str]:
        """The paths in `changed` that a command changes inside a `.git` directory."""
        return {name for name in self.changed or () if self.shell and split_git(name)[1]}

    @property
    def grant(self) -> str:
        """The widest of the flags that it sets."""
        return next((name for name in reversed(self.grants) if name != "pull"), "")

    @property
    def is_rehearsed(self) -> bool:
        return self.shell is not None and not self.no_sandbox and self.grant in ("", "network")

    def on_engine(self, remote: str, host_network: bool, pulls: bool) -> Action:
        placed = replace(self, remote_engine=remote, host_network=host_network)
        if not pulls:
            return placed
        return replace(placed, declared=Effect.DESTRUCTIVE, grants=("pull", *self.grants))

    def proposing(self, changes: ChangeSet, outputs: Outputs, losses: Losses) -> Action:
        """Reads the disk, so call it in a thread."""
        real = [c for c in changes.real if not (self.shell and outputs.is_routine(c.path))]
        parents = {parent_of(change.path) for change in real}
        changed = tuple(change.path for change in real if change.path not in parents)
        outside_git = (name for name in changed if self.shell and not split_git(name)[0])
        folders = {outputs.ignored_folder(parent_of(name)) for name in outside_git}
        # A worktree's git folder lies elsewhere, but is the project's all the same.
        beyond = (
            os.path.isabs(name) and not (self.shell and split_git(name)[0]) for name in changed
        )
        return replace(
            self,
            declared=Effect.WRITE,
            grants=tuple(name for name in self.grants if name != "pull"),
            changed=changed,
            touched=tuple(c.path for c in changes.changes if c.before != c.after or c.modified),
            writes_through_links=any(change.other_names for change in real),
            ignored_folders=() if "" in folders else tuple(sorted(folders)),
            outside=self.outside or any(beyond),
            protected=self.protected or any(is_protected(change.path) for change in real),
            deletes=losses.is_destructive,
        )


def describe_action(
    tool: Tool,
    arguments: Mapping[str, Any],
    workspace: Workspace,
    home: Home,
    readable: Sequence[Path],
    no_sandbox: str = "",
) -> Action:
    """`readable` holds skills and this conversation's long results, which may be read freely."""
    if command := "\n".join(tool.with_role(Role.SHELL_LINE, arguments)):
        return _describe_command(tool, arguments, command, workspace, no_sandbox)
    reads = tool.effect is Effect.READ_ONLY
    given = tool.with_role(Role.PATH, arguments)
    resolved = list(map(workspace.resolve, given))
    paths = tuple(map(workspace.name, resolved))
    spelled = (correct_spelling(workspace.root / path, workspace.root) for path in given)
    written = tuple(workspace.name(Path(os.path.normpath(path))) for path in spelled)
    # A virtualenv is often called .env.
    secret = any(map(is_secret, paths + written)) and not all(path.is_dir() for path in resolved)
    secret = secret or any(map(is_config_with_credentials, resolved))
    return Action(
        tool=tool.name,
        declared=tool.effect,
        root=workspace.root.as_posix(),
        paths=paths,
        written_paths=written,
        outside=not all(
            workspace.contains(path) or (reads and any(map(path.is_relative_to, readable)))
            for path in resolved
        ),
        reads_secret=reads and secret,
        protected=not reads
        and (any(map(is_protected, paths + written)) or any(map(home.holds, resolved))),
    )


def describe_visit(tool: str, url: str, known_hosts: Container[str]) -> Action:
    host, whole = host_in(url), f"url: {parse_address(url)}"
    return Action(
        tool, Effect.READ_ONLY, "", arguments=whole, host=host, is_new_host=host not in known_hosts
    )


def describe_container(tool: Tool, arguments: Mapping[str, Any], workspace: Workspace) -> Action:
    roles = Role.SHELL_LINE, Role.IMAGE, Role.FOLDER_TO_RUN_IN
    command, image, workdir = (tool.with_role(role, arguments)[0] for role in roles)
    require_image_name(image)
    grants, folder = _flags_set(tool, arguments), in_container(workspace, workdir)
    return Action(
        tool=tool.name,
        declared=tool.effect if grants else Effect.READ_ONLY,
        root=workspace.root.as_posix(),
        paths=("." if folder == "/workspace" else folder.removeprefix("/workspace/"),),
        command=command,
        shell=parse_shell(command),
        grants=grants,
        image=image,
    )


def _flags_set(tool: Tool, arguments: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(name for name in tool.named(Role.GRANT) if arguments[name])


def _describe_command(
    tool: Tool, arguments: Mapping[str, Any], command: str, workspace: Workspace, no_sandbox: str
) -> Action:
    cwd = workspace.resolve_cwd(next(iter(tool.with_role(Role.FOLDER_TO_RUN_IN, arguments)), "."))
    shell = parse_shell(command)
    # Outside a container, each flag takes in those before it.
    grants = _flags_set(tool, arguments)[-1:]
    inside = workspace.contains(cwd)
    harmless = not grants and (not no_sandbox or (inside and only_reads(shell, workspace, cwd)))
    return Action(
        tool=tool.name,
        declared=Effect.READ_ONLY if harmless else tool.effect,
        root=workspace.root.as_posix(),
        paths=(workspace.name(cwd),),
        command=command,
        shell=shell,
        grants=grants,
        no_sandbox=no_sandbox,
        outside=not inside and not harmless,
    )
