"""`handrail run`, as a real process."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.fake_api import call
from tests.support.helpers import is_running, wait_until
from tests.support.servers import modern

COMMAND = [sys.executable, "-m", "handrail"]
SLEEP = call("bash", command="echo $$ > pid; exec sleep 60", direct=True)


@pytest.fixture
def run(project, api):
    def run(*arguments, cwd=project, stdin=""):
        done = subprocess.run(
            [*COMMAND, "run", *arguments], cwd=cwd, input=stdin, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr
        return done

    return run


def test_a_turn_prints_the_reply_and_never_imports_qt(api, run, project, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    api.reply(call("write_file", path="f", content="x\n")).reply("Made it.\x1b]0;title\x07")
    done = run("-C", project, "--mode", "auto", "Make f", cwd="/")
    assert (done.returncode, done.stdout) == (0, "Made it.␛]0;title␇\n")
    assert (project / "f").read_text() == "x\n"
    assert "Write f  (+1 \N{MINUS SIGN}0)" in done.stderr
    assert "anthropic" in done.stderr
    assert "PySide6" not in done.stderr


def test_with_no_terminal_it_denies_and_does_not_wait_on_an_idle_pipe(api, project):
    api.reply(call("bash", command="touch f")).reply("Denied")
    with subprocess.Popen([*COMMAND, "run", "Go"], cwd=project, stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0
    assert not (project / "f").exists()


def test_json_events_and_going_on(api, run, project):
    api.reply(call("list_dir")).reply("One").reply("Two").reply("Three")
    heading, *events = map(json.loads, run("--json", "First").stdout.splitlines())
    assert [event["type"] for event in events if event["type"].startswith("call")] == [
        *("call_requested", "call_decided", "call_started", "call_finished")
    ]
    assert events[-1]["outcome"] == "completed"
    assert run("--continue", "-", stdin="Second\r\n").stdout == "Two\n"
    assert run("--resume", heading["id"], "Third", cwd="/").stdout == "Three\n"
    said = [message["content"][0].get("text") for message in api.requests[-1]["messages"]]
    assert said == ["First", None, None, "One", "Second\n", "Two", "Third"]


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "said"),
    [
        ([], {"ANTHROPIC_API_KEY": ""}, 2, "There is no API key"),
        ([], {"ANTHROPIC_API_KEY": "wrong"}, 1, "did not accept the API key"),
        ([], {"ANTHROPIC_BASE_URL": "nonsense"}, 2, "not a web address"),
        ([], {"HANDRAIL_HOME": "/dev/null/home"}, 2, "Set HANDRAIL_HOME"),
        (["-C", "missing"], {}, 2, "does not exist"),
        (["--deny", "bash(rm"], {}, 2, "Cannot understand the rule"),
        (["--continue"], {}, 2, "no conversation"),
        (["--resume", "nope"], {}, 2, "no conversation nope"),
    ],
)
def test_bad_input_gives_one_line(run, monkeypatch, arguments, variables, code, said):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = run(*arguments, "Go")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (code, "")
    assert said in line


@pytest.mark.parametrize(
    ("sent", "code", "told"),
    [
        (signal.SIGINT, 130, "stopped this call"),
        (signal.SIGTERM, 130, "stopped this call"),
        (signal.SIGKILL, -9, "outcome is unknown"),
    ],
)
def test_a_conversation_survives_a_signal_and_the_command_does_not(
    api, run, project, sent, code, told
):
    api.reply(SLEEP, call("list_dir")).reply("Back")
    with subprocess.Popen(
        [*COMMAND, "run", "--allow", "bash+direct", "Go"],
        cwd=project,
        # A shell's background jobs, as a test run may be, ignore this signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        pid = wait_until(lambda: (project / "pid").exists() and (project / "pid").read_text())
        process.send_signal(sent)
        assert process.wait(30) == code
    wait_until(lambda: not is_running(pid))
    assert run("--continue", "And?").returncode == 0
    running, waiting = api.results()
    assert told in running["content"]
    assert "had no effect" in waiting["content"]


def test_it_asks_on_a_terminal_and_ignores_what_was_typed_early(api, project):
    write = call("write_file", path="f", content="x\n")
    api.reply(write).reply(write).reply("Done")
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([*COMMAND, "run", "Go"], cwd=project, **streams) as process:
        for answer in (b"not yet\n", b"y\n"):
            screen = b""
            while b"= deny: " not in screen:
                screen += os.read(ours, 4096)
            assert b"Create f" in screen
            assert b"1 + x" in screen
            assert not (project / "f").exists()
            os.write(ours, answer)
        assert process.wait(30) == 0
    os.close(ours)
    os.close(theirs)
    assert api.results()[0]["content"].endswith("Their note: not yet")
    assert (project / "f").exists()


def test_a_servers_form_is_filled_in_on_a_terminal(api, project, attach, open_chat):
    attach(s=modern())
    open_chat().tools()
    api.reply(call("mcp_s_order")).reply("Done")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([*COMMAND, "run", "Go"], cwd=project, **streams) as process:
        for prompt, answer in ((b"decline: ", b"y"), (b"Item: ", b"nuts"), (b"1]: ", b"4")):
            screen = b""
            while prompt not in screen:
                screen += os.read(ours, 4096)
            os.write(ours, answer + b"\n")
        assert process.wait(30) == 0
    os.close(ours)
    os.close(theirs)
    assert api.results()[0]["content"] == "ordered 4 nuts"


def test_models_are_listed_and_a_limit_pauses_a_run(local, run, settings_file):
    settings_file.write_text(settings_file.read_text() + "[limits]\nsteps = 1")
    local.models["m"] = {"id": "tiny", "context_length": 32000}
    listed = subprocess.check_output([*COMMAND, "models", "llamacpp"], text=True)
    assert listed.split() == ["llamacpp:tiny", "32k"]
    local.reply(call("list_dir"))
    done = run("--model", "llamacpp:tiny", "Go")
    assert done.returncode == 1
    assert "[100 in (90% cached) · 7 out · free]\nPaused." in done.stderr
