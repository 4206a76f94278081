import os

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from handrail.store.home import Home
from handrail.store.settings import load_settings
from handrail.ui.dialogs import Confirmation
from tests.support.fake_api import call
from tests.support.helpers import write_files
from tests.support.window import click, click_item, press, titles, until


async def section(desktop, title):
    if not (desktop.window.settings_page and desktop.window.settings_page.isVisible()):
        click(desktop.sidebar.settings_button)
    page = await until(lambda: desktop.window.settings_page)
    await until(page.isVisible)
    click_item(page.list, page.list.item(titles(page.list).index(title)))
    await page.read(desktop.page.workspace.root)
    return page.forms[title].controls


def enter(field, text):
    field.selectAll()
    QTest.keyClick(field, Qt.Key.Key_Delete)
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


async def test_each_kind_of_control_saves_and_keeps_comments(desktop, project, settings_file):
    settings_file.write_text("# Mine\n[docker]\ncpus = 2  # Half of them\nmemory_mb = 64\n")
    await desktop.launch(project)
    general = await section(desktop, "General")
    QTest.keyClick(general["theme"], Qt.Key.Key_End)
    QTest.keyClick(general["text_size"], Qt.Key.Key_End)
    await until(lambda: desktop.editor.font().pixelSize() == 19)
    assert desktop.window.palette().window().color().lightness() < 128
    docker = await section(desktop, "Docker")
    enter(docker["docker.cpus"], "1.5")
    enter(docker["docker.memory_mb"], "")
    QTest.keyClick(docker["docker.host_network"], Qt.Key.Key_Space)
    await until(lambda: load_settings(settings_file).docker.host_network)
    assert "cpus = 1.5  # Half of them\nhost_network" in settings_file.read_text()
    enter(docker["docker.cpus"], "many")
    await until(lambda: "Expected a number" in desktop.window.settings_page.problem.text())
    assert docker["docker.cpus"].text() == "1.5"


async def test_the_sandbox_switch_takes_effect(desktop, project):
    await desktop.launch(project)
    await desktop.focus()
    QTest.keyClick((await section(desktop, "Sandbox"))["sandbox.enabled"], Qt.Key.Key_Space)
    await until(lambda: not desktop.chat.settings.sandbox.enabled)
    press("Esc")
    await until(lambda: "No sandbox" in desktop.page.status.sandbox.text())


async def test_rules_are_seen_added_and_revoked(desktop, api, project, settings_file):
    api.reply(call("write_file", path="f", content="")).reply("Done")
    await desktop.launch(project, "Go")
    click((await desktop.question()).always_button)
    await desktop.idle()
    rules = await section(desktop, "Rules")
    (revoke,) = rules["always"].buttons.values()
    revoke.click()
    await until(lambda: not rules["always"].buttons)
    enter(rules["rules.deny+"], "bsah(rm *)")
    await until(lambda: "names no tool" in desktop.window.settings_page.problem.text())
    enter(rules["rules.deny+"], "bash(rm *)")
    remove = await until(lambda: rules["rules.deny"].buttons.get("bash(rm *)"))
    assert load_settings(settings_file).rules.deny == ("bash(rm *)",)
    remove.click()
    await until(lambda: not load_settings(settings_file).rules.deny)


async def test_trust_is_ended_and_skills_are_listed(desktop, project):
    skill = "---\ndescription: Cuts a release\n---\nTag it."
    write_files(project, {".handrail/tools/t.py": "", ".handrail/skills/release/SKILL.md": skill})
    await desktop.launch(project, trust=True)
    await until(lambda: desktop.page.tools.view and desktop.page.tools.view.is_trusted)
    (await section(desktop, "Trusted projects"))["trusted"].buttons[project.name].click()
    await until(lambda: desktop.page.tools.view.awaits_trust)
    tools = await section(desktop, "Tools and skills")
    assert [*tools["skills"].buttons] == ["/release"]
    click(tools["MCP servers"])
    await until(lambda: desktop.window.tools_page and desktop.window.tools_page.isVisible())
    click(desktop.window.tools_page.back_button)
    await until(desktop.window.settings_page.isVisible)


async def test_old_undo_history_is_cleared(desktop, api, project):
    api.reply(call("write_file", path="f", content="x" * 9000)).reply("Done")
    await desktop.launch(project, mode="auto")
    await desktop.turn("Go")
    kept = [*Home.find().data.glob("blobs/*/*"), *Home.find().data.glob("changesets/*/*")]
    for file in kept:
        os.utime(file, (0, file.stat().st_mtime - 7200))
    (await section(desktop, "Storage"))["sizes"].buttons["Undo history"].click()
    click((await desktop.dialog(Confirmation)).confirm_button)
    await until(lambda: kept and not any(file.exists() for file in kept))


async def test_all_mistakes_are_listed_until_they_are_mended(desktop, project, settings_file):
    settings_file.write_text('mode = "x"\n\n[rules]\ndeny = ["bsah"]\n')
    await desktop.launch(project)
    general, page = await section(desktop, "General"), desktop.window.settings_page
    assert [line[:6] for line in page.mistakes.text().split("\n")[1:]] == ["Line 1", "Line 4"]
    assert not general["theme"].isEnabled()
    settings_file.write_text("")
    await page.read(project)
    assert (general["theme"].isEnabled(), page.mistakes.isVisible()) == (True, False)


async def test_testing_a_mistyped_key_keeps_the_one_that_works(desktop, api, project):
    api.models = {"m": {"id": "m"}}
    await desktop.launch(project)
    desktop.window.show_models()
    page = await until(lambda: desktop.window.models_page)
    enter(page.key, "typo")
    await until(page.problem.isVisible)
    click(page.back_button)
    api.reply("Hi")
    await desktop.turn("Hello")
    assert desktop.screen() == "Hello\nHi"
