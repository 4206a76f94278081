"""The steps of a transaction. They are stored in the journal, by tag and position.

Whether a step has run is read from its slot, so `revert` works after a kill at any instruction,
including one in an earlier `revert`. A step reverts only what it wrote.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Callable

from msgspec import Struct, field

from handrail_tools import system
from handrail_tools.changes.blobs import digest_of_stream
from handrail_tools.changes.changeset import FileState
from handrail_tools.changes.git_state import split_git
from handrail_tools.changes.transaction import in_place
from handrail_tools.changes.transaction.context import (
    ConflictError,
    FileInUseError,
    StepContext,
    get_status,
    recreate_directory,
)
from handrail_tools.changes.transaction.staging import stage_entry
from handrail_tools.renaming import exchange_paths, rename_without_replacing


class Step(Struct, frozen=True, array_like=True):
    name: str = field(name="name")
    """The project path, as `Workspace.name` returns it."""
    slot: str = field(name="slot")
    """An absolute path in a staging directory, or empty if the step needs none."""

    def apply(self, context: StepContext) -> None:
        raise NotImplementedError

    def revert(self, context: StepContext) -> bool:
        """Return False if the step's effect stays, because another program has changed it."""
        raise NotImplementedError

    def has_run(self, context: StepContext) -> bool:
        return True

    def list_foreign_slots(self, context: StepContext) -> list[str]:
        """Return the slots that hold something of which the blob store has no copy."""
        return []


class SetMode(Step, frozen=True, tag="set_mode"):
    before: int = field(name="before")
    after: int = field(name="after")

    def apply(self, context: StepContext) -> None:
        # An earlier step may have set it through another hard link.
        if not _swap_mode(context.get_path(self.name), (self.before, self.after), self.after):
            raise ConflictError(self.name)

    def revert(self, context: StepContext) -> bool:
        _swap_mode(context.get_path(self.name), (self.after,), self.before)
        return True


class SetTime(Step, frozen=True, tag="set_time"):
    """Runs only after the commit."""

    before: int = field(name="before")
    """0 if it is unknown."""
    after: int = field(name="after")

    def apply(self, context: StepContext) -> None:
        path = context.get_path(self.name)
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and self.before in (0, status.st_mtime_ns):
            os.utime(path, ns=(self.after, self.after))


class Remove(Step, frozen=True, tag="remove"):
    before: FileState = field(name="before")

    def apply(self, context: StepContext) -> None:
        os.rename(context.get_path(self.name), self.slot)
        context.verify_slot(self.name, self.slot, self.before)

    def has_run(self, context: StepContext) -> bool:
        return os.path.lexists(self.slot)

    def revert(self, context: StepContext) -> bool:
        if not os.path.lexists(self.slot):
            return True
        path = context.get_path(self.name)
        if os.path.lexists(path) and not self.list_foreign_slots(context):
            # A file that was created in the meantime does not supersede the original, which its
            # author never saw. A copy would be a new ref in git, and clutter in build output.
            is_needed = self.before.digest and not (
                split_git(self.name)[0] or context.is_ignored_output(self.name)
            )
            if not is_needed or context.has_state(self.name, path, self.before):
                return False
        context.restore_slot(self.slot, self.name)
        return True

    def list_foreign_slots(self, context: StepContext) -> list[str]:
        is_foreign = os.path.lexists(self.slot) and not context.has_state(
            self.name, self.slot, self.before
        )
        return [self.slot] if is_foreign else []


class Create(Step, frozen=True, tag="create"):
    after: FileState = field(name="after")
    mtime: int = field(name="mtime")
    """Of the staged file. It distinguishes that file from one with the same content."""

    def apply(self, context: StepContext) -> None:
        rename_without_replacing(self.slot, context.get_path(self.name))

    def has_run(self, context: StepContext) -> bool:
        return not os.path.lexists(self.slot)

    def revert(self, context: StepContext) -> bool:
        path = context.get_path(self.name)
        if not os.path.lexists(self.slot):
            if not self.is_staged_version(context, path):
                return not os.path.lexists(path)
            with contextlib.suppress(FileNotFoundError):
                os.rename(path, self.slot)
        if self.list_foreign_slots(context):
            context.restore_slot(self.slot, self.name)
            return False
        return True

    def list_foreign_slots(self, context: StepContext) -> list[str]:
        is_foreign = os.path.lexists(self.slot) and not self.is_staged_version(context, self.slot)
        return [self.slot] if is_foreign else []

    def is_staged_version(self, context: StepContext, path: str) -> bool:
        return context.has_state(self.name, path, self.after, self.mtime)


