"""Differences between Linux, macOS and Windows, apart from `renaming` and `open_files`."""

import contextlib
import importlib
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from handrail_tools.errors import ToolError

# The mask can only be read by setting it, which is safe only before threads make files.
UMASK = os.umask(0o022)
os.umask(UMASK)

WATCHES_MISS_SUBFOLDERS = sys.platform == "darwin"
"""There, a subfolder that comes or goes shows only as a change to its parent."""
FOLDS_CASE = sys.platform in ("darwin", "win32")

if sys.platform == "win32":
    NO_CONSOLE: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
    FOLDER_FLAGS = os.O_RDONLY
else:
    # A new session has its own process group, and no terminal to ask for a password on.
    NO_CONSOLE: dict[str, Any] = {"start_new_session": True}
    FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY


def find_program(name: str, folders: Iterable[str]) -> Path | None:
    """Never from the current folder, which may be a project. On Windows, `which` looks there."""
    file_name = name + ".exe" if sys.platform == "win32" else name
    paths = (Path(folder, file_name) for folder in folders if os.path.isabs(folder))
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def find_server_program(command: str, search_path: str, cwd: Path) -> str | None:
    """A path is from `cwd`. A bare name is never, and on Windows may be a script such as npx."""
    folders = [str(cwd)] if os.path.dirname(command) else search_path.split(os.pathsep)
    endings = ["", ".exe", ".cmd", ".bat"] if sys.platform == "win32" else [""]
    endings = endings[1:] if len(endings) > 1 and not os.path.splitext(command)[1] else endings
    paths = (os.path.join(f, command + end) for f in folders if os.path.isabs(f) for end in endings)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def find_bash(search_path: str) -> Path:
    folders = search_path.split(os.pathsep)
    advice = "bash was not found. Ask the user to install it."
    if sys.platform == "win32":
        # The bash.exe on PATH is usually the door to WSL, which sees another file system.
        git = find_program("git", folders)
        folders = [str(folder / "bin") for folder in git.parents] if git else []
        advice = "Commands need Git Bash. Ask the user to install Git for Windows."
    if bash := find_program("bash", folders):
        return bash
    raise ToolError(advice)


def find_ripgrep() -> Path:
    """Prefer the wheel's copy, whose folder need not be on PATH."""
    if ripgrep := find_program("rg", [*_script_folders(), *os.get_exec_path()]):
        return ripgrep
    raise ToolError("ripgrep was not found. Ask the user to reinstall Handrail.")


@cache
def _script_folders() -> list[str]:
    user = sysconfig.get_preferred_scheme("user")
    bundle = getattr(sys, "_MEIPASS", "")
    return [bundle, sysconfig.get_path("scripts"), sysconfig.get_path("scripts", user)]


def login_shell() -> str | None:
    """The shell whose profile sets PATH. Windows gives every program the full PATH."""
    if sys.platform == "win32":
        return None
    import pwd

    with contextlib.suppress(KeyError):
        return os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
    return None


def pipe_errors() -> tuple[type[Exception], ...]:
    """What a Windows named pipe raises in place of OSError."""
    if sys.platform == "win32":
        return (importlib.import_module("pywintypes").error,)
    return ()


def signal_group(leader: int, *, force: bool) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL if force else signal.SIGTERM)


def copy_identity(source: Path, copy: Path) -> None:
    """Give `copy` the owner, group and extended attributes of `source`, or raise OSError."""
    if sys.platform == "win32":
        return
    wanted, actual = source.stat(), copy.stat()
    if (wanted.st_uid, wanted.st_gid) != (actual.st_uid, actual.st_gid):
        os.chown(copy, wanted.st_uid, wanted.st_gid)
    if sys.platform == "darwin":
        # Python has no calls for extended attributes here, and `cp -p` keeps them.
        if subprocess.run(["/bin/cp", "-p", source, copy], capture_output=True).returncode:
            raise PermissionError(f"cannot copy the attributes of {source}")
    else:
        shutil.copystat(source, copy)


