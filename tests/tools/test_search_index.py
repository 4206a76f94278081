import mmap
import os
import random
import shutil
import time

import pytest

from handrail_tools.search import index, shards, stamps
from handrail_tools.search.ripgrep import Search
from tests.support.helpers import commit_all, git, write_files

FOLDERS = ["a", "a/b", "a/b/c", "d", "d/e f", "g/h", "out", "d/out"]
SEARCHES = [
    {"pattern": "needle"},
    {"pattern": "^NEEDLE$", "case_insensitive": True},
    {"pattern": "needle", "path": "a"},
]


@pytest.fixture
def indexed(tools, project, home, monkeypatch):
    """A project whose index is up to date. Each file system that CI runs on has fine times."""
    for name, value in {"FEWEST_FILES": 0, "SETTLING_SECONDS": 0.02, "SHARD_SIZE": 0}.items():
        monkeypatch.setattr(shards, name, value)
    monkeypatch.setattr(shards, "has_reliable_file_times", lambda root: True)
    monkeypatch.setattr(stamps, "CLOCK_STEP_SECONDS", 0.02)
    monkeypatch.setattr(index, "SLOW_SECONDS", 999)
    files = {f"{folder}/{name}": "hayhay\n" for folder in FOLDERS for name in "xy"}
    hidden = {"out/x": "needle", "a/b/kept.log": "needle", "g/h/z.log": "needle"}
    write_files(project, files | hidden | {".gitignore": "out/\n", "g/.gitignore": "*.log\n"})
    commit_all(project)
    write_files(project, {"a/b/kept.log": "hayhay"})
    (project / "empty/inner").mkdir(parents=True)
    return Indexed(tools, project, home / "search")


class Indexed:
    def __init__(self, tools, project, place):
        self.tools, self.project, self.place = tools, project, place
        self.index = index.SearchIndex(project, place)
        self.update()

    def update(self):
        time.sleep(0.03)
        shards.update(self.project, self.place)

    def check(self):
        for search in SEARCHES:
            if (self.project / search.get("path", "")).is_dir():
                self.tools.index = None
                fresh = self.tools.text("grep", **search)
                self.tools.index = self.index
                assert self.tools.text("grep", **search) == fresh
        return self.tools.text("grep", pattern="needle")


def test_only_folders_that_changed_or_match_are_walked(indexed, project, monkeypatch):
    write_files(project, {"a/b/x": "needle"})
    given, run = [], Search.run

    def record_exclusions(search, arguments, excluded=()):
        given.append(excluded)
        return run(search, arguments, excluded)

    monkeypatch.setattr(Search, "run", record_exclusions)
    assert indexed.check() == "a/b/x:1: needle"
    assert set(given[-1]) == {"d", "g", "empty", "a/b/c"}


def test_a_write_that_hides_its_traces_is_found(indexed, project, home):
    before = (project / "a/b/c/x").stat()
    write_files(project, {"a/b/c/x": "needle\n"})
    os.utime(project / "a/b/c/x", ns=(before.st_atime_ns, before.st_mtime_ns))
    (home / "link").hardlink_to(project / "d/x")
    (home / "link").write_text("needle\n")
    with (project / "g/h/x").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:6] = b"needle"
        assert indexed.check().count("needle") == 3


def test_rules_from_outside_the_tree_are_followed(indexed, project, home):
    write_files(project, {".git/info/exclude": "late/\n", "d/late/x": "needle"})
    indexed.update()
    assert "d/late" not in indexed.check()
    write_files(project, {".git/info/exclude": ""})
    assert "d/late" in indexed.check()
    write_files(home, {"ignored": "late/\n"})
    git(project, "config", "core.excludesfile", str(home / "ignored"))
    assert "d/late" not in indexed.check()


def test_a_damaged_index_only_costs_time(indexed, project):
    write_files(project, {"d/x": "needle"})
    indexed.update()
    for shard in (indexed.place / "shards").iterdir():
        shard.unlink() if b"needle" in shard.read_bytes() else None
    assert indexed.check() == "d/x:1: needle"
    (indexed.place / "folders").write_text("damaged")
    assert indexed.check() == "d/x:1: needle"


