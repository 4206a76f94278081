"""Applying beside other programs: races, open files, identity, full disks and recovery."""

import contextlib
import os
import subprocess
import sys

import pytest

from handrail_tools import open_files
from handrail_tools.changes.snapshots import Snapshots
from handrail_tools.changes.transaction import in_place, steps
from handrail_tools.errors import ToolError
from handrail_tools.workspace.paths import STAGING_PREFIX
from tests.support.drivers import Tools
from tests.support.faults import Killed
from tests.support.helpers import COMMIT, commit_all, git, snapshot, write_files

SED = "sed -i s/old/new/ a b c"


@pytest.fixture
def propose(tools, own_python):
    tools.use_sandbox([sys.base_prefix])
    return lambda command: tools.propose("bash", command=command).changes


@contextlib.contextmanager
def run_before_step(name, action, step_type=steps.Replace):
    """Call `action` just before the step for the path `name`."""
    apply = step_type.apply

    def apply_after_action(step, context):
        if step.name == name:
            action()
        apply(step, context)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(step_type, "apply", apply_after_action)
        yield


def kill():
    raise Killed


def apply_until_killed(tools, changes, name, step_type=steps.Replace):
    with run_before_step(name, kill, step_type), pytest.raises(Killed):
        tools.land(changes)


def read_texts(project):
    files = (path for path in project.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(project).as_posix(): path.read_text() for path in files}


def get_inodes(project):
    return {
        path.relative_to(project).as_posix(): path.lstat().st_ino for path in project.rglob("*")
    }


@pytest.mark.parametrize(
    ("command", "step_type", "name"),
    [(SED, steps.Replace, "c"), ("rm a b c", steps.Remove, "a"), ("touch x y", steps.Create, "y")],
)
def test_a_save_during_apply_wins_and_the_rest_rolls_back(
    tools, project, propose, command, step_type, name
):
    write_files(project, dict.fromkeys("abc", "old"))
    changes, inodes = propose(command), get_inodes(project)
    with (
        run_before_step(name, lambda: (project / name).write_text("mine"), step_type),
        pytest.raises(ToolError, match=f"^{name} changed after this was proposed. Nothing was"),
    ):
        tools.land(changes)
    assert read_texts(project) == dict.fromkeys("abc", "old") | {name: "mine"}
    assert inodes.items() <= get_inodes(project).items()


def test_a_rollback_keeps_a_deleted_file_whose_name_was_reused(tools, project, propose):
    write_files(project, {"a.txt": "old", "b.txt": "old"})
    changes = propose("rm a.txt b.txt")
    with (
        run_before_step(
            "a.txt", lambda: write_files(project, {"a.txt": "A", "b.txt": "B"}), steps.Remove
        ),
        pytest.raises(ToolError, match=r"Another version of b\.txt is in b\.conflict-1\.txt"),
    ):
        tools.land(changes)
    assert read_texts(project) == {"a.txt": "A", "b.txt": "B", "b.conflict-1.txt": "old"}


def test_a_rollback_leaves_and_names_a_file_that_was_edited_meanwhile(tools, project, propose):
    write_files(project, dict.fromkeys("abc", "old"))
    changes = propose(SED)
    with (
        run_before_step("c", lambda: write_files(project, {"a": "new, mine", "c": "mine"})),
        pytest.raises(ToolError, match=r"later changes: a\. Nothing else") as raised,
    ):
        tools.land(changes)
    assert read_texts(project) == {"a": "new, mine", "b": "old", "c": "mine"}
    assert [change.path for change in raised.value.remaining.changes] == ["a"]


