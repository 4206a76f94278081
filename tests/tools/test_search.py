import os
import re
import subprocess

import pytest

from handrail_tools.errors import ToolError
from handrail_tools.search import exclusions, grep, ripgrep, stamps
from handrail_tools.search.index import SearchIndex
from tests.support.helpers import commit_all, git, write_files


def is_result(line):
    return not line.startswith(("No ", "["))


def globbed(tools, pattern="**/*", **more):
    return [n for n in tools.text("glob", pattern=pattern, **more).split("\n") if is_result(n)]


def grepped(tools, **more):
    lines = tools.text("grep", pattern="word", **more).split("\n")
    return [line.partition(":")[0] for line in lines if is_result(line)]


def listed(tools):
    lines = tools.text("list_dir", depth=9).split("\n")
    return [line for line in lines if not line.endswith(("/", "(ignored)"))]


@pytest.mark.parametrize(
    "rules",
    [
        b"node_modules/\n*.log\n/top\n",
        b"\xef\xbb\xbfnode_modules/\r\n*.log\r\n/top",
        b"# caf\xe9\nnode_modules/\n*.log\n",
        b"build/\n!build/keep.txt\n",
        b"build/*\n!build/keep.txt\n",
        b"*\n!*/\n!*.md\n",
        b"!\n[z-a]\nbad\\\n*.log\n",
        b"build/**\n!build/keep.txt\n*.md\n!node_modules\n",
        b"src/**/gen\n**/top\n*.LOG\n",
    ],
)
@pytest.mark.parametrize("ignore_case", ["false", "true"])
def test_every_tool_agrees_with_git(tools, project, home, rules, ignore_case):
    names = [
        *("a.md", "a.log", ".hidden/b.md", "node_modules/m/c.md", "build/keep.txt", "build/o"),
        *("top", "src/top", "src/x/gen/g", "src/keep.log", "src/local", "mine", "global"),
        *("forced.log", "dot"),
    ]
    write_files(project, dict.fromkeys(names, "word\n") | {".gitignore": b"#word\n"})
    write_files(project, {"src/.gitignore": "#word\nlocal\n!keep.log\n", ".ignore": "#word\ndot"})
    git(project, "init", "-q")
    git(project, "config", "core.ignorecase", ignore_case)
    git(project, "add", "forced.log")
    write_files(project, {".gitignore": rules + b"\n#word", ".git/info/exclude": "mine\n"})
    write_files(home, {".config/git/ignore": "global\n"})
    expected = sorted(git(project, "ls-files", "-co", "--exclude-standard").split())
    assert globbed(tools) == grepped(tools) == sorted(listed(tools)) == expected


def test_ignore_files_count_without_git_too(tools, project):
    write_files(project, {".gitignore": "lib/", "lib/a.md": "word", "b.md": "word"})
    assert globbed(tools, "**/*.md") == grepped(tools) == ["b.md"]


def test_searches_can_be_pointed_into_an_ignored_folder(tools, project):
    files = {"node_modules/m/a.md": "word", "venv/lib/b.md": "word", "venv/.gitignore": "*"}
    write_files(project, {".gitignore": "node_modules/\n*.md", **files})
    commit_all(project)
    assert globbed(tools, "**/*.md") == grepped(tools, include="*.md") == []
    assert globbed(tools, "**/*.md", path="node_modules") == ["node_modules/m/a.md"]
    assert globbed(tools, "node_modules/**/*.md") == ["node_modules/m/a.md"]
    assert grepped(tools, path="node_modules") == ["node_modules/m/a.md"]
    assert grepped(tools, path="venv") == ["venv/lib/b.md"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.ts", ["a.ts"]),
        ("./*.ts", ["a.ts"]),
        ("**/*.ts", ["a.ts", "src/c.ts"]),
        ("**/*.{ts,tsx}", ["a.ts", "src/b.tsx", "src/c.ts"]),
        ("{**/*.ts,!src/**}", ["a.ts"]),
        ("!**/*.ts", ["src/b.tsx"]),
        ("src/c.ts", ["src/c.ts"]),
        ("missing/*", []),
    ],
)
def test_glob_patterns(tools, project, pattern, expected):
    write_files(project, dict.fromkeys(["a.ts", "src/b.tsx", "src/c.ts"], ""))
    assert globbed(tools, pattern) == expected