class Replace(Step, frozen=True, tag="replace"):
    """An exchange of the path with its slot or, where that is unsupported, Remove and Create."""

    before: FileState = field(name="before")
    after: FileState = field(name="after")
    mtime: int = field(name="mtime")

    def apply(self, context: StepContext) -> None:
        if exchange_paths(self.slot, context.get_path(self.name)):
            context.verify_slot(self.name, self.slot, self.before)
        else:
            self._removal.apply(context)
            self._creation.apply(context)

    def has_run(self, context: StepContext) -> bool:
        is_staged = self._creation.is_staged_version(context, self.slot)
        return self._removal.has_run(context) or not is_staged

    def revert(self, context: StepContext) -> bool:
        path, creation = context.get_path(self.name), self._creation
        if os.path.lexists(self._removal.slot):
            return creation.revert(context) and self._removal.revert(context)
        if not os.path.lexists(self.slot) or creation.is_staged_version(context, self.slot):
            return True
        if creation.is_staged_version(context, path):
            self._exchange_if_present(path)
            if creation.is_staged_version(context, self.slot):
                return True
        # Another program has written to one of the two versions, and its version takes the path.
        if self.list_foreign_slots(context) and context.has_state(self.name, path, self.before):
            self._exchange_if_present(path)
        if self.list_foreign_slots(context):
            context.restore_slot(self.slot, self.name)
        return False

    def list_foreign_slots(self, context: StepContext) -> list[str]:
        slots = self._removal.list_foreign_slots(context)
        if not context.has_state(self.name, self.slot, self.before):
            slots += self._creation.list_foreign_slots(context)
        return slots

    @property
    def _removal(self) -> Remove:
        return Remove(self.name, f"{self.slot}.old", self.before)

    @property
    def _creation(self) -> Create:
        return Create(self.name, self.slot, self.after, self.mtime)

    def _exchange_if_present(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            exchange_paths(self.slot, path)


class Rename(Step, frozen=True, tag="rename"):
    source: str = field(name="source")
    inode: int = field(name="inode")

    def apply(self, context: StepContext) -> None:
        rename_without_replacing(context.get_path(self.source), context.get_path(self.name))

    def has_run(self, context: StepContext) -> bool:
        source = get_status(context.get_path(self.source))
        return source is None or self._is_at_target(context)

    def _is_at_target(self, context: StepContext) -> bool:
        status = get_status(context.get_path(self.name))
        return status is not None and status.st_ino == self.inode

    def revert(self, context: StepContext) -> bool:
        path, source = context.get_path(self.name), context.get_path(self.source)
        if not self._is_at_target(context):
            return os.path.lexists(source)
        with contextlib.suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            if recreate_directory(os.path.dirname(source)):
                rename_without_replacing(path, source)
                return True
        return False


class MoveOut(Step, frozen=True, tag="move_out"):
    """The first half of a rename whose source name is reused, as in a cycle or a change of case."""

    def apply(self, context: StepContext) -> None:
        os.rename(context.get_path(self.name), self.slot)

    def revert(self, context: StepContext) -> bool:
        if os.path.lexists(self.slot):
            context.restore_slot(self.slot, self.name)
        return os.path.lexists(context.get_path(self.name))

    def list_foreign_slots(self, context: StepContext) -> list[str]:
        return [self.slot] if os.path.lexists(self.slot) else []


class MoveIn(Step, frozen=True, tag="move_in"):
    source: str = field(name="source")
    inode: int = field(name="inode")

    def apply(self, context: StepContext) -> None:
        rename_without_replacing(self.slot, context.get_path(self.name))

    def revert(self, context: StepContext) -> bool:
        path = context.get_path(self.name)
        status = get_status(path)
        if status is not None and status.st_ino == self.inode and not os.path.lexists(self.slot):
            with contextlib.suppress(FileNotFoundError):
                os.rename(path, self.slot)
        return os.path.lexists(self.slot) or os.path.lexists(context.get_path(self.source))


class Overwrite(Step, frozen=True, tag="overwrite"):
    """Writes in place. Its slot is an empty file, whose suffix records how far it got."""

    before: FileState = field(name="before")
    after: FileState = field(name="after")
    is_append: bool = field(name="is_append")

    def apply(self, context: StepContext) -> None:
        path, source = context.get_path(self.name), context.blobs.path(self.after.digest)
        try:
            # O_APPEND cannot overwrite what another process writes, so it needs no exclusion.
            with (
                open(path, "a+b", opener=_open_existing)
                if self.is_append
                else context.writers.open_exclusively(path)
            ) as file:
                file.seek(0)
                digest = digest_of_stream(file)
                if digest == self.after.digest:
                    return  # An earlier step wrote it through another hard link.
                if digest != self.before.digest:
                    raise ConflictError(self.name)
                os.rename(self.slot, f"{self.slot}.writing")
                if self.is_append:
                    in_place.append_suffix(file, source, context.blobs.size(self.before.digest))
                else:
                    in_place.overwrite_content(file, source)
                os.rename(f"{self.slot}.writing", f"{self.slot}.written")
        except BlockingIOError:
            raise FileInUseError(self.name, path) from None

    def has_run(self, context: StepContext) -> bool:
        return not os.path.lexists(self.slot)

    def revert(self, context: StepContext) -> bool:
        writing, written = f"{self.slot}.writing", f"{self.slot}.written"
        if not (os.path.lexists(writing) or os.path.lexists(written)):
            return True

        def mark_writing() -> None:
            if os.path.lexists(written):
                os.rename(written, writing)

        if self.restore_content(context, mark_writing, is_partial=os.path.lexists(writing)):
            os.rename(writing, self.slot)
            return True
        has_original = context.blobs.contains(self.before.digest)
        if os.path.lexists(writing) and has_original and not self.is_append:
            # Another program has changed a half-written file, so the original goes beside it.
            self._save_original(context)
            os.rename(writing, written)
        return False

    def restore_content(
        self, context: StepContext, before_writing: Callable[[], None], *, is_partial: bool
    ) -> bool:
        """Write `before` back, unless the file has any byte that this step did not put there."""
        path = context.get_path(self.name)
        old, new = context.blobs.path(self.before.digest), context.blobs.path(self.after.digest)
        if not ((status := get_status(path)) and stat.S_ISREG(status.st_mode)):
            return False
        try:
            with context.writers.open_exclusively(path) as file:
                if is_partial:
                    is_unchanged = in_place.is_partly_overwritten(file, old, new)
                else:
                    is_unchanged = digest_of_stream(file) in (self.before.digest, self.after.digest)
                if not is_unchanged:
                    return False
                before_writing()
                in_place.overwrite_content(file, old)
        except BlockingIOError, FileNotFoundError, NotADirectoryError, PermissionError:
            return False
        return True

    def _save_original(self, context: StepContext) -> None:
        copy = f"{self.slot}.old"
        with contextlib.suppress(FileNotFoundError):
            os.unlink(copy)
        stage_entry(copy, self.before, 0, context.blobs)
        try:
            context.restore_slot(copy, self.name)
        except OSError as error:
            # The slot is in the data directory if the file's own directory is not writable.
            if error.errno not in (errno.EXDEV, errno.EACCES, errno.EPERM):
                raise


AnyStep = SetMode | SetTime | Remove | Create | Replace | Rename | MoveOut | MoveIn | Overwrite


def _swap_mode(path: str, expected: tuple[int, ...], mode: int) -> bool:
    """Set `mode` if the path has one of the `expected` modes."""
    status = get_status(path)
    if status is None or stat.S_ISLNK(status.st_mode):
        return False
    if system.permission_bits(status.st_mode, folder=stat.S_ISDIR(status.st_mode)) not in expected:
        return False
    os.chmod(path, mode)
    return True


def _open_existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)