@pytest.mark.parametrize(
    ("command", "new_name"),
    [
        ("mv run run1", "run1/log"),
        ("mv run/log log", "log"),
        ("mkdir -p old/runs && mv run old/runs/", "old/runs/run/log"),
        ("mv run/log other", "other"),
        ("mv run/log run/log.1 && echo fresh > run/log", "run/log.1"),
        ("mv run/log t && mv other run/log && mv t other", "other"),
        ("mv run run1 && echo more >> run1/empty", "run1/log"),
    ],
)
def test_a_rename_is_applied_and_undone_as_a_rename(
    tools, project, home, propose, command, new_name
):
    write_files(project, {"run/log": "1\n", "run/empty": "", "other": "other\n"})
    os.setxattr(project / "run/log", "user.origin", b"lab")
    (home / "backup").hardlink_to(project / "run/log")
    inode = (project / "run/log").stat().st_ino
    with open(project / "run/log", "a", buffering=1) as log:
        tools.land(changes := propose(command))
        log.write("2\n")
        assert (project / new_name).stat().st_ino == inode
        plan, _ = tools.undo(changes)
        log.write("3\n")
    assert plan.conflicts == set()
    assert read_texts(project) == {"run/log": "1\n2\n3\n", "run/empty": "", "other": "other\n"}
    assert (project / "run/log").samefile(home / "backup")
    assert os.getxattr(project / "run/log", "user.origin") == b"lab"


def test_a_renamed_directory_keeps_its_inode(tools, project, propose):
    write_files(project, {"run/deep/empty": ""})
    inodes = get_inodes(project)
    tools.land(changes := propose("mv run run1"))
    assert get_inodes(project) == {n.replace("run", "run1"): i for n, i in inodes.items()}
    tools.undo(changes)
    assert get_inodes(project) == inodes


def test_what_is_written_after_a_rename_was_proposed_moves_with_it(tools, project, propose):
    write_files(project, {"run/log": "1\n"})
    changes = propose("mv run run1")
    write_files(project, {"run/log": "1\n2\n", "run/checkpoint": "x"})
    tools.land(changes)
    assert read_texts(project) == {"run1/log": "1\n2\n", "run1/checkpoint": "x"}
    changes = propose("mv run1/log old.log; touch run1/log")
    write_files(project, {"run1/log": "1\n2\n3\n"})
    tools.land(changes)
    assert (project / "old.log").read_text() == "1\n2\n3\n"


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        ("sed -i.bak s/old/new/ a", "a"),
        ("rmdir inbox; mkdir dist", "inbox/thesis"),
        ("mv run1 treatment && mv run2 control", "run2/log"),
    ],
)
def test_a_save_does_not_follow_what_only_looks_like_its_rename(
    tools, project, propose, command, saved
):
    write_files(project, {"a": "old", "run1/log": "header", "run2/log": "header"})
    (project / "inbox").mkdir()
    for name in ("run1/log", "run2/log"):
        os.utime(project / name, (1, 1))
    changes = propose(command)
    write_files(project, {saved: "mine"})
    with pytest.raises(ToolError, match=f"{saved} changed after"):
        tools.land(changes)


def test_a_conflict_copy_of_a_secret_stays_hidden_and_ignored(tools, project, propose):
    write_files(project, {".gitignore": ".netrc\n", ".netrc": "old-token", "+": ""})
    commit_all(project)
    tools.shows_secrets = True
    apply_until_killed(tools, propose("rm .netrc +"), "+", steps.Remove)
    tools.shows_secrets = False
    write_files(project, {".netrc": "new-token"})
    assert "is in .handrail-conflicts/.netrc" in recover(tools).summary
    assert git(project, "status", "-s") == ""
    assert "-token" not in tools.text("bash", command="grep -r token .")


@pytest.mark.parametrize("second_mtime", [1, 2])
def test_renames_of_equal_directories_are_never_crossed(tools, project, propose, second_mtime):
    write_files(project, {"run1/log": "header\n", "run2/log": "header\n"})
    os.utime(project / "run1/log", (1, 1))
    os.utime(project / "run2/log", (second_mtime, second_mtime))
    changes = propose("mv run1 treatment && mv run2 control")
    with open(project / "run2/log", "a") as log:
        if second_mtime == 1:
            with pytest.raises(ToolError, match="in separate commands"):
                tools.land(changes)
        else:
            tools.land(changes)
        log.write("row\n")
    assert (
        project / ("run2/log" if second_mtime == 1 else "control/log")
    ).read_text() == "header\nrow\n"


def test_one_hard_link_is_deleted_while_another_is_written(tools, project, propose):
    write_files(project, {"a": "1\n"})
    (project / "b").hardlink_to(project / "a")
    tools.land(propose("rm a; echo 2 >> b"))
    assert read_texts(project) == {"b": "1\n2\n"}


