"""Which files Handrail itself made, as opposed to the user."""

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from handrail_tools.changes.changeset import ChangeSet, FileChange, FileState, renames
from handrail_tools.changes.outputs import is_build_output
from handrail_tools.changes.store import ChangeStore
from handrail_tools.errors import ToolError

_KEY_SIZE = 8
_MAX_RECORD_SIZE = 8 << 20


class ConversationChanges:
    """The ChangeSets that one conversation applied, oldest first. They are loaded on first use."""

    def __init__(self, store: ChangeStore, names: Sequence[str]) -> None:
        self._store = store
        self._names = names

    def has_made(self, name: str, state: FileState) -> bool:
        """Return whether the conversation created the file, and wrote all of it."""
        return (name, state) in self._made

    def list_earlier_states(self, name: str, state: FileState) -> list[FileState | None]:
        """Return `state` and those before it, back to one that the conversation did not write."""
        states: list[FileState | None] = [state]
        for change in reversed(self._changes_by_path.get(name, ())):
            if change.after == states[-1] and change.after is not None:
                is_renamed = change.before is None and not self.has_made(name, change.after)
                if is_renamed:
                    break
                states.append(change.before)
        return states

    def list_known_states(self, name: str) -> list[FileState]:
        """Return each state that the file had before or after one of the conversation's changes."""
        changes = self._changes_by_path.get(name, ())
        return [state for change in changes for state in (change.before, change.after) if state]

    @cached_property
    def _changesets(self) -> list[ChangeSet]:
        changesets = []
        for name in self._names:
            with contextlib.suppress(ToolError):
                changesets.append(self._store.load(name))
        return changesets

    @cached_property
    def _changes_by_path(self) -> dict[str, list[FileChange]]:
        by_path = defaultdict(list)
        for changes in self._changesets:
            for change in changes.real:
                by_path[change.path].append(change)
        return by_path

    @cached_property
    def _made(self) -> set[tuple[str, FileState]]:
        made: set[tuple[str, FileState]] = set()
        for changes in self._changesets:
            made.update(list(_find_made(changes.real, lambda *file: file in made)))
        return made


class GeneratedOutputs:
    """The build output that Handrail's commands made in one project, in any conversation.

    The record has an 8-byte hash of the name and content of each of the latest million files.
    """

    def __init__(self, project_directory: Path) -> None:
        self._path = project_directory / "outputs"

    def contains(self, name: str, state: FileState) -> bool:
        return _compute_key(name, state) in self._keys

    def record(self, changes: ChangeSet) -> None:
        if not any(is_build_output(change.path) for change in changes.changes):
            return
        made = _find_made(changes.real, self.contains)
        keys = (_compute_key(n, state) for n, state in made if state.digest and is_build_output(n))
        # Without an entry, deleting the file only asks once more.
        with contextlib.suppress(OSError), self._path.open("a+b") as file:
            file.truncate(file.tell() - file.tell() % _KEY_SIZE)
            file.write(b"".join(keys))
            if file.tell() > 2 * _MAX_RECORD_SIZE:
                file.seek(-_MAX_RECORD_SIZE, os.SEEK_END)
                latest = file.read()
                file.truncate(0)
                file.write(latest)

    @cached_property
    def _keys(self) -> set[bytes]:
        try:
            data = self._path.read_bytes()
        except FileNotFoundError:
            return set()
        return {data[offset : offset + _KEY_SIZE] for offset in range(0, len(data), _KEY_SIZE)}


def _find_made(
    changes: Sequence[FileChange], was_made: Callable[[str, FileState], bool]
) -> Iterator[tuple[str, FileState]]:
    """Yield each new file, and each edit or rename of a file for which `was_made` holds."""
    sources = renames(changes)
    for change in changes:
        origin = sources.get(change.path, change)
        if change.after and (origin.before is None or was_made(origin.path, origin.before)):
            yield change.path, change.after


def _compute_key(name: str, state: FileState) -> bytes:
    data = os.fsencode(name) + state.digest.encode()
    return hashlib.blake2b(data, digest_size=_KEY_SIZE).digest()
