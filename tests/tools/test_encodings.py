import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail_tools.changes.review import Review
from handrail_tools.changes.revision import Revision
from handrail_tools.errors import ToolError
from handrail_tools.workspace.text import TextFile

BIG5 = "這個程式會讀取設定檔，並且顯示結果。\n".encode("big5") * 10  # noqa: RUF001
DAMAGED_UTF8 = "Schöne Grüße aus Köln.\n".encode() * 50 + b"\x92\n"
ENGLISH = "This is the first line of the file.\n"
GUESSED_FILES = [(BIG5, "big5", "中文"), (DAMAGED_UTF8, "utf-8", "ü")]


@pytest.mark.parametrize(("data", "encoding", "text"), GUESSED_FILES, ids=["big5", "utf-8"])
def test_non_ascii_text_needs_an_encoding_where_it_is_a_guess(tools, project, data, encoding, text):
    (file := project / "f").write_bytes(data + b"x = 1\n")
    guess = TextFile(file.read_bytes()).encoding
    assert f"The encoding is a guess: {guess}." in tools.text("read_file", path="f")
    with pytest.raises(ToolError, match=rf"encoding is a guess \({guess}\)"):
        tools.edit("f", "x = 1", f"x = {text}")
    with pytest.raises(ToolError, match=rf"encoding is a guess \({guess}\)"):
        tools.run("write_file", path="f", content=text)
    tools.edit("f", "x = 1", "x = 2")
    assert "guess" not in tools.text("read_file", path="f", encoding=encoding)
    tools.edit("f", "x = 2", f"x = {text}", encoding=encoding)
    assert file.read_bytes() == data + f"x = {text}\n".encode(encoding)
    tools.run("write_file", path="f", content=text, encoding=encoding)
    assert file.read_bytes() == text.encode(encoding)


@pytest.mark.parametrize(
    "data",
    [
        "# coding: latin-1\né\n".encode(),
        "\x1b[0m\x01\x02é\n".encode(),
        "é\n".encode("utf-8-sig") + b"\xff",
        "é\n".encode("utf-16"),
        "é\n".encode("utf-32"),
    ],
)
def test_valid_utf8_and_a_bom_are_not_guesses(tools, project, data):
    (project / "f").write_bytes(data)
    assert "guess" not in tools.text("read_file", path="f")
    tools.edit("f", "é", "ü")
    assert "ü" in tools.text("read_file", path="f")


@pytest.mark.parametrize("encoding", ["cp500", "utf-16-le", "utf-32-be"])
def test_ascii_text_needs_an_encoding_where_its_bytes_depend_on_the_guess(tools, project, encoding):
    (project / "f").write_bytes(ENGLISH.encode(encoding))
    with pytest.raises(ToolError, match="encoding is a guess"):
        tools.edit("f", "first", "last")
    with pytest.raises(ToolError, match="encoding is a guess"):
        tools.run("write_file", path="f", content="text\n")
    tools.edit("f", "first", "last", encoding=encoding)
    assert (project / "f").read_bytes() == ENGLISH.replace("first", "last").encode(encoding)


@pytest.mark.parametrize(
    ("encoding", "head"),
    [
        ("iso2022_jp", b"\x1b$BF|\x1b(B\x1b(B\x1b$BK\\\x1b(B\n"),
        ("euc_jp", b"\x8f\xa2\xb7\n"),
        ("cp932", b"\x87\x90\xfa\x54\n"),
        ("utf-7", b"+AGEAYg-\n"),
    ],
)
def test_bytes_that_do_not_round_trip_are_preserved(tools, project, encoding, head):
    assert head.decode(encoding).encode(encoding) != head
    (project / "f").write_bytes(head + b"x\n" + head)
    tools.edit("f", "x\n", "語\n", encoding=encoding)
    assert (project / "f").read_bytes() == head + "語\n".encode(encoding) + head


