import shutil

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog

from handrail.ui.blocks.specs import Banner
from tests.support.fake_api import KEY
from tests.support.helpers import commit_all, write_files
from tests.support.window import click, click_in, click_item, drop, until


def names(item):
    return [item.child(index).text(0) for index in range(item.childCount())]


async def enter_key(desktop):
    page = desktop.window.key_page
    await until(page.isVisible)
    warning = page.warning.text()
    QTest.keyClicks(page.field, KEY)
    click(page.save_button)
    await until(desktop.page.isVisible)
    return warning


async def test_a_folder_opens_by_dialog_drop_and_recent_list(desktop, project, home):
    await desktop.launch()
    click(desktop.window.welcome.open_button)
    dialog = await until(lambda: desktop.window.findChild(QFileDialog))
    dialog.setDirectory(str(project))
    dialog.accept()
    await desktop.opened(project)

    drop(desktop.window, home)
    await desktop.opened(home)

    await desktop.quit()
    await desktop.launch()
    recent = await until(lambda: desktop.window.welcome.recent_buttons)
    await until(recent[1].isVisible)
    click(recent[1])
    await desktop.opened(project)


async def test_a_missing_folder_is_explained_and_the_prompt_is_not_run_elsewhere(desktop, project):
    await desktop.launch(project / "nope", "Delete the tests")
    await until(desktop.window.welcome.problem.isVisible)
    assert "does not exist" in desktop.window.welcome.problem.text()
    desktop.window.welcome.folder_chosen.emit(project)
    await desktop.opened(project)
    await until(lambda: desktop.editor.text() == "Delete the tests")
    assert not desktop.chat.session.running


async def test_what_is_typed_while_a_project_opens_is_kept(desktop, project):
    await desktop.launch()
    desktop.window.welcome.folder_chosen.emit(project)
    QTest.keyClicks(desktop.editor, "early")
    await desktop.opened(project)
    assert desktop.editor.text() == "early"


async def test_a_draft_survives_quitting(desktop, project):
    await desktop.launch(project)
    QTest.keyClicks(desktop.editor, "unsent")
    await desktop.quit()
    await desktop.launch(project)
    await until(lambda: desktop.editor.text() == "unsent")


async def test_tab_reaches_the_sidebar(desktop, project):
    await desktop.launch(project)
    reached = set()
    for _ in range(20):
        QTest.keyClick(desktop.window.focusWidget(), Qt.Key.Key_Tab)
        reached.add(desktop.window.focusWidget())
    sidebar = desktop.sidebar
    assert {sidebar.project_button, sidebar.conversations, sidebar.files, desktop.editor} <= reached


async def test_a_turn_taken_elsewhere_appears_on_return(desktop, api, project, open_chat):
    api.reply("One").reply("Two")
    await desktop.launch(project, "First")
    await until(lambda: desktop.screen() == "First\nOne" and not desktop.chat.session.running)
    open_chat(conversation_id=desktop.chat.session.id).send("Second")
    await until(desktop.window.isActiveWindow)
    QApplication.sendEvent(desktop.window, QEvent(QEvent.Type.ActivationChange))
    await until(lambda: desktop.screen() == "First\nOne\nSecond\nTwo")


async def test_the_file_tree_follows_the_disk_and_git(desktop, project):
    write_files(project, {".gitignore": "lib/", "lib/x": "", "src/a.py": ""})
    commit_all(project)
    await desktop.launch(project)
    tree = desktop.sidebar.files
    await until(lambda: names(tree.invisibleRootItem()) == ["lib", "src", ".gitignore"])
    lib, src = tree.topLevelItem(0), tree.topLevelItem(1)
    assert lib.foreground(0) != src.foreground(0)
    click_item(tree, src)
    await until(lambda: names(src) == ["a.py"])
    (project / "src/a.py").rename(project / "src/b.py")
    await until(lambda: names(src) == ["b.py"])
    (project / ".gitignore").write_text("")
    await until(lambda: tree.topLevelItem(0).foreground(0) == src.foreground(0))
    tree.setCurrentItem(src.child(0))
    QTest.keyClick(tree, Qt.Key.Key_Return)
    await until(lambda: desktop.page.files.preview.title.text() == "src/b.py")


