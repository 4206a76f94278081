"""Small things that many tests need."""

import os
import subprocess
import time

import psutil

COMMIT = "git -c user.name=T -c user.email=t@example.invalid commit -q"


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(["git", *identity, *arguments], cwd=root, capture_output=True, check=True)
    return done.stdout.decode()


def commit_all(root):
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start", "--allow-empty")


def snapshot(root):
    """Every path under `root`, with its content or target and its mode."""

    def state(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.read_bytes() if path.is_file() else None), path.stat().st_mode

    return {path.relative_to(root).as_posix(): state(path) for path in root.rglob("*")}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
