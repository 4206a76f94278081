"""Which secrets files have content that is not committed, on disk or in git's index."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from handrail_tools.changes.blobs import digest_of, digest_of_file
from handrail_tools.workspace.git import find_repository, get_common_directory, read_head_commit
from handrail_tools.workspace.git_blobs import (
    compute_blob_ids,
    list_committed_blobs,
    list_staged_changes,
    list_stashed_blobs,
    read_git_blobs,
)
from handrail_tools.workspace.paths import is_secret

_MIN_LINE_LENGTH = 4
_MIN_VALUE_LENGTH = 8
_ASSIGNMENT = re.compile(r"""^([^=:]*)[=:]\s*["']?(.*?)["']?$""")
_SECRET_KEY = re.compile(r"(?i)pass|pw|secret|token|key|auth|credential")
_TOKEN = re.compile(r"(?=\S*\d)\S{12,}|\S{20,}")


@dataclass(frozen=True)
class StagedSecret:
    top: Path
    index_path: str
    name: str
    """Its path from `top`."""
    blob_id: str


@dataclass
class UncommittedSecrets:
    files: dict[Path, bytes | None] = field(default_factory=dict)
    """Each with its content in HEAD, if it is there."""
    staged: list[StagedSecret] = field(default_factory=list)
    texts: dict[str, set[str]] = field(default_factory=dict)
    """By digest, the uncommitted lines and values of each staged or stashed secrets file.

    Git can print them without reading the working file.
    """


class SecretClassifier:
    """Caches git's answers until the files, the index, HEAD or the stash change."""

    def __init__(self) -> None:
        self._cache: dict[Path, tuple[object, UncommittedSecrets]] = {}

    def classify(
        self, roots: Iterable[Path], files: Iterable[Path], known_digests: Container[str]
    ) -> UncommittedSecrets:
        """Check `files`, and the indexes of their repositories and of those at `roots`.

        A tracked file is no secret if the model already knows the content with its digest.
        """
        by_repository: dict[tuple[Path, Path] | None, list[Path]] = defaultdict(list)
        by_repository.update((find_repository(root), []) for root in roots)
        for file in files:
            by_repository[find_repository(file.parent)].append(file)
        result = UncommittedSecrets(dict.fromkeys(by_repository.pop(None, ())))
        for repository, paths in by_repository.items():
            assert repository is not None
            found = self._classify_cached(*repository, paths)
            staged = {secret.top / secret.name: secret for secret in found.staged}
            for path, committed in found.files.items():
                if (committed is not None or path in staged) and _is_known(path, known_digests):
                    staged.pop(path, None)
                else:
                    result.files[path] = committed
            result.staged += staged.values()
            result.texts |= {d: texts for d, texts in found.texts.items() if d not in known_digests}
        return result

    def _classify_cached(
        self, top: Path, git_directory: Path, paths: list[Path]
    ) -> UncommittedSecrets:
        index_path = os.path.normpath(git_directory / "index")
        common = get_common_directory(git_directory)
        watched = [Path(index_path), common / "logs/refs/stash", common / "reftable", *paths]
        key = paths, read_head_commit(top), list(map(_get_signature, watched))
        if top not in self._cache or self._cache[top][0] != key:
            self._cache[top] = key, _classify_repository(top, index_path, paths)
        return self._cache[top][1]


def _classify_repository(top: Path, index_path: str, paths: list[Path]) -> UncommittedSecrets:
    names = {path.relative_to(top).as_posix(): path for path in paths}
    staged_ids = {name: i for name, i in list_staged_changes(top).items() if is_secret(name)}
    stored = [*staged_ids.items(), *(s for s in list_stashed_blobs(top) if is_secret(s[0]))]
    if not (names or stored):
        return UncommittedSecrets()
    committed_ids = list_committed_blobs(top, {*names, *dict(stored)})
    changed = [n for n, path in names.items() if not _has_blob_id(path, committed_ids.get(n))]
    needed = {committed_ids[name] for name in (*changed, *dict(stored)) if name in committed_ids}
    contents = read_git_blobs(top, needed.union(blob_id for _, blob_id in stored))
    committed = {name: contents[i] for name, i in committed_ids.items() if i in contents}
    return UncommittedSecrets(
        files={names[name]: committed.get(name) for name in changed},
        staged=[StagedSecret(top, index_path, *entry) for entry in staged_ids.items()],
        texts={
            digest_of(contents[blob_id]): _list_texts(contents[blob_id])
            - _list_texts(committed.get(name, b""))
            for name, blob_id in stored
            if blob_id in contents
        },
    )


def _is_known(path: Path, known_digests: Container[str]) -> bool:
    with contextlib.suppress(OSError):
        return digest_of_file(path) in known_digests
    return False


def _has_blob_id(path: Path, blob_id: str | None) -> bool:
    with contextlib.suppress(OSError):
        if blob_id is not None:
            # A link's target is judged under its own name.
            return path.is_symlink() or blob_id in compute_blob_ids(str(path), len(blob_id))
    return False


def _list_texts(content: bytes) -> set[str]:
    lines = {line.strip() for line in content.decode(errors="replace").splitlines()}
    texts = {line for line in lines if len(line) >= _MIN_LINE_LENGTH}
    for key, value in (match.groups() for line in lines if (match := _ASSIGNMENT.match(line))):
        # Another value, such as "localhost", is redacted only as part of its line.
        if len(value) >= _MIN_VALUE_LENGTH and (_SECRET_KEY.search(key) or _TOKEN.fullmatch(value)):
            texts.add(value)
    return texts


def _get_signature(path: str | Path) -> tuple[int, int, int] | None:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None
