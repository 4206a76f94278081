"""What a rehearsed command may see besides the project."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from handrail_tools.shell.environment import FAIL_FAST_OFFLINE
from handrail_tools.workspace.git import ask_git, git_config
from handrail_tools.workspace.paths import is_secret

SYSTEM_FOLDERS = ("/usr", "/etc", "/sys", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_SHARED_TOOLCHAINS = ("/opt", "/nix/store", "/snap", "/home/linuxbrew/.linuxbrew")
_HOME_TOOLCHAINS = """
    .pyenv .virtualenvs .conda/envs anaconda3 miniconda3 miniforge3 micromamba .nvm .volta .bun
    .deno .npm/_cacache .rustup .cargo go/bin go/pkg .rbenv .gem .asdf .sdkman .m2/repository
    .gradle .ghcup .dotnet .nuget/packages .local/bin .local/lib .local/pipx .local/share/uv
    .local/share/pipx .local/share/pnpm .local/share/mise .local/share/fnm .local/share/virtualenvs
    .cache/pip .cache/uv .cache/pypoetry .cache/go-build .cache/yarn .cache/node .cache/pre-commit
    .cache/ms-playwright
"""
HOME_SCRATCH = (".cache", ".config", ".local", ".npm", ".yarn", ".cargo", ".gradle", ".m2", "go")
"""Where tools expect to write. The rest of home is read-only."""
_CREDENTIALS = ("credentials", "credentials.toml", "gradle.properties", ".npmrc", ".env")
_VARIABLES = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TZ|LANG|LANGUAGE|LC_\w+|CI|CC|CXX|VIRTUAL_ENV|CONDA_PREFIX"
    r"|PYTHONPATH|PYENV_(ROOT|VERSION)|NVM_(DIR|BIN)|NODE_(PATH|ENV)|GO(PATH|ROOT|FLAGS|MODCACHE)"
    r"|(JAVA|CARGO|RUSTUP|GEM|VOLTA|PNPM|ANDROID)_HOME|RUSTUP_TOOLCHAIN|LD_LIBRARY_PATH"
    r"|PKG_CONFIG_PATH|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)
# A proxy's address can hold a password, so it is given only to a command that may use it.
_PROXIES = re.compile(r"(?i)(https?|all|no)_proxy")
_GIT_SETTINGS = re.compile(
    r"user\.(name|email)|core\.(autocrlf|eol|excludesfile|hookspath)|init\.defaultbranch"
    r"|(commit|tag)\.gpgsign|safe\.directory|(alias|filter|diff|merge|pull|rebase)\..+"
)
_WORKTREE = r"^core\.worktree$"
_PRIVATE_CACHES = {
    "PYTHONPYCACHEPREFIX": "/var/tmp/pycache",
    "MYPY_CACHE_DIR": "/var/tmp/mypy",
    "RUFF_CACHE_DIR": "/var/tmp/ruff",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
}


def project_layers(root: Path, home: Path) -> list[Path]:
    """The folders whose changes can land: the project, widened to all that git needs.

    Git's answer comes from the project's own files, which could name any folder. So each folder
    must itself show that it belongs.
    """
    wanted = "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"
    answer = (ask_git(root, "rev-parse", *wanted) or "").splitlines()
    if len(answer) != 3:
        return [root]
    top, own, common = (Path(os.path.realpath(line)) for line in answer)
    nearest = next((f for f in (root, *root.parents) if os.path.lexists(f / ".git")), None)
    if top != nearest or home.is_relative_to(top):
        return [root]
    # With only part of its files in sight, git would take the others for deleted.
    return outermost([top, common] if _points_back(own, common, top) else [top])


def _points_back(own: Path, common: Path, top: Path) -> bool:
    """A worktree's git folder names it in a file, and a submodule's in its config."""
    if own.parent == common / "worktrees" and (own / "gitdir").is_file():
        named = os.fsdecode((own / "gitdir").read_bytes()).strip()
        return Path(os.path.realpath(own / named)) == top / ".git"
    files = (str(own / name) for name in ("config", "config.worktree"))
    values = (
        each
        for file in files
        for each in git_config(top, "--file", file, "--get-regexp", _WORKTREE)
    )
    return own == common and any(Path(os.path.realpath(own / v)) == top for _, v in values)


def borrowed_objects(root: Path, layers: Sequence[Path]) -> list[Path]:
    """The object folders that this repository reads, as after `clone --shared`.

    One that holds none of its recent commits is somebody else's, whatever the project says.
    """
    if not (place := ask_git(root, "rev-parse", "--git-path", "objects")):
        return []
    objects = root / place.rstrip("\n")
    listing = objects / "info" / "alternates"
    lines = os.fsdecode(listing.read_bytes()).splitlines() if listing.is_file() else []
    folders = [Path(os.path.realpath(objects / line)) for line in lines]
    if not (folders and _has_own_refs(objects.parent, layers)):
        return []
    commits = (ask_git(root, "rev-list", "-2000", "--all") or "").split()
    asked = "rev-list", "--no-walk", "--ignore-missing", *commits
    return [
        folder
        for folder in folders
        if folder.name == "objects" and not folder.is_relative_to(root)
        if commits and ask_git(root, *asked, variables={"GIT_OBJECT_DIRECTORY": str(folder)})
    ]


def _has_own_refs(git_folder: Path, layers: Sequence[Path]) -> bool:
    """A link to another repository's refs would make its history pass for this one's."""
    paths = [git_folder / name for name in ("HEAD", "packed-refs", "refs", "reftable", "worktrees")]
    paths += [inner for path in paths for inner in path.rglob("*")]
    is_inside = any(map(git_folder.resolve().is_relative_to, layers))
    return is_inside and not any(path.is_symlink() for path in paths)


def toolchains(search_path: str, home: Path) -> Iterator[Path]:
    yield from map(Path, _SHARED_TOOLCHAINS)
    yield from (home / name for name in _HOME_TOOLCHAINS.split())
    for folder in map(Path, filter(os.path.isabs, search_path.split(os.pathsep))):
        # Beside many a bin folder lies a login token, so only an installation is shown whole.
        prefix = folder.parent
        whole = any(os.path.exists(prefix / name) for name in ("lib", "libexec", "pyvenv.cfg"))
        whole &= not os.path.exists(prefix / ".git")
        yield (
            prefix
            if whole and prefix != home / ".local" and not home.is_relative_to(prefix)
            else folder
        )


def credentials_in(prefix: Path) -> list[Path]:
    """The usual names count even if they are not there yet, since a login may come later."""
    if not (os.access(prefix, os.R_OK) and prefix.is_dir() and prefix.resolve() == prefix):
        return []
    names = {*_CREDENTIALS, *filter(is_secret, os.listdir(prefix))}
    if os.path.exists(prefix / "etc/npmrc"):
        names.add("etc/npmrc")
    return [prefix / name for name in sorted(names)]


def outermost(folders: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for folder in sorted(set(folders)):
        if not (kept and folder.is_relative_to(kept[-1])):
            kept.append(folder)
    return kept


def git_identity(root: Path) -> list[tuple[str, str]]:
    """The user's git settings, without those that can hold a token."""
    settings = git_config(root, "--global", "--includes", "--list")
    return [(key, value) for key, value in settings if _GIT_SETTINGS.fullmatch(key)]


def git_config_text(settings: Sequence[tuple[str, str]]) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'

    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        heading = f"{section} {quoted(subsection)}" if subsection else section
        lines.append(f"[{heading}]\n{name} = {quoted(value)}\n")
    return "".join(lines)


def environment(
    inherited: Mapping[str, str], also: Sequence[str], *, network: bool
) -> dict[str, str]:
    passed = {
        name: value
        for name, value in inherited.items()
        if name in also or _VARIABLES.fullmatch(name) or (network and _PROXIES.fullmatch(name))
    }
    return {**_PRIVATE_CACHES, **({} if network else FAIL_FAST_OFFLINE), **passed}