def get_inherited_attributes(directory: str) -> tuple[int | None, bytes]:
    """Return the group and default ACL that a file created in `directory` gets from it."""
    status = os.stat(directory)
    passes_group = sys.platform == "darwin" or status.st_mode & stat.S_ISGID
    acl = b""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            acl = os.getxattr(directory, "system.posix_acl_default")
    return status.st_gid if passes_group else None, acl


def permission_bits(mode: int, *, folder: bool = False) -> int:
    """A mode as it will read back. Windows keeps only whether a file may be written."""
    if sys.platform == "win32":
        return 0o777 if folder else 0o666 if mode & stat.S_IWUSR else 0o444
    return stat.S_IMODE(mode)


def get_allocated_size(status: os.stat_result) -> int:
    """Return a file's size without its holes."""
    if sys.platform == "win32":
        return status.st_size
    return min(status.st_size, status.st_blocks * 512)


def is_plain_folder(entry: os.DirEntry[str]) -> bool:
    """Not a link to one, nor a Windows junction."""
    is_folder = entry.is_dir(follow_symlinks=False)
    if sys.platform == "win32" and is_folder:
        return entry.stat(follow_symlinks=False).st_reparse_tag != stat.IO_REPARSE_TAG_MOUNT_POINT
    return is_folder


def mode_in_container(mode: int) -> int:
    """Windows has no bit that lets a script run, so there everything gets it."""
    return 0o755 if sys.platform == "win32" else stat.S_IMODE(mode)


def can_be_named(name: str) -> bool:
    """Whether a relative path from a container means the same here."""
    parts = name.split("/")
    if sys.platform == "win32":
        if re.search(r"[\\:]", name) or os.path.isreserved(name):
            return False
    return {"", ".", ".."}.isdisjoint(parts)


def flush_to_disk(paths: Sequence[str | Path], near: Path) -> None:
    """Make files survive a power cut. For many, flushing their whole disk is far quicker."""
    if sys.platform == "linux" and len(paths) > 32:
        import ctypes

        folder = os.open(near, os.O_RDONLY)
        try:
            ctypes.CDLL(None).syncfs(folder)
        finally:
            os.close(folder)
        return
    for path in paths:
        # Windows flushes only what is open for writing, and a read-only file cannot be.
        with contextlib.suppress(PermissionError):
            file = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
            try:
                os.fsync(file)
            finally:
                os.close(file)


def make_pipe(path: Path, mode: int) -> None:
    if sys.platform != "win32":
        os.mkfifo(path)
        path.chmod(mode)


def make_whiteout(path: Path) -> None:
    """Make what overlayfs takes for a deleted file. It needs no privilege."""
    if sys.platform == "linux":
        os.mknod(path, stat.S_IFCHR, 0)


def is_opaque_layer_folder(path: str) -> bool:
    return _layer_mark(path, "opaque") == b"y"


def was_copied_up(path: str) -> bool:
    return _layer_mark(path, "origin") is not None


def _layer_mark(path: str, name: str) -> bytes | None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(path, f"user.overlay.{name}", follow_symlinks=False)
    return None


def remove_tree(folder: str | Path) -> None:
    """Remove one of Handrail's own folders, whatever modes a command left in it."""
    folders = [folder]
    for each in folders:
        with contextlib.suppress(OSError):
            os.chmod(each, 0o700)
            for entry in list(os.scandir(each)):
                is_folder = entry.is_dir(follow_symlinks=False)
                folders.append(entry.path) if is_folder else _unlink_file(entry.path)
    for each in reversed(folders):
        with contextlib.suppress(OSError):
            os.rmdir(each)


def _unlink_file(path: str) -> None:
    try:
        os.unlink(path)
    except PermissionError:
        if sys.platform != "win32" or os.path.islink(path):
            raise
        os.chmod(path, 0o600)  # Windows does not delete a read-only file.
        os.unlink(path)


def discard_typeahead() -> None:
    """Forget what was typed at the terminal before a question was shown."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
