import asyncio
import contextlib
import os
import shlex
import socket
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail_tools.changes.snapshots import Snapshots
from handrail_tools.changes.undo import UndoPlan
from handrail_tools.changes.units import with_guards
from handrail_tools.errors import ToolError
from handrail_tools.sandbox.stage import Spare
from handrail_tools.system import remove_tree
from tests.support.drivers import Tools
from tests.support.helpers import commit_all, git, snapshot, wait_until, write_files

IDENTITY = "[user]\nname = Test\nemail = test@example.invalid\n"


@pytest.fixture
def box(tools, home, own_python):
    write_files(home, {".gitconfig": IDENTITY + '[url "https://hunter2@x"]\ninsteadOf = y\n'})
    return tools.use_sandbox([sys.base_prefix])


def rehearse(box, command, **more):
    return box.propose("bash", command=command, **more)


def test_a_rehearsal_sees_nothing_of_home_or_the_environment(box, home, monkeypatch):
    write_files(home, {"secret": "hunter2", ".ssh/id_rsa": "hunter2", "handrail/note": "hunter2"})
    write_files(home, {".cargo/credentials.toml": "hunter2", ".cargo/bin/tool": "toolchain"})
    write_files(home, {".fly/bin/fly": "toolchain", ".fly/token": "hunter2"})
    write_files(
        home, {".nvm/v/lib/x": "", ".nvm/v/etc/npmrc": "hunter2", ".nvm/v/a.pem": "hunter2"}
    )
    monkeypatch.setenv("PATH", f"{home}/.nvm/v/bin:{home}/.fly/bin:{home}:{os.environ['PATH']}")
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2")
    box.use_sandbox()
    write_files(home, {".cargo/credentials": "hunter2"})
    text = rehearse(box, f"cat {home}/secret; grep -rh '' ~; env; cat /proc/*/environ").text
    assert "hunter2" not in text
    assert text.count("toolchain") == 2
    assert "Test" in text, "git still knows who the user is"
    box.use_sandbox([str(home / ".ssh")], ["SERVICE_TOKEN"])
    assert rehearse(box, "cat ~/.ssh/id_rsa; echo $SERVICE_TOKEN").text == "hunter2hunter2"


def test_a_rehearsal_reaches_no_socket_or_port(box, project, home):
    (home / ".cargo").mkdir()
    box.use_sandbox([sys.base_prefix])
    paths = [project / "s", home / "s", home / ".cargo/s", project.parent / "s"]
    targets = [("AF_INET", ("127.0.0.1", 0)), ("AF_UNIX", f"\0handrail-test-{os.getpid()}")]
    with contextlib.ExitStack() as stack:
        for family, address in targets + [("AF_UNIX", str(path)) for path in paths]:
            server = stack.enter_context(socket.socket(getattr(socket, family)))
            server.bind(address)
            server.listen()
            code = f"from socket import *; socket({family}).connect({server.getsockname()!r})"
            command = f"python -c {shlex.quote(code)}"
            assert subprocess.run(command, shell=True).returncode == 0
            assert "Error: [Errno" in rehearse(box, command).text
            if family == "AF_INET":
                assert "set direct" in rehearse(box, command).text
                assert not rehearse(box, command, network=True).is_error


def test_a_rehearsal_writes_nothing_outside(box, project, home):
    write_files(home, {".cargo/bin/tool": "old"})
    box.use_sandbox()
    before = snapshot(home / ".cargo"), sorted(os.listdir(project.parent)), sorted(os.listdir(home))
    result = rehearse(box, "touch ../x ~/x ~/.cargo/bin/new; rm ~/.cargo/bin/tool; touch /usr/x")
    (project / "f").touch()
    assert rehearse(box, "mv f ..; mv f ~").changes is None, "a move must not become a deletion"
    assert (result.changes, "writes only to the project" in result.text) == (None, True)
    after = snapshot(home / ".cargo"), sorted(os.listdir(project.parent)), sorted(os.listdir(home))
    assert after == before


def test_tmp_is_private_and_lasts_and_nothing_is_left_running(box):
    rehearse(box, "echo kept > /tmp/handrail-test-note; setsid sleep 999 &")
    assert rehearse(box, "cat /tmp/handrail-test-note").text == "kept"
    assert not os.path.exists("/tmp/handrail-test-note")
    assert not list(box.lander.folder.glob("rehearsal-*"))


def test_caches_stay_warm_and_never_land(box, project):
    write_files(project, {"test_a.py": "def test_good(): pass\ndef test_bad(): assert 0\n"})
    assert "1 failed, 1 passed" in box.text("bash", command="pytest -q")
    assert "1 passed" not in box.text("bash", command="pytest -q --lf")
    assert os.listdir(project) == ["test_a.py"]


def test_a_timeout_lands_nothing(box):
    result = rehearse(box, "touch f; echo begun; sleep 999", timeout=1)
    assert (result.changes, result.summary) == (None, "rehearsed · timed out")
    assert "begun\n[None of its changes landed.]" in result.text


