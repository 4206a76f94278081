"""Whatever the user does during an apply, an undo or a recovery, all that they wrote survives."""

import contextlib
import os
import random
import re
import shutil
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from handrail_tools.changes.disk import Disk
from handrail_tools.changes.moves import Moves
from handrail_tools.changes.snapshots import Snapshots
from handrail_tools.changes.transaction.journal import JournalFile
from handrail_tools.changes.undo import UndoPlan
from handrail_tools.system import remove_tree
from handrail_tools.workspace.paths import STAGING_PREFIX
from tests.support.faults import inject_faults
from tests.support.helpers import write_files

FILES = ["a", "b", "c", "d/a", "d/b", "d/e/a", "f/a", "linked"]
PATHS = [*FILES, "d", "d/e", "f", "g", "g/a", "new"]
TOKEN = re.compile(rb"<user \d+>")
outcome_counts = Counter()


class User:
    """Works on the project, and tracks the tokens that it has written and not itself deleted."""

    def __init__(self, project, generator, paths):
        self.paths = paths
        self.project = project
        self.generator = generator
        self.tokens = set()
        self.touched = set()
        self.token_count = 0
        self.descriptors = []

    def act(self):
        actions = [self.save_by_rename, self.save_in_place, self.rename, self.delete]
        actions += [self.open_file, self.write_to_open_file, self.write_to_open_file, self.close]
        # EWOULDBLOCK is Handrail's lease, for which a blocking `open` would have waited.
        with contextlib.suppress(OSError):
            self.touched.add(name := self.generator.choice(self.paths))
            self.generator.choice(actions)(self.project / name)

    def save_by_rename(self, path):
        content = read_file(path) if path.exists() else b""
        temporary = self.project.with_name("saved")
        temporary.write_bytes(content + (token := self.make_token()))
        self.forget_descriptors(path)
        temporary.replace(path)
        self.tokens.add(token.strip())

    def save_in_place(self, path):
        self.open_file(path)
        self.write_token(self.descriptors[-1])
        os.close(self.descriptors.pop())

    def rename(self, path):
        self.touched.add(name := self.generator.choice(PATHS))
        target = self.project / name
        if not target.exists():
            path.rename(target)

    def delete(self, path):
        content = read_file(path)
        self.forget_descriptors(path)
        path.unlink()
        self.tokens -= set(TOKEN.findall(content))

    def open_file(self, path):
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        self.descriptors.append(os.open(path, flags, 0o644))

    def write_to_open_file(self, _):
        for descriptor in self.descriptors:
            self.write_token(descriptor)

    def close(self, _=None):
        while self.descriptors:
            os.close(self.descriptors.pop())

    def forget_descriptors(self, path):
        """Close those whose file the user is about to unlink."""
        for descriptor in self.descriptors.copy():
            if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
                self.descriptors.remove(descriptor)
                os.close(descriptor)

    def write_token(self, descriptor):
        os.write(descriptor, token := self.make_token())
        self.tokens.add(token.strip())

    def has_affected(self, name):
        """Return whether it touched `name`, something inside it, or a directory above it."""
        pairs = ((f"{name}/", f"{touched}/") for touched in self.touched)
        return any(one.startswith(other) or other.startswith(one) for one, other in pairs)

    def make_token(self):
        self.token_count += 1
        return b"<user %d>\n" % self.token_count


def read_file(path):
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, 1 << 20)
    finally:
        os.close(descriptor)


def make_random_change(project, generator):
    path, target = (project / generator.choice(PATHS) for _ in range(2))
    text = f"agent {generator.random()}\n"
    with contextlib.suppress(OSError):
        match generator.randrange(7):
            case 0:
                path.write_text(text * generator.randint(1, 5))
            case 1:
                path.write_text(path.read_text() + text)
            case 2:
                path.write_text(text + path.read_text())
            case 3:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            case 4 | 5:
                path.replace(target)
            case 6:
                write_files(path, {"a": text})


def propose_random_changes(tools, project, generator):
    """Leave the project in a new start state, and return a ChangeSet for it."""
    remove_tree(project)
    remove_tree(tools.lander.folder)
    remove_tree(tools.blobs.folder)
    remove_tree(tools.lander.store.changesets.folder)
    tools.lander.folder.mkdir()
    write_files(project, {name: f"{name} 1\n{name} 2\n{name} 3\n" for name in FILES})
    (project / "other name").hardlink_to(project / "linked")
    snapshots = Snapshots(tools.lander)
    before = snapshots.take()
    for _ in range(generator.randint(1, 10)):
        make_random_change(project, generator)
    changes = snapshots.changes_since(before)[0]
    tools.undo(changes)
    return changes


def assert_other_paths_are_all_before_or_all_after(tools, changes, user):
    """Check the paths that the user left alone, and that are not renamed to or from any other."""
    moves = Moves(changes.real)
    pairs = [*(moves.directories | moves.files).items(), ("linked", "other name")]
    for _ in pairs:
        user.touched.update(*(pair for pair in pairs if any(map(user.has_affected, pair))))
    is_applied = tools.lander.store.save(changes) in tools.lander.applied.list_names()
    disk = Disk(tools.workspace)
    for change in changes.real:
        if not user.has_affected(change.path):
            assert disk.state(change.path) == (change.after if is_applied else change.before)


@settings(max_examples=3 * settings.default.max_examples)
@given(st.integers(0, 2**32))
def test_every_byte_that_the_user_wrote_stays_in_the_project(tools, project, seed):
    generator = random.Random(seed)
    with inject_faults():
        changes = propose_random_changes(tools, project, generator)
    changed_paths = [change.path for change in changes.real] or PATHS
    paths = generator.choice([PATHS, changed_paths, [generator.choice(changed_paths)]])
    user = User(project, generator, paths)
    can_exchange = generator.random() < 0.7

    def run_with_faults(operation, step_count):
        first_action, rate = generator.randrange(step_count), generator.choice([0, 0.1, 0.5, 1])
        fault = generator.choice([None, None, "kill", "kill", "full disk"])

        def on_step(index):
            if index >= first_action and generator.random() < rate:
                user.act()

        outcome = "interrupted or refused"
        with inject_faults(
            fault, generator.randrange(step_count), on_step, can_exchange=can_exchange
        ):
            operation()
            outcome = "completed"
        outcome_counts[operation.__name__, outcome] += 1
        for _ in range(generator.choice([0, 0, 1, 3])):
            user.act()

    def apply():
        tools.land(changes)

    def undo():
        with tools.lander.locked():
            plan = UndoPlan(tools.workspace, tools.lander.store, [changes])
        tools.land(plan.changes(plan.conflicts))

    try:
        step_count = 40 + 16 * len(changes.real)
        for operation in (apply, undo):
            run_with_faults(operation, step_count)
            if JournalFile(tools.lander.folder).find_phase():
                run_with_faults(tools.lander.recover, step_count // 2)
            if operation is apply and generator.random() < 0.5:
                tools.lander.recover()
                assert_other_paths_are_all_before_or_all_after(tools, changes, user)
        tools.lander.recover()
        user.write_to_open_file(None)
    finally:
        user.close()
    paths = [*project.rglob("*")]
    found = {
        token for path in paths if path.is_file() for token in TOKEN.findall(path.read_bytes())
    }
    assert user.tokens <= found
    assert not any(path.name.startswith(STAGING_PREFIX) for path in paths)
    outcome_counts["conflict copy", any(".conflict-" in path.name for path in paths)] += 1


def teardown_module():
    print(*sorted(outcome_counts.items()), sep="\n")
