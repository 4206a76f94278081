"""Where a path really leads, and what that makes it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from handrail_tools.errors import ToolError
from handrail_tools.workspace.spelling import correct_spelling

STAGING_PREFIX = ".handrail-staging-"
"""Starts the name of a directory that exists only while a change is applied."""
_SECRET = re.compile(
    r"""(?:^|/)(?:
        \.env(?:\.(?!(?:[^/]*\.)?(?:example|sample|template|dist|defaults)$)[^/]+)?
      | [^/]+\.(?:env|pem|key|p12|pfx|ppk|jks|keystore)
      | id_(?:rsa|dsa|ecdsa|ed25519)(?![^/]*\.pub$)[^/]*
      | \.envrc | [._]netrc | \.pgpass | \.pypirc | \.npmrc | \.git-credentials | \.aws/credentials
    )$""",
    re.IGNORECASE | re.VERBOSE,
)
# Whatever makes git or Handrail run a program. A `.git` file or `commondir` redirects git.
_PROTECTED = re.compile(
    r"""(?:^|/)(?:
        \.git(?:/(?:modules/.+/|worktrees/[^/]+/)?(?:hooks(?:/.*)?|config(?:\.worktree)?|commondir
                 |objects/info/alternates))?
      | \.handrail(?:/.*)?
      | \.mcp\.json
    )$""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def is_secret(name: str) -> bool:
    """Whether a path, as `Workspace.name` gives it, is a file of keys or passwords."""
    if "conflict" in name:  # A rollback's copy of a secrets file is one too.
        name = re.sub(r"\.conflict-\d+|\.handrail-conflicts/", "", name)
    return _SECRET.search(name) is not None


def is_protected(name: str) -> bool:
    """Whether changing a path, as `Workspace.name` gives it, can make a program run later."""
    return _PROTECTED.search(name) is not None


@dataclass(frozen=True)
class Workspace:
    root: Path
    """The project folder, with links resolved."""
    apart: tuple[Path, ...] = ()
    """Folders in it that hold Handrail's data, which no snapshot or rehearsal takes in."""

    def resolve(self, path: str) -> Path:
        """The absolute path that `path` leads to, after `~`, `..` and links.

        Each component has the spelling that is stored on disk; see `correct_spelling`.
        """
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        given = self.root / os.path.expanduser(path)
        return Path(os.path.realpath(correct_spelling(given, self.root)))

    def resolve_cwd(self, path: str) -> Path:
        """Models often assume that the project is at /workspace, as it is in a container."""
        if (path + "/").startswith("/workspace/") and not os.path.exists("/workspace"):
            path = "." + path.removeprefix("/workspace")
        return self.resolve(path)

    def contains(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def name(self, path: Path) -> str:
        """How a path is shown and stored: relative inside the project, absolute outside."""
        return (path.relative_to(self.root) if self.contains(path) else path).as_posix()

    def require_root(self) -> None:
        if not self.root.is_dir():
            raise ToolError(
                f"The project folder {self.root} is missing. Restore it, or open another folder."
            )
