"""Where Handrail keeps its own files."""

import contextlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
lazy import tempfile

lazy import platformdirs

from handrail.errors import SetupError


@dataclass(frozen=True)
class Home:
    config: Path
    data: Path
    elsewhere: Path | None = None
    """Where a program keeps its conversations. Locks and copies of files are shared with all."""
    forgets: bool = False
    """Conversations stay in memory."""

    @classmethod
    def find(cls) -> Home:
        if chosen := os.environ.get("HANDRAIL_HOME"):
            folder = Path(os.path.realpath(os.path.expanduser(chosen)))
            return cls(folder, folder / "data")
        folders = platformdirs.PlatformDirs("handrail", appauthor=False)
        return cls(folders.user_config_path, Path(os.path.realpath(folders.user_data_path)))

    def keeping_in(self, data_dir: str | os.PathLike[str]) -> Home:
        folder = os.path.realpath(os.path.expanduser(data_dir))
        return replace(self, elsewhere=Path(folder, "data"))

    def create(self) -> None:
        for folder, choice in {self.conversations: "data_dir", self.data: "HANDRAIL_HOME"}.items():
            try:
                folder.mkdir(parents=True, exist_ok=True)
                # It holds copies of the user's code and conversations.
                folder.chmod(0o700)
                (folder / "locks").mkdir(exist_ok=True)
                self.servers_folder.mkdir(parents=True, exist_ok=True)
                if not (ignore_file := folder / ".gitignore").exists():
                    ignore_file.write_text("*\n")
            except OSError as error:
                raise SetupError(
                    f"Cannot use {folder} for Handrail's data: {error.strerror}. "
                    f"Set {choice} to a folder that you can write to."
                ) from error

    def holds(self, path: Path) -> bool:
        """Whether a resolved path is one of Handrail's own, wherever links have put those."""
        files = self.settings_file, self.servers_file, self.tools_folder
        own = map(os.path.realpath, (self.config, self.data, self.conversations, *files))
        return any(Path(str(path).lower()).is_relative_to(item.lower()) for item in own)

    @property
    def settings_file(self) -> Path:
        return self.config / "settings.toml"

    @property
    def servers_file(self) -> Path:
        return self.config / "mcp.json"

    @property
    def servers_folder(self) -> Path:
        """Where the user's MCP servers start."""
        return self.data / "servers"

    @property
    def attachments_folder(self) -> Path:
        return self.data / "attachments"

    @property
    def tools_folder(self) -> Path:
        return self.config / "tools"

    @property
    def conversations(self) -> Path:
        return self.elsewhere or self.data

    @property
    def database_file(self) -> Path:
        return self.conversations / "handrail.sqlite"

    @property
    def texts_folder(self) -> Path:
        return self.conversations / "texts"

    def output(self, conversation: str) -> Path:
        return self.conversations / "output" / conversation

    def conversation_lock(self, conversation: str) -> Path:
        return self.conversations / "locks" / f"conversation-{conversation}"


def write_private(file: Path, data: bytes) -> None:
    """Replace one of the user's settings files at once, for them alone to read."""
    real = Path(os.path.realpath(file))
    real.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=real.parent, delete=False) as new:
        try:
            new.write(data)
            new.flush()
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(new.name)
            raise
    os.replace(new.name, real)
