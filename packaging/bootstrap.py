"""Set Handrail up on a machine that has only Python and pip, then run it.

python packaging/bootstrap.py app [ARGUMENTS]     open the window
python packaging/bootstrap.py test [ARGUMENTS]    run the tests
python packaging/bootstrap.py lint [SYSTEMS]      run ruff, import-linter and mypy
python packaging/bootstrap.py bundle              build dist/handrail, which needs no Python
"""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import venv
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if sys.platform == "win32" else "bin")
PYTHON = str(SCRIPTS / ("python.exe" if sys.platform == "win32" else "python"))

INSTALLERS = {
    "apt-get": ["apt-get update", "apt-get install -y --no-install-recommends"],
    "dnf": ["dnf install -y"],
    "pacman": ["pacman -S --needed --noconfirm"],
}
# What Linux must provide, with its package for each installer above.
NEEDS = {
    "git": "git git git",
    "bwrap": "bubblewrap bubblewrap bubblewrap",
    "fonts": "fonts-dejavu-core dejavu-sans-fonts ttf-dejavu",
    "libEGL.so.1": "libegl1 libglvnd-egl libglvnd",
    "libGL.so.1": "libgl1 libglvnd-glx libglvnd",
    "libglib-2.0.so.0": "libglib2.0-0 glib2 glib2",
    "libdbus-1.so.3": "libdbus-1-3 dbus-libs dbus",
    "libfontconfig.so.1": "libfontconfig1 fontconfig fontconfig",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0 libxkbcommon-x11 libxkbcommon-x11",
    "libxcb-cursor.so.0": "libxcb-cursor0 xcb-util-cursor xcb-util-cursor",
    "libxcb-icccm.so.4": "libxcb-icccm4 xcb-util-wm xcb-util-wm",
    "libxcb-image.so.0": "libxcb-image0 xcb-util-image xcb-util-image",
    "libxcb-keysyms.so.1": "libxcb-keysyms1 xcb-util-keysyms xcb-util-keysyms",
    "libxcb-render-util.so.0": "libxcb-render-util0 xcb-util-renderutil xcb-util-renderutil",
    "libxcb-shape.so.0": "libxcb-shape0 libxcb libxcb",
    "libxcb-xinerama.so.0": "libxcb-xinerama0 libxcb libxcb",
}

# The tests start a Docker engine and MCP servers of their own. These are Debian's names.
TEST_NEEDS = {
    "dockerd": "docker.io",
    "busybox": "busybox-static",
    "rootlesskit": "rootlesskit",
    "newuidmap": "uidmap",
    "ip": "iproute2",
    "ssh": "openssh-client",
    "libwrap.so.0": "libwrap0",
    "node": "nodejs",
    "npm": "npm",
}
# Needed after Debian 12, which lacks some of them.
NEWER_TEST_NEEDS = {"docker-cli", "libwtmpdb0", "slirp4netns"}
MCP_SERVERS = [
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
]
# These are only unpacked, since installing either would start a server that others can reach.
TEST_SERVERS = {"sshd": "openssh-server", "docker-registry": "docker-registry"}


def main(task: str = "", *arguments: str) -> int:
    if task not in ("app", "test", "lint", "bundle"):
        sys.exit(__doc__)
    if sys.version_info < (3, 15):  # noqa: UP036 - this file is what an older Python meets first
        if newer := shutil.which("python3.15"):
            os.execv(newer, [newer, *sys.argv])
        sys.exit(f"Handrail needs Python 3.15 or later. This is {sys.version.split()[0]}.")
    if sys.platform == "linux" and task != "lint":
        install_system_packages()
    install_python_packages(for_development=task != "app")
    if task == "app":
        command = [PYTHON, "-P", "-m", "handrail", *arguments]
        if sys.platform != "win32":
            os.execv(PYTHON, command)
        return subprocess.call(command)
    if task == "bundle":
        library = f"libpython{sys.version_info[0]}.{sys.version_info[1]}"
        if shutil.which("apt-get") and not (
            is_present("objdump") and is_present(f"{library}.so.1.0")
        ):
            install("apt-get", {"binutils"} | ({library} if sys.base_prefix == "/usr" else set()))
        options = ["--noconfirm", "--log-level=WARN", f"--workpath={ENVIRONMENT / 'build'}"]
        recipe = "packaging/handrail.spec"
        failed = subprocess.call([PYTHON, "-m", "PyInstaller", *options, recipe], cwd=ROOT)
        return failed or subprocess.call(
            [PYTHON, "-m", "pytest", "tests/bundle_check.py"], cwd=ROOT
        )
    if task == "test":
        if shutil.which("apt-get") and "tests/docker" not in _ignored(arguments):
            install_test_programs()
        install_mcp_servers()
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "auto", *arguments], cwd=ROOT)
    checks = [["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"]]
    for name in arguments or [sys.platform]:
        checks.append(["mypy", f"--platform={name}", f"--cache-dir=.mypy_cache/{name}"])
    running = [subprocess.Popen([SCRIPTS / name, *rest], cwd=ROOT) for name, *rest in checks]
    return max([abs(process.wait()) for process in running])


