"""Reading the upper layer of an overlay as a ChangeSet."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from handrail_tools import system
from handrail_tools.changes.blobs import BlobStore, have_same_bytes
from handrail_tools.changes.changeset import ChangeSet, FileChange, FileState, state_of
from handrail_tools.changes.git_state import is_git_index, is_same_index, split_git
from handrail_tools.changes.limits import DEPTH_LIMIT, require_keepable, require_space
from handrail_tools.changes.outputs import is_cache
from handrail_tools.changes.transaction.context import get_status
from handrail_tools.changes.validation import validate_changes
from handrail_tools.errors import HiddenSecretError, ToolError
from handrail_tools.sandbox.checkouts import mark_checkouts
from handrail_tools.sandbox.listings import ListingBaseline
from handrail_tools.sandbox.secrets import Withheld
from handrail_tools.workspace.git import ask_git
from handrail_tools.workspace.paths import is_secret


class LayerReader:
    def __init__(self, baseline: ListingBaseline, blobs: BlobStore, withheld: Withheld) -> None:
        self._workspace = baseline.workspace
        self._baseline = baseline
        self._blobs = blobs
        self._withheld = withheld
        # Each real path that may change: what is there, and what the command left in its place.
        self._found: list[tuple[str, os.stat_result | None, str | None, os.stat_result | None]] = []
        self.written_secrets: set[str] = set()
        """The digests of the secrets files that it wrote, unless it could read a withheld value."""
        self._time_changes: list[FileChange] = []
        self._size = self._allocated_size = 0
        self._written_through: set[int] = set()

    def read(self, uppers: Mapping[Path, Path]) -> ChangeSet:
        """Raises ToolError, with the reason, if what the command did must not land."""
        for real, upper in uppers.items():
            self._walk(str(upper), str(real), exists=True, opaque=False)
        require_space(self._blobs, self._allocated_size)
        changes = [*filter(None, (self._change(*found) for found in self._found))]
        for path, _, source, new in self._found:
            if source and new and is_git_index(path):
                changes = mark_checkouts(changes, self._workspace.root, path, source)
        vanished = [self._name(path) for path, old, _, new in self._found if not (old or new)]
        unchecked = ChangeSet((*changes, *self._time_changes))
        return validate_changes(unchecked, self._baseline, self._blobs, vanished)

    def _walk(self, upper: str, real: str, *, exists: bool, opaque: bool) -> None:
        """An opaque folder was made afresh, so nothing of the real one shows through it."""
        os.chmod(upper, 0o700)
        names = set(os.listdir(upper))
        opaque = opaque or system.is_opaque_layer_folder(upper)
        for name in sorted(names | (self._list_removed(real) if exists and opaque else set())):
            source, path = f"{upper}/{name}", f"{real}/{name}"
            old = get_status(path) if exists else None
            new = get_status(source) if name in names else None
            if new is not None and (stat.S_ISCHR(new.st_mode) or stat.S_ISSOCK(new.st_mode)):
                new = None  # The first marks a deletion. The second died with its process.
            was_folder = old is not None and stat.S_ISDIR(old.st_mode)
            stays_folder = new is not None and stat.S_ISDIR(new.st_mode)
            if (
                new is not None
                and is_cache(name)
                and not (old and ask_git(Path(real), "ls-files", name))
            ):
                continue
            if was_folder and not stays_folder:
                self._remove_contents(path)
            self._add(path, old, source, new)
            if stays_folder:
                self._walk(source, path, exists=was_folder, opaque=opaque)

    def _list_removed(self, directory: str) -> set[str]:
        """Return the entries of a removed directory, with any that the user removed meanwhile."""
        return self._baseline.get_names(directory).union(os.listdir(directory))

    def _remove_contents(self, folder: str) -> None:
        for name in sorted(self._list_removed(folder)):
            old = get_status(path := f"{folder}/{name}")
            self._add(path, old, None, None)
            if old is not None and stat.S_ISDIR(old.st_mode):
                self._remove_contents(path)

    def _add(
        self, path: str, old: os.stat_result | None, source: str | None, new: os.stat_result | None
    ) -> None:
        is_restored = False
        if source is not None and new is not None and stat.S_ISREG(new.st_mode):
            os.chmod(source, 0o600)
            if self._withheld.is_untouched_substitute(path, source):
                return
            self._withheld.require_staging_unchanged(path, source)
            is_restored = self._withheld.restore_credentials(path, source)
            if old is not None and self._has_same_content(path, old, source, new):
                return
        if path in self._withheld.substitutes and not is_restored:
            raise HiddenSecretError(
                f"It would replace {self._name(path)}, of which it could not see the secrets."
            )
        if old is not None:
            self._baseline.require_visible(self._name(path))
        if path.count("/") > DEPTH_LIMIT:
            raise ToolError(f"It changes folders over {DEPTH_LIMIT} deep. Use direct.")
        self._found.append((path, old, source, new))
        files = [status for status in (old, new) if status and stat.S_ISREG(status.st_mode)]
        self._size += sum(status.st_size for status in files)
        self._allocated_size += sum(map(system.get_allocated_size, files))
        require_keepable(len(self._found), self._size)

    def _has_same_content(
        self, path: str, old: os.stat_result, source: str, new: os.stat_result
    ) -> bool:
        """Opening a file for writing copies it to the upper layer. Such a file is not stored."""
        if (old.st_mode, old.st_size) != (new.st_mode, new.st_size):
            return False
        name = self._name(path)
        if name in self._baseline.hidden or not have_same_bytes(path, source):
            return False
        # Without its new time, output that came out the same would be built again for ever.
        is_touched = old.st_mtime_ns != new.st_mtime_ns and not split_git(name)[0]
        if is_touched and self._baseline.is_unchanged(name, old, is_removed=False):
            state = state_of(source)
            assert state is not None
            state = FileState("file", state.digest, stat.S_IMODE(new.st_mode))
            self._time_changes.append(
                FileChange(name, state, state, new.st_mtime_ns, old.st_mtime_ns)
            )
        return True

    def _change(
        self, path: str, old: os.stat_result | None, source: str | None, new: os.stat_result | None
    ) -> FileChange | None:
        before, after = state_of(path, self._blobs) if old else None, None
        if source is not None and new is not None:
            after = state_of(source, self._blobs)
            if after is not None and after.kind != "link":
                after = FileState(after.kind, after.digest, stat.S_IMODE(new.st_mode))
        name = self._name(path)
        times = new.st_mtime_ns if new else 0, old.st_mtime_ns if old else 0
        if before == after or is_same_index(self._workspace, self._blobs, name, after):
            return None
        splits = self._splits(old, source, new)
        # While git stores a withheld value, the command may have copied it in any form.
        if after is not None and is_secret(name) and not self._withheld.redacted_texts:
            self.written_secrets.add(after.digest)
        in_place = not splits and before and after and before.kind == after.kind == "file"
        return FileChange(
            name, before, after, *times, splits, old.st_nlink - 1 if old and in_place else 0
        )

    def _splits(
        self, old: os.stat_result | None, source: str | None, new: os.stat_result | None
    ) -> bool:
        """A file that was written to carries its old access time. A replacement seldom does."""
        if not (old and source and new and stat.S_ISREG(old.st_mode)):
            return False
        if old.st_nlink == 1:
            return not system.was_copied_up(source)
        is_first = old.st_ino not in self._written_through
        self._written_through.add(old.st_ino)
        return not is_first or new.st_atime_ns != old.st_atime_ns

    def _name(self, path: str) -> str:
        return path.removeprefix(f"{self._workspace.root}/")
