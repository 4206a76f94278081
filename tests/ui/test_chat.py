import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QInputMethodEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from handrail.agent import events
from handrail.models.messages import Reply
from handrail.ui.blocks.specs import Header, Panel, Prose
from handrail.ui.chat.markdown import GrowingMarkdown
from tests.support.fake_api import call
from tests.support.window import click, click_in, point_in, until

LEFT = Qt.MouseButton.LeftButton


def add_messages(desktop, count):
    for number in range(count):
        blocks = ({"type": "text", "text": f"Reply {number}\n\n| a |\n|---|\n| b |"},)
        desktop.chat.session.transcript.apply(events.UserMessage(f"Message {number}"))
        desktop.chat.session.transcript.apply(events.ReplyReceived(Reply(blocks, "end_turn")))
    desktop.chat.refresh()


async def test_only_what_is_visible_is_laid_out(desktop, project):
    await desktop.launch(project)
    add_messages(desktop, 5000)
    assert "Reply 4999" in desktop.screen()
    QTest.keyClick(desktop.view, Qt.Key.Key_Home)
    assert desktop.screen().startswith("Message 0\n")
    bar = desktop.view.verticalScrollBar()
    bar.setSliderPosition(bar.maximum() // 2)
    assert 4900 < desktop.view.shown[0][0].row < 5100
    assert sum(row._blocks is not None for row in desktop.view.position.rows) < 100


async def test_the_view_follows_only_from_the_bottom(desktop, project):
    await desktop.launch(project)
    add_messages(desktop, 50)
    desktop.view.scroll_by(-1000)
    reading = list(desktop.view.shown)
    add_messages(desktop, 3)
    assert desktop.view.shown == reading
    desktop.view.scroll_by(-7)
    assert set(reading[:-1]) <= {
        (place, block, top - 7) for place, block, top in desktop.view.shown
    }
    desktop.view.scroll_by(100_000)
    add_messages(desktop, 20)
    assert "Reply 19" in desktop.screen()


async def test_a_reply_streams_and_stop_keeps_it(desktop, api, project):
    api.reply("Half a *thought", fault="hang")
    await desktop.launch(project, "Go")
    await until(lambda: "Half a" in desktop.screen())
    assert not desktop.chat.composer.send_button.isVisible()
    click(desktop.chat.composer.stop_button)
    await desktop.idle()
    assert desktop.screen() == "Go\nHalf a *thought\nStopped."


async def test_a_retry_is_shown_and_voids_what_was_streamed(desktop, api, project):
    api.reply("Void", fault="drop").fail(
        429, "rate_limit_error", "Slow down", {"retry-after": "99"}
    )
    await desktop.launch(project, "Go")
    await until(lambda: "Slow down" in desktop.chat.activity.text())
    assert desktop.chat.activity.text().startswith("Trying again in")
    assert desktop.screen() == "Go"


async def test_text_is_selected_across_blocks_and_code_is_coloured(desktop, api, project):
    api.reply("First\n\n- item\n\n```python\nimport os\n```\n\nLast")
    await desktop.launch(project, "Go")
    await desktop.idle()
    view = desktop.view

    def is_code(block):
        return isinstance(block, Panel) and block.language == "python"

    QTest.mousePress(view.viewport(), LEFT, pos=point_in(view, lambda b: isinstance(b, Prose)))
    end = point_in(view, is_code) + QPoint(300, 0)
    QTest.mouseMove(view.viewport(), end)
    QTest.mouseRelease(view.viewport(), LEFT, pos=end)
    QTest.keyClick(view, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert QApplication.clipboard().text() == "First\n• item\nimport os"
    click_in(view, is_code, "copy")
    assert QApplication.clipboard().text() == "import os"
    code = next(block for _, block, _ in view.shown if is_code(block))
    await until(lambda: len(view.layout_of(code).document.firstBlock().textFormats()) > 1)


async def test_a_tool_card_expands(desktop, api, project):
    (project / "f").write_text("<b>content</b>")
    api.reply(call("read_file", path="f")).reply("Done")
    await desktop.launch(project, "Go")
    await desktop.idle()
    assert desktop.screen() == "Go\nRead f (1 line)\nDone"
    click_in(desktop.view, lambda block: isinstance(block, Header), "toggle")
    assert desktop.screen() == "Go\nRead f (1 line)\n1│<b>content</b>\nDone"


async def test_enter_first_confirms_a_composition_and_then_sends(desktop, api, project):
    api.reply("Hai")
    await desktop.launch(project)
    QTest.keyClicks(desktop.editor, "a")
    QTest.keyClick(desktop.editor, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    QApplication.sendEvent(desktop.editor, QInputMethodEvent("にほん", []))
    QTest.keyClick(desktop.editor, Qt.Key.Key_Return)
    assert not desktop.chat.session.running
    (commit := QInputMethodEvent()).setCommitString("日本")
    QApplication.sendEvent(desktop.editor, commit)
    QTest.keyClick(desktop.editor, Qt.Key.Key_Return)
    await desktop.idle()
    assert api.requests[0]["messages"][0]["content"][0]["text"] == "a\n日本"


async def test_the_mode_is_enforced_and_comes_back_after_a_restart(desktop, api, project):
    api.reply(call("write_file", path="f", content="x")).reply("A plan")
    await desktop.launch(project)
    desktop.chat.composer.mode_button.menu().actions()[2].trigger()
    desktop.say("Go")
    await desktop.idle()
    assert not (project / "f").exists()
    await desktop.quit()
    await desktop.launch(project)
    assert desktop.chat.composer.mode_button.text().strip() == "Plan"


@pytest.mark.parametrize(
    "text",
    ["<img src=/etc/passwd>", "![x](file:///etc/passwd)", "[x](file:///bin/sh)", "<a href=x>"],
)
def test_markdown_loads_nothing_and_links_only_to_the_web(text):
    (block,) = GrowingMarkdown().blocks(text)
    assert "<img" not in block.html
    assert "<a" not in block.html


PIECES = [
    "text",
    "\n",
    "\n\n",
    "- ",
    "1. ",
    "  ",
    "```",
    "# ",
    "> ",
    "|a|b|\n|-|-|\n",
    "===",
    "\r\n",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_markdown_looks_the_same_however_it_was_streamed(pieces):
    growing = GrowingMarkdown()
    for end in range(len(pieces)):
        growing.blocks("".join(pieces[:end]))
    assert growing.blocks("".join(pieces)) == GrowingMarkdown().blocks("".join(pieces))
