import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton

from tests.support.fake_api import call
from tests.support.window import click, text_on_screen, until

TOUCH = call("bash", command="touch f")


async def test_typing_meant_for_the_chat_approves_nothing_and_is_kept(desktop, api, project):
    api.reply(TOUCH)
    await desktop.launch(project, "Go")
    QTest.keyClicks(desktop.editor, "and")
    dialog = await desktop.question()
    assert not any(button.isDefault() for button in dialog.findChildren(QPushButton))
    for key in (Qt.Key.Key_Space, Qt.Key.Key_A, Qt.Key.Key_Y, Qt.Key.Key_Return, Qt.Key.Key_Enter):
        QTest.keyClick(dialog.focusWidget(), key)
    click(dialog.approve_button)
    assert not dialog.confirmed.done(), "typing disarms the buttons"
    assert desktop.editor.text() == "and ay"


async def test_tabs_and_spaces_never_approve(desktop, api, project):
    api.reply(TOUCH).reply("Fine")
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    for _ in range(8):
        QTest.keyClick(dialog.focusWidget(), Qt.Key.Key_Tab)
        assert dialog.focusWidget() not in (dialog.approve_button, dialog.always_button)
    await until(dialog.isActiveWindow)
    chord = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
    QTest.keyClick(dialog.focusWidget(), Qt.Key.Key_A, chord)
    await desktop.idle()
    assert (project / "f").exists()


async def test_a_question_from_another_conversation_says_so(desktop, api, project):
    api.reply(TOUCH)
    await desktop.launch(project, "Go")
    dialog = await desktop.question(armed=False)
    assert not dialog.elsewhere.isVisible()
    click(desktop.sidebar.new_button)
    await until(dialog.elsewhere.isVisible)


async def test_a_click_that_was_already_on_its_way_approves_nothing(
    desktop, api, project, monkeypatch
):
    monkeypatch.setattr("handrail.ui.approval.review_dialog.ARMING_MILLISECONDS", 60_000)
    api.reply(TOUCH)
    await desktop.launch(project, "Go")
    dialog = await desktop.question(armed=False)
    click(dialog.approve_button)
    click(dialog.always_button)
    assert not dialog.confirmed.done()


@pytest.mark.parametrize("way", ["escape", "close", "stop"])
async def test_every_way_out_denies(desktop, api, project, way):
    api.reply(TOUCH).reply("Fine")
    await desktop.launch(project, "Go")
    dialog = await desktop.question(armed=False)
    if way == "escape":
        QTest.keyClick(dialog.focusWidget(), Qt.Key.Key_Escape)
    elif way == "close":
        dialog.close()
    else:
        click(desktop.chat.composer.stop_button)
    await desktop.idle()
    await until(lambda: desktop.page.desk.dialog is None)
    assert not (project / "f").exists()
    assert f"Run touch f ({'stopped' if way == 'stop' else 'denied'})" in desktop.screen()


async def test_quitting_with_a_question_open_runs_nothing(desktop, api, project):
    api.reply(TOUCH)
    await desktop.launch(project, "Go")
    await desktop.question(armed=False)
    await desktop.quit()
    await desktop.launch(project)
    assert desktop.screen().endswith("Run touch f (stopped)\nNot landed: create f\nStopped.")


async def test_always_allow_shows_its_rule_and_can_be_taken_back(desktop, api, project):
    grow = call("bash", command="mktemp XXX")
    api.reply(grow).reply(grow).reply("Done").reply(grow)
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    assert "bash(mktemp XXX)" in dialog.facts.text()
    click(dialog.always_button)
    await desktop.idle()
    menu = desktop.sidebar.menu
    await until(lambda: menu.actions()[-1].text() == "Stop allowing bash(mktemp XXX)")
    menu.actions()[-1].trigger()
    await until(lambda: "allowing" not in menu.actions()[-1].text())
    desktop.say("Again")
    await desktop.question(armed=False)


async def test_nothing_in_a_command_can_hide(desktop, api, project):
    api.reply(call("bash", command="echo <b>safe</b>\r\x1b[2K\u202e; rm x", direct=True))
    await desktop.launch(project, "Go")
    dialog = await desktop.question(armed=False)
    assert text_on_screen(dialog.view) == "echo <b>safe</b>␍␛[2K<U+202E>; rm x"
    assert not dialog.always_button.isVisible()
