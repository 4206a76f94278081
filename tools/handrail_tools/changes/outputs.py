"""What commands leave behind that is not the user's work."""

import re
from collections.abc import Callable

from handrail_tools.changes.changeset import ChangeSet, FileState, parent_of
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.paths import Workspace, is_protected

_CACHE = re.compile(
    r"(?:^|/)(?:__pycache__|\.(?:pytest_cache|mypy_cache|ruff_cache|hypothesis|import_linter_cache))"
    r"(?:/|$)"
)
_CACHE_AMONG_PACKAGES = re.compile(r"(?:^|/)node_modules/\.(?:cache|vite|vite-temp|tmp)(?=/|$)")
_PACKAGES = re.compile(r"(?:^|/)(?:node_modules|site-packages)/")
_BUILD_OUTPUT = re.compile(
    r"""(?:^|/)(?:
        target | build | dist | coverage | htmlcov | \.coverage(?:\.[^/]+)? | coverage\.xml
      | \.(?:next|nuxt|turbo|parcel-cache|svelte-kit|gradle|tox|nox|nyc_output|eslintcache)
      | node_modules/\.(?:cache|vite|vite-temp|tmp) | [^/]+\.(?:egg-info|tsbuildinfo|o|class)
    )(?=/|$)""",
    re.VERBOSE,
)


def is_cache(name: str) -> bool:
    return _CACHE.search(name) is not None


def tool_cache_of(name: str) -> str:
    """The cache folder at or above `name`, or an empty string."""
    match = _CACHE.search(name) or _CACHE_AMONG_PACKAGES.search(name)
    return name[: match.end()].rstrip("/") if match else ""


def is_build_output(name: str) -> bool:
    return _BUILD_OUTPUT.search(name) is not None


def is_rebuildable(name: str) -> bool:
    """Return whether `name` is in build output, a tool's cache or installed packages."""
    return is_build_output(name) or is_cache(name) or _PACKAGES.search(name) is not None


class Outputs:
    """Sorts a ChangeSet's paths by the ignore rules as they stand before it lands."""

    def __init__(
        self,
        workspace: Workspace,
        changes: ChangeSet,
        is_generated: Callable[[str, FileState], bool] = lambda name, state: False,
    ) -> None:
        """`is_generated` returns whether one of Handrail's commands made a file."""
        self._is_generated = is_generated
        self._workspace = workspace
        self._rules = IgnoreRules()
        self._changes = {change.path: change for change in changes.real}
        matches = (_BUILD_OUTPUT.search(c.path) for c in changes.real if c.after)
        self._written_into = {match.string[: match.end()] for match in matches if match}
        self._ignored_folders: dict[str, str] = {"": ""}
        self._routine: dict[str, bool] = {}

    def is_routine(self, name: str) -> bool:
        """Well-known build output that git ignores.

        Removing it is routine only in a rebuild, and only if Handrail generated it.
        """
        if name not in self._routine:
            self._routine[name] = self._is_generated_output(name)
        return self._routine[name]

    def _is_generated_output(self, name: str) -> bool:
        match = _BUILD_OUTPUT.search(name)
        if match is None or is_protected(name) or name.startswith("/"):
            return False
        top = name[: match.end()]
        whole = self._changes.get(top)
        state = (whole.after or whole.before) if whole else None
        is_folder = top != name or (state is not None and state.kind == "folder")
        before, after = self._changes[name].before, self._changes[name].after
        if after is None and top not in self._written_into:
            return False
        is_deleted = before and before.digest and (after is None or after.kind != before.kind)
        if (
            before
            and is_deleted
            and not (self._is_tool_state(name, top) or self._is_generated(name, before))
        ):
            return False
        root = self._workspace.root
        if not self._rules.ignores(root / top, is_folder=is_folder):
            return False
        # Somebody's data/target/ or a package's dist/ is not the output of this build.
        if "node_modules/" not in match[0] and self.ignored_folder(parent_of(top)):
            return False
        # Inside an ignored folder, this repository or a nested one may still track a file.
        repository = self._rules.repository((root / name).parent)
        return repository is None or not repository.tracks(root / name)

    def _is_tool_state(self, name: str, top: str) -> bool:
        """A tool such as cargo tags its directory as a cache, and prunes deep inside it."""
        is_deep = name.count("/") - top.count("/") > 2
        is_tagged = is_deep and (self._workspace.root / top / "CACHEDIR.TAG").is_file()
        return is_tagged or bool(tool_cache_of(name))

    def ignored_folder(self, folder: str) -> str:
        """The topmost ignored folder at or above `folder`, or an empty string."""
        if folder not in self._ignored_folders:
            above = self.ignored_folder(parent_of(folder))
            ignored = (
                above
                or is_cache(folder)
                or self._rules.ignores(self._workspace.root / folder, is_folder=True)
            )
            self._ignored_folders[folder] = above or (folder if ignored else "")
        return self._ignored_folders[folder]
