import os
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail_tools.contract.output import RESULT_LIMIT, OutputLog
from handrail_tools.errors import ToolError
from tests.support.helpers import commit_all, git, is_running, wait_until, write_files


def test_output_is_merged_and_a_failure_gives_its_code(tools):
    result = tools.run("bash", command="echo out; echo err >&2; printf '\\xff'; exit 3")
    assert result.text == "out\nerr\n\ufffd\nExit code: 3"
    assert result.is_error
    assert tools.text("bash", command="true") == "(no output)"
    assert tools.text("bash", command="kill -9 $$") == "Exit code: 137"


def test_the_working_folder(tools, project):
    (project / "sub").mkdir()
    assert tools.text("bash", command="pwd", cwd="sub") == str(project / "sub")
    expected = "/workspace" if os.path.isdir("/workspace") else str(project)
    assert tools.text("bash", command="pwd", cwd="/workspace") == expected
    with pytest.raises(ToolError, match="Folder not found: gone"):
        tools.run("bash", command="pwd", cwd="gone")


def test_nothing_waits_for_input_or_a_terminal(tools):
    command = "cat; read x; sleep 0.01 & wait; (: </dev/tty) 2>/dev/null || echo no terminal"
    assert tools.text("bash", command=command, timeout=20) == "no terminal"


def test_pagers_and_editors_do_not_open(tools, project):
    commit_all(project)
    for name in ("core.pager", "core.editor"):
        git(project, "config", name, "sleep 999;:")
    assert "Start" in tools.text("bash", command="git --paginate log", timeout=20)
    commit = "git -c user.name=T -c user.email=t@example.invalid commit --allow-empty"
    assert "supply the message" in tools.text("bash", command=commit, timeout=20)


def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(tools, project):
    command = """echo begun
        sleep 999 & echo $! > pids
        (trap '' TERM; sleep 999 & echo $! >> pids; wait) &
        (setsid sleep 999 & echo $! >> pids)
        trap 'echo tidied; exit' TERM
        sleep 999 & wait"""
    result = tools.run("bash", command=command, timeout=2)
    assert result.text.startswith("Error: Timeout after 2 s")
    assert "begun" in result.text
    assert "tidied" in result.text
    pids = (project / "pids").read_text().split()
    assert len(pids) == 3
    assert not any(map(is_running, pids))


@pytest.mark.parametrize("redirect", ["", ">/dev/null 2>&1"])
def test_what_a_command_leaves_running_is_ended(tools, redirect):
    pid = tools.text("bash", command=f"sleep 999 {redirect} & echo $!").split()[0]
    wait_until(lambda: not is_running(pid))


def test_huge_output_takes_bounded_memory_and_disk(tools):
    tools.run("bash", command="true")
    tracemalloc.start()
    text = tools.text("bash", command="seq 20000000")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000
    assert len(text) < RESULT_LIMIT
    assert text.startswith("1\n2\n")
    assert text.endswith("\n20000000")
    saved = Path(re.search(r"are in (.*): use read_file", text)[1])
    assert saved.stat().st_size == 32_000_000
    assert tools.text("read_file", path=str(saved), offset=99_999, limit=1).startswith(
        "99999│99999"
    )


@given(st.lists(st.sampled_from(["se", "cr", "et", "secret", "s", "\n", "x" * 9000]), max_size=20))
def test_output_is_whole_and_redacted_however_it_is_split(tmp_path, pieces):
    log = OutputLog(tmp_path / "spill", ["secret"])
    for piece in pieces:
        log.write(piece)
    text = log.close()
    whole = (tmp_path / "spill").read_text() if "All of it is in" in text else text
    assert whole == "".join(pieces).replace("secret", "[redacted]")


def test_the_login_shell_supplies_path_and_is_asked_once(tools, home, monkeypatch):
    profile = 'echo Welcome; echo asked >> ~/count; PATH="$HOME/bin:$PATH"'
    write_files(home, {".profile": profile, "bin/mine": "#!/bin/sh\necho found"})
    (home / "bin/mine").chmod(0o755)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    assert tools.text("bash", command="mine") == tools.text("bash", command="mine") == "found"
    assert (home / "count").read_text() == "asked\n"


def test_a_profile_that_hangs_is_given_up_on(tools, home, monkeypatch):
    monkeypatch.setattr("handrail_tools.shell.environment._LOGIN_TIMEOUT_SECONDS", 0.2)
    write_files(home, {".profile": "exec sleep 999"})
    assert tools.text("bash", command="echo ran") == "ran"


def test_keys_do_not_reach_commands(tools, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    assert "ANTHROPIC" not in tools.text("bash", command="env")
