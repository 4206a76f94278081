"""Handrail installed as a stranger would install it, away from this checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fake_api import call
from tests.support.helpers import commit_all, wait_until, write_files
from tests.support.terminal import handrail

ROOT = Path(__file__).parents[2]
# Installers need this machine's index, certificates and cache, which the tests' own home hides.
INSTALLING = {k: v for k, v in os.environ.items() if not k.startswith("ANTHROPIC_")}
PINNED = "--constraint", ROOT / "constraints.txt"
UV = Path(sys.executable).with_name("uv")
TOOL = """from handrail import tool
@tool("Double it.", annotations={"read-only"})
def double(number: int) -> int:
    return 2 * number
"""


def install(*command, **variables):
    done = subprocess.run(command, env=INSTALLING | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def sources(scratch):
    """A wheel and a repository's address, both of the working tree as it is."""
    copy = scratch / "source"
    for name in ("app", "tools", "resources"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    commit_all(copy)
    install(UV, "build", "--system-certs", "--wheel", "--out-dir", scratch / "dist", copy)
    return next((scratch / "dist").glob("*.whl")), f"git+{copy.as_uri()}"


def do_the_main_job(api, project, program):
    write_files(project, {"cart.py": "total = 1\n"})
    api.reply(call("grep", pattern="total"), call("double", number=21))
    api.reply(call("edit_file", path="cart.py", old_content="1", new_content="2"))
    api.reply(call("bash", command="grep -c 2 cart.py")).reply("Fixed")
    assert handrail(project, "run", "--mode", "auto", "Go", command=[program]).stdout == "Fixed\n"
    found, doubled, _, counted = (result["content"] for result in api.results())
    assert (found, doubled, counted) == ("cart.py:1: total = 1", "42", "1")
    assert handrail(project, "undo", command=[program]).stdout == "Undone.\n"
    assert (project / "cart.py").read_text() == "total = 1\n"


@pytest.mark.timeout(400)
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_wheel_and_a_git_address_install_and_work(api, project, home, tmp_path, installer):
    write_files(home, {"handrail/tools/double.py": TOOL})
    place = tmp_path / "installed"
    program = place / "bin" / "handrail"
    if installer == "pip":
        install(UV, "venv", "--seed", "--system-certs", "--python", sys.executable, place)
        # Only to save time: pip still checks that these are all that Handrail needs.
        needs = "--requirements", ROOT / "pyproject.toml"
        install(UV, "pip", "install", "--system-certs", "--python", place, *PINNED, *needs)
    for source in sources(tmp_path):
        if installer == "pip":
            install(place / "bin/pip", "uninstall", "--yes", "handrail")
            install(place / "bin/pip", "install", "--no-compile", *PINNED, source)
        else:
            folders = {"UV_TOOL_DIR": str(place), "UV_TOOL_BIN_DIR": str(place / "bin")}
            options = "--force", "--system-certs", "--python", sys.executable, *PINNED
            install(UV, "tool", "install", *options, source, **folders)
        do_the_main_job(api, project, program)
    api.reply("Hello")
    with subprocess.Popen([program, "--prompt", "Hi"], cwd=project) as window:
        try:
            wait_until(lambda: not api.script)
        finally:
            window.terminate()
    assert window.returncode == 0
    shutil.rmtree(place)
