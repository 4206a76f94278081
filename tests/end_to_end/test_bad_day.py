"""Whatever goes wrong around it, Handrail loses nothing and says what happened."""

import contextlib
import os
import random
import shlex
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from handrail.store.home import Home
from tests.support.drivers import APPROVE
from tests.support.fake_api import call, raw_call, reply
from tests.support.helpers import commit_all, git, snapshot, wait_until, write_files
from tests.support.terminal import COMMAND, handrail
from tests.support.window import until

ROOT = Path(__file__).parents[2]
AUTO = "run", "--mode", "auto"


@contextlib.contextmanager
def started(project, *arguments):
    """It is killed on the way out."""
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen([*COMMAND, *arguments], cwd=project, **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_kill_at_any_time_leaves_whole_changes_that_can_all_be_undone(api, project):
    write_files(project, {f"f{n}": "0" for n in range(30)})
    start, chance = snapshot(project), random.Random(1)
    line = "n=$(($(cat f0) + 1)); for f in f*; do printf $n > $f; done"
    api.respond = lambda _: reply(call("bash", command=line))
    for turn in range(4):
        asked = len(api.requests)
        with started(project, *AUTO, *["--continue"] * bool(turn), "Go"):
            wait_until(lambda: len(api.requests) > asked + 1)  # noqa: B023
            time.sleep(chance.uniform(0, 0.15))
    api.reply("Done")
    assert handrail(project, "run", "--continue", "Go").returncode == 0
    assert len({path.read_text() for path in project.iterdir()}) == 1
    for _ in range(4):
        handrail(project, "undo")
    assert snapshot(project) == start


def test_what_a_real_command_did_before_a_kill_can_be_undone(api, project, home):
    write_files(home, {"thesis/part/one": "later work"})
    write_files(project, {"data/kept": "precious", "edited": "old", "mine": "old"})
    line = "rm -r data; echo new > edited; touch made; sleep 99"
    api.reply(call("bash", command=line, direct=True))
    with started(project, "run", "--allow", "@destructive", "Go"):
        wait_until((project / "made").exists)
    time.sleep(2.5)
    write_files(project, {"mine": "later work", "also mine": "later work"})
    (home / "thesis").rename(project / "thesis")
    assert handrail(project, "undo", "--include-unattributed").returncode == 0
    found = {name: state[0] for name, state in snapshot(project).items()}
    later = dict.fromkeys(["mine", "also mine", "thesis/part/one"], b"later work")
    later |= dict.fromkeys(["thesis", "thesis/part"])
    assert found == {"data": None, "data/kept": b"precious", "edited": b"old", **later}


async def test_a_killed_command_keeps_its_own_changes_whatever_lands_later(desktop, api, project):
    write_files(project, {"notes": "precious"})
    api.reply(call("bash", command="rm notes; sleep 99", direct=True))
    with started(project, "run", "--allow", "@destructive", "Go"):
        await until(lambda: not (project / "notes").exists())
    killed = handrail(project, "log").stdout.split()[0]
    api.reply(call("write_file", path="notes", content="new")).reply("Done")
    handrail(project, *AUTO, "Another")
    await desktop.launch(project)
    await desktop.page.go_to(project, killed)
    await until(
        lambda: any(
            getattr(block, "buttons", ()) == ("Undo",) for _, block, _ in desktop.view.shown
        )
    )
    for _ in range(2):
        assert handrail(project, "undo").returncode == 0
    assert (project / "notes").read_text() == "precious"


def test_undo_picks_the_landing_that_a_kill_cut_off(api, project):
    dies = (
        "import os; from handrail.cli.main import main; from handrail_tools.changes.land import *\n"
        "land = Lander.land; Lander.land = lambda *a: (land(*a), os._exit(9)); main()"
    )
    api.reply(call("write_file", path="yesterday", content="1")).reply("Done")
    api.reply(call("write_file", path="today", content="2"))
    handrail(project, *AUTO, "One")
    handrail(project, *AUTO, "Two", command=[sys.executable, "-c", dies])
    handrail(project, "undo")
    assert [path.name for path in project.iterdir()] == ["yesterday"]


@pytest.mark.parametrize(("lands", "after_redo"), [(True, 0), (False, 1)])
def test_a_kill_in_an_undo_leaves_the_log_true(api, project, lands, after_redo):
    api.reply(call("write_file", path="f", content="work")).reply("Done")
    handrail(project, *AUTO, "Go")
    dies = (
        "import os; from handrail.cli.main import main; from handrail_tools.changes.land import *\n"
        f"land = Lander.land; Lander.land = lambda *a: ({lands} and land(*a), os._exit(9))\n"
        "main(['undo'])"
    )
    assert handrail(project, command=[sys.executable, "-c", dies]).returncode == 9
    assert (project / "f").exists() != lands
    assert handrail(project, "redo").returncode == after_redo
    assert (project / "f").read_text() == "work"


def test_a_full_disk_stops_the_turn_and_the_next_one_goes_on(api, project, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    write_files(project, {"f": "old"})
    api.reply("First").reply("Third")
    run = shlex.join([*COMMAND, *AUTO])
    script = (
        f"export HANDRAIL_HOME={disk}; {run} One; cat /dev/zero > {disk}/filler 2>/dev/null;"
        f"{run} --continue Two; echo $?; rm {disk}/filler; {run} --continue Three"
    )
    small = "bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", disk
    done = handrail(project, under=small, command=["sh", "-c", script])
    assert done.stdout == "First\n2\nThird\n"
    assert done.stderr.count("handrail: ") == 1
    assert "room" in done.stderr
    assert api.requests[-1]["messages"][0]["content"][0]["text"] == "One"


def test_a_real_command_that_fills_the_disk_can_be_undone_once_there_is_room(
    api, project, tmp_path
):
    (disk := tmp_path / "disk").mkdir()
    write_files(project, {"victim": "precious"})
    shrink = f"mount -o remount,size=$(df --output=used {disk} | tail -1 | xargs)k {disk}"
    api.reply(call("bash", command=f"rm victim; echo x > made; {shrink}", direct=True))
    api.reply("Done")
    run = shlex.join(COMMAND)
    script = (
        f"mount -t tmpfs -o size=50g x {disk}; export HANDRAIL_HOME={disk};"
        f"{run} run --allow @destructive Go; ls; mount -o remount,size=50g {disk}; {run} undo"
        " --include-unattributed"
    )
    done = handrail(project, under=["unshare", "-rm"], command=["sh", "-c", script])
    assert done.stdout.endswith("made\nUndone.\n")
    assert [path.read_text() for path in project.iterdir()] == ["precious"]


async def test_a_message_that_another_copy_is_in_the_way_of_stays_in_the_box(desktop, api, project):
    api.reply("First").reply("Thinking", fault="hang")
    await desktop.launch(project)
    await desktop.turn("One")
    with started(project, "run", "--continue", "Two"):
        await until(lambda: not api.script)
        await desktop.turn("precious")
        assert "another Handrail" in desktop.chat.problem.text()
        assert desktop.chat.composer.text() == "precious"


def test_a_store_that_cannot_be_used_is_named_and_left_as_it_is(api, project, home):
    api.reply("First")
    handrail(project, "run", "One")
    store = Home.find().database_file

    def refusal(under=()):
        before = store.read_bytes()
        done = handrail(project, "run", "Two", under=under)
        assert (done.returncode, done.stderr.count("\n"), store.read_bytes()) == (2, 1, before)
        return done.stderr

    assert "Read-only" in refusal(["bwrap", "--dev-bind", "/", "/", "--ro-bind", home, home])
    assert "write" in refusal(["bwrap", "--dev-bind", "/", "/", "--ro-bind", store, store])
    with contextlib.closing(sqlite3.connect(store)) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert "newer Handrail" in refusal()
    store.write_bytes(random.Random(0).randbytes(50_000))
    assert "Move it aside" in refusal()


def test_two_copies_share_a_project_but_not_a_turn(api, project):
    api.reply("Thinking", fault="hang")
    with started(project, "run", "One"):
        wait_until(lambda: api.requests)
        done = handrail(project, "run", "--continue", "Two")
        assert (done.returncode, "busy" in done.stderr) == (2, True)
        api.reply(call("write_file", path="f", content="x")).reply("Done")
        assert handrail(project, *AUTO, "Three").returncode == 0
    assert (project / "f").read_text() == "x"


@pytest.mark.parametrize(
    "step", [call("write_file", path="f", content="new"), call("bash", command="echo new > f")]
)
def test_the_folder_moves_or_the_branch_changes_while_the_dialog_is_open(
    api, open_chat, project, step
):
    write_files(project, {"f": "theirs"})
    commit_all(project)
    git(project, "branch", "other")
    write_files(project, {"f": "ours"})
    commit_all(project)
    moved = project.with_name("moved")
    chat = open_chat(
        lambda: (git(project, "switch", "-q", "other"), APPROVE)[1],
        lambda: (project.rename(moved), APPROVE)[1],
    )
    api.reply(step).reply("Refused")
    chat.send()
    assert "f changed after this was proposed" in chat.last_result().text
    api.reply(call("read_file", path="f")).reply(step)
    assert f"The project folder {project} is missing" in chat.send().message
    assert (project.exists(), (moved / "f").read_text()) == (False, "theirs")
    moved.rename(project)
    api.reply("Back")
    assert chat.send().outcome == "completed"


def test_a_c_locale_and_odd_paths(api, tmp_path, monkeypatch):
    folder = tmp_path / os.fsdecode("my café \N{SNOWMAN} ".encode() + b"\xff")
    write_files(folder, {"naïve file.txt": "é = 1\n", os.fsdecode(b"bad\xfe"): "é = 1\n"})
    commit_all(folder)
    start = snapshot(folder)
    for name, value in {"LC_ALL": "C", "HANDRAIL_HOME": f"{folder} home"}.items():
        monkeypatch.setenv(name, value)
    api.reply(call("grep", pattern="é"), call("glob", pattern="*"), call("list_dir"))
    api.reply(call("edit_file", path="naïve file.txt", old_content="1", new_content="\N{SNOWMAN}"))
    api.reply(call("bash", command="sed -i s/1/2/ bad*")).reply("Voilà")
    assert handrail(folder, *AUTO, "Ça va?").stdout == "Voilà\n"
    assert not any(result.get("is_error") for result in api.results())
    assert (folder / os.fsdecode(b"bad\xfe")).read_text() == "é = 2\n"
    assert "Ça va?" in handrail(folder, "log").stdout
    for command in ("report", "undo"):
        assert handrail(folder, command).returncode == 0
    assert snapshot(folder) == start


def test_with_no_file_watches_the_window_says_so_and_follows_its_own_changes(api, project):
    api.reply(call("write_file", path="made", content="x")).reply("Done")
    program = """
import pathlib
from tests.benchmarks.measuring import run_in_window
from tests.support.window import Desktop, until

async def work():
    await (desktop := Desktop()).launch(pathlib.Path(project), mode="auto")
    print(await until(desktop.sidebar.problem.text))
    await desktop.turn("Go")
    await until(lambda: desktop.sidebar.files.topLevelItem(0).text(0) == "made")
    await desktop.quit()

run_in_window(work())
"""
    none = (
        "unshare",
        "-r",
        "sh",
        "-c",
        'echo 0 > /proc/sys/user/max_inotify_watches; exec "$@"',
        "-",
    )
    command = [sys.executable, "-c", f"project = {str(project)!r}\n{program}"]
    done = handrail(ROOT, under=none, command=command)
    assert (done.returncode, "run out of file watches" in done.stdout) == (0, True)


def test_input_past_each_limit_is_refused_within_a_memory_cap(api, project, settings_file):
    def make_huge(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.truncate(3 << 30)

    for name in ("huge.txt", "AGENTS.md", ".mcp.json", ".claude/skills/a/SKILL.md"):
        make_huge(project / name)
    api.reply(
        call("read_file", path="huge.txt"),
        call("edit_file", path="huge.txt", old_content="a", new_content="b"),
        call("glob", pattern="{a,b}" * 40),
        raw_call("grep", '{"pattern": ' + "[" * 5000 + "]" * 5000 + "}"),
        call("bash", command="truncate -s 5G larger"),
        call("bash", command="mkdir -p " + "d/" * 1500),
    ).reply("Done")
    capped = "prlimit", f"--data={600 << 20}"
    done = handrail(project, *AUTO, "Go", under=capped)
    assert done.stdout == "Done\n"
    assert done.stderr.count("not a plain file of up to") == 3
    causes = (
        "limit of 64 MB",
        "limit of 64 MB",
        "cannot be used",
        "not a JSON object",
        "over 250,000 files or 4.0 GB",
        "over 200 deep",
    )
    for result, cause in zip(api.results(), causes, strict=True):
        assert cause in result["content"]
    make_huge(settings_file)
    assert "up to 1 MB" in handrail(project, "run", "Go", under=capped).stderr
