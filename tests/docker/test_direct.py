"""Containers on the real folder."""

import os
import subprocess
import sys

import pytest

from handrail.agent import events
from tests.support.docker_engine import BECOME_USER, SUDO, USER, RealEngine
from tests.support.drivers import APPROVE, DENY
from tests.support.fake_api import call
from tests.support.helpers import snapshot, wait_until

# An ordinary user who can still read this Python, wherever root keeps it.
READS_ALL = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
AS_USER = [] if SUDO else [*BECOME_USER, *READS_ALL]
MAKE = "touch /bin/installed; mkdir -m 700 d; touch d/f d/g; ln -s /etc d/l; chown 77:77 d/g"


def test_it_asks_first_and_can_be_undone(run, chat, project):
    start, command = snapshot(project), "test -d .git && rm -r data && echo x > out.log"
    run(command, DENY, direct=True)
    assert chat.questions[0].title == "Run a container on the real project"
    assert "You can undo" in chat.questions[0].consequence
    assert snapshot(project) == start
    assert "Changed while this ran" in run(command, APPROVE, direct=True)
    assert sorted(os.listdir(project)) == [".git", ".gitignore", "a.txt", "out.log"]
    chat.undo()
    assert snapshot(project) == start
    assert run("kill -INT $$; echo ignored", APPROVE, direct=True) == "Exit code: 130"
    assert run("ip -o link | wc -l", APPROVE, direct=True) == "1"


def test_a_stopped_one_can_be_undone(engine, api, chat, project):
    start, chat.answers = snapshot(project), [APPROVE]
    api.reply(call("docker_run", command="rm a.txt; echo ready; sleep 999", direct=True))
    turn = chat.start()
    chat.wait_for(events.CallOutput)
    chat.stop()
    turn.result(30)
    assert not engine.containers()
    chat.undo()
    assert snapshot(project) == start


def test_a_remote_engine_is_refused_before_the_user_is_asked(
    engine, run, home, settings_file, monkeypatch
):
    engine.serve_ssh(home / "bin")
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    settings_file.write_text("[docker]\nengine = 'ssh://Builder'\n")
    assert "ssh://Builder does not" in run("true", direct=True)


def test_an_engine_with_another_disk_is_refused_though_it_has_the_same_path(
    run, home, project, settings_file
):
    far = RealEngine(hiding=home)
    try:
        settings_file.write_text(f"[docker]\nengine = '{far.tcp}'\n")
        assert "shares this computer's files" in run("rm a.txt", APPROVE, direct=True)
        assert run("cat a.txt") == "a"
    finally:
        far.close()


@pytest.mark.parametrize("rootless", [False, True], ids=["rootful", "rootless"])
def test_files_belong_to_the_user_however_the_command_ends(api, monkeypatch, rootless):
    engine = RealEngine(rootless=rootless)
    project, home = engine.folder / "project", engine.folder / "home"
    for folder in (project, home):
        folder.mkdir()
        os.chown(folder, *USER)
    subprocess.run([*SUDO, "install", "-d", "-o", "999", project / "database"], check=True)
    subprocess.run([*SUDO, "mkdir", project / "old"], check=True)
    for name, value in {"HOME": home, "HANDRAIL_HOME": home, "DOCKER_HOST": engine.unix}.items():
        monkeypatch.setenv(name, str(value))
    handrail = [*AS_USER, sys.executable, "-B", "-m", "handrail"]

    def start(command, **arguments):
        api.reply(call("docker_run", command=command, **arguments))
        line = [*handrail, "run", "--allow", "docker_run+direct", "Go"]
        return subprocess.Popen(line, cwd=project)

    def check():
        made = [project / "d", *(project / "d").iterdir()]
        assert [(path.lstat().st_uid, path.lstat().st_gid) for path in made] == [USER] * 4
        assert (project / "database").stat().st_uid == 999
        subprocess.run([*AS_USER, "rm", "-r", project / "d"], check=True)

    try:
        for command, arguments in [
            (MAKE, {}),
            (MAKE, {"direct": True}),
            (f"rmdir old; mkdir old; {MAKE}", {"direct": True}),
            (f"{MAKE}; sleep 999", {"direct": True, "timeout": 2}),
        ]:
            with start(command, **arguments):
                api.reply("Done")
            check()
        with start(f"{MAKE}; touch ready; sleep 999", direct=True) as doomed:
            wait_until((project / "ready").exists)
            doomed.kill()
        subprocess.run([*handrail, "doctor"], cwd=project, check=True)
        check()
        assert (project / "old").stat().st_uid == USER[0]
        assert not engine.containers()
    finally:
        engine.close()