def test_untracked_secrets_are_absent_and_never_replaced_unseen(box, project):
    write_files(project, {"fixture.pem": "public"})
    commit_all(project)
    write_files(project, {".env": "hunter2", "deep/er/id_rsa": "hunter2", ".env.example": "x"})
    result = rehearse(box, "cat fixture.pem; ls -A . deep/er; grep -r hunter .")
    assert result.text.startswith("public.:\n.env.example\n.git\ndeep\nfixture.pem\n\ndeep/er:\n[")
    assert "absent from the rehearsal: .env, deep/er/id_rsa" in result.text
    for command in ("echo A=1 >> .env", "mv deep moved"):
        result = rehearse(box, command)
        assert (result.changes, "which it could not see" in result.text) == (None, True)
    box.shows_secrets = True
    assert rehearse(box, "cat .env").text == "hunter2"


def test_output_that_shows_a_limit_gets_a_hint(box, project, home):
    write_files(project, {"d/f": ""})
    write_files(home, {"data": ""})
    assert "Use plain mv" in rehearse(box, "python -c \"import os; os.rename('d', 'e')\"").text
    assert f"hides {home}/data" in rehearse(box, "cat ~/data").text
    assert "set network" in rehearse(box, "echo 'Could not resolve host'; false").text


@pytest.mark.parametrize("kind", ["worktree", "submodule", "subfolder", "shared clone"])
def test_git_works_where_its_folder_is_elsewhere(box, project, home, kind):
    main = project / "main"
    write_files(main, {"top": "a", "sub/f": "a"})
    commit_all(main)
    root = {"submodule": main / "lib", "subfolder": main / "sub"}.get(kind, project / "other")
    if kind == "worktree":
        git(main, "worktree", "add", "-q", str(root))
    elif kind == "shared clone":
        git(main, "clone", "-q", "--shared", ".", str(root))
    elif kind == "submodule":
        git(main, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(main), "lib")
    inner = Tools(root, home / "handrail").use_sandbox()
    assert inner.run("bash", command="git status --short; git diff").text == "(no output)"
    result = inner.run("bash", command="echo b > new && git add . && git commit -qam Second")
    assert (git(root, "log", "-1", "--format=%s"), git(root, "status", "-s")) == ("Second\n", "")
    assert [diff.note[:15] for diff in inner.diffs(result.changes)] == ["1 new commit on", ""]
    inner.undo(result.changes)
    assert (git(root, "log", "-1", "--format=%s"), git(root, "status", "-s")) == ("Start\n", "")


