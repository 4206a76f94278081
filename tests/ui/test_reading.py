import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from handrail.ui.blocks import highlight
from handrail.ui.blocks.links import links_in
from handrail.ui.blocks.specs import POINTED_AT, Header, Panel
from handrail.ui.blocks.tints import output_lines
from tests.support.fake_api import call, thinking
from tests.support.helpers import write_files
from tests.support.window import (
    choose,
    click,
    click_in,
    press,
    text_on_screen,
    titles,
    until,
    write,
)
from tests.ui.test_chat import add_messages


def links(view):
    return {
        link: (view.origin(top) + view.layout_of(block).box_of(*span).center()).toPoint()
        for _, block, top in view.shown
        for link, *span in links_in(view.layout_of(block))
    }


def click_link(view, link):
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=links(view)[link])


def header(verb):
    return lambda block: isinstance(block, Header) and block.verb.startswith(verb)


async def test_a_run_of_reads_is_one_line_that_unfolds(desktop, api, project):
    write_files(project, {"a": "Alpha", "b": "Beta"})
    api.reply(call("read_file", path="a"), call("read_file", path="b"))
    api.reply(call("grep", pattern="eta"), call("read_file", path="nope")).reply("Done")
    await desktop.launch(project)
    await desktop.turn("Go")
    assert desktop.screen() == "Go\nRead 3 files, searched for “eta”  (1 failed)\nDone"
    click_in(desktop.view, header("Read 3"), "toggle")
    click_in(desktop.view, lambda block: getattr(block, "subject", "") == "b", "toggle")
    assert ("Beta" in desktop.screen(), "Alpha" in desktop.screen()) == (True, False)


async def test_live_output_has_its_colours(desktop, api, project):
    api.reply(call("bash", command=r"printf 'ok \033[1;31mbad\033[0m\n'; sleep 99"))
    await desktop.launch(project, "Go")
    await until(lambda: "\nok bad" in desktop.screen())
    line = desktop.view.shown[-1][1].lines[0]
    assert line.tints == ((3, "danger"),)


@pytest.mark.parametrize(
    ("output", "text", "tints"),
    [
        ("\x1b[38;5;2ma\x1b[48;2;31;31;31mb\x1b[mc", "abc", ((0, "success"), (2, "text"))),
        ("10%\r\x1b[K\x1b[94m100%\n\x1b[0m", "100%", ((0, "name"),)),
        ("\x1b[8mshown\x1b]0;title\x07", "shown␛]0;title␇", ()),
    ],
)
def test_only_colours_are_taken_from_a_programs_codes(output, text, tints):
    assert [(line.text, line.tints) for line in output_lines(output)] == [(text, tints)]


async def test_a_place_opens_the_file_at_its_line(desktop, api, project, home, monkeypatch):
    write_files(project, {"src/long.py": "".join(f"line_{n} = 1\n" for n in range(1, 900))})
    write_files(home, {"mine.py": ""})
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(url.toString()))
    text = f"🙂 `long.py:700`, [this](src/long.py#L2), {home}/mine.py:1, example.com:80 or http://localhost/x."
    api.reply(text)
    await desktop.launch(project)
    await desktop.turn("Go")
    outside = f"place:{home}/mine.py:1"
    assert {*links(desktop.view)} == {
        "place:long.py:700",
        "place:src/long.py:2",
        outside,
        "http://localhost/x",
    }
    click_link(desktop.view, "http://localhost/x")
    click_link(desktop.view, outside)
    await until(lambda: "not a file of this project" in desktop.chat.problem.text())
    click_link(desktop.view, "place:long.py:700")
    preview = await until(lambda: desktop.page.files.preview)
    await until(lambda: f"{POINTED_AT}line_700 = 1" in text_on_screen(preview.view))
    assert opened == ["http://localhost/x"]


