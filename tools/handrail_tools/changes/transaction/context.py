"""The checks and restore operations that every step of a transaction shares."""

import contextlib
import itertools
import os
import stat
from pathlib import Path

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileState, state_of
from handrail_tools.changes.git_state import have_same_staging, is_git_index
from handrail_tools.changes.outputs import is_rebuildable
from handrail_tools.errors import ToolError
from handrail_tools.open_files import WriterDetector, find_holder
from handrail_tools.renaming import rename_without_replacing
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.paths import Workspace, is_secret

_SECRET_CONFLICTS = ".handrail-conflicts"


class ConflictError(ToolError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} changed after this was proposed.")


class FileInUseError(ToolError):
    def __init__(self, name: str, path: str) -> None:
        holder = find_holder({path})
        super().__init__(
            f"{name} is open in {holder[1] if holder else 'another program'}, which could lose "
            "what it writes. Until it is closed, it can only be renamed or appended to."
        )


class StepContext:
    def __init__(self, workspace: Workspace, blobs: BlobStore) -> None:
        self.blobs = blobs
        self.writers = WriterDetector()
        self.conflict_copies: dict[str, str] = {}
        """For each file that could not return to its own name, the name that it has now."""
        self._ignore_rules = IgnoreRules()
        self._root = str(workspace.root)
        self._verified: dict[str, tuple[FileState, tuple[int, ...]]] = {}

    def get_path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._root, name))

    def is_ignored_output(self, name: str) -> bool:
        path = Path(self.get_path(name))
        return is_rebuildable(name) and self._ignore_rules.ignores(path, is_folder=False)

    def is_open_for_writing(self, path: str) -> bool:
        status = get_status(path)
        is_file = status is not None and stat.S_ISREG(status.st_mode)
        return is_file and self.writers.is_open_for_writing(path)

    def has_state(
        self, name: str, path: str, expected: FileState, mtime: int | None = None
    ) -> bool:
        """Return whether `path`, a version of `name`, has nothing to lose but `expected`."""
        if self._has_exact_state(path, expected, mtime):
            return True
        # Even `git status` rewrites the index, to refresh the file times in it.
        git_directory = Path(self.get_path(name)).parent
        return is_git_index(name) and have_same_staging(
            git_directory, path, self.blobs.path(expected.digest)
        )

    def _has_exact_state(self, path: str, expected: FileState, mtime: int | None) -> bool:
        """A directory must be empty. A file must have no writer, and `mtime` if that is given."""
        try:
            if expected.kind == "folder":
                return stat.S_ISDIR(os.lstat(path).st_mode) and not os.listdir(path)
            if self.is_open_for_writing(path):
                return False
            status = os.lstat(path)
        except FileNotFoundError, NotADirectoryError:
            return False
        if mtime not in (None, status.st_mtime_ns):
            return False
        if self._verified.get(path) == (expected, _get_signature(status)):
            return True
        try:
            return state_of(path) == expected
        except FileNotFoundError:
            return False
        except PermissionError:
            return mtime is not None  # Handrail staged it with a mode that forbids reading.

    def verify_slot(self, name: str, slot: str, expected: FileState) -> None:
        """Raise unless what was just moved from `name` to `slot` is `expected`."""
        status = os.lstat(slot)
        if not self.has_state(name, slot, expected):
            raise (
                FileInUseError(name, slot)
                if self.is_open_for_writing(slot)
                else ConflictError(name)
            )
        self._verified[slot] = expected, _get_signature(status)

    def restore_slot(self, slot: str, name: str) -> None:
        """Move `slot` into the project: to `name`, or beside it if `name` is occupied."""
        directory, base_name = os.path.split(self.get_path(name))
        stem, suffix = os.path.splitext(base_name)
        copy_names = (
            f"{stem[:50]}.conflict-{number}{suffix[:10]}" for number in itertools.count(1)
        )
        if not recreate_directory(directory):
            directory = os.path.dirname(os.path.dirname(slot))
        elif is_secret(name) and os.path.lexists(self.get_path(name)):
            # Under another name, no ignore rule would keep it out of a commit.
            os.makedirs(directory := os.path.join(directory, _SECRET_CONFLICTS), exist_ok=True)
            Path(directory, ".gitignore").write_bytes(b"*\n")
        for candidate in itertools.chain([base_name], copy_names):
            target = os.path.join(directory, candidate)
            try:
                rename_without_replacing(slot, target)
            except FileExistsError:
                continue
            if target != self.get_path(name):
                self.conflict_copies[name] = target.removeprefix(os.path.join(self._root, ""))
            return


def recreate_directory(directory: str) -> bool:
    """Return False if a file or a symbolic link is where `directory` or an ancestor was."""
    if os.path.realpath(directory) != directory:
        return False
    with contextlib.suppress(FileExistsError, NotADirectoryError):
        os.makedirs(directory, exist_ok=True)
    return os.path.isdir(directory)


def _get_signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def get_status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
