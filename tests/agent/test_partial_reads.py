import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.agent import loop
from handrail.agent.approval import Answer
from handrail_tools.changes.blobs import digest_of
from handrail_tools.changes.revision import Revision
from handrail_tools.errors import ToolError
from tests.support.fake_api import call

LINES = "".join(f"line {number}.\n" for number in range(1, 31))
WRITE = {"path": "f", "content": "new\n"}


@pytest.fixture
def file(project):
    (project / "f").write_text(LINES)
    return project / "f"


def test_reads_add_up_within_a_reply_and_across_a_restart(api, open_chat, file):
    api.reply(call("read_file", path="f", limit=10), call("read_file", path="f", offset=21))
    api.reply(call("write_file", **WRITE))
    api.reply("Done")
    (chat := open_chat(mode="auto")).send()
    assert "Unread or cut lines: 11 to 20." in chat.results()[-1].text
    assert file.read_text() == LINES
    chat.engine.close()
    api.reply(call("read_file", path="f", offset=11, limit=10))
    api.reply(call("write_file", **WRITE))
    api.reply("Done")
    open_chat(conversation_id=chat.id, mode="auto").send()
    assert file.read_text() == "new\n"


def test_an_edit_in_the_reply_of_a_partial_read_leaves_it_partial(api, open_chat, file):
    edit = call("edit_file", path="f", old_content="line 1.", new_content="first")
    api.reply(call("read_file", path="f", limit=10), edit)
    api.reply(call("write_file", **WRITE))
    api.reply("Done")
    (chat := open_chat(mode="auto")).send()
    assert "only part of it" in chat.results()[-1].text


def test_an_edit_that_the_user_rewrites_leaves_a_read_partial(api, open_chat, file):
    def rewrite_proposal():
        review = chat.questions[-1].review
        revision = Revision(review)
        revision.rewrite(review.items[0], LINES.replace("line 1.", "mine"))
        return Answer(True, changes=revision.result())

    api.reply(call("read_file", path="f", limit=10))
    api.reply(call("edit_file", path="f", old_content="line 1.", new_content="first"))
    api.reply(call("write_file", **WRITE))
    api.reply("Done")
    (chat := open_chat(rewrite_proposal)).send()
    assert "only part of it" in chat.results()[-1].text
    assert file.read_text() == LINES.replace("line 1.", "mine")


@pytest.mark.parametrize("max_chars", [20, 600])
def test_lines_beyond_the_context_budget_are_unread(api, open_chat, file, monkeypatch, max_chars):
    monkeypatch.setattr(loop, "characters_in", lambda share, window: max_chars)
    file.write_text(LINES * 3)
    api.reply(call("read_file", path="f"))
    api.reply(call("write_file", **WRITE))
    api.reply("Done")
    (chat := open_chat(mode="auto")).send()
    assert [result.is_error for result in chat.results()] == [False, True]
    assert file.read_text() == LINES * 3


def test_a_mention_counts_for_the_lines_that_it_shows(api, open_chat, file):
    file.write_text("x\n" * 2001)
    api.reply(call("write_file", **WRITE))
    api.reply(call("read_file", path="f", offset=2001))
    api.reply(call("write_file", **WRITE))
    api.reply("Done")
    (chat := open_chat(mode="auto")).send("Rewrite @f")
    assert "Unread or cut lines: 2001." in chat.results()[0].text
    assert file.read_text() == "new\n"


def test_a_cut_line_is_unread(tools, file):
    file.write_text(f"a\n{'x' * 2001}\nb\n")
    tools.run("read_file", path="f")
    with pytest.raises(ToolError, match=r"Unread or cut lines: 2\."):
        tools.run("write_file", **WRITE)


def test_unread_pages_of_a_pdf_count(tools, file):
    writer = pypdf.PdfWriter()
    for _ in range(2):
        writer.add_blank_page(100, 100)
    writer.write(file)
    tools.run("read_file", path="f", limit=1)
    with pytest.raises(ToolError, match="only part of it"):
        tools.run("write_file", **WRITE)


def test_reads_of_different_content_do_not_add_up(tools, file):
    tools.run("read_file", path="f", limit=15)
    file.write_text(LINES.upper())
    tools.run("read_file", path="f", offset=16)
    with pytest.raises(ToolError, match="1 to 15"):
        tools.run("write_file", **WRITE)


@given(st.integers(1, 30), st.integers(1, 29), st.integers(1, 30), st.integers(0, 3))
def test_unread_lines_move_with_an_edit(tools, file, offset, limit, edited_line, added_count):
    file.write_text(LINES)
    tools.seen.clear()
    tools.run("read_file", path="f", offset=offset, limit=limit)
    known = {f"line {number}." for number in range(offset, offset + limit)}
    if f"line {edited_line}." in known:
        known.add("added")
    tools.edit("f", f"line {edited_line}.\n", "added\n" * added_count)
    lines = file.read_text().splitlines()
    for number in (number for number, line in enumerate(lines, 1) if line not in known):
        with pytest.raises(ToolError, match="only part of it"):
            tools.propose("write_file", **WRITE)
        tools.run("read_file", path="f", offset=number, limit=1)
    assert tools.text("write_file", **WRITE) == "Wrote f."


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_file_that_was_never_read_is_replaced_with_a_warning(tools, file, is_edited):
    if is_edited:
        tools.edit("f", "line 1.", "first")
    assert "that you had not read" in tools.text("write_file", **WRITE)


def test_values_stored_by_the_released_version_keep_their_meaning(tools, file):
    digest = digest_of(file.read_bytes())
    tools.seen["f"] = digest
    tools.run("read_file", path="f", limit=1)
    assert tools.propose("write_file", **WRITE).text == "Wrote f."
    tools.seen["f"] = f"partly {digest}"
    tools.edit("f", "line 1.", "first")
    with pytest.raises(ToolError, match="only part of it"):
        tools.run("write_file", **WRITE)
    tools.run("read_file", path="f", limit=15)
    tools.run("read_file", path="f", offset=16)
    assert tools.text("write_file", **WRITE) == "Wrote f."
