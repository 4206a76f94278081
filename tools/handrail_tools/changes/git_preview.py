"""A scratch repository with the refs that a ChangeSet would leave, so that git can be asked."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileState
from handrail_tools.errors import ToolError
from handrail_tools.workspace.git import ask_git

_REF_STORAGE = re.compile(
    r"(?:worktrees/[^/]+/)?(?:HEAD|commondir|gitdir|(?:refs|reftable)/.+"
    r"|MERGE_AUTOSTASH|rebase-\w+/autostash)"
    r"|packed-refs|shallow|logs/refs/stash",
    re.DOTALL,
)
_REF_DIRECTORIES = ("refs", "reftable", "worktrees", "logs/refs", "rebase-merge", "rebase-apply")


class UnreadableRepositoryError(ToolError):
    pass


@dataclass(frozen=True)
class GitDirectory:
    path: Path

    def query(self, *arguments: str, stdin: str = "") -> str | None:
        location = f"--git-dir={self.path}", f"--work-tree={self.path}"
        return ask_git(self.path, *location, "--no-replace-objects", *arguments, stdin=stdin)

    def list_lines(self, *arguments: str, stdin: str = "") -> list[str]:
        if (output := self.query(*arguments, stdin=stdin)) is None:
            raise UnreadableRepositoryError(f"git {arguments[0]} failed in {self.path}.")
        return output.split("\n")[:-1]

    def list_refs(self) -> dict[str, str]:
        lines = self.list_lines("for-each-ref", "--format=%(refname) %(objectname)")
        return dict(line.rpartition(" ")[::2] for line in lines)

    def list_stashes(self, refs: Container[str]) -> list[str]:
        """Return the entries of `git stash`, and the autostash of any merge or rebase."""
        stashes = []
        if "refs/stash" in refs:
            stashes += (self.query("rev-list", "--walk-reflogs", "refs/stash", "--") or "").split()
        for directory in (self.path, *self.path.glob("worktrees/*")):
            for path in (directory / "MERGE_AUTOSTASH", *directory.glob("rebase-*/autostash")):
                if path.is_file():
                    stashes += re.findall(r"^[0-9a-f]{40,64}$", path.read_text("latin-1"), re.M)
        if (self.path / "reftable").is_dir():
            stashes += (self.query("rev-parse", "-q", "--verify", "MERGE_AUTOSTASH") or "").split()
        return stashes

    def list_tips(self) -> list[str]:
        """Return the commits at every ref, and at the HEAD of every worktree."""
        return self.list_lines("rev-list", "--no-walk", "--all")


def is_ref_storage(inner: str) -> bool:
    return _REF_STORAGE.fullmatch(inner) is not None


@contextlib.contextmanager
def preview_repository(
    real: Path, states: Mapping[str, FileState | None], blobs: BlobStore
) -> Iterator[GitDirectory]:
    """`states` maps paths inside the git directory `real` to what they would be.

    The preview has every object of `real` as well as the new ones.
    """
    with tempfile.TemporaryDirectory(prefix="git-", dir=blobs.folder.parent) as name:
        preview = Path(name)
        sources = {inner: str(real / inner) for inner in ("config", *_list_ref_storage(real))}
        for inner, state in states.items():
            is_object = inner.startswith("objects/") and not inner.startswith("objects/info/")
            if state is not None and state.kind == "file":
                if is_object or is_ref_storage(inner):
                    sources[inner] = blobs.path(state.digest)
            elif is_ref_storage(inner):
                sources.pop(inner, None)
        for inner, source in sources.items():
            if os.path.isfile(source):
                _copy_file(source, preview / inner, may_link=inner.startswith("objects/"))
        (preview / "refs").mkdir(exist_ok=True)
        (preview / "objects/info").mkdir(parents=True, exist_ok=True)
        (preview / "objects/info/alternates").write_bytes(os.fsencode(real / "objects") + b"\n")
        yield GitDirectory(preview)


def _list_ref_storage(real: Path) -> Iterator[str]:
    yield from filter(is_ref_storage, os.listdir(real))
    for top in _REF_DIRECTORIES:
        for directory, _, names in os.walk(real / top):
            paths = (Path(directory, name).relative_to(real).as_posix() for name in names)
            yield from filter(is_ref_storage, paths)


def _copy_file(source: str, target: Path, *, may_link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if may_link:
        with contextlib.suppress(OSError):
            os.link(source, target)
            return
    shutil.copyfile(source, target)