def test_a_glob_pattern_cannot_leave_the_folder_that_the_gate_judged(tools, project, home):
    (project / "out").symlink_to(home)
    for pattern in ("../*", f"{home}/*", "out/*", "~/*"):
        with pytest.raises(ToolError, match="leads out"):
            tools.run("glob", pattern=pattern)


@pytest.mark.parametrize(
    ("include", "expected"),
    [
        ("**/*.{ts,tsx}", ["a.ts", "src/b.tsx"]),
        ("*.{ts,tsx}", ["a.ts", "src/b.tsx"]),
        ("src/*", ["src/b.tsx", "src/c.py"]),
        ("c.py", ["src/c.py"]),
        ("!*.py", ["a.ts", "src/b.tsx"]),
    ],
)
def test_grep_filters(tools, project, include, expected):
    write_files(project, dict.fromkeys(["a.ts", "src/b.tsx", "src/c.py"], "word"))
    assert grepped(tools, include=include) == expected


def test_a_filter_may_be_written_from_the_searched_folder(tools, project):
    write_files(project, dict.fromkeys(["src/a.py", "src/tests/t.py"], "word"))
    assert grepped(tools, path="src", include="!tests/**") == ["src/a.py"]
    assert grepped(tools, path="src", include="tests/*") == ["src/tests/t.py"]


def test_grep_prints_matches_and_context(tools, project):
    write_files(project, {"a": "1\r\n-Word\r\n3\r\n4\r\n", "b c:d": b"le caf\xe9 de Jos\xe9 -word"})
    write_files(project, {"u": "-word\n".encode("utf-16")})
    text = tools.text("grep", pattern="-word$", case_insensitive=True, context=1)
    *lines, note = text.split("\n")
    assert note.startswith("[Searched in a guessed encoding: b c:d (")
    assert lines == [
        *("a-1- 1", "a:2: -Word", "a-3- 3", "b c:d:1: le café de José -word", "u:1: -word")
    ]


def test_grep_skips_secrets_binaries_and_links_out(tools, project, home):
    write_files(home, {"private": "word"})
    (project / "link").symlink_to(home)
    late_binary = b"word\n" + b"x\n" * 100_000 + b"\0word"
    write_files(project, dict.fromkeys([".env", "d/id_rsa", ".env.example", "z"], "word"))
    write_files(project, {"binary": b"\0word", **{f"late{n}": late_binary for n in range(3)}})
    assert [name for name in grepped(tools) if "late" not in name] == [".env.example", "z"]
    assert grepped(tools, path=".env") == [".env"]
    assert "binary" in tools.text("grep", pattern="word", path="binary").lower()


def test_odd_file_names_are_found(tools, project):
    write_files(project, dict.fromkeys(["-f", "new\nline", os.fsdecode(b"caf\xe9")], "word"))
    assert tools.run("glob", pattern="*").summary == "3 files"
    assert tools.run("grep", pattern="word").summary == "3 matches"


def test_results_are_bounded_and_say_so(tools, project):
    write_files(project, {f"{number:03}": "word\n" * 2 for number in range(400)})
    assert "The first 300 of 400" in tools.text("glob", pattern="**/*")
    assert tools.text("grep", pattern="word", limit=3).split("\n")[2:] == [
        "001:1: word",
        "[3 of 800 matches in 400 files. Narrow the search, or raise limit.]",
    ]


@pytest.mark.parametrize("pattern", ["f(", "(?<=a)b", r"a\nb", "a\0"])
def test_a_bad_pattern_is_an_error_and_not_an_empty_result(tools, project, pattern):
    (project / "f").write_text("x")
    with pytest.raises(ToolError, match="Invalid pattern"):
        tools.run("grep", pattern=pattern)