def test_an_open_database_is_never_replaced(box, project):
    def select():
        code = (
            "import sqlite3; d = sqlite3.connect('app.data'); print(*d.execute('SELECT * FROM t'))"
        )
        return f"python -S -c {shlex.quote(code + '; d.close()')}"

    with contextlib.closing(sqlite3.connect(project / "app.data", isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        result = box.run("bash", command=select())
        assert result.text.startswith("(1,)\n[None of its changes landed. The database app.data is")
        live.execute("INSERT INTO t VALUES (2)")
    assert box.text("bash", command=select()) == "(1,) (2,)"
    proposal = rehearse(box, select().replace("d.close()", 'd.executescript("DELETE FROM t")'))
    with contextlib.closing(sqlite3.connect(project / "app.data")) as live:
        live.execute("SELECT * FROM t")
        with pytest.raises(ToolError, match=r"changed after|is open in"):
            box.land(proposal.changes)


@pytest.mark.parametrize("meanwhile", [lambda g: g.write_text("mine"), Path.unlink])
def test_landing_never_overwrites_what_the_command_did_not_see(box, project, meanwhile):
    write_files(project, {"d/f": "a", "g": "a"})
    proposal = rehearse(box, "rm -r d")
    (project / "d/new").touch()
    with pytest.raises(ToolError, match="d/new changed"):
        box.land(proposal.changes)

    scratch = box.lander.folder / "scratch/_tmp"

    def edit_meanwhile():
        wait_until((scratch / "begun").exists)
        meanwhile(project / "g")
        (scratch / "go").touch()

    (editor := threading.Thread(target=edit_meanwhile)).start()
    wait = "sleep 0.05; touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.01; done"
    result = rehearse(box, f"echo b >> g; {wait}")
    editor.join()
    assert (result.changes, " changed while it ran" in result.text) == (None, True)


def test_hard_links_and_file_times_are_kept_and_same_bytes_are_skipped(box, project, home):
    write_files(project, {"a": "1\n", "same": "1\n", "node_modules/m": "1\n"})
    (project / "b").hardlink_to(project / "a")
    (home / "store").hardlink_to(project / "node_modules/m")
    command = "echo 2 >> a; echo 1 > same; touch -d @1000 out; sed -i s/1/2/ node_modules/m"
    changes = box.run("bash", command=command).changes
    assert [change.path for change in changes.real] == ["a", "node_modules/m", "out"]
    assert ((project / "b").read_text(), (home / "store").read_text()) == ("1\n2\n", "1\n")
    assert (project / "out").stat().st_mtime == 1000


def test_a_replaced_hard_link_leaves_its_other_names_alone(box, project, home):
    write_files(project, {"p": "1\n", "r": "1\n"})
    (project / "q").hardlink_to(project / "p")
    (home / "backup").hardlink_to(project / "r")
    box.run("bash", command="rm p q; echo P > p; echo Q > q; sed -i s/1/R/ r")
    files = [*(project / name for name in "pqr"), home / "backup"]
    assert "".join(file.read_text() for file in files) == "P\nQ\nR\n1\n"


def test_builds_stay_right_through_landing_and_undo(box, project):
    write_files(project, {"source": "1", "app": b"\0one", "same.o": b"\0"})
    (project / "app").chmod(0o755)
    write_files(project, {".gitignore": "source"})
    for path in project.iterdir():
        os.utime(path, (1000, 1000))
    changes = box.run(
        "bash", command=r"echo 2 > source; printf '\0two' > app; touch same.o"
    ).changes
    assert (project / "same.o").stat().st_mtime > 1000
    assert not box.undo(changes)[0].conflicts
    assert (project / "source").stat().st_mtime > (project / "app").stat().st_mtime == 1000


@pytest.mark.parametrize(
    ("command", "said", "undoing"),
    [
        ("git commit --allow-empty -m Two", "1 new commit on main", "1 commit taken off main"),
        ("git branch -D packed", "branch packed is deleted", "new branch packed"),
        ("git tag v1; git pack-refs --all", "new tag v1", "tag v1 is deleted"),
        ("git reset --hard HEAD~", "main moves by reset", "main moves back"),
        ("git switch packed", "HEAD moves to packed", "HEAD moves to main"),
    ],
)
def test_changes_to_git_are_told_in_its_terms(box, project, command, said, undoing):
    git(project, "init", "-qb", "main")
    for _ in range(2):
        git(project, "commit", "--allow-empty", "-m", "One")
    git(project, "branch", "packed")
    git(project, "pack-refs", "--all")
    changes = box.run("bash", command=command).changes
    back = with_guards(
        UndoPlan(box.workspace, box.lander.store, [changes]).changes(), box.workspace, box.blobs
    )
    assert [box.diffs(each)[0].note for each in (changes, back)] == [said, undoing]


def test_a_change_too_large_to_keep_is_refused(box, project):
    result = rehearse(box, "truncate -s 5G huge")
    assert (result.changes, "more than Handrail keeps" in result.text) == (None, True)


PATHS = st.sampled_from(
    ["a", "b", "d", "d/a", "d/e", "d/e/f", "'n l\n'", "$'caf\\xe9'", "ro/x", "ro"]
)
COMMANDS = [
    *("echo {2} > {0}", "echo {2} >> {0}", "rm -rf {0}", "mkdir -p {0}", "ln -sfn {1} {0}"),
    *(
        "cp -RP {0} copy{2}",
        "chmod 7{2}5 {0}",
        "chmod u-w {0}",
        "rm -rf {0}; mkdir {0}",
        "mkfifo {0}.p",
    ),
    "[ -d {0} ] || mv -f {0} {1}",
]
scripts = st.lists(
    st.builds(str.format, st.sampled_from(COMMANDS), PATHS, PATHS, st.integers(0, 7)), max_size=6
).map("\n".join)
START = "mkdir -p d/e ro; echo 1 > a; echo 2 > d/a; echo 3 > d/e/f; echo 4 > ro/x; ln -s a b"


def run_plainly(root, script):
    # Root would pass permission checks that the sandbox, with no capabilities, does not.
    unprivileged = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    subprocess.run([*unprivileged, "bash", "-c", script], cwd=root, capture_output=True)


@settings(max_examples=60)
@given(scripts, scripts)
def test_landing_equals_a_plain_run_and_undo_equals_the_start(box, project, earlier, script):
    remove_tree(project)
    project.mkdir()
    run_plainly(project, f"{START}; chmod 555 ro\n{earlier}")
    start, snapshots = snapshot(project), Snapshots(box.lander)
    before = snapshots.take()
    run_plainly(project, script)
    plain = snapshot(project)
    box.undo(snapshots.changes_since(before)[0])
    assert snapshot(project) == start
    result = rehearse(box, script or ":")
    assert snapshot(project) == start
    if result.changes:
        box.land(result.changes)
    assert snapshot(project) == plain
    if result.changes:
        _, undone = box.undo(result.changes)
        assert snapshot(project) == start
        box.undo(undone)
        assert snapshot(project) == plain


def test_a_spare_sandbox_serves_one_command_and_goes_with_its_event_loop(box, project):
    async def work():
        box.sandbox.spare, said = Spare(), []
        for _ in range(3):
            lines = (f"echo {number}" for number in range(3))
            runs = (box.sandbox.rehearse(x, project, 20, said.append, network=False) for x in lines)
            await asyncio.gather(*runs)
        await asyncio.sleep(0.2)
        return sorted("".join(said).split())

    assert asyncio.run(work()) == [*"000111222"]
    assert not [*box.lander.folder.glob("rehearsal-*")]
