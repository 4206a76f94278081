import codecs
import os
import stat

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from handrail_tools.errors import ToolError

RUSSIAN = "# Привет, это проверка кодировки файла\nx = 1\n"
JAPANESE = "# これは文字コードのテストです。日本語のコメント\nx = 1\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nx\r\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "A\nb\nC\n", b"A\r\nb\nC\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "A\nB\nC\n", b"A\r\nB\nC\r\n"),
        (b"\xef\xbb\xbf\xc3\xa9\n", "é", "è", b"\xef\xbb\xbf\xc3\xa8\n"),
        (b"caf\xe9\nx=1\n", "1", "2", b"caf\xe9\nx=2\n"),
        (b"\x81\x8d\xff\nx=1\n", "1", "2", b"\x81\x8d\xff\nx=2\n"),
        (b"x=1\n", "1", "'é'", "x='é'\n".encode()),
        (b"\x1b[0m\x0c x=1\n", "1", "2", b"\x1b[0m\x0c x=2\n"),
        (b"a\n", "a", "b", b"b\n"),
        (b"a", "a", "b", b"b"),
        (b"", "", "a\n", b"a\n"),
        (b"a\n", "a", r"$' $& $$ \1 \g<0>", rb"$' $& $$ \1 \g<0>" + b"\n"),
        ("it\u2019s a\n".encode(), " a", " 'b'", "it\u2019s 'b'\n".encode()),
        ("it\u2019s\n".encode(), "\u2019", "'", b"it's\n"),
    ],
)
def test_an_edit_changes_only_its_own_bytes(tools, project, before, old, new, after):
    (project / "f").write_bytes(before)
    tools.edit("f", old, new)
    assert (project / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (JAPANESE, "cp932"),
        ("# 这是一个用来测试文件编码的中文注释\nx = 1\n", "gb18030"),
        ("\ufeff" + JAPANESE, "utf-16-le"),
        ("\ufeff" + JAPANESE, "utf-16-be"),
        ("\ufeff" + RUSSIAN, "utf-32-be"),
        ("# no byte order mark here\nx = 1\n", "utf-16-le"),
    ],
)
def test_other_encodings_are_read_and_kept(tools, project, text, encoding):
    (project / "f").write_bytes(text.encode(encoding))
    comment = text.removeprefix("\ufeff").split("\n")[0]
    assert tools.text("read_file", path="f").split("\n")[:2] == [f"1│{comment}", "2│x = 1"]
    tools.edit("f", "x = 1", f"x = 2 {comment}", encoding=encoding)
    assert (project / "f").read_bytes() == text.replace("1", f"2 {comment}").encode(encoding)


ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "cp1251", "cp932", "utf-16", "utf-16-be", "utf-32"]
lines = st.lists(
    st.tuples(
        st.text("ab \té€Яж日本😀\x0c\x85\u2028$\\", max_size=12), st.sampled_from(["\n", "\r\n"])
    ),
    max_size=6,
).map(lambda pairs: "".join(text + end for text, end in pairs))


@given(lines, lines, st.sampled_from(ENCODINGS), st.text("xyz $\\&", max_size=8), st.binary())
def test_edits_are_byte_exact(tools, project, head, tail, encoding, new, junk):
    """Whatever the encoding is guessed to be, and even with bytes that are not valid in it."""
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    wide = encoding.startswith(("utf-16", "utf-32"))
    junk = b"" if wide else bytes(byte | 0x80 for byte in junk)

    def file_with(middle):
        return f"{mark}# start\n{head}({middle})\n{tail}".encode(encoding, "ignore") + junk

    (project / "f").write_bytes(file_with("TARGET"))
    tools.seen.clear()
    try:
        tools.edit("f", "TARGET", new)
    except ToolError as error:
        # A short file may be guessed as EBCDIC, in which nothing matches.
        assert "encoding is a guess" in str(error)
        tools.edit("f", "TARGET", new, encoding=encoding)
    assert (project / "f").read_bytes() == file_with(new)


@given(lines, st.data(), st.text("ab\né", max_size=10))
def test_any_span_can_be_replaced_in_mixed_line_ends(tools, project, text, data, new):
    view = text.replace("\r\n", "\n")
    assume(view)
    start = data.draw(st.integers(0, len(view) - 1))
    old = view[start : data.draw(st.integers(start + 1, len(view)))]
    assume(old != new)
    (project / "f").write_bytes(text.encode())
    tools.seen.clear()
    tools.edit("f", old, new, replace_all=True)
    after = (project / "f").read_bytes().decode()
    assert after.replace("\r\n", "\n") == view.replace(old, new)
    untouched = view[: view.index(old)].count("\n")
    assert after.split("\n")[:untouched] == text.split("\n")[:untouched]


def test_text_that_the_encoding_cannot_hold_is_refused(tools, project):
    (project / "f").write_bytes(b"caf\xe9\nx=1\n")
    with pytest.raises(ToolError, match=r"cannot hold '😀' \(U\+1F600\)"):
        tools.edit("f", "1", "😀", encoding="cp1252")


def test_overwriting_keeps_one_bom_and_the_line_ends(tools, project):
    (project / "f").write_bytes(codecs.BOM_UTF8 + "é\r\n".encode())
    assert tools.text("read_file", path="f") == "1│é"
    for content in ("è\nx\n", "\ufeffè\nx\n"):
        tools.run("write_file", path="f", content=content)
        assert (project / "f").read_bytes() == codecs.BOM_UTF8 + "è\r\nx\r\n".encode()


