import base64
import io
import os
import random

import pypdf
import pytest
from PIL import Image

from handrail_tools.contract.output import RESULT_LIMIT
from handrail_tools.errors import ToolError
from tests.support.helpers import commit_all, write_files


def attached_image(result):
    (attachment,) = result.attachments
    assert len(attachment.base64) <= 5_000_000
    return Image.open(io.BytesIO(base64.b64decode(attachment.base64)))


def test_lines_are_numbered_and_tabs_stand_apart_from_the_prefix(tools, project):
    (project / "f").write_bytes(b"a\x0cb\r\n\tfoo()\r\n")
    assert tools.text("read_file", path="f") == "1│a\x0cb\n2│\tfoo()"


def test_following_the_notes_gives_all_of_a_long_file(tools, project):
    lines = [f"{number:080}" for number in range(3000)]
    (project / "f").write_text("\n".join(lines))
    read, offset = [], 1
    while offset:
        text = tools.text("read_file", path="f", offset=offset)
        assert len(text) <= RESULT_LIMIT
        read += [line.partition("│")[2] for line in text.split("\n") if "│" in line]
        offset = int(text.partition("use offset=")[2].rstrip(".]") or 0)
    assert read == lines


def test_a_long_line_is_cut_with_a_way_to_the_rest(tools, project):
    (project / "f").write_text("x" * 100_000)
    assert "it has 100,000 characters. For more, run" in tools.text("read_file", path="f")


def test_home_is_expanded(tools, home):
    (home / "note").write_text("hello")
    assert tools.text("read_file", path="~/note") == "1│hello"


def test_what_cannot_be_read_says_why(tools, project):
    write_files(project, {"Makefile": "a\n", "huge": ""})
    os.truncate(project / "huge", 1 << 30)
    os.mkfifo(project / "pipe")
    for arguments, said in [
        ({"path": "makefile"}, "File not found: makefile\nDid you mean Makefile"),
        ({"path": "huge"}, "1,024 MB, over the limit of 64 MB"),
        ({"path": "pipe"}, "not a regular file"),
        ({"path": "."}, "Use list_dir"),
        ({"path": "a\0b"}, "NUL"),
        ({"path": "Makefile", "offset": 5}, "the file has 1 line"),
    ]:
        with pytest.raises(ToolError, match=said):
            tools.run("read_file", **arguments)


def test_files_are_judged_by_content(tools, project):
    noise = random.Random(1).randbytes(500)
    write_files(
        project, {"a.png": "<html>", "b.png": b"\x89PNG\r\n\x1a\n" + noise, "a.txt": "a\0\0b"}
    )
    Image.new("RGB", (4, 3)).save(project / "picture.txt", "PNG")
    assert tools.text("read_file", path="a.png") == "1│<html>"
    for name in ("b.png", "a.txt"):
        result = tools.run("read_file", path=name)
        assert "is a binary file" in result.text
        assert not result.attachments
    assert attached_image(tools.run("read_file", path="picture.txt")).size == (4, 3)


def test_images_are_shrunk_to_the_limits(tools, project):
    Image.new("P", (2100, 100)).save(project / "wide.gif")
    noise = random.Random(1).randbytes(1500 * 1500 * 3)
    Image.frombytes("RGB", (1500, 1500), noise).save(project / "heavy.png")
    assert (project / "heavy.png").stat().st_size > 5_000_000
    assert attached_image(tools.run("read_file", path="wide.gif")).width == 2000
    assert attached_image(tools.run("read_file", path="heavy.png")).width < 1500


def test_a_pdf_comes_in_runs_of_pages(tools, project):
    writer = pypdf.PdfWriter()
    for _ in range(25):
        writer.add_blank_page(100, 100)
    writer.write(project / "a.pdf")
    assert "use offset=21" in tools.text("read_file", path="a.pdf")
    (rest,) = tools.run("read_file", path="a.pdf", offset=21).attachments
    assert len(pypdf.PdfReader(io.BytesIO(base64.b64decode(rest.base64))).pages) == 5
    (project / "b.pdf").write_bytes(b"%PDF-1.4 and then nothing")
    with pytest.raises(ToolError, match="damaged"):
        tools.run("read_file", path="b.pdf")


def test_list_dir_marks_ignored_folders_and_can_be_pointed_into_them(tools, project):
    write_files(project, {".gitignore": "lib/\n", "lib/x/y": "", "src/a": ""})
    (project / "loop").symlink_to("loop")
    commit_all(project)
    assert tools.text("list_dir", depth=3).split("\n") == [
        *(".git/ (ignored)", ".gitignore", "lib/ (ignored)", "loop -> loop", "src/", "src/a")
    ]
    assert tools.text("list_dir", path="lib", depth=2) == "x/\nx/y"


def test_list_dir_is_bounded(tools, project):
    write_files(project, {f"d/{number}": "" for number in range(600)} | {"z": ""})
    *rows, note = tools.text("list_dir", depth=2).split("\n")
    assert (len(rows), rows[-1]) == (500, "z")
    assert "Cut at 500" in note
