"""What a sandboxed command sees, and how its changes are checked against that."""

import contextlib
import sqlite3
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail_tools.changes import limits
from handrail_tools.errors import ToolError
from handrail_tools.sandbox.listings import DirectoryIndex
from handrail_tools.system import remove_tree
from tests.support.helpers import COMMIT, commit_all, git, snapshot, wait_until, write_files

TOKEN = "token-0123456789abcdef"


@pytest.fixture
def box(tools, own_python):
    return tools.use_sandbox([sys.base_prefix])


def run_beside_user(box, command, user_command):
    """The user runs `user_command` after `command` has done its work, and before it exits."""
    scratch = box.lander.folder / "scratch/_tmp"

    def run_user_command():
        wait_until((scratch / "begun").exists)
        subprocess.run(user_command, shell=True, cwd=box.workspace.root, check=True)
        (scratch / "go").touch()

    (user := threading.Thread(target=run_user_command)).start()
    wait = "sleep 0.02; touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.01; done"
    result = box.propose("bash", command=f"{command}; {wait}")
    user.join()
    return result


@pytest.fixture
def repository(project):
    write_files(project, {"a": "old", "site/index": "old", "next/index": "mine", "next/more": ""})
    commit_all(project)
    write_files(project, {"node_modules/p/lib/m": "old"})
    return project


@pytest.mark.parametrize(
    ("command", "user_command", "cause"),
    [
        ("sed -i s/old/new/ a", "mv a b", "a changed"),
        ("sed -i s/old/new/ a", "rm a", "a changed"),
        ("rm a; touch other", "mv a b", "a changed"),
        ("mv a c", "rm a", "a changed"),
        ("echo new > b", "mv a b", "b changed"),
        ("sed -i s/old/new/ site/index", "mv site old; mv next site", "site changed"),
        ("touch site/new", "mv site old; mv next site", "site changed"),
        ("touch site/new", "rm -r site", "site changed"),
        ("touch site/new", "chmod 700 site", "site changed"),
        ("mv site new", "rm site/index", "site/index changed"),
        ("mv site new; mkdir site", "mv site/index kept", "site/index changed"),
        ("rm -r site", "mv next site/", "site/next changed"),
        ("sed -i s/old/new/ node_modules/p/lib/m", "rm node_modules/p/lib/m", "lib changed"),
        ("sed -i s/old/new/ a", "git switch -qc other", "git branch changed"),
    ],
)
def test_nothing_is_applied_if_the_user_changed_what_it_saw(
    box, repository, command, user_command, cause
):
    result = run_beside_user(box, command, user_command)
    assert (result.changes, result.is_error) == (None, True)
    assert f"{cause} while it ran" in result.text


def test_unrelated_work_beside_a_command_is_no_conflict(box, repository):
    user_command = f"touch site/mine; mv a b; git add b; {COMMIT} -m Mine"
    result = run_beside_user(box, "sed -i s/old/new/ site/index; touch site/new c", user_command)
    assert [change.path for change in result.changes.real] == ["c", "site/index", "site/new"]


def test_a_file_that_is_only_opened_for_writing_is_not_stored(box, project, monkeypatch):
    with contextlib.closing(sqlite3.connect(project / "app.db")) as database:
        database.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (randomblob(100000))")
    monkeypatch.setattr(limits, "SIZE_LIMIT", 50_000)
    code = "import sqlite3; print(*sqlite3.connect('app.db').execute('SELECT count(*) FROM t'))"
    assert box.run("bash", command=f'python -S -c "{code}"; touch app.db').text == "(1,)"
    assert not box.blobs.folder.exists()


DIRECTORIES = st.sampled_from(["a", "b", "a/c", "b/c", "a/c/d"])
OPERATIONS = ["mkdir -p {0}", "touch {0}/.env", "mv -T {0} {1}", "rm -r {0}", "chmod 700 {0}"]
command_lines = st.builds(str.format, st.sampled_from(OPERATIONS), DIRECTORIES, DIRECTORIES)