def test_a_new_file_holds_exactly_its_text_and_the_diff_shows_no_newline(tools, project):
    result = tools.run("write_file", path="a/b/f", content="x")
    assert (project / "a/b/f").read_bytes() == b"x"
    (diff,) = tools.diffs(result.changes)
    assert [(line.mark, line.text) for line in diff.lines] == [
        ("+", "x"),
        ("note", "No newline at end of file"),
    ]


@pytest.mark.parametrize(
    ("content", "old", "said"),
    [
        (
            "\tfoo()\n",
            "    foo()",
            "Only whitespace differs.*has a tab where old_content has a space",
        ),
        ("x\nsay('it\u2019s ok')\n", "say('it's ok')", r"line 2.*U\+2019.*U\+0027"),
        (
            "a = 1 \nb = 2\n",
            "a = 1\nb = 2",
            "has a space where old_content has the end of the line",
        ),
        ("z = first(alpha, beta)\n", "first(alpha, beda)", "has 't'.* has 'd'"),
        ("def parse(text):\n    pass\n", "1│def parse(text):", "line numbers"),
        ("alpha\n", "something else entirely", "Nothing in the file is close"),
    ],
)
def test_a_miss_says_what_is_nearest_and_how_it_differs(tools, project, content, old, said):
    (project / "f").write_bytes(content.encode())
    with pytest.raises(ToolError, match=f"(?s)^Match not found.*{said}"):
        tools.edit("f", old, "x")


def test_an_ambiguous_match_lists_its_lines(tools, project):
    (project / "f").write_text("x\ny\nx\naaa\n")
    with pytest.raises(ToolError, match="2 places in f, at lines 1, 3"):
        tools.edit("f", "x", "z")
    with pytest.raises(ToolError, match="2 places"):
        tools.edit("f", "aa", "z")
    assert "2 replacements" in tools.edit("f", "x", "z", replace_all=True).text


@pytest.mark.parametrize("mode", [0o755, 0o600])
def test_mode_group_and_attributes_are_kept(tools, project, mode):
    path = project / "f"
    path.write_text("a")
    path.chmod(mode)
    group = 4321 if os.geteuid() == 0 else os.getgroups()[-1] if os.getgroups() else os.getegid()
    os.chown(path, -1, group)
    os.setxattr(path, "user.colour", b"red")
    os.utime(path, (1, 1))
    inode = path.stat().st_ino
    tools.edit("f", "a", "b")
    status = path.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (mode, group)
    assert os.getxattr(path, "user.colour") == b"red"
    assert status.st_mtime > 1, "build tools must see that it changed"
    assert status.st_ino != inode, "it was replaced in one step"
    assert os.listdir(project) == ["f"]


def test_links_are_kept(tools, project):
    (project / "real").write_text("a")
    (project / "link").symlink_to("real")
    (project / "hard").hardlink_to(project / "real")
    tools.run("write_file", path="link", content="b")
    assert (project / "link").is_symlink()
    assert (project / "real").read_text() == (project / "hard").read_text() == "b"


@pytest.mark.parametrize("name", ["edit_file", "write_file"])
def test_a_file_that_changed_since_it_was_read_is_not_overwritten(tools, project, name):
    arguments = (
        {"content": "c"} if name == "write_file" else {"old_content": "a", "new_content": "c"}
    )
    (project / "f").write_text("a")
    tools.run("read_file", path="f")
    (project / "f").write_text("ab")
    with pytest.raises(ToolError, match="changed since you last read it"):
        tools.run(name, path="f", **arguments)
    tools.run("read_file", path="f")
    assert tools.run(name, path="f", **arguments).changes


def test_reading_part_of_a_changed_file_allows_edits_but_no_rewrite(tools, project):
    tools.run("write_file", path="f", content="a\n")
    (project / "f").write_text("a\nmine\n")
    tools.run("read_file", path="f", limit=1)
    tools.edit("f", "a", "b")
    with pytest.raises(ToolError, match="only part of it"):
        tools.run("write_file", path="f", content="c\n")


def test_a_change_is_noticed_under_another_letter_case(tools, project):
    tools.run("write_file", path="f", content="a")
    (project / "F").hardlink_to(project / "f")
    (project / "f").write_text("ab")
    with pytest.raises(ToolError, match="changed since"):
        tools.run("write_file", path="F", content="c")


def test_the_diff_shows_the_edit_and_nothing_else(tools, project):
    (project / "f").write_bytes(b"caf\xe9\nx=1\n")
    (diff,) = tools.diffs(tools.edit("f", "x=1", "the menu of the day").changes)
    assert (diff.added, diff.removed) == (1, 1)
    with pytest.raises(ToolError, match="NUL"):
        tools.edit("f", "menu", "hidden\0")


def test_what_cannot_be_edited_says_why(tools, project):
    (project / "locked").write_text("a")
    (project / "locked").chmod(0o444)
    (project / "binary").write_bytes(b"a\0\1\2\xff")
    (project / ".env").write_text("TOKEN=hunter2")
    for path, said in {
        "locked": "Permission denied",
        "binary": "binary",
        "missing": "File not found: missing",
        ".": "is a folder",
        ".env": "^Read .env with read_file before",
    }.items():
        with pytest.raises(ToolError, match=said):
            tools.edit(path, "a", "b")
    with pytest.raises(ToolError, match="binary is a file"):
        tools.run("write_file", path="binary/f", content="")
