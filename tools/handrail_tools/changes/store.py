"""Where ChangeSets, their contents and each project's private files are kept."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet


@dataclass(frozen=True)
class ChangeStore:
    folder: Path

    @property
    def blobs(self) -> BlobStore:
        return BlobStore(self.folder / "blobs")

    @property
    def changesets(self) -> BlobStore:
        return BlobStore(self.folder / "changesets")

    def project_folder(self, root: Path) -> Path:
        folder = self.folder / "projects" / hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def save(self, changes: ChangeSet) -> str:
        # Unlike msgspec's, this JSON carries a file name that is not UTF-8 there and back.
        return self.changesets.put(json.dumps(msgspec.to_builtins(changes)).encode())

    def load(self, name: str) -> ChangeSet:
        return msgspec.convert(json.loads(self.changesets.get(name)), ChangeSet)


class AppliedList:
    """The names of the ChangeSets that were applied to one project, in order, one on each line."""

    def __init__(self, project_directory: Path) -> None:
        self._path = project_directory / "landed"

    def get_offset(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0

    def list_names(self, offset: int = 0) -> list[str]:
        if self.get_offset() <= offset:
            return []
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.read().decode().split()

    def append(self, name: str) -> None:
        with self._path.open("ab") as file:
            file.write(f"{name}\n".encode())

    def truncate(self, offset: int) -> None:
        if self.get_offset() > offset:
            os.truncate(self._path, offset)

    def remove_last(self, name: str) -> None:
        if self.list_names()[-1:] == [name]:
            self.truncate(self._path.read_bytes().rindex(name.encode()))