def test_a_slow_search_starts_the_index_by_itself(indexed, monkeypatch):
    shutil.rmtree(indexed.place)
    monkeypatch.setattr(index, "SLOW_SECONDS", 0)
    indexed.check()
    indexed.index.updating.join()
    assert b"a/b/" in shards.load(indexed.place)


@pytest.mark.parametrize("seed", range(4))
def test_after_any_change_the_result_is_a_fresh_searchs(indexed, project, seed):
    chance = random.Random(seed)
    texts = [b"needle", b"hay", b"\xef\xbb\xbfneedle\r\n", "needle".encode("utf-16"), b"needle\n\0"]

    def folder():
        return project / chance.choice([*FOLDERS, "empty/inner", "new/deep", "."])

    def swap():
        first, second = folder(), folder()
        if (
            not (first.is_relative_to(second) or second.is_relative_to(first))
            and first.is_dir()
            and second.is_dir()
        ):
            first.rename(project / "spare")
            second.rename(first)
            (project / "spare").rename(second)

    changes = [
        *[lambda: write_files(folder(), {chance.choice(["x", "z.log"]): chance.choice(texts)})] * 3,
        lambda: write_files(
            folder(), {".gitignore": chance.choice(["", "x", "!*.log", "b/", "*"])}
        ),
        lambda: (folder() / ".gitignore").unlink(missing_ok=True),
        lambda: shutil.rmtree(project / chance.choice(FOLDERS), ignore_errors=True),
        lambda: git(project, "add", "--all", "--force"),
        swap,
        *[indexed.update] * 3,
    ]
    for _ in range(int(os.environ.get("HANDRAIL_EXAMPLES", 150)) // 8):
        chance.choice(changes)()
        indexed.check()


def test_a_tracked_file_is_still_found_once_a_new_rule_ignores_it(tools, project, monkeypatch):
    monkeypatch.setattr(stamps, "CLOCK_STEP_SECONDS", 0)
    write_files(project, {"deep/er/kept.txt": "needle\n"})
    commit_all(project)
    tools.index = index.SearchIndex(project, tools.data / "search")
    found = tools.text("grep", pattern="needle")
    assert found == "deep/er/kept.txt:1: needle"
    write_files(project, {"deep/.gitignore": "*.txt\n", "deep/er/new.txt": "needle\n"})
    assert tools.text("grep", pattern="needle") == found
    git(project, "add", "-f", "deep/er/new.txt")
    assert tools.text("glob", pattern="**/*.txt") == "deep/er/kept.txt\ndeep/er/new.txt"


@pytest.mark.parametrize("repository", [None, "a"])
def test_a_subfolder_where_git_is_absent_or_nested(indexed, project, repository):
    shutil.rmtree(project / ".git")
    write_files(project, {"a/b/x": "needle", "a/.env": "needle=hunter2"})
    if repository:
        commit_all(project / repository)
    indexed.update()
    assert "a/b/x:1: needle" in indexed.check()
    assert not any(b"hunter2" in shard.read_bytes() for shard in indexed.place.glob("shards/*"))


def test_a_newly_tracked_file_in_an_unchanged_directory_is_found(indexed, project):
    git(project, "add", "-f", "g/h/z.log")
    assert indexed.check() == "g/h/z.log:1: needle"


def test_links_are_named_in_directories_that_the_index_skips(indexed, project):
    (project / "d/link").symlink_to("x")
    indexed.update()
    assert "Symbolic links were skipped: d/link." in indexed.check()


def test_the_index_reads_ignore_patterns_as_git_does(indexed, project):
    write_files(
        project, {".gitignore": "?.txt\n*.{js,map}", "d/é.txt": "needle", "g/a.js": "needle"}
    )
    indexed.update()
    assert "d/é.txt:1: needle\ng/a.js:1: needle" in indexed.check()
