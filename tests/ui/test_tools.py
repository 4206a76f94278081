"""Attached tools in the window."""

import json

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from handrail.ui.approval.form_dialog import FormDialog
from tests.support.fake_api import call
from tests.support.helpers import write_files
from tests.support.servers import modern, plain, write_servers
from tests.support.window import click, text_on_screen, until

PAYING = """
import os, time
from handrail import tool

@tool("Pay.", interruptible=False)
def pay(file: str, note: str) -> str:
    while not os.path.exists(file):
        time.sleep(0.01)
    return "paid"
"""


async def open_tools(desktop, button=None):
    click(button or desktop.page.status.tools_button)
    page = await until(lambda: desktop.window.tools_page)
    await until(page.isVisible)
    return page


async def reaches(page, state):
    await until(lambda: page.source.isVisible() and page.source.state.text().startswith(state))


async def test_a_server_is_tested_added_disabled_restarted_and_removed(desktop, project, home):
    file, marker = home / "handrail" / "mcp.json", project / "pid"
    await desktop.launch(project)
    page = await open_tools(desktop)
    adding, source = page.adding, page.source
    good, bad = plain(marker="pid", stderr="<b>hello</b>"), plain(dies=True, stderr="no database")
    adding.entry.set_text(json.dumps({"mcpServers": {"good": good, "bad": bad}}))
    click(adding.test_button)
    assert await until(adding.outcome.text) == "good works, and has 2 tools."
    assert "no database" in adding.problem.text()
    assert not file.exists()

    click(adding.add_button)
    await reaches(page, "Ready")
    assert source.table.model().index(1, 0).data() == "mcp_good_change"
    await until(lambda: source.output.text() == "<b>hello</b>")
    await until(lambda: desktop.page.status.tools_button.text() == "2 tools · 1 problem")
    pid = marker.read_text()
    click(source.restart_button)
    await until(lambda: marker.read_text() not in (pid, ""))
    click(source.switch_button)
    await reaches(page, "Disabled")
    assert json.loads(file.read_text())["mcpServers"]["good"]["disabled"]
    assert file.stat().st_mode & 0o077 == 0

    click(page.add_button)
    adding.name.setText("good")
    adding.entry.set_text("another command")
    click(adding.add_button)
    await until(lambda: adding.add_button.text() == "Replace")
    page.list.setCurrentRow(1)
    await reaches(page, "Failed")
    click(source.remove_button)
    click(source.remove_button)
    await until(lambda: page.list.count() == 1)
    assert json.loads(file.read_text()) == {"mcpServers": {"good": good | {"disabled": True}}}


async def test_a_projects_tools_wait_for_trust_and_a_bad_file_shows_its_error(desktop, project):
    write_servers(project / ".mcp.json", s=plain(marker="marker"))
    write_files(project, {".handrail/tools/broken.py": "\n1 / 0"})
    await desktop.launch(project)
    await until(desktop.chat.trust_banner.isVisible)
    page = await open_tools(desktop, desktop.chat.review_button)
    await until(lambda: "plain.py" in page.trust.offer.text())
    assert not (project / "marker").exists()
    click(page.trust.trust_button)
    await until((project / "marker").exists)
    await until(lambda: page.list.count() == 3)
    page.list.setCurrentRow(2)
    await reaches(page, "Failed")
    assert page.source.problem.text() == "Line 2: ZeroDivisionError: division by zero"
    click(page.back_button)
    assert desktop.chat.isVisible()
    assert not desktop.chat.trust_banner.isVisible()


async def test_a_prompt_is_chosen_and_a_form_is_checked(desktop, api, project, attach):
    attach(s=modern())
    api.reply(call("mcp_s_order")).reply("Done")
    await desktop.launch(project)
    await until(lambda: desktop.chat.composer._servers)
    (picker := desktop.chat.composer.attach_button).menu().aboutToShow.emit()
    for submenu in picker.menu().actions()[3:]:
        submenu.menu().actions()[0].trigger()
    assert desktop.editor.text() == "/s:review @s:notes://today "
    desktop.say("topic=stock")
    form = await until(lambda: desktop.window.findChild(FormDialog))
    await until(form.send_button.isEnabled)
    click(form.send_button)
    assert form.problem.text() == "Item is needed."
    QTest.keyClicks(form.inputs["item"], "nuts")
    QTest.keyClick(form.inputs["item"], Qt.Key.Key_Return)
    assert form.isVisible()
    click(form.send_button)
    await desktop.idle()
    assert api.results()[0]["content"] == "ordered 1 nuts"
    await until(lambda: "Attached s:notes://today" in desktop.screen())
    assert "Review stock" in str(api.requests[0])


async def test_the_window_says_that_stop_is_waiting(desktop, api, project, home):
    write_files(home / "handrail" / "tools", {"pay.py": PAYING})
    api.reply(call("pay", file=str(project / "go"), note="<i>rent</i>"))
    await desktop.launch(project)
    await until(lambda: desktop.page.status.tools_button.text() == "1 tool")
    desktop.say("Pay")
    dialog = await desktop.question()
    assert 'note: "<i>rent</i>"' in text_on_screen(dialog.view)
    click(dialog.approve_button)
    await until(lambda: "(running)" in desktop.screen())
    click(desktop.chat.composer.stop_button)
    await until(lambda: "cannot be interrupted" in desktop.chat.activity.text())
    (project / "go").touch()
    await desktop.idle()
    assert desktop.chat.session.transcript.rows[1].finished.result.text.startswith("paid")