def test_rollback_where_modes_are_not_stored(tools, project, propose, monkeypatch):
    changes = propose("touch a b; chmod 700 a b")
    monkeypatch.setattr(os, "chmod", lambda *_: None)
    apply_until_killed(tools, changes, "b", steps.Create)
    tools.lander.recover()
    assert os.listdir(project) == []
    tools.land(changes)
    tools.undo(changes)
    assert os.listdir(project) == []


def test_a_backup_copy_is_not_taken_for_a_rename(tools, project, propose):
    write_files(project, {"log": "1\n"})
    with open(project / "log", "a", buffering=1) as log:
        tools.land(propose("cp -p log log.bak && echo note >> log"))
        log.write("2\n")
    assert read_texts(project) == {"log": "1\nnote\n2\n", "log.bak": "1\n"}


def test_undo_keeps_a_renamed_file_whose_old_name_is_taken(tools, project, propose):
    write_files(project, {"d/a": "content", "d/b": ""})
    tools.land(changes := propose("mv d/a c"))
    write_files(project, {"d/a": "mine"})
    tools.undo(changes)
    assert read_texts(project) == {"d/a": "mine", "d/b": "", "c": "content"}


@pytest.mark.parametrize("has_leases", [True, False])
@pytest.mark.parametrize("command", ["rm log", "sed -i s/1/2/ log", ": > log", "mv other log"])
def test_a_file_with_a_writer_is_not_replaced(
    tools, project, propose, monkeypatch, command, has_leases
):
    if not has_leases:
        monkeypatch.setattr(open_files, "_acquire_lease", lambda *_, **__: False)
    write_files(project, {"log": "1\n", "other": "other"})
    changes, start = propose(command), snapshot(project)
    with open(project / "log", "a"), pytest.raises(ToolError) as raised:
        tools.land(changes)
    assert f"log is open in {open_files.psutil.Process().name()} (process" in str(raised.value)
    assert snapshot(project) == start
    with open(project / "log"):
        tools.land(changes)


def test_a_file_opened_during_apply_is_not_replaced(tools, project, propose):
    write_files(project, dict.fromkeys("abc", "old"))
    changes, descriptors = propose(SED), []
    with (
        run_before_step("b", lambda: descriptors.append(os.open(project / "b", os.O_RDWR))),
        pytest.raises(ToolError, match="b is open in"),
    ):
        tools.land(changes)
    os.write(descriptors[0], b"mine")
    os.close(descriptors[0])
    assert read_texts(project) == {"a": "old", "b": "mine", "c": "old"}


@pytest.mark.parametrize(
    ("old", "new"), [("button.js", "Button.js"), ("src", "SRC"), ("cafe\u0301", "caf\u00e9")]
)
def test_undo_of_a_rename_between_equivalent_names(tools, folding_project, old, new):
    write_files(folding_project, {"src/a.js" if old == "src" else old: "content"})
    snapshots, start = Snapshots(tools.lander), snapshot(folding_project)
    before = snapshots.take()
    subprocess.run(["mv", old, new], cwd=folding_project, check=True)
    renamed = snapshot(folding_project)
    _, inverse = tools.undo(snapshots.changes_since(before)[0])
    assert snapshot(folding_project) == start
    tools.undo(inverse)
    assert snapshot(folding_project) == renamed


def test_an_edit_uses_the_stored_spelling(tools, folding_project):
    write_files(folding_project, {"Docs/README.md": "old"})
    tools.edit("docs/readme.md", "old", "new")
    assert read_texts(folding_project) == {"Docs/README.md": "new"}


def test_rollback_on_a_full_file_system_needs_no_space(tools, project):
    program = """
import os, pathlib, sys, pytest
from tests.tools.test_transaction import *
tools = Tools(project := pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]))
write_files(project, dict.fromkeys("ab", "old" * 50_000))
start = snapshot(project)
first, second = (tools.propose("write_file", path=name, content="new").changes for name in "ab")
def fill_disk():
    with contextlib.suppress(OSError), open(project / "filler", "wb", buffering=0) as file:
        while True:
            file.write(b"x" * 4096)
    raise OSError(28, "No space left on device")
with run_before_step("b", fill_disk), pytest.raises(ToolError, match="device: b. Nothing was"):
    tools.land(first.then(second))
(project / "filler").unlink()
assert snapshot(project) == start
"""
    small = "bwrap", "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", project
    subprocess.run([*small, sys.executable, "-c", program, project, tools.data], check=True)


