"""Comparing file contents with the blobs in a git repository, without running its filters."""

import hashlib
import io
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from handrail_tools.workspace.git import ask_git, read_head_commit

_MAX_PATH_ARGUMENTS = 100
_MAX_NORMALIZED_SIZE = 16 << 20
_SHA1_LENGTH = 40


class DiffEntry(NamedTuple):
    """The mode and id of an absent side are all zeros."""

    name: str
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str


def compute_blob_ids(path: str, id_length: int) -> set[str]:
    """Return the ids that git may give the file: as it is, with LF line ends, or in Git LFS."""
    algorithm = "sha1" if id_length == _SHA1_LENGTH else "sha256"

    def hash_blob(content: bytes) -> str:
        return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()

    size = os.path.getsize(path)
    with open(path, "rb") as file:
        oid = hashlib.file_digest(file, "sha256").hexdigest()
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n"
        ids = {hash_blob(pointer.encode())}
        file.seek(0)
        if size > _MAX_NORMALIZED_SIZE:
            header = b"blob %d\0" % size
            return {
                *ids,
                hashlib.file_digest(file, lambda: hashlib.new(algorithm, header)).hexdigest(),
            }
        content = file.read()
    return {*ids, *map(hash_blob, {content, content.replace(b"\r\n", b"\n")})}


def list_committed_blobs(top: Path, names: Collection[str]) -> dict[str, str]:
    """Map each of `names` that HEAD has to its blob id. Other names may be included."""
    output = ask_git(top, "ls-tree", "-r", "-z", "HEAD", "--", *limit_path_arguments(names))
    return _parse_entries(output, id_column=2)


def list_staged_blobs(
    top: Path, names: Collection[str] = (), variables: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Like `list_committed_blobs`, for the index. With no `names`, return all of it."""
    arguments = "ls-files", "--stage", "-z", "--", *limit_path_arguments(names)
    return _parse_entries(ask_git(top, *arguments, variables=variables), id_column=1)


def read_git_blobs(top: Path, blob_ids: Collection[str]) -> dict[str, bytes]:
    """Return the content of each of `blob_ids` that the repository has."""
    if not blob_ids:
        return {}
    stdin = "".join(f"{blob_id}\n" for blob_id in blob_ids)
    output = io.BytesIO(os.fsencode(ask_git(top, "cat-file", "--batch", stdin=stdin) or ""))
    contents = {}
    while header := output.readline().split():
        if header[-1] != b"missing":
            contents[header[0].decode()] = output.read(int(header[-1]) + 1)[:-1]
    return contents


def list_staged_changes(top: Path) -> dict[str, str]:
    """Map each regular file whose staged content is not the committed one to its blob id."""
    if not read_head_commit(top):
        return list_staged_blobs(top)
    options = "--cached", "--no-renames", "--ita-invisible-in-index", "-z"
    entries = parse_raw_diff(ask_git(top, "diff-index", *options, "HEAD") or "")
    return {entry.name: entry.new_id for entry in entries if entry.new_mode.startswith("100")}


def list_stashed_blobs(top: Path) -> list[tuple[str, str]]:
    """Return the name and blob id of each file in a stash, untracked ones included."""
    stashes = ask_git(top, "rev-list", "--walk-reflogs", "--parents", "refs/stash", "--") or ""
    pairs = []
    for stash, base, *parts in map(str.split, stashes.splitlines()):
        pairs += [f"{stash} {base}", *parts[1:]]
    options = "--stdin", "--root", "--no-commit-id", "-r", "-z"
    stdin = "".join(f"{pair}\n" for pair in pairs)
    output = ask_git(top, "diff-tree", *options, stdin=stdin) if pairs else ""
    return [(entry.name, entry.new_id) for entry in parse_raw_diff(output or "")]


def parse_raw_diff(output: str) -> list[DiffEntry]:
    """Parse the output of one of git's diff commands with `-z` and without renames."""
    fields = output.split("\0")[:-1]
    entries = zip(fields[::2], fields[1::2], strict=True)
    return [DiffEntry(name, *info.removeprefix(":").split()[:4]) for info, name in entries]


def find_existing_objects(top: Path, object_ids: Collection[str]) -> set[str]:
    if not object_ids:
        return set()
    stdin = "".join(f"{object_id}\n" for object_id in object_ids)
    lines = (ask_git(top, "cat-file", "--batch-check", stdin=stdin) or "").splitlines()
    return {line.split()[0] for line in lines if not line.endswith(" missing")}


def get_object_id_length(top: Path) -> int:
    object_format = ask_git(top, "rev-parse", "--show-object-format")
    return 64 if object_format == "sha256\n" else _SHA1_LENGTH


def limit_path_arguments(names: Collection[str]) -> Collection[str]:
    """Return no paths, which selects all, if there are too many for a command line."""
    return names if len(names) <= _MAX_PATH_ARGUMENTS else ()


def _parse_entries(output: str | None, id_column: int) -> dict[str, str]:
    entries = (entry.partition("\t") for entry in (output or "").split("\0") if entry)
    return {name: fields.split()[id_column] for fields, _, name in entries}
