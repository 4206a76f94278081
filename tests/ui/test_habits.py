import tomllib

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QColor
from PySide6.QtWidgets import QFileDialog, QWidget

import handrail_resources
from handrail.ui.blocks.specs import Header
from handrail.ui.dialogs import Confirmation
from tests.support.fake_api import KEY, call
from tests.support.helpers import is_running
from tests.support.window import click, click_in, press, titles, until, write

CODE = "text keyword string number name comment"
READABLE = {
    "canvas sidebar surface raised hover": f"{CODE} muted faint accent danger warning success",
    "pressed": "text muted faint",
    "added removed warning_surface": f"{CODE} faint success danger",
    "selection found found_now added_word removed_word": "text",
    "accent accent_hover": "on_accent",
    "danger": "canvas",
    "danger_surface": "danger",
    "warning_surface": "warning",
}


def luminance(colour):
    parts = (
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4
        for c in QColor(colour).getRgbF()[:3]
    )
    return sum(part * weight for part, weight in zip(parts, (0.2126, 0.7152, 0.0722), strict=True))


@pytest.mark.parametrize("dark", [False, True])
def test_text_has_aa_contrast_on_what_it_is_drawn_on(dark):
    tokens, weak = tomllib.loads(handrail_resources.read_text("themes/colours.toml")), []
    for grounds, inks in READABLE.items():
        for pair in ((ground, ink) for ground in grounds.split() for ink in inks.split()):
            low, high = sorted(luminance(tokens[token][dark]) + 0.05 for token in pair)
            weak += [(*pair, high / low)] * (high / low < 4.5)
    assert weak == []


async def test_the_welcome_screen_leads_from_nothing_to_an_answer(
    desktop, api, project, monkeypatch, memory_keyring
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    api.models = {"m": {"id": "claude-sonnet-5-6"}}
    await desktop.launch()
    await desktop.focus()
    welcome = desktop.window.welcome
    await until(welcome.model_button.hasFocus)
    press("Return")
    page = await until(lambda: desktop.window.models_page)
    page.key.setText(KEY)
    click(page.test_button)
    await until(lambda: "It works" in page.outcome.text())
    click(page.use_button)
    await until(lambda: welcome.open_button.hasFocus() and "Using" in welcome.model.text())
    press("Space")
    (dialog := await desktop.dialog(QFileDialog)).setDirectory(str(project))
    dialog.accept()
    await desktop.opened(project)
    api.reply("Hi")
    await desktop.turn("Hello")
    assert desktop.screen() == "Hello\nHi"


async def test_the_tour_needs_no_key_and_leaves_nothing(desktop, api, monkeypatch, own_python):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setattr("handrail.agent.tour.SECONDS_A_WORD", 0)
    await desktop.launch(tour=True, mode="auto")
    await until(desktop.editor.text)
    root = desktop.page.workspace.root
    assert desktop.chat.tour_banner.isVisible()
    click(desktop.chat.composer.send_button)
    for title in ("Change shop/basket.py", "Delete 3 files in exports/"):
        dialog = await desktop.question()
        assert dialog.title.text() == title
        click(dialog.approve_button)
    await desktop.idle()
    assert "They pass" in desktop.screen()
    assert ">= BULK" in (root / "shop/basket.py").read_text()
    assert not (root / "exports/2026-tax-return.txt").exists()
    click_in(desktop.view, lambda b: isinstance(b, Header) and b.subject.startswith("rm"), "Undo")
    click((await desktop.question()).confirm_button)
    await until((root / "exports/2026-tax-return.txt").exists)
    click(desktop.chat.leave_button)
    await until(lambda: desktop.window.welcome.model.text())
    assert (desktop.window.welcome.recent_buttons, api.headers) == ([], [])
    await desktop.quit()
    assert not root.parent.exists()


async def test_the_palette_runs_commands_and_opens_conversations(desktop, api, project):
    api.reply("Hi")
    await desktop.launch(project)
    await desktop.turn("About badgers")
    await desktop.focus()
    for typed, screen in (("new ch", []), ("badg", ["About badgers", "Hi"])):
        press("Ctrl+Shift+P")
        palette = desktop.window.commands.palette
        await until(lambda palette=palette: "Quit" in titles(palette.list))
        assert "Stop" not in titles(palette.list)
        write(typed)
        press("Return")
        await until(lambda screen=screen: desktop.screen().splitlines() == screen)
    assert (desktop.editor.hasFocus(), palette.isVisible()) == (True, False)


async def test_the_layout_and_text_size_are_remembered(desktop, project):
    await desktop.launch(project)
    await desktop.focus()
    for keys in ("Ctrl+B", "Ctrl+J", "Ctrl+="):
        press(keys)
    await until(lambda: desktop.chat.settings.text_size == 14)
    desktop.window.resize(780, 500)
    await desktop.quit()
    await desktop.launch(project, size=None)
    assert (desktop.sidebar.isVisible(), desktop.page.activity.isVisible()) == (False, True)
    assert (desktop.window.height(), desktop.editor.font().pixelSize()) == (500, 15)


async def test_quitting_asks_while_work_runs_and_leaves_no_process(desktop, api, project):
    command = "echo $$ > pid; sleep 999"
    api.reply(call("bash", command=command, direct=True))
    await desktop.launch(project, "Go", allow=["bash+direct"])
    pid = await until(lambda: (project / "pid").exists() and (project / "pid").read_text())
    desktop.window.close()
    click((await desktop.dialog(Confirmation)).cancel_button)
    assert (desktop.window.isVisible(), is_running(pid)) == (True, True)
    desktop.window.close()
    click((await desktop.dialog(Confirmation)).confirm_button)
    await until(desktop.window.closed.is_set)
    await desktop.quit()
    assert not is_running(pid)


async def test_every_control_has_a_name_and_every_page_fits_900_by_600(
    desktop, project, settings_file
):
    settings_file.write_text("text_size = 18")
    await desktop.launch(project)
    (window := desktop.window).resize(900, 600)
    for show in (window.show_models, window.show_tools, window.show_settings):
        show()
    desktop.page.files.show(project / "none")
    await until(lambda: window.models_page and window.tools_page and window.settings_page)
    controls = [
        each
        for each in window.findChildren(QWidget)
        if each.focusPolicy() & Qt.FocusPolicy.TabFocus
        and each.window() is window
        and not each.isHidden()
    ]
    named = (
        QAccessible.queryAccessibleInterface(each).text(QAccessible.Text.Name) for each in controls
    )
    assert [each for each, name in zip(controls, named, strict=True) if not name.strip()] == []
    size = window.pages.minimumSizeHint()
    assert (size.width() <= 900, size.height() <= 570) == (True, True), size


async def test_the_windows_keys_work_from_an_approval(desktop, api, project):
    api.reply(call("write_file", path="f", content=""))
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    press("F6")
    await until(desktop.editor.hasFocus)
    press("F6")
    await until(dialog.view.hasFocus)
    press("Ctrl+.")
    await desktop.idle()
    assert not (project / "f").exists()
