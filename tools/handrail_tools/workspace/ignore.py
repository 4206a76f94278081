"""What git would ignore."""

import hashlib
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from handrail_tools.system import is_plain_folder
from handrail_tools.workspace.git import ask_git, settings_in
from handrail_tools.workspace.patterns import IgnorePatterns

_SIZE_LIMIT = 4 << 20


class Repository:
    """What only git can tell about a working tree. Without git, the answers are its defaults."""

    def __init__(self, top: Path) -> None:
        self.top = top

    @cached_property
    def ignores_case(self) -> bool:
        return self._config.get("core.ignorecase", "false").lower() in ("true", "yes", "on", "1")

    @cached_property
    def global_excludes(self) -> Path:
        default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
        return self.top / os.path.expanduser(self._config.get("core.excludesfile", default))

    @cached_property
    def local_excludes(self) -> Path:
        if (self.top / ".git").is_dir():
            return self.top / ".git" / "info" / "exclude"
        return self.top / self._git("rev-parse", "--git-path", "info/exclude").rstrip("\n")

    @cached_property
    def index_file(self) -> Path:
        if (self.top / ".git").is_dir():
            return self.top / ".git" / "index"
        return self.top / self._git("rev-parse", "--git-path", "index").rstrip("\n")

    def list_tracked(self) -> list[str]:
        return self._git("ls-files", "-z").split("\0")[:-1]

    def tracks(self, path: Path) -> bool:
        """Whether it is a tracked file, or a folder that holds one."""
        name, names = "/".join(path.parts[len(self.top.parts) :]), self._tracked
        file, inner = bisect_left(names, name), bisect_left(names, f"{name}/")
        return name in names[file : file + 1] or any(
            each.startswith(f"{name}/") for each in names[inner : inner + 1]
        )

    @cached_property
    def _tracked(self) -> list[str]:
        return sorted(self.list_tracked())

    @cached_property
    def _config(self) -> dict[str, str]:
        return settings_in(self.top)

    def _git(self, *arguments: str) -> str:
        return ask_git(self.top, *arguments) or ""


@dataclass(frozen=True)
class _Rules:
    """One ignore file."""

    text: str
    patterns: IgnorePatterns
    walked: dict[str, bool | None] = field(default_factory=dict)
    """Verdicts from earlier walks. A folder's name ends in a slash."""


@dataclass(frozen=True)
class _Scope:
    """The rules in force inside one folder."""

    repository: Repository | None = None
    rules: tuple[tuple[Path, _Rules], ...] = ()
    """Each with the folder that it speaks of, strongest first."""
    excluded: bool = False

    @property
    def ignores_case(self) -> bool:
        return self.repository is not None and self.repository.ignores_case

    def adding(self, folder: Path, rules: str) -> _Scope:
        if not rules:
            return self
        compiled = _compile(rules, self.ignores_case)
        return _Scope(self.repository, ((folder, compiled), *self.rules), self.excluded)

    def matches(self, path: Path, *, is_folder: bool) -> bool:
        if self.excluded or path.name == ".git":
            return True
        for folder, rules in self.rules:
            name = "/".join(path.parts[len(folder.parts) :])  # relative_to is far slower.
            verdict = rules.patterns.get_verdict(name, is_folder)
            if verdict is not None:
                return verdict
        return False


