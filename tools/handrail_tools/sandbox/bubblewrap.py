"""Rehearsal with bubblewrap and overlayfs."""

import asyncio
import contextlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

from handrail_tools import system
from handrail_tools.changes.blobs import digest_of
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.changes.land import Lander
from handrail_tools.contract.output import Redactor
from handrail_tools.errors import ToolError, explain
from handrail_tools.sandbox import views
from handrail_tools.sandbox.layer import LayerReader
from handrail_tools.sandbox.listings import DirectoryIndex, ListingBaseline
from handrail_tools.sandbox.rehearsal import Rehearsal
from handrail_tools.sandbox.secrets import Withheld, find_withheld
from handrail_tools.sandbox.stage import WAITER, Layout, Spare, Stage, identity
from handrail_tools.sandbox.uncommitted_secrets import SecretClassifier
from handrail_tools.shell.environment import NOBODY_IS_WATCHING, command_environment
from handrail_tools.shell.process import Program

# Other caches are moved by a variable. This one cannot be, so it gets a layer of its own.
_PYTEST_CACHE = ".pytest_cache"
_SCRATCH = ("/tmp", "/var/tmp")


class Sandbox:
    """One project's sandbox. Making one runs git and reads the disk, so do it in a thread."""

    def __init__(
        self,
        lander: Lander,
        private: Sequence[Path],
        folders: Sequence[str],
        variables: Sequence[str],
        shared: Sequence[Path] = (),
        spare: Spare | None = None,
    ) -> None:
        """Of `private`, only `shared` is shown. So are the user's `folders` and `variables`."""
        self._workspace, self._blobs, self._folder = (
            lander.workspace,
            lander.store.blobs,
            lander.folder,
        )
        self._variables = variables
        self.spare = spare
        self._warm = self._folder / "scratch" / "warm"
        self._home = Path(os.path.expanduser("~"))
        self._real_home = Path(os.path.realpath(self._home))
        self._private = [Path(os.path.realpath(folder)) for folder in private]
        self._shared = [Path(os.path.realpath(each.parent), each.name) for each in shared]
        self._inherited = command_environment()
        self._program = system.find_program("bwrap", self._inherited["PATH"].split(os.pathsep))
        self.layers = views.project_layers(self._workspace.root, self._real_home)
        self.listings = DirectoryIndex(self.layers, self._workspace.apart)
        self._classifier = SecretClassifier()
        self._written_secrets: set[str] = set()
        self._fixed = list(self._fixed_mounts(folders)) if self._program else []

    async def probe(self) -> str | None:
        """Why commands cannot be rehearsed here, or None if they can."""
        if sys.platform != "linux":
            return "rehearsal needs Linux"
        if self._program is None:
            return "bubblewrap is not installed"
        if any(
            own.is_relative_to(layer)
            for own in [self._real_home, *self._private]
            for layer in self.layers
        ):
            return "the project holds your home folder or Handrail's data"
        said: list[str] = []
        line = 'mkdir ".$$" && rmdir ".$$"' if os.access(self._workspace.root, os.W_OK) else "true"
        try:
            trial = await self.rehearse(line, self._workspace.root, 20, said.append, network=False)
        except (OSError, ToolError) as error:
            return explain(error)
        if trial.ending.code == 0:
            return None
        reason = "".join(said).strip().partition("\n")[0].removeprefix("bwrap: ")[:200]
        return "bubblewrap 0.11 or later is needed" if "Unknown option" in reason else reason

    async def rehearse(
        self,
        line: str,
        cwd: Path,
        timeout: float,
        on_text: Callable[[str], None],
        *,
        network: bool,
        secrets: bool = False,
        known_digests: Collection[str] = (),
    ) -> Rehearsal:
        """`known_digests` are those of the contents that the model has read in full."""
        known = self._written_secrets.union(known_digests)
        layout, baseline = await asyncio.to_thread(self._inspect_project, network, secrets, known)
        stage, withheld = await self._stage_for(layout), layout.withheld
        try:
            baseline.start_time = stage.now()
            environment = views.environment(self._inherited, self._variables, network=network)
            environment |= NOBODY_IS_WATCHING
            redactor = Redactor(withheld.redacted_texts)
            try:
                ending = await stage.run(
                    line, cwd, environment, timeout, lambda text: on_text(redactor.feed(text))
                )
            finally:
                if redactor.held:
                    on_text(redactor.held)
            changes, obstacle = ChangeSet(()), None
            if ending.code is not None:
                reader = LayerReader(baseline, self._blobs, withheld)
                uppers = {layer: stage.folder / f"upper{n}" for n, layer in enumerate(self.layers)}
                try:
                    changes = await asyncio.to_thread(reader.read, uppers)
                    if not secrets:
                        self._written_secrets |= reader.written_secrets
                    if upper := uppers.get(self._workspace.root):
                        _keep_warm(upper / _PYTEST_CACHE, self._warm / _PYTEST_CACHE)
                except (ToolError, OSError) as error:
                    obstacle = error if isinstance(error, ToolError) else ToolError(explain(error))
            if self.spare is not None and not network:
                self.spare.build(partial(self._build, layout))
            hidden = tuple(map(self._workspace.name, withheld.hidden))
            outdated = tuple(map(self._workspace.name, withheld.outdated))
            return Rehearsal(ending, changes, hidden, obstacle, outdated=outdated)
        finally:
            asyncio.get_running_loop().run_in_executor(None, system.remove_tree, stage.folder)

    def _inspect_project(
        self, network: bool, secrets: bool, known_digests: set[str]
    ) -> tuple[Layout, ListingBaseline]:
        baseline = ListingBaseline(self._workspace, self.listings.refresh())
        withheld = Withheld()
        if not secrets:
            withheld = find_withheld(
                self._workspace.root,
                baseline.listings,
                self._classifier,
                known_digests,
                network=network,
            )
        absent = [*withheld.hidden, *self._workspace.apart]
        baseline.hidden = set(map(self._workspace.name, absent))
        files = [*withheld.hidden, *map(Path, withheld.substitutes)]
        masked = (folder for file in files for folder in file.parents)
        mounted = (b for a, b in pairwise(self._fixed) if a in ("--overlay-src", "--ro-bind"))
        sources: Sequence[str | Path] = *self.layers, self._warm, *masked, *mounted
        return Layout(network, withheld, tuple(map(identity, sources))), baseline

    async def _stage_for(self, layout: Layout) -> Stage:
        return (self.spare and await self.spare.take(layout)) or await self._build(layout)

    async def _build(self, layout: Layout) -> Stage:
        folder = Path(tempfile.mkdtemp(prefix="rehearsal-", dir=self._folder))
        try:
            command = await asyncio.to_thread(self._prepare, folder, layout)
            return Stage(layout, folder, await Program().start(command, folder, {}))
        except BaseException:
            system.remove_tree(folder)
            raise

    def _prepare(self, stage: Path, layout: Layout) -> list[str]:
        command = [str(self._program), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        command += [*self._scratch_mounts(), *self._fixed]
        if layout.network:
            resolver = os.path.realpath("/etc/resolv.conf")
            command += ["--share-net", "--ro-bind-try", resolver, resolver]
        for number, layer in enumerate(self.layers):
            upper, work = stage / f"upper{number}", stage / f"work{number}"
            upper.mkdir()
            upper.chmod(stat.S_IMODE(layer.stat().st_mode))
            work.mkdir()
            absent = [*layout.withheld.hidden, *self._workspace.apart]
            mask = stage / f"mask{number}"
            command += _lower_layers(layer, absent, mask, layout.withheld.substitutes)
            if layer == self._workspace.root and self._warm.is_dir():
                command += ["--overlay-src", str(self._warm)]
            command += ["--overlay", str(upper), str(work), str(layer)]
        # Otherwise a write outside the project would seem to work, and a move would lose the file.
        for folder in ["/", *map(str, [self._home, *self._frames])]:
            command += ["--remount-ro", folder]
        return [*command, *WAITER]

    def _scratch_mounts(self) -> Iterator[str]:
        """Folders that last from one command to the next, and are nobody else's."""
        scratch = self._folder / "scratch"
        for name in _SCRATCH:
            source = scratch / name.replace("/", "_")
            source.mkdir(parents=True, exist_ok=True)
            # A link left where something is to be mounted would move the mount.
            for point in self._scratch_points:
                if str(point.parent) == name and (source / point.name).is_symlink():
                    (source / point.name).unlink()
            yield from ("--bind", str(source), name)
        for frame in self._frames:
            yield from ("--tmpfs", str(frame))
        os.utime(scratch)

    @cached_property
    def _scratch_points(self) -> set[Path]:
        """The entries of /tmp that something is mounted on or in."""
        mounted = [*map(Path, self._fixed), *self.layers]
        return {p for path in mounted for p in (path, *path.parents) if str(p.parent) in _SCRATCH}

    @cached_property
    def _frames(self) -> list[Path]:
        """Those that only stand in for the real folders around a mount."""
        points = self._scratch_points - {self._home, *self.layers}
        return sorted(point for point in points if str(point) not in self._fixed)

    def _fixed_mounts(self, folders: Sequence[str]) -> Iterator[str]:
        for name in views.SYSTEM_FOLDERS:
            if os.path.islink(name):
                yield from ("--symlink", os.readlink(name), name)
            else:
                yield from ("--ro-bind-try", name, name)
        yield from (
            "--dev",
            "/dev",
            "--proc",
            "/proc",
            "--tmpfs",
            "/run",
            "--tmpfs",
            str(self._home),
        )
        for name in views.HOME_SCRATCH:
            yield from ("--tmpfs", str(self._home / name))
        listed = [Path(os.path.expanduser(folder)) for folder in folders]
        wanted = [*views.toolchains(self._inherited["PATH"], self._home), *listed]
        wanted += self._shared
        wanted += views.borrowed_objects(self._workspace.root, self.layers)
        mounted = _mount_table()
        for folder in views.outermost(filter(self._may_show, wanted)):
            real = Path(os.path.realpath(folder))
            inside = (each for each in wanted if each.is_relative_to(folder) and each not in listed)
            files = [
                f for each in inside for f in views.credentials_in(real / each.relative_to(folder))
            ]
            if real.is_dir() and not any(point.startswith(f"{real}/") for point in mounted):
                # A view that can be written and is thrown away. Sockets do not pass through it.
                yield from _lower_layers(
                    real, files, self._folder / "masks" / digest_of(os.fsencode(repr(files)))
                )
                yield from ("--tmp-overlay", str(folder))
            else:
                yield from ("--ro-bind", str(real), str(folder))
                for file in filter(Path.is_file, files):
                    yield from ("--ro-bind", os.devnull, str(folder / file.relative_to(real)))
        yield from self._git_mounts()

    def _may_show(self, folder: Path) -> bool:
        real = Path(os.path.realpath(folder))
        covered = [*map(Path, views.SYSTEM_FOLDERS), *self.layers]
        return (
            folder.is_absolute()
            and os.access(real, os.R_OK)
            and not any(map(folder.is_relative_to, covered))
            and not any(real.is_relative_to(layer) for layer in self.layers)
            and not any(own.is_relative_to(real) for own in [self._real_home, *self._private])
            and (real in self._shared or not any(map(real.is_relative_to, self._private)))
        )

    def _git_mounts(self) -> Iterator[str]:
        settings = views.git_identity(self._workspace.root)
        copy = self._folder / "gitconfig"
        named = [value for key, value in settings if key == "core.excludesfile"]
        # Only the user's own settings may bring a file in from outside. A project's may not.
        excludes = Path(os.path.expanduser(named[-1] if named else "~/.config/git/ignore"))
        copy.write_bytes(os.fsencode(views.git_config_text(settings)))
        yield from ("--ro-bind", str(copy), str(self._home / ".gitconfig"))
        if excludes.is_absolute() and excludes.is_file():
            yield from ("--ro-bind", str(excludes), str(excludes))


def _lower_layers(
    folder: Path, absent: Sequence[Path], mask: Path, substitutes: Mapping[str, bytes] = {}
) -> list[str]:
    """`folder`, under a layer that deletes some of its files and replaces the content of others."""
    masked = [*absent, *map(Path, substitutes)]
    inside = [path.relative_to(folder) for path in masked if path.is_relative_to(folder)]
    for path in inside:
        (mask / path).parent.mkdir(parents=True, exist_ok=True)
        if (content := substitutes.get(str(folder / path))) is not None:
            (mask / path).write_bytes(content)
            shutil.copymode(folder / path, mask / path)
        elif not os.path.lexists(mask / path):
            system.make_whiteout(mask / path)
    for parent in {parent for path in inside for parent in path.parents[:-1]}:
        shutil.copymode(folder / parent, mask / parent)
    return ["--overlay-src", str(folder), *(["--overlay-src", str(mask)] if inside else [])]


def _keep_warm(written: Path, warm: Path) -> None:
    if not os.path.lexists(written):
        return
    if not stat.S_ISDIR(written.lstat().st_mode):
        system.remove_tree(warm)
        return
    for folder, _, names in os.walk(written):
        (target := warm / Path(folder).relative_to(written)).mkdir(parents=True, exist_ok=True)
        for name in names:
            if stat.S_ISREG(os.lstat(file := Path(folder, name)).st_mode):
                with contextlib.suppress(OSError):
                    file.replace(target / name)


def _mount_table() -> list[str]:
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    return [re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), line.split()[4]) for line in lines]
