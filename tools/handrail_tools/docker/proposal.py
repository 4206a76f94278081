"""What a command did to the volume, as a ChangeSet for the project. Everything blocks."""

import os
import stat
from dataclasses import dataclass

import msgspec

from handrail_tools import system
from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet, FileChange, FileState, is_folder, parent_of
from handrail_tools.changes.disk import Disk
from handrail_tools.changes.limits import require_keepable, require_space
from handrail_tools.changes.validation import validate_changes
from handrail_tools.docker.helper import Stamp, is_ordinary
from handrail_tools.docker.host import HostFiles
from handrail_tools.docker.mirror import Mirror, Survey
from handrail_tools.errors import ToolError
from handrail_tools.workspace.spelling import fold_name


@dataclass(frozen=True)
class Proposal:
    changes: ChangeSet
    spared: list[str]
    """Deleted folders that stay, for what they hold that the volume never had."""


def propose(mirror: Mirror, host: HostFiles, survey: Survey, blobs: BlobStore) -> Proposal:
    """Raises ToolError, with the reason, if what the command did must not land."""
    assert mirror.synced is not None
    before, after = mirror.synced.listing.stamps, survey.listing.stamps
    left: dict[str, Stamp | None] = {name: after[name] for name in survey.extra}
    for name in host.stamps if after is not before else ():
        if name in before and (name not in after or after[name].essence != before[name].essence):
            left[name] = after.get(name)
    for name in left:
        host.require_visible(name)
    goal = _goal(mirror, host, left, blobs)
    mirror.proposed = {name: (state, after[name]) for name, state in goal.items() if state}
    disk = Disk(host.workspace, blobs)
    changes, blocked = disk.changes_to(goal)
    if blocked:
        raise ToolError(f"It would replace {blocked[0]}, which holds files that it could not see.")
    spared = {name for name in goal if not goal[name] and is_folder(disk.state(name))}
    spared -= {change.path for change in changes.changes}
    detailed = tuple(_with_links(change, host, before, after) for change in changes.changes)
    unchanged = left.keys() - {change.path for change in detailed}
    # Such a name is still checked: the user may have renamed what the command deleted.
    removed = [name for name in unchanged if not goal.get(name) or name not in host.stamps]
    changes = validate_changes(ChangeSet(detailed), host, blobs, removed)
    return Proposal(changes, sorted(name for name in spared if parent_of(name) not in spared))


def _goal(
    mirror: Mirror, host: HostFiles, left: dict[str, Stamp | None], blobs: BlobStore
) -> dict[str, FileState | None]:
    there = {name: stamp for name, stamp in left.items() if stamp and is_ordinary(stamp)}
    if unfit := [name for name in there if not system.can_be_named(name)]:
        raise ToolError(f"This computer cannot have a file called {unfit[0]}.")
    if system.FOLDS_CASE and len({fold_name(name) for name in there}) < len(there):
        raise ToolError("This computer cannot have two files whose names differ only in case.")
    files = [name for name, stamp in there.items() if not stamp.is_folder]
    size = sum(there[name].size for name in files)
    size += sum(host.stamps[name].size for name in left if name in host.stamps)
    require_keepable(len(left), size)
    require_space(blobs, size)
    digests = mirror.helper.fetch(files, blobs.put_stream)
    goal: dict[str, FileState | None] = {name: None for name in left if name in host.stamps}
    for name, stamp in there.items():
        if stat.S_ISLNK(stamp.mode):
            goal[name] = FileState("link", digests[name])
            continue
        # A set-id bit was for the container's root, and not for the user.
        mode = stat.S_IMODE(stamp.mode) if stamp.is_folder else stamp.mode & 0o777
        old = host.stamps[name].mode if name in host.stamps else 0
        if stamp.mode == stat.S_IFMT(old) | system.mode_in_container(old):
            mode = old
        bits = system.permission_bits(mode, folder=stamp.is_folder)
        goal[name] = FileState("folder" if stamp.is_folder else "file", digests.get(name, ""), bits)
    return goal


def _with_links(
    change: FileChange, host: HostFiles, before: dict[str, Stamp], after: dict[str, Stamp]
) -> FileChange:
    """A file that was written to takes its hard links with it. One that was replaced does not."""
    name, old, new = change.path, change.before, change.after
    if not (old and old.kind == "file" and name in before):
        return change
    status = os.lstat(host.path(name))
    stays = new is not None and new.kind == "file"
    in_place = stays and after[name].inode == before[name].inode
    return msgspec.structs.replace(
        change,
        was_modified=status.st_mtime_ns,
        splits=stays and not in_place,
        other_names=status.st_nlink - 1 if in_place else 0,
    )