class IgnoreRules:
    """The rules as they stand now. Make a new one for each walk, since it caches what it reads."""

    def __init__(self, top: Path | None = None, texts: Mapping[Path, str] | None = None) -> None:
        """`top` counts as wanted even if it is ignored. `texts` stand in for ignore files."""
        self._top = top
        self._texts = texts or {}
        self._scopes: dict[Path, _Scope] = {}

    def walk(self, enters: Callable[[str], bool]) -> Iterator[tuple[str, bool, bool]]:
        """Each name under `top`, whether it is a folder, and whether it is ignored.

        Folders come before their contents, and ignored ones are not entered. It gives the same
        answers as `ignores`, but makes few Paths, which would take most of its time.
        """
        top = self._top
        assert top is not None
        waiting = [("", self._judge(top))]
        while waiting:
            prefix, matches = waiting.pop()
            try:
                with os.scandir(f"{top}/{prefix}") as scan:
                    entries = {entry.name: is_plain_folder(entry) for entry in scan}
            except FileNotFoundError, NotADirectoryError, PermissionError:
                continue
            if ".gitignore" in entries or ".git" in entries:
                matches = self._judge(top / prefix)
            for child, is_folder in entries.items():
                name = prefix + child
                if child == ".git" or (is_folder and not enters(name)):
                    continue
                matched = matches(name, is_folder)
                ignored = matched and not self._is_forced(top / name)
                yield name, is_folder, ignored
                if is_folder and not ignored:
                    waiting.append((f"{name}/", self._judge(top / name) if matched else matches))

    def ignores(self, path: Path, *, is_folder: bool) -> bool:
        matched = self._scope(path.parent).matches(path, is_folder=is_folder)
        return matched and not self._is_forced(path)

    def repository(self, folder: Path) -> Repository | None:
        return self._scope(folder).repository

    def fingerprint(self, folder: Path) -> int:
        """Changes with any rule that holds in `folder`."""
        scope = self._scope(folder)
        texts = [(str(base), rules.text) for base, rules in scope.rules]
        facts = scope.repository and str(scope.repository.top), scope.ignores_case, texts
        return int.from_bytes(hashlib.sha256(ascii(facts).encode()).digest()[:7])

    def build_matcher(self, directory: Path) -> Callable[[str, bool], bool]:
        """Return whether a rule ignores a name in `directory`, given whether it is a directory.

        Unlike `ignores`, it does not exempt tracked files.
        """
        scope = self._scope(directory)
        layers = [
            ("".join(f"{part}/" for part in directory.parts[len(base.parts) :]), rules.patterns)
            for base, rules in scope.rules
        ]

        def matches(name: str, is_directory: bool) -> bool:
            for prefix, patterns in layers:
                if (verdict := patterns.get_verdict(prefix + name, is_directory)) is not None:
                    return scope.excluded or verdict
            return scope.excluded

        return matches

    def is_inside_ignored(self, folder: Path) -> bool:
        """Whether the caller has been pointed into an ignored folder, and so should see it all."""
        scope = self._scope(folder)
        if scope.repository is not None and scope.repository.top == folder:
            return False
        # A folder whose own rules ignore any name at all, as a virtualenv's do, counts too.
        return scope.excluded or (
            scope.matches(folder / "\u2400", is_folder=False)
            and scope.matches(folder / "\u2400", is_folder=True)
        )

    def _is_forced(self, path: Path) -> bool:
        repository = self.repository(path.parent)
        return repository is not None and repository.tracks(path)

    def _judge(self, folder: Path) -> Callable[[str, bool], bool]:
        """`_Scope.matches` for names from `top`, in `folder` and down to the next ignore file."""
        scope, top = self._scope(folder), f"{self._top}{os.sep}"
        excluded = scope.excluded
        bases = [(f"{base}{os.sep}", rules) for base, rules in scope.rules]
        shifts = [
            (top[len(base) :].replace(os.sep, "/"), max(len(base) - len(top), 0), rules)
            for base, rules in bases
        ]

        def matches(name: str, is_folder: bool) -> bool:
            for above, cut, rules in shifts:
                relative = above + name[cut:]
                if (key := relative + "/" * is_folder) not in rules.walked:
                    rules.walked[key] = rules.patterns.get_verdict(relative, is_folder)
                if (verdict := rules.walked[key]) is not None:
                    return excluded or verdict
            return excluded

        return matches

    def _scope(self, folder: Path) -> _Scope:
        if folder not in self._scopes:
            file = folder / ".gitignore"
            # Git does not follow a .gitignore that is a symbolic link.
            own = "" if os.path.islink(file) else self._read(file)
            self._scopes[folder] = self._inherit(folder).adding(folder, own)
        return self._scopes[folder]

    def _inherit(self, folder: Path) -> _Scope:
        if os.path.exists(folder / ".git"):
            repository = Repository(folder)
            scope = _Scope(repository).adding(folder, self._read(repository.global_excludes))
            return scope.adding(folder, self._read(repository.local_excludes))
        if folder.parent == folder:
            return _Scope()
        parent = self._scope(folder.parent)
        scope = _Scope(parent.repository, parent.rules, parent.matches(folder, is_folder=True))
        shut_out = folder == self._top and scope.matches(folder / "\u2400", is_folder=False)
        return _Scope() if shut_out else scope

    def _read(self, file: Path) -> str:
        if file in self._texts:
            return self._texts[file]
        try:
            fits = file.is_file() and file.stat().st_size <= _SIZE_LIMIT
            return file.read_bytes().decode("utf-8-sig", "surrogateescape") if fits else ""
        except OSError:
            return ""


@lru_cache(maxsize=512)
def _compile(text: str, ignore_case: bool) -> _Rules:
    return _Rules(text, IgnorePatterns(text, ignore_case=ignore_case))
