"""The project as it is now, and the ChangeSet from there to a goal."""

import os
from collections.abc import Mapping

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import (
    NEW_FOLDER,
    ChangeSet,
    FileChange,
    FileState,
    is_folder,
    parent_of,
    state_of,
)
from handrail_tools.workspace.paths import Workspace
from handrail_tools.workspace.spelling import StoredNames


class Disk:
    """Each path is read once, so make a new one to look again."""

    def __init__(self, workspace: Workspace, keep: BlobStore | None = None) -> None:
        self._root = str(workspace.root)
        self._keep = keep
        self._states: dict[str, FileState | None] = {"": NEW_FOLDER}
        self._stored_names = StoredNames()

    def state(self, name: str) -> FileState | None:
        """Nothing is ever found by way of a link, since that leads somewhere else.

        Where the file system ignores case or normalization, only the stored spelling is found.
        """
        if name not in self._states:
            reachable = is_folder(self.state(parent_of(name)))
            path = os.path.join(
                self._root, name + "/" if os.path.splitdrive(name)[0] == name else name
            )
            is_visible = reachable and not self._stored_names.is_alias(path)
            self._states[name] = self._read_state(path) if is_visible else None
        return self._states[name]

    def _read_state(self, path: str) -> FileState | None:
        return state_of(path, self._keep)

    def children(self, name: str) -> list[str]:
        return [f"{name}/{child}" for child in os.listdir(os.path.join(self._root, name))]

    def changes_to(self, goal: Mapping[str, FileState | None]) -> tuple[ChangeSet, list[str]]:
        """As much of `goal` as can be reached without touching any other path, and the rest.

        Missing folders are made, and a folder that still holds something stays.
        """
        wanted = dict(goal)
        blocked = []
        for name in sorted(goal, reverse=True):
            leaving = is_folder(self.state(name)) and not is_folder(wanted[name])
            if leaving and any(wanted.get(child, True) for child in self.children(name)):
                blocked += [name] if wanted[name] else []
                wanted[name] = self.state(name)
        for name in sorted(goal):
            missing, folder = [], parent_of(name)
            while wanted[name] and (state := wanted.get(folder, self.state(folder))) is None:
                missing.append(folder)
                folder = parent_of(folder)
            if wanted[name] and not is_folder(state):
                blocked.append(name)
                wanted[name] = None
            else:
                wanted |= {
                    name: self.state(name) if is_folder(self.state(name)) else NEW_FOLDER
                    for name in missing
                }
        changes = (FileChange(name, self.state(name), wanted[name]) for name in sorted(wanted))
        return ChangeSet(tuple(c for c in changes if c.before != c.after)), blocked


class TolerantDisk(Disk):
    """For recovery, which an unreadable file must not block. Its state equals no real one."""

    def _read_state(self, path: str) -> FileState | None:
        try:
            return super()._read_state(path)
        except PermissionError:
            return FileState("file", "unreadable")
