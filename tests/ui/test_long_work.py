from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from handrail.ui.approval.text_dialogs import AskDialog, SummaryDialog
from handrail.ui.blocks.specs import Banner, Header
from handrail.ui.panels.meter import MeterPopup
from tests.support.fake_api import call
from tests.support.window import click, click_in, text_on_screen, until

WRITE = call("write_file", path="f", content="x")


def last_words(request):
    return request["messages"][-1]["content"][0]["text"]


async def test_messages_steer_or_wait_and_can_be_edited(desktop, api, project):
    api.reply(WRITE).reply("One").reply("Two")
    await desktop.launch(project, "Go")
    dialog = await desktop.question()
    desktop.say("Steer")
    desktop.say("Oops")
    QTest.keyClicks(desktop.editor, "Later")
    QTest.keyClick(desktop.editor, Qt.Key.Key_Return, Qt.KeyboardModifier.AltModifier)
    click(desktop.chat.waiting.buttons[1]["edit"])
    click(dialog.approve_button)
    await until(lambda: desktop.screen().endswith("Steer\nOne\nLater\nTwo"))
    assert [*map(last_words, api.requests[1:])] == ["Steer", "Later"]
    assert (desktop.editor.text(), desktop.chat.waiting.isVisible()) == ("Oops", False)


async def test_stopping_returns_waiting_messages(desktop, api, project):
    api.reply("Slow", fault="hang")
    await desktop.launch(project, "Go")
    await until(lambda: "Slow" in desktop.screen())
    desktop.say("Next")
    click(desktop.chat.composer.stop_button)
    await until(lambda: desktop.editor.text() == "Next")
    assert len(api.requests) == 1


async def test_a_plan_is_asked_about_approved_and_followed(desktop, api, project):
    steps = [{"text": "Look", "status": "done"}, {"text": "<b>Write</b>", "status": "doing"}]
    api.reply(call("ask_user", question="Which?", options=["Red", "Blue"])).reply("My plan")
    api.reply(call("update_plan", steps=steps), WRITE).reply("Done")
    await desktop.launch(project, "Go", mode="plan")
    asking = await until(lambda: desktop.window.findChild(AskDialog))
    await until(asking.options[1].isEnabled)
    click(asking.options[1])
    await until(desktop.chat.plan_banner.isVisible)
    assert api.results()[0]["content"] == "The user answered: Blue"
    click(desktop.chat.plan_in_auto)
    await until(lambda: desktop.screen().endswith("Done"))
    assert ((project / "f").exists(), desktop.chat.plan_banner.isVisible()) == (True, False)
    click(tab := desktop.page.activity.tabs[2])
    assert tab.text() == "Plan 1/2"
    await until(lambda: text_on_screen(desktop.page.activity.plan) == "Look\n<b>Write</b>")


async def test_the_meter_sums_up_and_the_summary_is_edited(desktop, api, project):
    api.reply("Hi").reply("SUMMARY").reply("Again")
    await desktop.launch(project, "Go")
    await desktop.idle()
    await until((meter := desktop.page.status.meter_button).isVisible)
    assert meter.text().startswith("Context 1% · cache 90% · $")
    click(meter)
    click(desktop.window.findChild(MeterPopup).compact_button)
    await until(lambda: "Summed up" in desktop.screen())
    await desktop.idle()
    click_in(desktop.view, lambda block: isinstance(block, Header), "Edit summary")
    dialog = await until(lambda: desktop.window.findChild(SummaryDialog))
    QTest.keyClicks(dialog.editor, "MY ")
    click(dialog.save_button)
    await until(lambda: "edited by you" in desktop.screen())
    desktop.say("More")
    await desktop.idle()
    assert "MY SUMMARY" in str(api.requests[-1])


async def test_a_paused_turn_continues(desktop, api, project, settings_file):
    settings_file.write_text("[limits]\nsteps = 1")
    api.reply(call("list_dir")).reply("Done")
    await desktop.launch(project, "Go")
    await until(lambda: "Paused." in desktop.screen())
    await desktop.idle()
    click_in(desktop.view, lambda block: isinstance(block, Banner), "Continue")
    await until(lambda: desktop.screen().endswith("Done"))


async def test_a_first_run_with_a_local_model(
    desktop, api, local, project, settings_file, monkeypatch
):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    settings_file.write_text("# Mine\n")
    local.models["m"] = {"id": "tiny", "context_length": 32000}
    local.reply("Hi")
    await desktop.launch(project)
    await until(desktop.window.key_page.isVisible)
    click(desktop.window.key_page.other_button)
    page = await until(lambda: desktop.window.models_page)
    page.providers.setCurrentRow(page.providers.count() - 1)
    QTest.keyClicks(page.address, f"{local.url}/v1")
    assert local.headers == []
    click(page.test_button)
    await until(lambda: page.name.text() == "tiny")
    click(page.use_button)
    await until(desktop.chat.isVisible)
    desktop.say("Hello")
    await until(lambda: desktop.screen() == "Hello\nHi")
    assert 'model = "custom:tiny"' in settings_file.read_text()
    assert ("# Mine" in settings_file.read_text(), api.headers) == (True, [])
