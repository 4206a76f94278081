"""The user's skills folder as a volume, since a remote engine cannot mount the real one."""

import contextlib
import hashlib
import os
import stat
import threading
from pathlib import Path

from docker.types import Mount

from handrail_tools.docker.archive import archive_of
from handrail_tools.docker.engine import Container, DockerEngine
from handrail_tools.docker.helper import IDLE
from handrail_tools.docker.host import Stamp, stamp_of
from handrail_tools.docker.owners import OURS, ROLE
from handrail_tools.docker.volume import remove_volume
from handrail_tools.errors import ToolError
from handrail_tools.workspace.paths import is_secret

_SIZE_LIMIT = 1 << 30
_PATH_LIMIT = 100_000


class SkillsVolume:
    """Each state of the folder has a volume of its own, so none changes under a command."""

    def __init__(self, engine: DockerEngine, folder: Path) -> None:
        self._engine = engine
        self._folder = folder
        self._filled = ""

    async def mounts(self, image: str) -> list[Mount]:
        engine = self._engine
        if not self._folder.is_dir():
            return []
        files = await engine.call(self._scan)
        key = hashlib.sha256(ascii((engine.installation, files)).encode()).hexdigest()[:12]
        name = f"handrail-skills-{key}"
        ours = await engine.ask(self._volumes)
        if name != self._filled or name not in ours:
            await self._fill(name, image, files)
            for old in set(ours) - {name}:
                with contextlib.suppress(ToolError):
                    await engine.call(lambda: remove_volume(engine, old))  # noqa: B023
        return [self._mount(name, read_only=True)]

    def _mount(self, name: str, *, read_only: bool) -> Mount:
        labels = {OURS: self._engine.installation, ROLE: "skills"}
        return Mount("/skills", name, read_only=read_only, no_copy=True, labels=labels)

    def _volumes(self) -> list[str]:
        labels = [f"{OURS}={self._engine.installation}", f"{ROLE}=skills"]
        found = self._engine.client.volumes({"label": labels})["Volumes"]
        return [volume["Name"] for volume in found or ()]

    async def _fill(self, name: str, image: str, files: list[tuple[str, str, Stamp]]) -> None:
        engine, stop = self._engine, threading.Event()
        host = {"mounts": [self._mount(name, read_only=False)], "network_mode": "none"}
        carrier = engine.create(Container("helper", image, self._folder), [IDLE], host)
        archive = archive_of(((path, f"skills/{name}") for path, name, _ in files), stop)
        try:
            await carrier.wait_until_created()
            await engine.call(lambda: engine.client.start(carrier.name))
            await engine.call(lambda: engine.client.put_archive(carrier.name, "/", archive))
            self._filled = name
        finally:
            stop.set()
            engine.remove(carrier)

    def _scan(self) -> list[tuple[str, str, Stamp]]:
        """A skill is often a link to a folder elsewhere, so links at the top are followed."""
        top, files, size = self._folder, [], 0
        waiting = [(os.path.realpath(top / name), name) for name in sorted(os.listdir(top))]
        while waiting:
            path, name = waiting.pop()
            stamp = stamp_of(path)
            private = name.endswith("/.git") or name == ".git" or is_secret(Path(path).as_posix())
            if stamp is None or private or not os.access(path, os.R_OK):
                continue
            if stat.S_IFMT(stamp.mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                files.append((path, name, stamp))
                size += stamp.size
            if stat.S_ISDIR(stamp.mode):
                waiting += [
                    (os.path.join(path, n), f"{name}/{n}") for n in sorted(os.listdir(path))
                ]
            if size > _SIZE_LIMIT or len(files) > _PATH_LIMIT:
                raise ToolError(f"{top} is too large to copy to a container (1 GB, 100,000 files).")
        return files
