"""Commands rehearsed in a volume, through the whole gate."""

import os
import random
import sqlite3
import subprocess

import pytest

from handrail.agent import events
from tests.support.docker_engine import program
from tests.support.drivers import APPROVE, DENY, NEVER_ANSWER
from tests.support.fake_api import call
from tests.support.helpers import git, snapshot, wait_until, write_files

TREE = "find . -mindepth 1 | sort | tr '\\n' ' '"


@pytest.fixture(params=["unix", "tcp", "ssh", "context"])
def any_way(request, engine, settings_file, home, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{home}/no.sock")
    if request.param == "context":
        monkeypatch.delenv("DOCKER_HOST")
        for words in (["create", "far", "--docker", f"host={engine.tcp}"], ["use", "far"]):
            subprocess.run([program("docker"), "context", *words], check=True)
        return
    if request.param == "ssh":
        engine.serve_ssh(home / "bin")
        monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    address = {"unix": engine.unix, "tcp": engine.tcp, "ssh": "ssh://Builder"}[request.param]
    settings_file.write_text(f"[docker]\nengine = '{address}'\n")


def test_edits_and_deletions_are_shown_denied_approved_and_undone(any_way, run, chat, project):
    start, command = snapshot(project), "echo more >> a.txt; rm -r data; echo new > c; echo ran"
    assert "None of this command's changes landed" in run(command, DENY)
    question = chat.questions[0]
    assert (question.deletes, question.output) == (True, "ran\n")
    assert question.place.startswith("In a container of python:3.11-alpine")
    shown = {item.diff.path: item.diff for item in question.review.items}
    assert {path: diff.status for path, diff in shown.items()} == {
        "a.txt": "changed",
        "c": "added",
        "data/b.txt": "deleted",
    }
    assert "+ more" in shown["a.txt"].unified()
    assert snapshot(project) == start
    assert run(f"cat a.txt; {TREE}") == "a\n./.gitignore ./a.txt ./data ./data/b.txt "

    assert "Landed: " in run(command, APPROVE)
    assert (project / "a.txt").read_text() == "a\nmore\n"
    assert sorted(os.listdir(project)) == [".git", ".gitignore", "a.txt", "c"]
    chat.undo()
    assert snapshot(project) == start
    assert run(f"cat a.txt; {TREE}") == "a\n./.gitignore ./a.txt ./data ./data/b.txt "


def test_only_differences_are_sent_even_after_a_restart(run, chat, open_chat, project):
    def stamps(**through):
        return run("stat -c %z a.txt data/b.txt c", **through).split("\n")

    run("echo c > c", APPROVE)
    first = stamps()
    status = (project / "a.txt").stat()
    (project / "a.txt").write_text("A\n")
    os.utime(project / "a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    second = stamps()
    assert (second[0] != first[0], second[1:]) == (True, first[1:])
    assert run("cat a.txt") == "A"
    chat.engine.close()
    assert stamps(through=open_chat()) == second


def test_a_landed_file_keeps_its_place_in_the_volume_so_builds_are_not_repeated(run):
    made = run("echo c > c; stat -c %z c", APPROVE).split("\n")[0]
    assert run("stat -c %z c") == made


def test_a_restored_source_is_newer_than_what_was_built_from_the_other(run, project):
    run("echo built > out.log")
    (project / "a.txt").write_text("older but different\n")
    os.utime(project / "a.txt", (1, 1))
    source, output = run("stat -c %y a.txt out.log").split("\n")
    assert source > output


def test_ignored_output_stays_in_the_volume_and_git_stays_out(run, project):
    write_files(project, {"node_modules/mine": "host", "host.log": "", "forced.log": "tracked"})
    git(project, "add", "-f", "forced.log")
    start = snapshot(project)
    text = run("ls -A; mkdir -p node_modules __pycache__; cd node_modules; touch $(seq 300)")
    assert text.split("\n") == [
        *(".gitignore", "a.txt", "data", "forced.log"),
        "[Kept in the volume only, as ignored output: node_modules.]",
        "[The project has its own, which git ignores and only direct reaches: node_modules.]",
    ]
    assert run("ls node_modules/* | wc -l; echo x > node_modules/1") == "300"
    assert snapshot(project) == start


def test_a_denial_drops_only_the_ignored_output_that_the_command_touched(run, project):
    run(
        "for d in . data; do mkdir -p $d/node_modules; (cd $d/node_modules; touch $(seq 300)); done"
    )
    text = run("echo bad > node_modules/7; mkdir data/node_modules/.cache; rm a.txt", DENY)
    assert "the ignored output that it touched is gone: node_modules." in text
    assert run("ls; ls -A data/node_modules | wc -l") == "a.txt\ndata\n300"


def test_ignore_files_that_a_command_brings_count_at_once(run, chat, project):
    venv = "mkdir -p .venv/lib; echo '*' > .venv/.gitignore; touch .venv/lib/x"
    web = "mkdir -p web/dist; echo dist > web/.gitignore; touch web/dist/x web/app.js"
    run(f"{venv}; {web}", APPROVE)
    assert sorted(os.listdir(project / "web")) == [".gitignore", "app.js"]
    assert not (project / ".venv").exists()
    assert run("ls .venv/lib web/dist").count("x") == 2


def test_a_denied_move_leaves_nothing_at_the_new_place(run):
    run("echo x > data/out.log")
    assert "gone: data/out.log, moved/out.log" in run("mv data moved; chmod 700 .", DENY)
    assert run(f"stat -c %a .; {TREE}") == "755\n./.gitignore ./a.txt ./data ./data/b.txt "


def test_output_that_a_command_stops_ignoring_is_proposed(run, project):
    run("echo x > out.log")
    run(": > .gitignore", DENY)
    run("echo y > other.log; : > .gitignore", APPROVE)
    assert [path.name for path in sorted(project.glob("*.log"))] == ["other.log", "out.log"]


def test_each_side_keeps_its_own_virtualenv(run, chat, open_chat, project):
    write_files(project, {".venv/pyvenv.cfg": "host"})
    run("mkdir .venv; cd .venv; touch $(seq 300); echo container > pyvenv.cfg")
    assert run("cat .venv/pyvenv.cfg") == "container"
    chat.engine.close()
    assert run("cat .venv/pyvenv.cfg", through=open_chat()) == "container"
    assert os.listdir(project / ".venv") == ["pyvenv.cfg"]


def test_what_the_user_stops_ignoring_is_replaced_by_their_own(run, project):
    run("mkdir node_modules; cd node_modules; touch $(seq 300)")
    write_files(project, {".gitignore": "", "node_modules/mine": ""})
    assert run("ls node_modules") == "mine"


def test_a_deleted_folder_keeps_the_ignored_files_that_the_container_never_saw(run, project):
    write_files(project, {"data/precious.log": "only here"})
    assert "where they hold ignored files: data." in run("rm -r data", APPROVE)
    assert os.listdir(project / "data") == ["precious.log"]
    assert "holds files that it could not see" in run("rm -r data; echo file > data")
    assert os.listdir(project / "data") == ["precious.log"]


@pytest.mark.parametrize(
    ("command", "theirs"),
    [("echo x >> a.txt", "a.txt"), ("echo x > new", "new"), ("rm -r data", "data/added")],
)
def test_nothing_lands_on_what_the_user_changed_meanwhile(
    engine, api, chat, project, command, theirs
):
    waiting = f"{command}; touch other; echo ready; until [ -e /tmp/go ]; do sleep 0.02; done"
    api.reply(call("docker_run", command=waiting)).reply("Done")
    turn = chat.start()
    chat.wait_for(events.CallOutput)
    (project / theirs).write_text("theirs")
    expected = snapshot(project)
    signal = engine.client.exec_create(engine.containers("rehearsal")[0], "touch /tmp/go")
    engine.client.exec_start(signal, detach=True)
    turn.result(60)
    assert "None of its changes landed" in chat.last_result().text
    assert (snapshot(project), chat.questions) == (expected, [])


def test_a_database_is_not_landed_beside_a_log_that_the_container_never_had(run, project):
    write_files(project, {".gitignore": "*-wal\n*-shm\n"})
    database = sqlite3.connect(project / "app.db")
    database.executescript("pragma journal_mode=wal; create table t(x); insert into t values (1)")
    assert "The database app.db is open" in run("echo x >> app.db")
    log = (project / "app.db-wal").read_bytes()
    database.close()
    (project / "app.db-wal").write_bytes(log)
    assert "app.db-wal, which it could not see" in run("echo x >> app.db")


def test_secrets_are_absent_until_allowed_and_leave_again(run, chat, project):
    write_files(project, {".env": "TOKEN=1\n", "deploy.pem": "key\n"})
    assert "absent from the rehearsal: .env, deploy.pem" in run("ls -A")
    assert run("cat .env deploy.pem", APPROVE) == "TOKEN=1\nkey"
    chat.engine.submit(lambda s: s.database.set_shows_secrets(project, False)).result()
    assert run("ls -A").startswith(".gitignore\na.txt\ndata\n[")
    assert "deploy.pem, which it could not see" in run("echo other > deploy.pem")
    assert (project / "deploy.pem").read_text() == "key\n"


def test_odd_names_links_and_modes_go_there_and_back(run, project):
    names = [
        "a b",
        "it's",
        'q"$(x)',
        "new\nline",
        "-rf",
        "back\\slash",
        "*",
        "é",
        "a|./b",
        "\udcff",
    ]
    write_files(project, {f"odd/{name}": "x" for name in [*names, "long" * 50]})
    (project / "odd" / "out").symlink_to("../../../../outside")
    (project / "odd" / "empty").mkdir(mode=0o750)
    (project / "odd" / "a b").chmod(0o751)
    run("cp -a odd copy; ln -s a.txt m; ln m n; mkfifo pipe", APPROVE)
    assert snapshot(project / "copy") == snapshot(project / "odd")
    assert (os.readlink(project / "m"), os.readlink(project / "n")) == ("a.txt", "a.txt")
    assert not (project / "pipe").exists()
    run("cp a.txt one; ln one two; chmod 4755 one", APPROVE)
    assert [(project / name).stat().st_mode & 0o7777 for name in ("one", "two")] == [0o755] * 2


def test_hard_links_are_written_through_or_split_as_the_command_did(run, chat, project, tmp_path):
    (other := tmp_path / "other").hardlink_to(project / "a.txt")
    run("echo more >> a.txt", APPROVE)
    assert any("hard links" in warning for warning in chat.questions[0].warnings)
    run("sed -i s/more/less/ a.txt", APPROVE)
    assert (other.read_text(), (project / "a.txt").read_text()) == ("a\nmore\n", "a\nless\n")


def test_random_work_on_both_sides_lands_as_a_plain_run_would(run, chat, project, tmp_path):
    choose = random.Random(4).choice
    names = ["a.txt", "data", "data/b.txt", "x", "x/y", "x/y/z"]
    steps = [
        "echo {n} > {a}",
        "echo {n} >> {a}",
        "rm -rf {a}",
        "mkdir -p {a}",
        "[ -e {b} ] || mv {a} {b}",
        "rm -rf {a}; ln -s nowhere/{n} {a}",
        "chmod 700 {a}",
    ]

    def line():
        parts = (choose(steps).format(a=choose(names), b=choose(names), n=n) for n in range(4))
        return f"umask 022; ({'; '.join(parts)}) 2>/dev/null; true"

    (plain := tmp_path / "plain").mkdir()
    subprocess.run(["rm", "-rf", project / ".git"], check=True)
    subprocess.run(["cp", "-a", f"{project}/.", plain], check=True)
    for _ in range(int(os.environ.get("HANDRAIL_EXAMPLES", 150)) // 10):
        own, command, answer = line(), line(), choose([APPROVE, APPROVE, DENY])
        for folder in (project, plain):
            subprocess.run(["sh", "-c", own], cwd=folder, check=True)
        if answer.approved:
            subprocess.run(["sh", "-c", command], cwd=plain, check=True)
        run(command, otherwise=answer)
        assert snapshot(project) == snapshot(plain), command


def test_one_call_holds_the_volume_until_its_answer(api, run, chat, open_chat):
    chat.answers = [NEVER_ANSWER]
    api.reply(call("docker_run", command="echo undecided | tee a.txt out.log"))
    turn = chat.start()
    chat.wait_for(events.CallWaiting)
    api.reply(call("docker_run", command="cat *.txt *.log 2>&-; :")).reply("Done")
    waiting = (other := open_chat()).start()
    wait_until(lambda: any("Waiting" in each.doing for each in other.of(events.CallProgress)))
    chat.stop()
    assert (turn.result(60).outcome, waiting.result(60).outcome) == ("stopped", "completed")
    assert other.last_result().text == "a"
    run("echo theirs >> a.txt", APPROVE, through=other)
    assert run("cat a.txt") == "a\ntheirs"


def test_a_secret_leaves_though_the_record_of_it_is_lost(run, chat, open_chat, project, home):
    write_files(project, {".env": "TOKEN=1\n"})
    run("cat .env", APPROVE)
    chat.engine.submit(lambda s: s.database.set_shows_secrets(project, False)).result()
    chat.engine.close()
    next(home.glob("handrail/data/projects/*/volume-*")).unlink()
    assert "TOKEN" not in run("cat .env", through=open_chat())


def test_an_ignore_file_cannot_hide_itself_in_the_project(run):
    run("echo '*' > data/.gitignore", DENY)
    assert "data/new.py" in run("echo work > data/new.py", APPROVE)


def test_a_move_to_an_ignored_name_is_explained(run, chat):
    run("mv a.txt a.log", DENY)
    assert chat.questions[0].warnings == ("Kept in the volume only, as ignored output: a.log.",)


def test_a_rename_of_case_alone_is_applied_where_case_is_ignored(run, folding_project, monkeypatch):
    monkeypatch.setattr("handrail_tools.system.FOLDS_CASE", True)
    assert "the same file as a.txt" in run("echo other > A.TXT")
    assert "renamed A.txt" in run("mv a.txt A.txt", APPROVE)
    assert {"a.txt", "A.txt"} & set(os.listdir(folding_project)) == {"A.txt"}
    assert "differ only in case" in run("touch one ONE")


def test_thousands_of_files_go_there_and_back(run, project):
    write_files(project, {f"many/{'long-' * 10}{number}": str(number) for number in range(3000)})
    run("cp -r many more", APPROVE)
    assert snapshot(project / "more") == snapshot(project / "many")


def test_a_volume_or_helper_that_was_removed_is_made_again(engine, run):
    run("true")
    engine.client.remove_container(engine.containers("helper")[0], force=True)
    engine.client.remove_volume(engine.volumes()[0]["Name"])
    assert run("cat a.txt") == "a"


def test_a_project_over_the_limit_is_refused(run, monkeypatch):
    monkeypatch.setattr("handrail_tools.docker.host.PATH_LIMIT", 2)
    assert "more than Handrail copies to a volume" in run("true")


def test_plan_mode_may_look_and_auto_mode_lands_edits(run, open_chat, project):
    planning = open_chat(mode="plan")
    assert run("cat a.txt", through=planning) == "a"
    assert "plan mode" in run("echo x > a.txt", through=planning)
    run("echo x > a.txt", through=(auto := open_chat(mode="auto")))
    assert (project / "a.txt").read_text() == "x\n"
    run("rm a.txt", DENY, through=auto)