def _ignored(arguments: Sequence[str]) -> list[str]:
    return [path.rstrip("/") for flag, path in pairwise(arguments) if flag == "--ignore"]


def is_present(need: str) -> bool:
    if need == "fonts":
        # A desktop has fonts, wherever it keeps them. A bare container may not.
        desktop = os.environ.get("XDG_CURRENT_DESKTOP")
        return bool(desktop or any(Path("/usr/share/fonts").rglob("*.[ot]t[fc]")))
    if ".so" not in need:
        unpacked = [ENVIRONMENT / "servers" / "usr" / name for name in ("bin", "sbin")]
        folders = [*os.get_exec_path(), "/usr/sbin", *map(str, unpacked)]
        return shutil.which(need, path=os.pathsep.join(folders)) is not None
    try:
        ctypes.CDLL(need)
    except OSError:
        return False
    return True


def install_system_packages() -> None:
    missing = [need for need in NEEDS if not is_present(need)]
    if not missing:
        return
    installer = next(filter(shutil.which, INSTALLERS), None)
    if installer is None:
        print(f"Install these with your package manager: {', '.join(missing)}", file=sys.stderr)
        return
    column = list(INSTALLERS).index(installer)
    line = install(installer, {NEEDS[need].split()[column] for need in missing})
    # Handrail works without its sandbox, and says so.
    if not all(is_present(need) or need == "bwrap" for need in missing):
        sys.exit(f"They could not be installed. Run this, then try again:\n\n    {line}")


def install_test_programs() -> None:
    packages, servers = (
        {package for need, package in needs.items() if not is_present(need)}
        for needs in (TEST_NEEDS, TEST_SERVERS)
    )
    if packages or servers:
        # The newest ssh, so that it matches the server.
        install("apt-get", packages | {"openssh-client"})
        known = subprocess.check_output(["apt-cache", "pkgnames"], text=True).split()
        if newer := NEWER_TEST_NEEDS.intersection(known):
            install("apt-get", newer)
    for package in servers:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.check_call(["apt-get", "download", package], cwd=folder)
            subprocess.check_call(["dpkg", "-x", *Path(folder).iterdir(), ENVIRONMENT / "servers"])


def install_mcp_servers() -> None:
    stamp = ENVIRONMENT / "npm" / "installed.txt"
    if not stamp.exists() or stamp.read_text().split() != MCP_SERVERS:
        npm = shutil.which("npm") or sys.exit("The tests need Node.js 26 and npm.")
        options = ["--silent", "--ignore-scripts", "--prefix", str(stamp.parent)]
        subprocess.check_call([npm, "install", *options, *MCP_SERVERS])
        stamp.write_text("\n".join(MCP_SERVERS))


def install(installer: str, packages: set[str]) -> str:
    """Try to, and give the command line."""
    sudo = ["sudo"] if sys.platform != "win32" and os.geteuid() else []
    commands = [[*sudo, *line.split()] for line in INSTALLERS[installer]]
    commands[-1] += sorted(packages)
    line = " && ".join(map(shlex.join, commands))
    print(f"Handrail needs some system packages: {line}", file=sys.stderr)
    if not sudo or shutil.which("sudo"):
        for command in commands:
            subprocess.call(command, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
    return line


def _is_this_python(program: str) -> bool:
    asked = [program, "-c", "import sys; print(sys.version_info[:2])"]
    return subprocess.check_output(asked, text=True).strip() == str(sys.version_info[:2])


def install_python_packages(*, for_development: bool) -> None:
    inputs = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    wanted = hashlib.sha256(b"".join([bytes(ROOT), sys.version.encode(), *inputs])).hexdigest()
    stamp = ENVIRONMENT / "installed.txt"
    has_python = os.path.exists(PYTHON)
    installed = stamp.read_text().split() if stamp.exists() and has_python else []
    if wanted in installed and ("dev" in installed or not for_development):
        return
    print(f"Installing Handrail's packages in {ENVIRONMENT}", file=sys.stderr)
    if not (has_python and _is_this_python(PYTHON)):
        # Debian's Python cannot put pip in an environment, so the pip that we have fills it.
        venv.create(ENVIRONMENT, clear=True, symlinks=sys.platform != "win32")
    has_pip = subprocess.call([PYTHON, "-c", "import pip"], stderr=subprocess.DEVNULL) == 0
    pip = [PYTHON, "-m", "pip"] if has_pip else [sys.executable, "-m", "pip", "--python", PYTHON]
    # Compiling every module takes longer than the tests take to compile those that they use.
    target = ["--no-compile", "-e", ".[dev]"] if for_development else ["-e", "."]
    if subprocess.call([*pip, "install", "-q", "-c", "constraints.txt", *target], cwd=ROOT):
        sys.exit("pip could not install the packages. Its reason is above.")
    stamp.write_text(wanted + " dev" * for_development)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