def test_an_edit_that_would_change_the_shift_state_is_refused(tools, project):
    (project / "f").write_bytes("日本語\n".encode("iso2022_jp"))
    with pytest.raises(ToolError, match="Replace whole lines"):
        tools.edit("f", "本", "x", encoding="iso2022_jp")
    tools.edit("f", "日本語\n", "日x語\n", encoding="iso2022_jp")
    assert (project / "f").read_bytes() == "日x語\n".encode("iso2022_jp")


non_ascii_bytes = st.binary().map(lambda data: bytes(byte | 0x80 for byte in data))


@given(non_ascii_bytes, non_ascii_bytes, st.sampled_from(["utf-8", "cp1252", "big5", "gb18030"]))
def test_invalid_bytes_around_an_edit_are_preserved(head, tail, encoding):
    file = TextFile(head + b"(old)" + tail + b"\n", encoding)
    start = file.view.index("(old)")
    assert file.replace([(start, start + 5)], "(new)") == head + b"(new)" + tail + b"\n"
    assert b"".join(file.pieces()) == file.data


@pytest.mark.parametrize(
    "encoding",
    [
        "unknown",
        "base64",
        "rot13",
        "zlib",
        "idna",
        "punycode",
        "unicode_escape",
        "undefined",
        "a\0",
    ],
)
def test_a_name_that_is_not_a_text_encoding_is_refused(tools, project, encoding):
    (project / "f").write_text("a")
    for name, arguments in [
        ("read_file", {"path": "f"}),
        ("edit_file", {"path": "f", "old_content": "a", "new_content": "b"}),
        ("write_file", {"path": "f", "content": "b"}),
        ("write_file", {"path": "new", "content": "b"}),
    ]:
        with pytest.raises(ToolError, match="is not a known text encoding"):
            tools.run(name, encoding=encoding, **arguments)


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        ("é a".encode(), "cp1252", "is valid UTF-8"),
        ("é a".encode("utf-8-sig"), "cp1252", "BOM declares utf-8"),
        ("é a".encode("utf-16-le"), "utf-16", "must be utf-16-le or utf-16-be"),
        (b"a b", "utf-32-le", "is not text in encoding='utf-32-le'"),
    ],
)
def test_an_encoding_that_contradicts_the_file_is_refused(tools, project, data, encoding, message):
    (project / "f").write_bytes(data)
    with pytest.raises(ToolError, match=message):
        tools.edit("f", "a", "ü", encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_new_file_is_written_in_the_given_encoding(tools, project, encoding):
    tools.run("write_file", path="f", content="é = 1\n", encoding=encoding)
    tools.edit("f", "1", "ü", encoding=encoding)
    assert (project / "f").read_bytes() == "é = ü\n".encode(encoding)


@pytest.mark.parametrize(("data", "encoding", "text"), GUESSED_FILES, ids=["big5", "utf-8"])
def test_the_users_rewrite_is_not_written_in_a_guess(tools, project, data, encoding, text):
    (project / "f").write_bytes(data + b"x = 1\n")
    proposal = tools.propose("edit_file", path="f", old_content="x = 1", new_content="x = 2")
    review = Review(proposal.changes, tools.blobs)
    revision = Revision(review)
    (item,) = review.items
    assert "guessed encoding" in item.diff.note
    with pytest.raises(ToolError, match=r"encoding is a guess.*your own editor"):
        revision.rewrite(item, revision.text(item).replace("x = 2", f"x = {text}"))
    revision.rewrite(item, revision.text(item).replace("x = 2", "x = 3"))
    tools.land(revision.result())
    assert (project / "f").read_bytes() == data + b"x = 3\n"


def test_removing_the_one_invalid_byte_shows_as_one_changed_line(tools, project):
    (project / "f").write_bytes(DAMAGED_UTF8)
    result = tools.run("write_file", path="f", content=DAMAGED_UTF8[:-2].decode(), encoding="utf-8")
    (diff,) = tools.diffs(result.changes)
    assert (diff.added, diff.removed) == (0, 1)