async def test_find_steps_through_matches_and_unfolds_them(desktop, api, project):
    write_files(project, {"f": "a Needle in a file"})
    api.reply(thinking("A needle, I think"), call("read_file", path="f")).reply("No needle")
    await desktop.launch(project)
    await desktop.turn("Go")
    add_messages(desktop, 200)
    await desktop.focus()
    press("Ctrl+F")
    write("needle")
    count = desktop.chat.find_bar.count
    for number, around in ((3, "No needle"), (2, "a Needle in"), (1, "A needle, I"), (3, "No nee")):
        await until(lambda number=number: count.text() == f"{number} of 3")
        assert around in desktop.screen()
        assert desktop.view.selected_text().lower() == "needle"
        press("Return")
    write("s")
    await until(lambda: count.text() == "No matches")
    press("Esc")
    assert desktop.editor.hasFocus()
    click(desktop.chat.latest_button)
    assert ("Reply 199" in desktop.screen(), desktop.chat.latest_button.isVisible()) == (
        True,
        False,
    )


async def open_menu_of(desktop, text):
    click_in(desktop.view, lambda b: isinstance(b, Panel) and b.lines[0].text == text, "more")


async def test_a_message_is_retried_edited_and_forked(desktop, api, project):
    await desktop.launch(project)
    for text in ("One", "Two"):
        api.reply(f"{text}!")
        await desktop.turn(text)
    api.reply("Better")
    await open_menu_of(desktop, "Two")
    await choose("Retry from here")
    await until(lambda: desktop.screen().endswith("Two\nBetter"))
    await desktop.idle()
    assert "Two!" not in str(api.requests[-1])

    original = desktop.chat.session
    await open_menu_of(desktop, "Two")
    await choose("Fork from here")
    await until(lambda: desktop.chat.session is not original and desktop.editor.text() == "Two")
    api.reply("Forked")
    await desktop.turn(" again")
    assert ["One!" in str(api.requests[-1]), "Better" in str(api.requests[-1])] == [True, False]
    assert original.transcript.messages == 3

    await open_menu_of(desktop, "One")
    await choose("Edit and resend")
    await until(lambda: desktop.editor.text() == "One")


async def test_a_change_is_reviewed_in_part_and_undone_by_keyboard(desktop, api, project):
    api.reply(*(call("write_file", path=name, content="x") for name in "ab")).reply("Done")
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    for key in ("Down", "Down", "Space"):
        press(key)
    assert dialog.title.text().endswith("(1 left out)")
    press("Ctrl+Shift+A")
    await desktop.idle()
    assert [path.name for path in project.iterdir()] == ["b"]
    await desktop.focus()
    press("F6")
    await until(lambda: desktop.view.ring.name == "Undo" or press("Up"))
    press("Return")
    said = [each.text() for each in (await desktop.question()).findChildren(QLabel)]
    assert {"Undo will delete b", "Undo: Ctrl+Shift+A"} < {*said}
    press("Ctrl+Shift+A")
    await until(lambda: not any(project.iterdir()))


async def test_an_arrow_among_typing_alters_no_approval(desktop, api, project):
    api.reply(*(call("write_file", path=name, content="x") for name in "ab"))
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    for key in ("Down", "Down", "A", "Down", "Down", "Space", "B"):
        press(key)
    assert (desktop.editor.text(), dialog.approve_button.text()) == ("a b", "Approve")


async def test_a_fork_keeps_its_provider_and_an_unsent_one_is_listed(desktop, api, local, project):
    local.reply("Hi")
    await desktop.launch(project)
    desktop.chat.composer.model_chosen.emit("llamacpp:m", None)
    await desktop.turn("Private")
    original = desktop.chat.session
    await open_menu_of(desktop, "Private")
    await choose("Fork from here")
    await until(lambda: desktop.editor.text() == "Private")
    fork = desktop.chat.session
    await desktop.page.go_to(project, original.id)
    await until(lambda: titles(desktop.sidebar.conversations)[:2] == ["Drafts", "Private"])
    await desktop.page.go_to(project, fork.id)
    local.reply("Again")
    await desktop.turn("")
    assert (desktop.screen(), api.requests) == ("Private\nAgain", [])


def test_files_share_a_lexer_by_their_ending_unless_the_name_counts():
    def colours(name):
        return {colour for _, colour in highlight.whole_file("set(A 1) # x", name)}

    assert (colours("notes.txt"), "comment" in colours("CMakeLists.txt")) == ({"text"}, True)
    ready = highlight.Highlighter(None).spans("set(A 1) # x", "/other.txt")
    assert {colour for _, colour in ready} == {"text"}