@given(st.lists(st.lists(command_lines, max_size=4), max_size=5), st.sampled_from([0, 2, 100]))
def test_a_refreshed_directory_index_equals_a_new_one(project, batches, max_watch_count):
    def read_listings(index):
        listings = index.refresh().items()
        return {path: (*row[1:3], sorted(row.names.split("\0"))) for path, row in listings}

    remove_tree(project)
    write_files(project, {"a/c/d/file": "", "b/c/other": ""})
    index = DirectoryIndex([project], [])
    index._watcher._max_watch_count = max_watch_count
    index.refresh()
    for batch in batches:
        subprocess.run("\n".join(batch), shell=True, cwd=project, capture_output=True)
        reference = DirectoryIndex([project], [])
        reference._watcher._max_watch_count = 0
        assert read_listings(index) == read_listings(reference)


def test_a_secrets_file_is_hidden_from_the_very_next_command(box, project):
    write_files(project, {"services/api/main.py": ""})
    box.run("bash", command="true")
    write_files(project, {"services/api/.env": TOKEN, "new/deep/.aws/credentials": TOKEN})
    write_files(project, {".aws/.handrail-conflicts/credentials.conflict-1": TOKEN})
    assert TOKEN not in box.text("bash", command="grep -r token .")


@pytest.mark.parametrize("is_staged", [False, True])
def test_the_uncommitted_value_of_a_tracked_secrets_file_is_withheld(box, project, is_staged):
    write_files(project, {".env": "KEY=placeholder\n", "a": "1\n"})
    commit_all(project)
    assert box.text("bash", command="cat .env") == "KEY=placeholder"
    write_files(project, {".env": f"KEY={TOKEN}\n"})
    if is_staged:
        git(project, "add", ".env")
    text = box.text(
        "bash", command="git diff HEAD; git diff --cached; git show :.env | cut -d= -f2; cat .env"
    )
    assert TOKEN not in text
    assert "KEY=placeholder\n[The rehearsal saw these secrets files as last committed" in text
    for command in ("echo B=1 >> .env", "rm .env"):
        result = box.run("bash", command=command)
        assert (result.is_error, result.missed_secrets) == (True, (".env",))
    result = box.run("bash", command=f"echo 2 > a; {COMMIT} -am Second")
    assert ("would unstage the changes to .env" in result.text) == is_staged
    assert TOKEN not in git(project, "log", "-p")
    assert (project / ".env").read_text() == f"KEY={TOKEN}\n"
    box.shows_secrets = True
    assert TOKEN in box.text("bash", command="git diff HEAD")


def test_what_is_withheld_follows_the_index_and_head(box, project):
    write_files(project, {".env": "KEY=placeholder\n"})
    commit_all(project)
    write_files(project, {".env": f"KEY={TOKEN}\n"})
    commit_all(project)
    assert TOKEN in box.text("bash", command="cat .env")
    git(project, "reset", "--soft", "HEAD~1")
    assert TOKEN not in box.text("bash", command="cat .env; git diff --cached")
    (project / ".env").unlink()
    assert TOKEN not in box.text("bash", command="git diff")


def test_a_stashed_secret_is_redacted_and_withheld_once_popped(box, project):
    write_files(project, {".env": "KEY=placeholder\n", "a.py": "host = 'localhost'"})
    commit_all(project)
    write_files(
        project,
        {
            ".env": f"KEY={TOKEN}\nHOST=localhost\nPW=s3cr\nDB_PASS=horsebattery\n",
            "new.pem": TOKEN * 2,
        },
    )
    git(project, "stash", "-u")
    show = "git stash show -p -u; git show stash:.env | cut -sd= -f2 | tail -1"
    text = box.text("bash", command=f"{show}; cat a.py; git stash pop -q")
    assert "host = 'localhost'" in text
    text += box.text("bash", command="cat .env new.pem; git diff")
    assert not any(secret in text for secret in (TOKEN, "s3cr", "horsebattery"))


