"""Containers go when they should, and Handrail goes on when the engine does not."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from handrail.agent import events
from tests.support.docker_engine import RealEngine
from tests.support.fake_api import call
from tests.support.helpers import snapshot, wait_until

HANDRAIL = [sys.executable, "-m", "handrail"]
SLEEP = "echo half > a.txt; echo ready; sleep 999"


def sleep_in(api, chat):
    api.reply(call("docker_run", command=SLEEP))
    turn = chat.start()
    assert chat.wait_for(events.CallOutput).latest == "ready\n"
    return turn


def test_finishing_and_a_timeout_remove_the_container(engine, run, project):
    run("sleep 999 & echo left running")
    assert not engine.containers("rehearsal")
    start, text = snapshot(project), run(SLEEP, timeout=1.5)
    assert "Timeout after 1.5 s" in text
    assert (engine.containers("rehearsal"), snapshot(project)) == ([], start)
    assert run("cat a.txt") == "a"


def test_stop_removes_the_container(engine, api, chat, run):
    turn = sleep_in(api, chat)
    chat.stop()
    assert turn.result(30).outcome == "stopped"
    assert "None of its changes landed. Its output so far:\nready" in chat.last_result().text
    assert not engine.containers("rehearsal")
    assert run("cat a.txt") == "a"


@pytest.mark.parametrize("delay", [0, 0.05, 0.1, 0.2, 0.3, 0.45])
def test_a_stop_at_any_moment_leaves_the_next_call_right(engine, api, chat, run, delay):
    api.reply(call("docker_run", command=SLEEP))
    turn = chat.start()
    chat.wait_for(events.CallStarted)
    with pytest.raises(TimeoutError):
        turn.result(delay)
    chat.stop()
    turn.result(30)
    assert run("cat a.txt") == "a"


def test_a_command_that_is_cut_off_lands_nothing(engine, api, open_chat, repository):
    turn = sleep_in(api, chat := open_chat(mode="auto"))
    api.reply("Noted")
    engine.client.kill(engine.containers("rehearsal")[0])
    turn.result(30)
    assert "cut off before the command ended" in chat.last_result().text
    assert (repository / "a.txt").read_text() == "a\n"


def test_quitting_removes_every_container(engine, api, chat):
    sleep_in(api, chat)
    assert len(engine.containers()) == 2
    chat.engine.close()
    assert not engine.containers()


def test_the_next_start_clears_up_after_a_kill_but_not_after_the_living(
    engine, api, chat, tmp_path
):
    def states():
        return sorted(container["State"] for container in engine.containers())

    sleep_in(api, chat)
    living = {container["Id"] for container in engine.containers()}
    api.reply(call("docker_run", command=SLEEP))
    (other := tmp_path / "other").mkdir()
    with subprocess.Popen([*HANDRAIL, "run", "Go"], cwd=other, stderr=subprocess.DEVNULL) as doomed:
        wait_until(lambda: states() == ["running"] * 4)
        doomed.kill()
    # Its command ends at once, with the connection.
    wait_until(lambda: states() == ["exited", "running", "running", "running"])
    report = subprocess.check_output([*HANDRAIL, "doctor"], cwd=other, text=True)
    assert f" at {engine.unix}\n" in report
    assert {container["Id"] for container in engine.containers()} == living


def test_an_engine_that_dies_in_a_call_is_reported_and_taken_up_again(
    api, chat, run, project, settings_file
):
    own, start = RealEngine(), snapshot(project)
    try:
        settings_file.write_text(f"[docker]\nengine = '{own.unix}'\n")
        turn = sleep_in(api, chat)
        api.reply("Noted")
        own.kill()
        assert turn.result(30).outcome == "completed"
        assert "The engine went away during the command" in chat.last_result().text
        assert "it is not running. Start Docker" in run("true")
        own.start()
        assert (run("cat a.txt"), snapshot(project)) == ("a", start)
        chat.engine.close()
        assert not own.containers()
    finally:
        own.close()


@pytest.mark.parametrize(
    ("setting", "told"),
    [
        ("unix://{home}/none.sock", "it is not running. Start Docker"),
        ("misspelt", "There is no Docker context called misspelt"),
        ("ftp://127.0.0.1", "is not the address of a Docker engine"),
        ("{api}", "is not a working Docker engine"),
        ("ssh://Stranger", "Permission denied"),
    ],
)
def test_without_an_engine_the_call_says_what_to_do(
    engine, api, run, home, settings_file, monkeypatch, setting, told
):
    engine.serve_ssh(home / "bin")
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    address = setting.format(home=home, api=api.url)
    settings_file.write_text(f"[docker]\nengine = '{address}'\n")
    assert told in run("true", network=True)


def test_a_silent_engine_holds_up_neither_stop_nor_quitting(api, chat, settings_file):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings_file.write_text(f"[docker]\nengine = 'tcp://127.0.0.1:{silent.getsockname()[1]}'")
        api.reply(call("docker_list"))
        turn = chat.start()
        with silent.accept()[0]:
            chat.stop()
            assert turn.result(30).outcome == "stopped"
            chat.engine.close()


def test_a_turn_without_docker_never_imports_it(api, project, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    api.reply("Hello")
    done = subprocess.run([*HANDRAIL, "run", "Hi"], cwd=project, capture_output=True, text=True)
    assert "handrail_tools.docker.tools" in done.stderr
    assert "docker.api" not in done.stderr


def test_the_manuals_line_clears_every_volume(engine, run, chat):
    run("true")
    chat.engine.close()
    assert engine.volumes()
    page = (Path(__file__).parents[2] / "docs/docker.md").read_text("utf-8")
    subprocess.run(re.findall(r"(?s)```sh\n(.*?)```", page)[0], shell=True, check=True)
    assert not engine.volumes()