def test_searching_never_runs_a_program_from_the_repository(tools, project):
    write_files(project, {"a": "word"})
    commit_all(project)
    git(project, "config", "core.fsmonitor", "touch marker;:")
    assert grepped(tools) == globbed(tools) == ["a"]
    assert not (project / "marker").exists()


@pytest.mark.parametrize(
    "rules",
    [
        b"*.{js,map}",
        b"*.js\n!*.{js,map}",
        b"{a",
        b"?.txt",
        b"??.txt",
        b"[[:digit:]].txt",
        b"[![:alpha:]].txt\n[[:unknown:]].js",
        b"[\\]1].txt",
        b"a.js\t",
        b"a.js\xc2\xa0",
        b"a.js  \ntrailing\\ ",
        b"caf\xe9\n*.js",
        b"***/a.js",
        b"[a",
        b"d[!x]a.js",
    ],
)
@pytest.mark.parametrize(
    "ignore_file", [".gitignore", "sub/.gitignore", ".git/info/exclude", "../global-ignore"]
)
def test_ignore_syntax_is_read_as_git_reads_it(tools, project, rules, ignore_file):
    names = ["a.js", "b.{js,map}", "{a", "[a", "é.txt", "1.txt", "trailing ", "d/a.js"]
    names += [os.fsdecode(b"caf\xe9"), "a.js\t"]
    write_files(project, {f"sub/{name}": "word\n" for name in names})
    git(project, "init", "-q")
    git(project, "config", "core.excludesfile", str(project.parent / "global-ignore"))
    write_files(project, {ignore_file: rules + b"\n#word\n"})
    command = ["git", "ls-files", "-zo", "--exclude-standard"]
    output = subprocess.run(command, cwd=project, capture_output=True, check=True).stdout
    expected = sorted(os.fsdecode(output).split("\0")[:-1])
    assert globbed(tools) == grepped(tools) == sorted(listed(tools)) == expected


def test_a_gitignore_that_is_a_symlink_has_no_effect(tools, project):
    write_files(project, {"rules": "a\n", "a": "word"})
    (project / ".gitignore").symlink_to("rules")
    git(project, "init", "-q")
    assert grepped(tools) == ["a"]


def test_a_linked_worktree_searches_its_own_tracked_files(tools, project, tmp_path):
    write_files(source := tmp_path / "source", {"build/tracked": "word"})
    commit_all(source)
    git(source, "worktree", "add", "-q", str(project / "tree"))
    write_files(project / "tree", {".gitignore": "build/", "build/untracked": "word"})
    assert grepped(tools) == ["tree/build/tracked"]


def test_files_that_share_an_extension_with_build_outputs_are_searched(tools, project, monkeypatch):
    monkeypatch.setattr(exclusions, "_MIN_FILES_PER_EXTENSION", 2)
    expected = ["directory.o/a", "src/[tracked].o"]
    write_files(project, dict.fromkeys(expected, "word"))
    commit_all(project)
    write_files(project, {f"src/{index}.o": "word" for index in range(5)} | {".gitignore": "*.o"})
    assert grepped(tools) == expected


def test_a_cached_listing_follows_every_change(tools, project, monkeypatch):
    monkeypatch.setattr(stamps, "CLOCK_STEP_SECONDS", 0)
    tools.index = SearchIndex(project, tools.data / "search")
    write_files(project, {"a/.gitignore": "x", "a/b/x": "word", "a/b/y": "word"})
    commit_all(project)
    assert grepped(tools) == ["a/b/y"]
    write_files(project, {"a/.gitignore": "y"})
    assert grepped(tools) == ["a/b/x", "a/b/y"]
    git(project, "rm", "-q", "--cached", "a/b/y")
    assert grepped(tools) == ["a/b/x"]
    write_files(project, {".git/info/exclude": "x", "a/b/z": "word"})
    assert grepped(tools) == ["a/b/z"]