def test_a_new_file_inherits_from_its_own_directory(tools, project, propose):
    (project / "shared").mkdir()
    (project / "shared").chmod(0o2775)
    tools.run("write_file", path="shared/new/file", content="x")
    assert (project / "shared/new").stat().st_mode & 0o2000


def test_sparse_files_stay_sparse(tools, project, propose):
    create = "truncate -s 64M image && echo x | dd of=image bs=1M seek=9 conv=notrunc"
    tools.land(propose(create))
    tools.land(deletion := propose("rm image"))
    tools.undo(deletion)
    assert (project / "image").read_bytes().replace(b"\0", b"") == b"x\n"
    for path in [project / "image", *tools.blobs.folder.glob("??/*")]:
        assert (path.stat().st_size, path.stat().st_blocks < 100) == (64 << 20, True)


def recover(tools):
    tools.lander.recover()
    (recovery,) = tools.lander.recoveries.list_unreported()
    return recovery


def test_recovery_reverts_only_what_handrail_wrote_and_can_be_undone(tools, project, propose):
    write_files(project, dict.fromkeys("abcd", "old"))
    apply_until_killed(tools, propose(f"{SED} d"), "c")
    subprocess.run("sed -i s/old/new/ c; echo ' mine' >> b", shell=True, cwd=project, check=True)
    recovery = recover(tools)
    assert read_texts(project) == {"a": "old", "b": "new mine\n", "c": "new", "d": "old"}
    assert recovery.summary == (
        "A change to this project was interrupted. Handrail reverted the 1 file that it had "
        "changed: a. Not reverted, because of later changes: b."
    )
    tools.undo(tools.lander.store.load(recovery.reverted))
    assert (project / "a").read_text() == "new"


def test_recovery_keeps_a_change_that_the_user_finished(tools, project, propose):
    write_files(project, dict.fromkeys("abc", "old"))
    commit_all(project)
    apply_until_killed(tools, propose(SED), "b")
    finish = f"sed -i s/old/new/ b c && git add -A && {COMMIT} -m Finished"
    subprocess.run(finish, shell=True, cwd=project, check=True)
    assert "nothing was reverted" in recover(tools).summary
    assert read_texts(project) == dict.fromkeys("abc", "new")
    assert (git(project, "status", "-s"), git(project, "ls-files")) == ("", "a\nb\nc\n")


@pytest.mark.parametrize(("top", "has_commit"), [("", True), ("", False), ("nested/", True)])
def test_recovery_keeps_what_the_user_has_committed(tools, project, propose, top, has_commit):
    write_files(root := project / top, dict.fromkeys("abcd", "old"))
    git(root, "init", "-q")
    if has_commit:
        commit_all(root)
    apply_until_killed(tools, propose(f"cd ./{top} && {SED} d"), f"{top}c")
    write_files(root, {"d": "new"})
    git(root, "add", "a", "d")
    git(root, "commit", "-qm", "Mine")
    assert recover(tools).summary.endswith(f"Not reverted, because of later changes: {top}a.")
    assert read_texts(root) == {"a": "new", "b": "old", "c": "old", "d": "new"}


def test_recovery_of_a_rename_that_was_edited_since_can_be_undone(tools, project, propose):
    write_files(project, {"a": "moved", "z": "old"})
    apply_until_killed(tools, propose("mv a b; sed -i s/old/new/ z"), "z")
    write_files(project, {"b": "mine"})
    recovery = recover(tools)
    assert read_texts(project) == {"a": "mine", "z": "old"}
    tools.undo(tools.lander.store.load(recovery.reverted))
    assert read_texts(project) == {"b": "mine", "z": "old"}


