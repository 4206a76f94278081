"""Copying a project's text into a few large files, which ripgrep reads far faster than the tree."""

import codecs
import os
import secrets
import shutil
import stat
import time
from collections.abc import Container, Iterator
from pathlib import Path

import msgspec

from handrail_tools import system
from handrail_tools.search.stamps import Folder, has_reliable_file_times, times_in
from handrail_tools.search.tree import TreeScanner
from handrail_tools.workspace.paths import is_secret

# With fewer, a search is too quick to be worth a copy.
FEWEST_FILES = 2000
# A file that is written through a memory map gets a new time only once the last write is on disk.
SETTLING_SECONDS = 60.0
SHARD_SIZE = 1 << 20
_LARGEST_FILE = 32 << 20
_MOST_BYTES = 2 << 30
_SAVING_SECONDS = 2
_DECODER = msgspec.msgpack.Decoder(dict[bytes, Folder])


def load(place: Path) -> dict[bytes, Folder]:
    """Each folder comes after its parent."""
    try:
        return _DECODER.decode((place / "folders").read_bytes())
    except OSError, msgspec.DecodeError:
        return {}


def update(root: Path, place: Path) -> None:
    """Copy each folder that has changed. What is done so far is kept, wherever it is cut off."""
    started, scanner, top = time.time(), TreeScanner(root), os.fsencode(root) + b"/"
    if not has_reliable_file_times(root) or scanner.includes_ignored:
        return
    tree = scanner.scan()
    if tree.count_files() < FEWEST_FILES:
        return
    folders: dict[bytes, Folder] = {}
    writer = _Writer(place)
    for path, directory in sorted(tree.directories.items()):
        name, names = os.fsencode(path), os.fsencode(directory.joined_files)
        try:
            times = times_in(top + name, names)
        except OSError:
            continue
        is_settled = max(times, default=0) < (started - SETTLING_SECONDS) * 1e9
        # With no stamp it is never skipped itself, but the folders in it may be.
        stamp = hash((directory.signature, times)) if is_settled and directory.signature else 0
        folders[name] = Folder(names, stamp, "")
        files = [path + file for file in directory.list_files()] if stamp else []
        writer.add(name, folders[name], (top + os.fsencode(f) for f in files if not is_secret(f)))
    writer.finish(folders)


class _Writer:
    def __init__(self, place: Path) -> None:
        self._place = place
        self._shards = place / "shards"
        self._shards.mkdir(parents=True, exist_ok=True)
        self.folders = load(place)
        self._present = {each.name: each.stat().st_size for each in os.scandir(self._shards)}
        self._room = min(
            _MOST_BYTES - sum(self._present.values()), shutil.disk_usage(place).free // 10
        )
        self._texts: list[bytes] = []
        self._size = 0
        self._shard = secrets.token_hex(6)
        self._unsaved: list[Path] = []
        self._saved_at = time.monotonic()

    def add(self, name: bytes, folder: Folder, files: Iterator[bytes]) -> None:
        """A file that changes from here on no longer fits the stamp, so its copy is never used."""
        old = self.folders.get(name)
        if old and old.shard in self._present and msgspec.structs.replace(old, shard="") == folder:
            return
        self.folders[name] = msgspec.structs.replace(folder, stamp=0)
        for file in files:
            if self._room <= 0 or (text := _searchable(file)) is None:
                return
            self._texts.append(text)
            self._size += len(text)
            self._room -= len(text)
            if self._size > 2 * _LARGEST_FILE:
                self._write()
        self.folders[name] = msgspec.structs.replace(folder, shard=self._shard)
        if (self._shards / self._shard).exists() or self._size > SHARD_SIZE:
            self._close_shard()
            if time.monotonic() - self._saved_at > _SAVING_SECONDS:
                self._save()

    def finish(self, listing: Container[bytes]) -> None:
        self._close_shard()
        self.folders = {name: each for name, each in self.folders.items() if name in listing}
        self._save()
        for unused in {*os.listdir(self._shards)} - {each.shard for each in self.folders.values()}:
            (self._shards / unused).unlink()

    def _write(self) -> None:
        with (self._shards / self._shard).open("ab") as shard:
            shard.write(b"\n".join([b"", *self._texts, b""]))
        self._texts, self._size = [], 0

    def _close_shard(self) -> None:
        self._write()
        self._unsaved.append(self._shards / self._shard)
        self._shard = secrets.token_hex(6)

    def _save(self) -> None:
        system.flush_to_disk(self._unsaved, self._shards)
        (new := self._place / "folders.new").write_bytes(
            msgspec.msgpack.encode(dict(sorted(self.folders.items())))
        )
        new.replace(self._place / "folders")
        self._unsaved, self._saved_at = [], time.monotonic()


def _searchable(path: bytes) -> bytes | None:
    """All that ripgrep would look at, or None if that cannot be copied."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return b""
        with open(path, "rb") as file:
            text = file.read(8192)
            if len(text) == 8192 and b"\0" not in text:
                text += file.read(_LARGEST_FILE)
    except OSError:
        return None
    if len(text) > _LARGEST_FILE or text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    return text.removeprefix(codecs.BOM_UTF8).partition(b"\0")[0]