@pytest.mark.parametrize("include", ["src/**", "!logs/**", "z.*"])
def test_only_included_files_count_towards_the_output_limit(tools, project, monkeypatch, include):
    monkeypatch.setattr(ripgrep, "_OUTPUT_LIMIT", 10_000)
    write_files(project, {f"logs/{{{index}}} *": "word\n" * 50_000 for index in range(8)})
    write_files(project, {"src/z.py": "word"})
    assert tools.text("grep", pattern="word", include=include) == "src/z.py:1: word"
    assert "stopped early" in tools.text("grep", pattern="word")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1251"])
@pytest.mark.parametrize("path", [".", "long.js"])
@pytest.mark.parametrize("tail", ["", " конец" * 500])
def test_a_long_line_is_shown_around_its_match(tools, project, encoding, path, tail):
    text = f"before\n{'привет мир ' * 500}needle(){tail}\nafter\n"
    write_files(project, {"long.js": text.encode(encoding)})
    lines = tools.text("grep", pattern=r"needle\(", path=path, context=1).split("\n")
    assert (lines[0], lines[2]) == ("long.js-1- before", "long.js-3- after")
    assert re.match(r"long.js:2: \[\d+ bytes omitted\] [а-я ]+ мир needle\(\)", lines[1])  # noqa: RUF001
    assert len(lines[1].encode()) < 500


def test_searches_name_the_symlinks_that_they_skip(tools, project, home):
    write_files(home, {"outside/b.py": "word"})
    write_files(project, {"a.py": "word", ".gitignore": "ignored"})
    links = {"file.py": "a.py", "file.md": "a.py", "ignored": "a.py", "lib": home / "outside"}
    for name, target in links.items():
        (project / name).symlink_to(target)
    assert "were skipped: file.md, file.py, lib. " in tools.text("grep", pattern="word")
    assert "were skipped: file.py, lib. " in tools.text("grep", pattern="absent", include="*.py")
    assert grepped(tools) == ["a.py"]
    assert globbed(tools, "**/*.py") == ["a.py", "file.py"]
    assert "were not entered: lib. " in tools.text("glob", pattern="**/*.py")


RUSSIAN = "# Привет, это проверка кодировки файла\n"


def test_grep_finds_non_ascii_text_in_legacy_encodings(tools, project):
    write_files(
        project, {"a": RUSSIAN, "b": RUSSIAN.encode("cp1251"), ".env": RUSSIAN.encode("cp1251")}
    )
    write_files(project, {"c": RUSSIAN.encode() + b"it\x92s\n"})
    *lines, note = tools.text("grep", pattern="Привет").split("\n")
    assert lines == [f"{name}:1: {RUSSIAN.strip()}" for name in "abc"]
    assert "guessed encoding: b (cp1251), c (" in note


def test_grep_says_when_it_did_not_decode_legacy_files(tools, project, monkeypatch):
    monkeypatch.setattr(grep, "_MAX_FILES_TO_VALIDATE", 1)
    write_files(project, {"a": "Привет", "b": RUSSIAN.encode("cp1251")})
    assert "only ASCII text was searched" in tools.text("grep", pattern="Привет")
    assert "only ASCII text was searched" in tools.text("grep", pattern=r"\p{Han}")
    assert tools.text("grep", pattern="проверка", path="b").startswith("b:1: # Привет")


@pytest.mark.parametrize("encoding", ["utf-32", "utf-16-le"])
def test_a_file_given_as_path_is_searched_as_read_file_shows_it(tools, project, encoding):
    write_files(project, {"f": "the first line\nthe word\n".encode(encoding)})
    assert tools.text("grep", pattern="word", path="f").split("\n")[0] == "f:2: the word"


def test_cr_line_ends_give_the_line_numbers_of_read_file(tools, project):
    write_files(project, {"f": b"one\rword\rthree\rword\r"})
    assert tools.text("grep", pattern="^word$") == "f:2: word\nf:4: word"