@pytest.mark.parametrize("is_linked_worktree", [False, True])
def test_git_status_after_a_kill_is_no_use_of_the_repository(
    tools, project, own_python, is_linked_worktree
):
    write_files(project / "main", dict.fromkeys("abc", "old"))
    commit_all(root := project / "main")
    if is_linked_worktree:
        git(root, "worktree", "add", "-q", str(root := project / "linked"))
    inner, head = Tools(root, tools.data).use_sandbox(), git(root, "rev-parse", "HEAD")
    apply_until_killed(
        inner, inner.propose("bash", command=f"{SED}; {COMMIT} -am Agent").changes, "c"
    )
    git(root, "status")
    recover(inner)
    assert (git(root, "rev-parse", "HEAD"), git(root, "diff", "--cached")) == (head, "")


@pytest.mark.parametrize("damage", ["changeset", "second kill"])
def test_recovery_survives_a_damaged_changeset_and_its_own_kill(tools, project, propose, damage):
    write_files(project, dict.fromkeys("abc", "old"))
    apply_until_killed(tools, changes := propose(SED), "c")
    store = tools.lander.store
    if damage == "changeset":
        os.truncate(store.changesets.path(store.save(changes)), 0)
    else:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
            patch.setattr("handrail_tools.changes.recovery.build_recovery", lambda *_: kill())
            tools.lander.recover()
    assert ("a, b" in recover(tools).summary) == (damage == "second kill")
    assert read_texts(project) == dict.fromkeys("abc", "old")


def test_recovery_keeps_an_edit_to_a_file_that_was_written_in_place(tools, project, home, propose):
    write_files(project, {"a": "x=1,y=1", "b": "old"})
    for name in "ab":
        (home / name).hardlink_to(project / name)
    first, second = (tools.propose("write_file", path=n, content="x=2,y=2").changes for n in "ab")
    apply_until_killed(tools, first.then(second), "b", steps.Overwrite)
    (project / "a").write_text("x=2,y=1")
    recover(tools)
    assert read_texts(project) == {"a": "x=2,y=1", "b": "old"}


def test_recovery_after_the_staging_directory_was_cleaned_away(tools, project, propose):
    write_files(project, dict.fromkeys("abc", "old"))
    commit_all(project)
    apply_until_killed(tools, propose(SED), "b")
    assert STAGING_PREFIX in git(project, "clean", "-fdx")
    tools.undo(tools.lander.store.load(recover(tools).remaining))
    assert read_texts(project) == dict.fromkeys("abc", "old")


@pytest.mark.parametrize(
    ("later_text", "expected"),
    [("", {"b": "old text"}), ("!", {"b": "new text!", "b.conflict-1": "old text"})],
)
def test_recovery_of_a_half_written_hard_link(tools, project, home, later_text, expected):
    write_files(project, {"b": "old text"})
    (home / "link").hardlink_to(project / "b")
    changes = tools.propose("write_file", path="b", content="new content").changes

    def write_half(file, _):
        file.seek(0)
        file.write(b"new")
        raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(in_place, "overwrite_content", write_half)
        tools.land(changes)
    with open(project / "b", "a") as file:
        file.write(later_text)
    tools.lander.recover()
    assert read_texts(project) == expected
    assert (project / "b").samefile(home / "link")


@pytest.mark.parametrize(
    ("command", "step_type", "name"),
    [
        (f"echo new > z; {COMMIT} -am Agent", steps.Replace, "z"),
        ("git gc -q", steps.Remove, ".git/refs/heads/main"),
    ],
)
def test_recovery_leaves_whole_a_repository_that_has_been_used_since(
    tools, project, propose, command, step_type, name
):
    write_files(project, {"z": "old"})
    git(project, "init", "-qb", "main")
    commit_all(project)
    apply_until_killed(tools, propose(command), name, step_type)
    git(project, "checkout", "-qb", "mine")
    recover(tools)
    assert git(project, "branch", "--show-current") == "mine\n"
    assert git(project, "log", "--format=%s", "main").endswith("Start\n")
    git(project, "fsck")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_format_3_journal_with_either_line_end_is_recovered(tools, project, propose, line_end):
    write_files(project, dict.fromkeys("abc", "old"))
    name = tools.lander.store.save(propose(SED))
    write_files(project, {"a": "new", "b": "nld"})
    (tools.lander.folder / "journal").write_bytes(name.encode() + line_end + b"b\0")
    assert "reverted the 1 file" in recover(tools).summary
    assert read_texts(project) == dict.fromkeys("abc", "old")
