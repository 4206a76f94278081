"""Paths inside `.git`, and which of them belong together."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileChange, FileState
from handrail_tools.workspace.git import ask_git
from handrail_tools.workspace.paths import Workspace

_INNER = r"(?:modules/.+?/|worktrees/[^/]+/)*"
_OBJECT = re.compile(_INNER + r"(?:objects|lfs)(?:/|$)")
_REF = re.compile(_INNER + r"(?:HEAD|packed-refs|index|reftable/.+|refs/(?!remotes/).+)$")
_SUBMODULE = re.compile(
    r"modules/.+?/(?=(?:refs|reftable|logs|objects|worktrees|rebase-\w+)/"
    r"|(?:HEAD|index|packed-refs|shallow|MERGE_AUTOSTASH)$)"
)
REF_NOUNS = {"heads": "branch", "tags": "tag", "remotes": "remote branch"}


def split_git(name: str) -> tuple[str, str]:
    """The `.git` folder that holds a path, and the path inside it. Empty if there is none."""
    before, found, inner = f"/{name}/".partition("/.git/")
    return (f"{before}/.git"[1:], inner[:-1]) if found else ("", "")


def split_submodule(inner: str) -> tuple[str, str]:
    """Split a path inside `.git` into a submodule's prefix, which may be empty, and the rest."""
    prefix = match[0] if (match := _SUBMODULE.match(inner)) else ""
    return prefix, inner.removeprefix(prefix)


def is_object(inner: str) -> bool:
    return _OBJECT.match(inner) is not None


def is_ref_or_index(inner: str) -> bool:
    return _REF.match(inner) is not None and "logs/" not in inner.partition("refs/")[0]


def repositories_with_moved_refs(changes: Iterable[FileChange]) -> set[str]:
    """A submodule's repository lies inside its parent's."""
    found = set()
    for git_folder, inner in (split_git(change.path) for change in changes):
        if is_ref_or_index(inner):
            found.add(f"{git_folder}/{split_submodule(inner)[0]}".removesuffix("/"))
    return found


def ref_files(workspace: Workspace, git_folder: str) -> Iterator[str]:
    yield from (f"{git_folder}/{name}" for name in ("HEAD", "packed-refs", "reftable/tables.list"))
    yield from map(workspace.name, (workspace.root / git_folder).glob("worktrees/*/HEAD"))
    for folder, folders, files in os.walk(workspace.root / git_folder / "refs"):
        folders[:] = [name for name in folders if name != "remotes" and name[0] != "."]
        yield from (workspace.name(workspace.root / folder / name) for name in files)


def is_same_index(
    workspace: Workspace,
    blobs: BlobStore,
    name: str,
    state: FileState | None,
    other: FileState | None = None,
) -> bool:
    """Whether `name` is git's index, and it (or `other`) stages just what `state` does.

    Even `git status` rewrites the index, to refresh the file times in it.
    """
    path = workspace.root / name
    if not (state and is_git_index(name) and path.is_file()):
        return False
    current = blobs.path(other.digest) if other else str(path)
    return have_same_staging(path.parent, current, blobs.path(state.digest))


def is_git_index(name: str) -> bool:
    return name.endswith("/index") and bool(split_git(name)[0])


def have_same_staging(git_directory: Path, first_index: str, second_index: str) -> bool:
    if not (os.path.isfile(first_index) and os.path.isfile(second_index)):
        return False
    arguments = f"--git-dir={git_directory}", "ls-files", "--stage", "-v", "-z"
    first, second = (
        ask_git(git_directory, *arguments, variables={"GIT_INDEX_FILE": index})
        for index in (first_index, second_index)
    )
    return first is not None and first == second
