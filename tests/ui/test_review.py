from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from handrail.ui.blocks.specs import Header, Panel
from tests.support.fake_api import call
from tests.support.helpers import write_files
from tests.support.window import click, click_in, text_on_screen, until


def header(subject):
    return lambda block: isinstance(block, Header) and subject in (block.subject, block.verb)


def button(name):
    return lambda block: isinstance(block, Header) and name in block.buttons


def is_diff(block):
    return isinstance(block, Panel) and bool(block.lines[0].mark)


def edit(path, old, new):
    return call("edit_file", path=path, old_content=old, new_content=new, replace_all=True)


async def test_files_and_hunks_are_ticked_off_in_either_layout(desktop, api, project):
    write_files(project, {"a": "let x = 1\nmid\nlet x = 2\n", "b": "x\n"})
    api.reply(edit("a", "x", "y"), edit("b", "x", "y")).reply("Done")
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    diff = next(block for _, block, _ in dialog.view.shown if is_diff(block))
    formats = dialog.view.layout_of(diff).document.firstBlock().textFormats()
    assert [(f.start, f.length) for f in formats if f.format.background().style().value] == [(4, 1)]
    click(dialog.split_button)
    assert "-let x = 1\n+let y = 1\n mid\n mid\n" in text_on_screen(dialog.view)
    click_in(dialog.view, is_diff, "hunk 1")
    click_in(dialog.view, header("b"), "tick")
    assert not dialog.always_button.isEnabled()
    click(dialog.approve_button)
    await desktop.idle()
    assert [(project / n).read_text() for n in "ab"] == ["let y = 1\nmid\nlet x = 2\n", "x\n"]


async def test_the_proposed_text_can_be_edited(desktop, api, project):
    write_files(project, {"a": b"keep\r\nx\r\n"})
    api.reply(edit("a", "x", "y")).reply("Done")
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    for leave in (
        lambda: QTest.keyClick(dialog.editor, Qt.Key.Key_Escape),
        dialog.keep_button.click,
    ):
        click_in(dialog.view, header("a"), "Edit")
        await until(dialog.editor.isVisible)
        QTest.keyClicks(dialog.editor, "m")
        leave()
        await until(dialog.view.isVisible)
    assert "-x\n+my" in text_on_screen(dialog.view)
    click(dialog.approve_button)
    await desktop.idle()
    assert (project / "a").read_bytes() == b"keep\r\nmy\r\n"
    assert "+ my" in api.results()[0]["content"]


async def test_a_command_shows_its_output_and_files_and_lands_whole(desktop, api, project):
    write_files(project, {f"data/{number:02}": f"row {number}\n" for number in range(30)})
    api.reply(call("bash", command="rm -r data; echo gone"))
    await desktop.launch(project, "Go")
    await until(lambda: "Sandbox on" in desktop.page.status.sandbox.text())
    dialog = await desktop.question(armed=False)
    assert dialog.title.text() == "Delete 30 files in data/"
    assert "gone\nDelete data/00" in text_on_screen(dialog.view)
    assert {row.ticked for row in dialog.item_rows} == {None}
    dialog.view.scroll_to_end()
    click_in(dialog.view, header("data/25"), "toggle")
    await until(lambda: "-row 25" in text_on_screen(dialog.view))


async def test_undo_from_a_card_and_from_the_panel_after_a_restart(desktop, api, project):
    api.reply(call("bash", command="echo 1 | tee a b c")).reply("Done")
    await desktop.launch(project, "Go", mode="auto")
    await until(lambda: desktop.screen().endswith("Done") and not desktop.chat.session.running)
    click_in(desktop.view, button("Undo"), "Undo")
    click((await desktop.question()).confirm_button)
    await until(lambda: "Undone: deleted 3 files" in desktop.screen())
    assert list(project.iterdir()) == []
    click_in(desktop.view, button("Redo"), "Redo")
    click((await desktop.question()).confirm_button)
    await until(lambda: "Redone" in desktop.screen())

    await desktop.quit()
    (project / "a").write_text("mine")
    await desktop.launch(project)
    panel = desktop.page.activity
    if not panel.isVisible():
        click(desktop.page.status.panel_button)
    await until(lambda: "Create c" in text_on_screen(panel.changes))
    click_in(panel.changes, button("Undo"), "Undo")
    dialog = await desktop.question()
    assert (dialog.item_rows[0].label, dialog.item_rows[0].ticked) == ("edited since", False)
    click_in(dialog.view, header("b"), "tick")
    click(dialog.confirm_button)
    await until(lambda: "Undone: deleted c" in desktop.screen())
    assert sorted(path.name for path in project.iterdir()) == ["a", "b"]
    assert "(partly undone)" in desktop.screen()


async def test_going_back_to_a_message_returns_it_to_the_composer(desktop, api, project):
    await desktop.launch(project, mode="auto")
    for name in "ab":
        api.reply(call("write_file", path=name, content="")).reply(f"Made {name}")
        desktop.say(f"Make {name}")
        await desktop.idle()
    click_in(desktop.view, lambda b: isinstance(b, Panel) and b.lines[0].text == "Make b", "more")
    desktop.chat.rewind_menu.actions()[0].trigger()
    desktop.chat.rewind_menu.hide()
    click((await desktop.question()).confirm_button)
    await until(lambda: desktop.editor.text() == "Make b")
    assert desktop.screen().endswith("Made a\nWent back to here: deleted b  ()")
    assert [path.name for path in project.iterdir()] == ["a"]
    click_in(desktop.view, button("Redo"), "Redo")
    click((await desktop.question()).confirm_button)
    await until(lambda: "Made b\nRedone" in desktop.screen())


async def test_a_background_command_is_listed_with_its_output_and_can_be_stopped(
    desktop, api, project
):
    api.reply(call("bash", command="echo listening; sleep 999", background=True)).reply("Started")
    await desktop.launch(project, "Go", allow=["bash+background"])
    panel = desktop.page.activity
    await until(panel.isVisible)
    await until(lambda: "\nlistening\nNo Docker" in text_on_screen(panel.running))
    click_in(panel.running, button("Stop"), "Stop")
    await until(lambda: "(stopped)" in text_on_screen(panel.running))
