"""Reading and writing a volume, through an idle container that mounts it. Everything blocks."""

import io
import os
import re
import shlex
import stat
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from handrail_tools.docker.archive import archive_of
from handrail_tools.docker.client import STDERR, Client
from handrail_tools.errors import ToolError

PROGRAMS = "find xargs stat tar rm touch chmod cat mv mkdir sleep"
IDLE = "while :; do sleep 86400; done"
_DONE = b"\nhandrail: done\n"
_SCRIPT_BYTES = 100_000
# Without --no-unquote, GNU tar reads a backslash in a name as an escape.
_VARIABLES = {"LC_ALL": "C", "TZ": "UTC0", "TAR_OPTIONS": "--no-unquote"}
# No name holds two slashes running, so they end a record whatever else is in it. The names go
# through a pipe, since some builds of busybox lose their place in a file.
_STAT = "stat -c '%f %s %i %z|%n//'"
_RENEW = f'touch -c "$@" /handrail/names; stat -c %z /handrail/names; {_STAT} . "$@"'
_LIST = f"""
chmod 755 .
find . {{prune}} -print0 >/handrail/names
cat /handrail/names | xargs -0 {_STAT} >/handrail/new
stat -c %z /handrail/names
if cmp -s /handrail/new /handrail/last 2>/dev/null; then :; else cat /handrail/new; fi
mv -f /handrail/new /handrail/last
"""


class Stamp(bytes):
    """A path's mode, size, inode and time of change, as stat printed them."""

    __slots__ = ()

    @property
    def mode(self) -> int:
        return int(self[:4], 16)

    @property
    def size(self) -> int:
        return int(self.split()[1])

    @property
    def inode(self) -> bytes:
        return self.split()[2]

    @property
    def changed(self) -> bytes:
        return self.split(b" ", 3)[3]

    @property
    def is_folder(self) -> bool:
        return self[:1] == b"4"

    @property
    def essence(self) -> bytes:
        return self[:4] if self[:1] == b"4" else self


@dataclass(frozen=True)
class Listing:
    stamps: dict[str, Stamp]
    """Each folder comes before its contents."""
    time: bytes
    """By the engine's clock, in a form that compares with `Stamp.changed`."""


class Helper:
    def __init__(self, client: Client, container: str, scratch: Path) -> None:
        self.stop = threading.Event()
        self._client = client
        self._container = container
        self._scratch = scratch
        self._last: dict[str, Stamp] | None = None
        """Set while it is sure to match the listing that the container compares with."""

    def missing_programs(self) -> list[str]:
        check = f"for name in {PROGRAMS}; do command -v $name >/dev/null || echo $name; done"
        return (
            self._output(f"{check}; mkdir -p /handrail && : >/handrail/names || :").decode().split()
        )

    def list_files(self, unopened: Iterable[str]) -> Listing:
        tests = " -o ".join(f"-path {_quote(name)}" for name in unopened)
        script = _LIST.format(prune=rf"\( {tests} \) -prune -print0 -o" if tests else "")
        last, self._last = self._last, None
        forget = "rm -f /handrail/last" * (last is None)
        time, _, records = self._output(forget + script).partition(b"\n")
        self._last = _parse(records) if records or last is None else last
        return Listing(self._last, time)

    def renew(self, files: Sequence[str]) -> Listing:
        """Give files the engine's time, so that builds see them as new, and list those alone."""
        time, stamps = b"", dict[str, Stamp]()
        for command in _commands("set --", files):
            time, _, records = self._output(f"{command}\n{_RENEW}").partition(b"\n")
            stamps |= _parse(records)
        return Listing(stamps, time)

    def remove(self, names: Sequence[str]) -> None:
        for command in _commands("rm -rf", names):
            self._output(command)

    def upload(self, files: Iterable[tuple[str, str]]) -> None:
        # From the top, since the engine refuses a link that leads out of where it unpacks.
        named = ((path, f"workspace/{name}") for path, name in files)
        self._client.put_archive(self._container, "/", archive_of(named, self.stop))

    def fetch(self, names: Sequence[str], keep: Callable[[IO[bytes]], str]) -> dict[str, str]:
        """What `keep` makes of each file's content, or link's target."""
        kept: dict[str, str] = {}
        for command in _commands("tar -cf -", names):
            with tempfile.TemporaryFile(dir=self._scratch) as file:
                self._run(command, file)
                file.seek(0)
                with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
                    for member in archive:
                        target = io.BytesIO(member.linkname.encode(errors="surrogateescape"))
                        name = member.name.removeprefix("./")
                        if member.islnk():
                            kept[name] = kept[member.linkname.removeprefix("./")]
                        elif content := target if member.issym() else archive.extractfile(member):
                            kept[name] = keep(content)
        if lost := [name for name in names if name not in kept]:
            raise ToolError(f"{lost[0]} could not be read from the volume.")
        return kept

    def _output(self, script: str) -> bytes:
        self._run(script, output := io.BytesIO())
        return output.getvalue()[: -len(_DONE)]

    def _run(self, script: str, output: IO[bytes]) -> None:
        """A cut-off listing would read as deletions, so only output with the last word counts."""
        command = ["sh", "-ec", f"{script}\necho; echo handrail: done"]
        made = self._client.exec_create(self._container, command, environment=_VARIABLES)
        complaint = ending = b""
        stream: Any = self._client.exec_start(made["Id"], stream=True)
        for frames in stream:
            for channel, data in frames:
                if channel == STDERR:
                    complaint = (complaint + data)[-300:]
                else:
                    output.write(data)
                    ending = (ending + data)[-len(_DONE) :]
        if ending != _DONE:
            cause = (complaint or ending).decode(errors="replace").strip() or "it was cut off"
            raise ToolError(
                f"Container failed: working on the project's volume went wrong ({cause}). "
                "If it does so again, the user can clear the volume in the Running panel."
            )


def _parse(records: bytes) -> dict[str, Stamp]:
    stamps: dict[str, Stamp] = {}
    for record in records.split(b"//\n")[1:-1]:
        stamp, _, path = record.partition(b"|./")
        stamps[path.decode(errors="surrogateescape")] = Stamp(stamp)
    return stamps


def is_ordinary(stamp: Stamp) -> bool:
    return stat.S_IFMT(stamp.mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _commands(program: str, names: Sequence[str]) -> Iterator[str]:
    """As many as it takes to keep each within the limit for one argument."""
    words, size = [program], 0
    for name in names:
        words.append(_quote(name))
        size += len(os.fsencode(words[-1])) + 1
        if size > _SCRIPT_BYTES:
            yield " ".join(words)
            words, size = [program], 0
    if size:
        yield " ".join(words)


def _quote(name: str) -> str:
    """The request is JSON, so bytes that are not UTF-8 must be spelt out."""
    return re.sub(
        "[\udc80-\udcff]",
        lambda byte: f"""'"$(printf '\\{ord(byte[0]) & 0xFF:o}')"'""",
        shlex.quote(f"./{name}"),
    )
