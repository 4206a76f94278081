import itertools
import os
import threading

import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail_tools.changes.changeset import ChangeSet, FileChange, propose_content, state_of
from handrail_tools.changes.diff import diff_file
from handrail_tools.errors import ToolError
from handrail_tools.system import remove_tree
from tests.support.faults import inject_faults
from tests.support.helpers import snapshot

files = st.tuples(st.sampled_from([b"", b"a", b"b\0"]), st.sampled_from([0o644, 0o755, 0o400]))
links = st.sampled_from(["a", "../b", "nowhere"])
names = st.sampled_from(["a", "b", "c d"])
entries = st.recursive(files | links, lambda inner: st.dictionaries(names, inner), max_leaves=5)
trees = st.dictionaries(names, entries)


def plant(root, tree):
    remove_tree(root)
    root.mkdir()
    for name, entry in tree.items():
        if isinstance(entry, dict):
            plant(root / name, entry)
            (root / name).chmod(0o555 if name == "b" else 0o755)
        elif isinstance(entry, str):
            (root / name).symlink_to(entry)
        else:
            (root / name).write_bytes(entry[0])
            (root / name).chmod(entry[1])


def states(root, blobs):
    for path in root.rglob("*"):
        if path.is_symlink() or path.is_file():
            blobs.put(os.readlink(path).encode() if path.is_symlink() else path.read_bytes())
    return {path.relative_to(root).as_posix(): state_of(path) for path in root.rglob("*")}


def changes_between(tools, project, start, goal):
    """Leave `start` in the project, and give the ChangeSet to `goal` with its outcome."""
    plant(project, goal)
    after, wanted = states(project, tools.blobs), snapshot(project)
    plant(project, start)
    before = states(project, tools.blobs)
    changed = [path for path in sorted(before | after) if before.get(path) != after.get(path)]
    return ChangeSet(tuple(FileChange(p, before.get(p), after.get(p)) for p in changed)), wanted


@given(trees, trees)
def test_landing_reaches_the_goal_and_undo_returns(tools, project, start, goal):
    changes, wanted = changes_between(tools, project, start, goal)
    original = snapshot(project)
    tools.land(changes)
    assert snapshot(project) == wanted
    tools.undo(changes)
    assert snapshot(project) == original


@settings(max_examples=25)
@given(trees, trees, st.sampled_from(["kill", "full disk"]), st.booleans())
def test_a_fault_at_any_step_leaves_the_project_wholly_before_or_after(
    tools, project, start, goal, fault, can_exchange
):
    changes, wanted = changes_between(tools, project, start, goal)
    original = snapshot(project)
    for step_index in itertools.count():
        with inject_faults(fault, step_index, can_exchange=can_exchange):
            tools.land(changes)
        # Recovery is itself interrupted once.
        with inject_faults(fault, step_index // 2, can_exchange=can_exchange):
            tools.lander.recover()
        tools.lander.recover()
        if snapshot(project) == wanted:
            break
        assert snapshot(project) == original
        assert step_index < 1000


def test_a_folder_swapped_for_a_link_does_not_redirect_the_write(tools, project, home):
    (project / "d").mkdir()
    proposal = tools.propose("write_file", path="d/f", content="x")
    (project / "d").rmdir()
    (project / "d").symlink_to(home)
    with pytest.raises(ToolError, match="changed after"):
        tools.land(proposal.changes)
    assert not (home / "f").exists()


def test_a_change_is_checked_under_the_project_lock(tools, project):
    proposal = tools.propose("write_file", path="f", content="ours")
    lock = FileLock(tools.lander.folder / "lock", thread_local=False)
    lock.acquire()

    def finish_another_landing():
        (project / "f").write_text("theirs")
        lock.release()

    threading.Timer(0.1, finish_another_landing).start()
    with pytest.raises(ToolError, match="changed after"):
        tools.land(proposal.changes)
    assert (project / "f").read_text() == "theirs"


texts = st.lists(st.sampled_from("aaaaaaabcd"), max_size=40)


@given(texts, texts, st.sampled_from([1, 4, 9, 12_000]))
def test_a_diff_rebuilds_the_new_file(tools, project, monkeypatch, old, new, window):
    monkeypatch.setattr("handrail_tools.workspace.lines._WINDOW", window)
    (project / "f").touch()
    before, after = ("".join(line + "\n" for line in side).encode() for side in (old, new))
    changes = propose_content(tools.workspace, tools.blobs, project / "f", before, after)
    diff = diff_file(changes.changes[0], tools.blobs)
    for line in diff.lines:
        assert not line.old_number or old[line.old_number - 1] == line.text
        assert not line.new_number or new[line.new_number - 1] == line.text
    removed = {line.old_number for line in diff.lines if line.mark == "-"}
    rebuilt = [text for number, text in enumerate(old, 1) if number not in removed]
    for line in diff.lines:
        if line.mark == "+":
            rebuilt.insert(line.new_number - 1, line.text)
    assert rebuilt == new


def test_a_diff_shows_three_lines_of_context_and_counts_the_rest(tools, project):
    (project / "f").write_text("".join(f"{'x' if n in (9, 30) else n}\n" for n in range(1, 41)))
    changes = tools.edit("f", "x", "y", replace_all=True).changes
    (diff,) = tools.diffs(changes)
    shown = "6 7 8 x y 10 11 12 14 unchanged lines 27 28 29 x y 31 32 33"
    assert " ".join(line.text for line in diff.lines) == shown