async def test_a_folder_that_vanishes_keeps_the_draft_and_can_come_back(desktop, api, project):
    await desktop.launch(project)
    top = desktop.sidebar.files.invisibleRootItem()
    await until(lambda: names(top) == ["Empty"])
    shutil.rmtree(project)
    await until(lambda: names(top) == ["This folder is missing"])
    desktop.say("Hello")
    await until(lambda: "is missing" in desktop.chat.problem.text())
    await desktop.idle()
    assert desktop.editor.text() == "Hello"
    write_files(project, {"f": ""})
    await until(lambda: names(top) == ["f"])


async def test_broken_settings_keep_the_draft_until_they_are_mended(
    desktop, api, project, settings_file
):
    settings_file.write_text("mode = ")
    await desktop.launch(project, "Hello")
    await until(lambda: "settings.toml has a mistake" in desktop.chat.problem.text())
    await desktop.idle()
    assert desktop.editor.text() == "Hello"
    settings_file.write_text("")
    api.reply("Hi")
    click(desktop.chat.composer.send_button)
    await desktop.idle()
    assert (desktop.screen(), desktop.chat.problem.isVisible()) == ("Hello\nHi", False)


async def test_the_first_run_puts_the_key_in_the_keyring(
    desktop, api, project, monkeypatch, memory_keyring
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    await desktop.launch(project)
    assert await enter_key(desktop) == ""
    assert list(memory_keyring.passwords.values()) == [KEY]
    await desktop.quit()
    api.reply("Hi")
    await desktop.launch(project, "Hello")
    await until(lambda: desktop.screen() == "Hello\nHi")


async def test_with_no_keyring_it_says_so_and_stores_nothing(
    desktop, api, project, home, monkeypatch
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    await desktop.launch(project, "Hello")
    assert "this run only" in await enter_key(desktop)
    api.reply("Hi")
    await desktop.idle()
    click(desktop.chat.composer.send_button)
    await until(lambda: desktop.screen() == "Hello\nHi")
    await desktop.quit()
    assert not [p for p in home.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()]


async def test_a_wrong_key_can_be_changed_and_the_turn_retried(desktop, api, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong")
    await desktop.launch(project, "Hello")
    await until(lambda: "did not accept the API key" in desktop.screen())
    await desktop.idle()
    click_in(desktop.view, lambda block: isinstance(block, Banner), "Change key")
    await enter_key(desktop)
    api.reply("Hi")
    click_in(desktop.view, lambda block: isinstance(block, Banner), "Retry")
    await desktop.idle()
    assert desktop.screen().endswith("Hi")
    assert len(api.requests[0]["messages"]) == 1


async def test_each_conversation_keeps_its_draft_and_runs_on_in_the_background(
    desktop, api, project
):
    api.reply("Still going", fault="hang").reply("Two")
    await desktop.launch(project, "First")
    await until(lambda: "Still going" in desktop.screen())
    first = desktop.chat.session
    QTest.keyClicks(desktop.editor, "draft")
    click(desktop.sidebar.new_button)
    await until(lambda: desktop.chat.session is not first and desktop.chat.session.loaded)
    desktop.say("Second")
    await desktop.idle()
    listed = desktop.sidebar.conversations
    await until(lambda: listed.count() == 3)
    click_item(listed, listed.item(2))
    await until(lambda: desktop.chat.session is first)
    assert (first.running, desktop.editor.text()) == (True, "draft")
    assert desktop.screen() == "First\nStill going"


@pytest.mark.parametrize(("theme", "is_light"), [("light", True), ("dark", False)])
async def test_themes(desktop, project, settings_file, theme, is_light):
    settings_file.write_text(f'theme = "{theme}"')
    await desktop.launch(project)
    picture = desktop.window.grab().toImage()
    for x in (4, picture.width() - 40):
        assert (picture.pixelColor(x, 200).lightness() > 128) == is_light
