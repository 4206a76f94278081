"""`@path` in a message attaches a file or a folder's listing."""

import contextlib
import re
import secrets
from collections.abc import Iterator
from pathlib import Path

import msgspec

from handrail.agent.action import describe_action
from handrail.agent.policy import Policy
from handrail.agent.wording import DROPPED, MENTION
from handrail.errors import SetupError
from handrail.store.home import Home
from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError, explain
from handrail_tools.files.load import load
from handrail_tools.files.read import read_file, show_file
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.listing import list_folder
from handrail_tools.workspace.paths import Workspace

_MOST_FILES = 20
_LISTED = 200
_LINES = 2000
_REFUSED = "This was not attached, since reading it needs approval. read_file asks for that."


def attach_files(text: str, policy: Policy, workspace: Workspace, home: Home) -> list[ToolResult]:
    """Only what the model could read unasked, since a pasted text may name any file."""
    found, dropped = [], home.attachments_folder
    for gone in (Path(file) for file in DROPPED.findall(text)):
        if gone.is_relative_to(dropped) and not gone.exists():
            raise SetupError(
                f"The copy of {gone.name} has expired. Remove it, and attach it again."
            )
    for path in dict.fromkeys(_paths_in(text, workspace)):
        name = path.name if path.is_relative_to(dropped) else workspace.name(path)
        action = describe_action(read_file, {"path": str(path)}, workspace, home, [])
        if not path.is_relative_to(dropped) and policy.decide(action, "ask").verdict != "allow":
            found.append(ToolResult(_REFUSED, is_error=True, summary=f"@{name}"))
            continue
        try:
            found.append(msgspec.structs.replace(_read(path, name, workspace), summary=f"@{name}"))
        except (ToolError, OSError) as error:
            raise SetupError(f"{name} cannot be attached. {explain(error)}") from error
        if len(found) > _MOST_FILES:
            raise SetupError(f"A message can attach {_MOST_FILES} files. Name their folder.")
    return found


def keep_attachment(home: Home, name: str, data: bytes) -> Path:
    """A copy of what was dropped or pasted, which a draft can name."""
    file = home.attachments_folder / secrets.token_hex(4) / re.sub(r'["\n]', "_", name)
    file.parent.mkdir(parents=True)
    file.write_bytes(data)
    return file


def _paths_in(text: str, workspace: Workspace) -> Iterator[Path]:
    for quoted, bare in MENTION.findall(text):
        if re.match(r"[/\\]{2}", quoted or bare):
            continue  # On Windows, even looking at a network path reaches that host.
        with contextlib.suppress(ToolError, OSError, ValueError):
            names = filter(None, [quoted or bare, bare.rstrip(".,;:!?)")])
            if path := next(filter(Path.exists, map(workspace.resolve, names)), None):
                yield path


def _read(path: Path, name: str, workspace: Workspace) -> ToolResult:
    if path.is_dir():
        entries, more = list_folder(path, IgnoreRules(), _LISTED)
        lines = [each.path.name + "/" * each.is_folder for each in entries if not each.ignored]
        return ToolResult("\n".join(lines + [f"[and {counted(more, 'other')}]"] * bool(more)))
    result, coverage = show_file(name, load(workspace, path), 1, _LINES)
    text = result.text
    if coverage.unread_lines and not workspace.contains(path):
        text += f"\n[It is at {path}]"
    seen = {workspace.name(path): coverage.serialize()}
    return msgspec.structs.replace(result, text=text, seen=seen)