def test_a_stashed_secret_stays_withheld_after_it_is_reformatted(box, project):
    write_files(project, {".env": "PW=none\n"})
    commit_all(project)
    write_files(project, {".env": "PW=s3cr3t\n"})
    git(project, "stash")
    box.run("bash", command="git stash pop -q && sed -i 's/=/ = /' .env")
    assert (project / ".env").read_text() == "PW = s3cr3t\n"
    assert "s3cr3t" not in box.text("bash", command="cat .env")


def test_a_helper_password_with_a_space_is_redacted_whole(box, project):
    commit_all(project)
    git(project, "config", "credential.helper", "!f() { echo 'password=my horse battery'; }; f")
    text = box.text("bash", command="cat .git/config; git config -l", network=True)
    assert ("[redacted]" in text, "horse" in text) == (True, False)


def test_the_models_own_change_to_a_tracked_secrets_file_is_not_withheld(box, project):
    write_files(project, {".npmrc": "a=1\n"})
    commit_all(project)
    box.run("bash", command="echo b=2 >> .npmrc")
    assert box.text("bash", command="cat .npmrc") == "a=1\nb=2"
    box.run("read_file", path=".npmrc")
    box.edit(".npmrc", "b=2", "b=3")
    assert box.text("bash", command="cat .npmrc") == "a=1\nb=3"
    box.run("bash", command="echo A=1 > app.env; git add app.env")
    box.run("bash", command=f"git add -A; {COMMIT} -m Second")
    assert git(project, "show", "HEAD:app.env") == "A=1\n"


def test_with_the_network_git_has_its_credentials_but_cannot_print_them(box, project):
    commit_all(project)
    git(project, "remote", "add", "origin", f"https://user:{TOKEN}@example.invalid/r")
    text = box.text("bash", command="git remote -v; grep -c 'token-0' .git/config", network=True)
    assert (TOKEN in text, text[-1]) == (False, "1")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("remote.origin.url", f"https://user:{TOKEN}@example.invalid/r"),
        ("remote.origin.url", f"https://{TOKEN}@example.invalid/r"),
        ("http.https://example.invalid/.extraheader", f"Authorization: Bearer {TOKEN}"),
        ("credential.helper", f"!f() {{ echo password={TOKEN}; }}; f"),
        ("credential.helper", f'!f() {{ echo password="{TOKEN}"; }}; f'),
    ],
)
def test_credentials_in_git_config_are_withheld_and_survive_changes(box, project, key, value):
    commit_all(project)
    git(project, "config", key, value)
    result = box.run("bash", command="git config -l && git remote -v && base64 -w0 .git/config")
    assert not result.is_error
    assert "redacted-credential-1" in result.text
    assert TOKEN not in result.text
    box.run("bash", command="git remote add mirror git@example.invalid:r")
    assert git(project, "config", key).strip() == value
    assert "mirror" in git(project, "remote")
    start = snapshot(project)
    redirect = "git remote add other https://u:redacted-credential-1@other.invalid/r"
    assert "change a credential" in box.text("bash", command=redirect)
    assert snapshot(project) == start


@pytest.mark.parametrize(
    ("stored", "requested"),
    [
        ("cafe\u0301/menu.txt", "caf\u00e9/menu.txt"),
        ("r\u00e9sum\u00e9.txt", "re\u0301sume\u0301.txt"),
        ("Shot at 9.41\u202fAM.txt", "Shot at 9.41 AM.txt"),
        ("a b.txt", "a\u00a0b.txt"),
    ],
)
def test_a_look_alike_path_finds_the_file_and_makes_no_twin(tools, project, stored, requested):
    write_files(project, {stored: "old"})
    assert tools.text("read_file", path=requested) == "1│old"
    tools.run("write_file", path=requested, content="new")
    assert list(project.rglob("*.txt")) == [project / stored]
    assert (project / stored).read_text() == "new"


def test_a_path_that_looks_like_two_files_names_their_code_points(tools, project):
    write_files(project, {"a\u00a0b": "", "a\u202fb": ""})
    with pytest.raises(ToolError, match=r"a<U\+00A0>b and a<U\+202F>b"):
        tools.run("write_file", path="a b", content="x")
