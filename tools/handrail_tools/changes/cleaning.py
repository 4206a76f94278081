"""Keeping the store within its limits of age and size."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from handrail_tools import system
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.changes.format3_journal import JOURNAL_NAME
from handrail_tools.changes.outputs import is_rebuildable
from handrail_tools.changes.snapshots import SNAPSHOT_DECODER
from handrail_tools.changes.store import ChangeStore
from handrail_tools.changes.transaction.journal import JournalFile
from handrail_tools.errors import ToolError

DAY = 86_400
AGE_LIMIT = 30 * DAY
SIZE_LIMIT = 10 << 30
_SCRATCH_AGE_LIMIT = 7 * DAY
# What is newer than this may belong to something that is still being put together.
_GRACE = 3600


class Priority(IntEnum):
    """When the store is full, the highest value is evicted first."""

    ONLY_COPY = 0
    """Content that a change removed from a project."""
    ONLY_COPY_OF_OUTPUT = 1
    """The same, in a directory of build output or packages, if no stored change made it."""
    SECOND_COPY = 2
    """Content that the project had afterwards. It serves to merge, or to skip a copy."""
    REBUILDABLE = 3


@dataclass(frozen=True)
class _Claim:
    priority: Priority
    age: float
    digests: frozenset[str]
    snapshot: Path | None = None
    """A snapshot is retained with all of its contents, or deleted."""


def clean(store: ChangeStore) -> None:
    """Evict by `Priority`, then by age, until the store fits. It runs once an hour at most."""
    stamp = store.folder / "cleaned"
    with contextlib.suppress(Timeout, OSError), FileLock(stamp.with_suffix(".lock"), timeout=0):
        if stamp.exists() and _age(stamp) < _GRACE:
            return
        _sweep(store, AGE_LIMIT)
        for pattern, limit in (
            ("projects/*/scratch", _SCRATCH_AGE_LIMIT),
            ("projects/*/search", _SCRATCH_AGE_LIMIT),
            ("projects/*/rehearsal-*", DAY),
            ("projects/*/recoveries", AGE_LIMIT),
            ("git-*", DAY),
            ("output/*", AGE_LIMIT),
            ("attachments/*", AGE_LIMIT),
        ):
            for folder in store.folder.glob(pattern):
                if _age(folder) > limit:
                    system.remove_tree(folder)
        stamp.touch()


def clear(store: ChangeStore) -> None:
    """Drop every ChangeSet and snapshot but those of the last hour."""
    with FileLock(store.folder / "cleaned.lock"):
        _sweep(store, 0)


def _sweep(store: ChangeStore, age_limit: float) -> None:
    blobs = {_digest(path): path for path in store.blobs.folder.glob("*/*")}
    claims = [*_list_change_claims(store, age_limit), *_list_snapshot_claims(store, age_limit)]
    retained = _list_unfinished_digests(store)
    size = 0
    for claim in sorted(claims, key=lambda claim: (claim.priority, claim.age)):
        needed = {digest for digest in claim.digests if digest in blobs} - retained
        added = sum(system.get_allocated_size(blobs[digest].stat()) for digest in needed)
        if size + added <= SIZE_LIMIT or claim.age < _GRACE:
            retained |= needed
            size += added
        elif claim.snapshot is not None:
            claim.snapshot.unlink(missing_ok=True)
    for digest, path in blobs.items():
        with contextlib.suppress(FileNotFoundError):
            if digest not in retained and _age(path) > _GRACE:
                path.unlink()


def _list_change_claims(store: ChangeStore, age_limit: float) -> Iterator[_Claim]:
    """Yield one claim for each content. Expired ChangeSets are deleted."""
    unfinished = _list_unfinished_names(store)
    # For each digest, the age of the newest change that removed it or wrote it.
    removed_sources: dict[str, float] = {}
    removed_outputs: dict[str, float] = {}
    written_sources: dict[str, float] = {}
    written_outputs: dict[str, float] = {}
    for path in sorted(store.changesets.folder.glob("??/*"), key=_age):
        if (age := _age(path)) > max(age_limit, _GRACE) and _digest(path) not in unfinished:
            path.unlink()
            continue
        changes = _load_changes(store, _digest(path)).real
        still_present = {change.after.digest for change in changes if change.after}
        for change in changes:
            is_output = is_rebuildable(change.path)
            if change.before and change.before.digest and change.before.digest not in still_present:
                removed = removed_outputs if is_output else removed_sources
                removed.setdefault(change.before.digest, age)
            if change.after and change.after.digest:
                written = written_outputs if is_output else written_sources
                written.setdefault(change.after.digest, age)
    not_generated = {d: age for d, age in removed_outputs.items() if d not in written_outputs}
    for priority, ages in (
        (Priority.ONLY_COPY, removed_sources),
        (Priority.ONLY_COPY_OF_OUTPUT, not_generated),
        (Priority.SECOND_COPY, written_sources),
        (Priority.REBUILDABLE, written_outputs | removed_outputs),
    ):
        yield from (_Claim(priority, age, frozenset([digest])) for digest, age in ages.items())


def _list_snapshot_claims(store: ChangeStore, age_limit: float) -> Iterator[_Claim]:
    """Expired snapshots are deleted."""
    for path in store.folder.glob("projects/*/snapshot*"):
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            if (age := _age(path)) > max(age_limit, _GRACE):
                path.unlink()
                continue
            directories = SNAPSHOT_DECODER.decode(path.read_bytes()).values()
            digests = frozenset(s.digest for d in directories for _, s in d.files.values())
            # A held snapshot is all that is left of what a killed command deleted.
            is_held = path.name.startswith("snapshot-")
            yield _Claim(
                Priority.ONLY_COPY if is_held else Priority.SECOND_COPY, age, digests, path
            )


def _list_unfinished_names(store: ChangeStore) -> set[str]:
    names = set()
    for directory in store.folder.glob("projects/*"):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            names.add((directory / JOURNAL_NAME).read_bytes()[:64].decode())
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if journal := JournalFile(directory).read("open"):
                names.add(journal.changeset)
    return names


def _list_unfinished_digests(store: ChangeStore) -> set[str]:
    names = _list_unfinished_names(store)
    return {digest for name in names for digest in _load_changes(store, name).digests()}


def _load_changes(store: ChangeStore, name: str) -> ChangeSet:
    with contextlib.suppress(ToolError, ValueError, IsADirectoryError):
        return store.load(name)
    return ChangeSet(())


def _digest(path: Path) -> str:
    return path.parent.name + path.name


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime
