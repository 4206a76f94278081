import os
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail_tools.changes import cleaning
from handrail_tools.changes import snapshots as limits
from handrail_tools.changes.review import Review
from handrail_tools.changes.revision import Revision
from handrail_tools.changes.snapshots import Snapshots
from handrail_tools.errors import ToolError
from tests.support.drivers import Tools
from tests.support.helpers import COMMIT, commit_all, git, snapshot, wait_until, write_files

LINES = "".join(f"line {number}\n" for number in range(20))


def watched(tools, command):
    snapshots = Snapshots(tools.lander)
    before = snapshots.take()
    subprocess.run(command, shell=True, cwd=tools.workspace.root, check=True)
    return snapshots.changes_since(before)[0]


def test_later_edits_are_kept_where_they_merge_and_left_where_they_do_not(tools, project):
    write_files(project, {"a": LINES, "b": LINES})
    landed = [tools.edit(name, "line 3\n", "agent\n").changes for name in "ab"]
    landed.append(tools.run("write_file", path="d/new", content="x").changes)
    write_files(project, {"d/mine": "", "b": LINES.replace("line 3", "agent, then me")})
    (project / "a").write_text((project / "a").read_text().replace("line 15", "me"))
    plan, _ = tools.undo(*landed)
    assert (plan.merged, plan.conflicts) == ({"a"}, {"b"})
    assert (project / "a").read_text() == LINES.replace("line 15", "me")
    assert "then me" in (project / "b").read_text()
    assert os.listdir(project / "d") == ["mine"]


def test_one_call_can_be_undone_from_under_a_later_one(tools, project):
    write_files(project, {"a": LINES, "other": ""})
    os.utime(project / "other", (1, 1))
    first = tools.edit("a", "line 3\n", "first\n").changes
    tools.edit("a", "line 9\n", "second\n")
    tools.undo(first)
    assert (project / "a").read_text() == LINES.replace("line 9", "second")
    assert (project / "other").stat().st_mtime == 1


def test_undo_restores_refs_and_index_but_deletes_no_object(tools, project):
    write_files(project, {"a": "1"})
    commit_all(project)
    start = git(project, "rev-parse", "HEAD")
    changes = watched(tools, f"git checkout -qb topic; echo 2 > a; {COMMIT} -am Second")
    second = git(project, "rev-parse", "HEAD").strip()
    os.utime(project / "a", (1, 1))
    git(project, "status")
    plan, undone = tools.undo(changes)
    assert (plan.notes, git(project, "rev-parse", "HEAD")) == ([], start)
    assert (git(project, "status", "-s"), "topic" in git(project, "branch")) == ("", False)
    assert git(project, "show", f"{second}:a") == "2\n"
    tools.undo(undone)
    assert (git(project, "rev-parse", "topic").strip(), git(project, "status", "-s")) == (
        second,
        "",
    )


@pytest.mark.parametrize("since", [f"{COMMIT} --allow-empty -m Mine", "git branch -f side HEAD"])
def test_once_any_ref_has_moved_only_the_files_are_offered(tools, project, since):
    write_files(project, {"a": "1"})
    commit_all(project)
    git(project, "branch", "side")
    changes = watched(tools, f"echo 2 > a; {COMMIT} -am Second")
    subprocess.run(since, shell=True, cwd=project, check=True)
    repository = snapshot(project / ".git")
    plan, _ = tools.undo(changes)
    assert "only files are restored" in plan.notes[0]
    assert ((project / "a").read_text(), snapshot(project / ".git")) == ("1", repository)


@pytest.mark.parametrize("used", [False, True])
def test_a_new_repository_goes_whole_or_stays_whole(tools, project, used):
    landed = [watched(tools, "git init -q"), watched(tools, f"{COMMIT} --allow-empty -m First")]
    if used:
        git(project, "commit", "--allow-empty", "-qm", "Mine")
    before = snapshot(project)
    tools.undo(*landed)
    assert snapshot(project) == (before if used else {})


def test_a_database_is_not_undone_from_under_a_new_side_file(tools, project):
    write_files(project, {"app.db": b"\0old"})
    changes = watched(tools, "printf '\\0new' > app.db")
    write_files(project, {"app.db-wal": b"\0rows"})
    plan, undone = tools.undo(changes)
    assert (plan.conflicts, undone.real) == ({"app.db"}, [])


def test_a_snapshot_changes_nothing_even_when_killed(tools, project, home):
    write_files(project, {f"sub/{number}": str(number) for number in range(300)})
    commit_all(project / "sub")
    commit_all(project)
    before = {path: path.lstat().st_ctime_ns for path in project.rglob("*")}
    code = (
        "from tests.tools.test_undo import *; from tests.support.drivers import *; import pathlib;"
    )
    code += "Snapshots(Tools(*map(pathlib.Path, sys.argv[1:])).lander).take(); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", code, project, tools.data]) as process:
        wait_until(tools.blobs.folder.exists)
        process.kill()
    assert {path: path.lstat().st_ctime_ns for path in project.rglob("*")} == before
    start = snapshot(project)
    tools.undo(watched(tools, "rm -rf sub .git"))
    assert snapshot(project) == start


def test_a_snapshot_is_never_stale(tools, project):
    write_files(project, {"a": "1", "b": "1"})
    time.sleep(0.05)
    Snapshots(tools.lander).take()
    times = (project / "a").stat()
    (project / "a").write_text("2")
    os.utime(project / "a", ns=(times.st_atime_ns, times.st_mtime_ns))
    git(project, "init", "-q", "sub")
    start = snapshot(project)
    tools.undo(watched(tools, "echo 3 > a; echo 3 > b; rm -rf sub"))
    assert snapshot(project) == start


def test_a_project_over_the_limit_is_refused_before_anything_is_copied(tools, project, monkeypatch):
    monkeypatch.setattr(limits, "PATH_LIMIT", 20)
    write_files(project, {f"d{number}/f": str(number) for number in range(20)})
    with pytest.raises(ToolError, match="over 20 files"):
        Snapshots(tools.lander).take()
    assert not tools.blobs.folder.exists()


def test_ignored_folders_are_covered_within_a_budget(tools, project, monkeypatch):
    monkeypatch.setattr(limits, "IGNORED_PATH_LIMIT", 10)
    write_files(project, {f"big/{number}": "x" for number in range(20)})
    write_files(project, {".gitignore": "big/\ndata/\n", "data/db": "rows"})
    assert Snapshots(tools.lander).take().unprotected(project) == ["big"]
    changes = watched(tools, "rm -r data big/1; touch big/new")
    assert [change.path for change in changes.real] == ["data", "data/db"]


def test_undo_keeps_what_may_be_the_only_copy_of_an_uncovered_folder(tools, project, monkeypatch):
    monkeypatch.setattr(limits, "IGNORED_PATH_LIMIT", 3)
    write_files(project, {".gitignore": "data/", **{f"data/{n}": "x" for n in range(5)}})
    plan, _ = tools.undo(watched(tools, "mv data old"))
    assert (len(os.listdir(project / "old")), plan.notes[0][:24]) == (5, "No copy was kept of data")


def test_an_ignored_folder_that_outgrows_the_limit_is_dropped_alone(tools, project, monkeypatch):
    monkeypatch.setattr(limits, "IGNORED_PATH_LIMIT", 5)
    monkeypatch.setattr(limits, "PATH_LIMIT", 10)
    write_files(project, {".gitignore": "target/", "target/a": ""})
    Snapshots(tools.lander).take()
    write_files(project, {f"target/{n}": "" for n in range(20)})
    assert Snapshots(tools.lander).take().unprotected(project) == ["target"]


def test_undo_leaves_a_branch_and_a_worktree_that_are_in_use(tools, project):
    commit_all(project)
    added = watched(tools, "git worktree add -q w")
    branched = watched(tools, "git branch topic")
    git(project / "w", "switch", "-q", "topic")
    tools.undo(added, branched)
    assert git(project / "w", "log", "--format=%s %D").startswith("Start HEAD -> topic")


def test_what_handrail_lands_meanwhile_is_left_out(tools, project):
    write_files(project, {"a": "1", "b": "1"})
    snapshots = Snapshots(tools.lander)
    before = snapshots.take()
    tools.edit("a", "1", "another conversation")
    (project / "b").write_text("the command")
    assert [change.path for change in snapshots.changes_since(before)[0].real] == ["b"]


def test_the_store_keeps_the_newest_that_fit(tools, project, monkeypatch):
    store, landed = tools.lander.store, []
    for number, days in enumerate([40, 3, 2, 1]):
        write_files(project, {"f": f"old {number}".ljust(1000)})
        tools.seen.clear()
        known = set(store.folder.rglob("*"))
        landed.append(tools.run("write_file", path="f", content="new").changes)
        for path in set(store.folder.rglob("*")) - known:
            os.utime(path, (time.time() - days * cleaning.DAY,) * 2)
    monkeypatch.setattr(cleaning, "SIZE_LIMIT", 2500)
    cleaning.clean(store)
    kept = [os.path.exists(store.blobs.path(each.changes[0].before.digest)) for each in landed]
    assert kept == [False, False, True, True]
    with pytest.raises(ToolError, match="no longer has"):
        tools.undo(landed[0])
    tools.undo(landed[3])
    assert (project / "f").read_text().startswith("old 3")


def test_rebuilds_in_one_project_do_not_evict_a_deletion_in_another(
    tools, project, home, monkeypatch
):
    store = tools.lander.store

    def record_with_age(project_tools, command, hours):
        store.save(changes := watched(project_tools, command))
        for path in store.folder.rglob("*"):
            if path.stat().st_mtime > time.time() - 3600:
                os.utime(path, (time.time() - hours * 3600,) * 2)
        return changes

    write_files(project, {"notes": "only copy", "build/mine": "not generated"})
    deletion = record_with_age(tools, "rm notes build/mine", 48)
    write_files(home, {"app/main.c": "0", "app/data": "x" * 2990})
    other = Tools(home / "app", tools.data)
    record_with_age(other, "mv data renamed", 30)
    rebuild = "echo {0} > main.c; mkdir -p dist; head -c 1000 /dev/urandom > dist/app"
    builds = [record_with_age(other, rebuild.format(index), 24 - index) for index in range(11)]
    monkeypatch.setattr(cleaning, "SIZE_LIMIT", 3000)
    cleaning.clean(store)
    assert sum(path.stat().st_size for path in store.blobs.folder.glob("??/*")) <= 3000
    tools.undo(deletion)
    assert [(project / n).read_text() for n in ("notes", "build/mine")] == [
        "only copy",
        "not generated",
    ]
    plan, _ = other.undo(*builds[1:])
    assert (home / "app/main.c").read_text() == "0\n"
    assert "no longer has a copy of dist/app" in plan.notes[0]


@pytest.mark.parametrize("actions", [["pop"], ["apply", "drop"]])
def test_undo_keeps_popped_work_if_the_stash_cannot_come_back(tools, project, actions):
    write_files(project, {"a": "1"})
    commit_all(project)
    write_files(project, {"a": "mine"})
    git(project, "stash")
    applied = [watched(tools, f"git stash {action}") for action in actions]
    git(project, "commit", "--allow-empty", "-qm", "Later")
    plan, _ = tools.undo(*applied)
    assert (plan.tied_to_git, (project / "a").read_text()) == ({"a"}, "mine")


@pytest.mark.parametrize(
    ("top", "commands"),
    [
        ("linked", ["git -C linked stash pop"]),
        ("main", ["git -C main stash drop", "git -C main stash apply {stash}"]),
    ],
)
def test_undo_keeps_stashed_work_in_a_worktree_or_after_a_drop(tools, project, top, commands):
    write_files(project, {"main/a": "1"})
    commit_all(project / "main")
    if top == "linked":
        git(project / "main", "worktree", "add", "-q", "../linked")
    write_files(root := project / top, {"a": "mine"})
    git(root, "stash")
    stash = git(root, "rev-parse", "stash").strip()
    applied = [watched(tools, command.format(stash=stash)) for command in commands]
    git(root, "commit", "--allow-empty", "-qm", "Later")
    tools.undo(*applied)
    assert (root / "a").read_text() == "mine"


def test_edits_after_a_new_branch_are_undone_although_git_has_moved(tools, project):
    write_files(project, {"a": "1"})
    commit_all(project)
    applied = [watched(tools, command) for command in ("git switch -qc topic", "echo 2 > a")]
    git(project, "commit", "--allow-empty", "-qm", "Later")
    tools.undo(*applied)
    assert (project / "a").read_text() == "1"


def test_undo_restores_the_time_of_build_output_that_was_only_touched(tools, project):
    write_files(project, {"target/app": "one", "target/stamp": ""})
    os.utime(project / "target/stamp", (1, 1))
    _, inverse = tools.undo(watched(tools, "echo two > target/app; touch target/stamp"))
    assert (project / "target/stamp").stat().st_mtime == 1
    tools.undo(inverse)
    assert (project / "target/stamp").stat().st_mtime > 1


def test_rows_are_honest_about_what_is_not_text(tools, project):
    write_files(project, {"bin": b"\0a", "run": "x\n", "old": "moved\n", "dos": "a\r\n", "f": "x"})
    (project / "link").symlink_to("bin")
    changes = watched(
        tools,
        "printf '\\0bb' > bin; chmod 755 run; mv old new; ln -sfn run link; mkdir empty;"
        "echo a > dos; rm f; mkdir f",
    )
    assert {diff.path: diff.note for diff in tools.diffs(changes)} == {
        "bin": "binary, 2 bytes → 3 bytes",
        "run": "mode 644 → 755",
        "new": "from old",
        "link": "link · to bin → run",
        "empty": "folder",
        "dos": "utf-8, CRLF → utf-8, LF",
        "f": "file becomes a folder",
    }


def test_a_change_deep_in_a_long_line_is_what_the_diff_shows(tools, project):
    write_files(project, {"f": "x" * 200_000 + "END\n"})
    (diff,) = tools.diffs(tools.edit("f", "END", "FIN").changes)
    assert diff.lines[1].text == "[199,900 unchanged characters]" + "x" * 100 + "FIN"


@given(st.sets(st.integers(0, 3)), st.sampled_from(["utf-8", "utf-16", "cp1252"]), st.booleans())
def test_exactly_the_accepted_hunks_land(tools, project, rejected, encoding, crlf):
    def content(changed):
        text = "le café de José\n" + "".join(
            f"{'y' if n in changed else 'x'};\n{n}\n" for n in range(4)
        )
        return (text.replace("\n", "\r\n") if crlf else text).encode(encoding)

    write_files(project, {"f": content(())})
    tools.seen.clear()
    edit = {"path": "f", "old_content": "x;", "new_content": "y;", "replace_all": True}
    revision = Revision(Review(tools.propose("edit_file", **edit).changes, tools.blobs))
    revision.rejected_hunks["f"] = rejected
    tools.land(revision.result())
    assert (project / "f").read_bytes() == content({0, 1, 2, 3} - rejected)
