"""Render the window, with real tools and a scripted model.

python -m tests.pictures                              the README's pictures
python -m tests.pictures FOLDER THEME WIDTH HEIGHT    every screen; QT_SCALE_FACTOR=2 for 200%
"""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from handrail.agent.tour import make_project
from handrail.ui.dialogs import Confirmation
from tests.benchmarks.measuring import isolate, run_in_window
from tests.support.fake_api import call, thinking
from tests.support.helpers import commit_all
from tests.support.window import Desktop, click, until

README = Path(__file__).parent.parent / "docs" / "pictures"
TESTS = "python3 -B -m unittest"
FIX = {"old_content": "quantity > BULK_QUANTITY", "new_content": "quantity >= BULK_QUANTITY"}
SUMMARY = """The bulk discount started at eleven items, not ten. It is fixed in `shop/basket.py:11`.

| Ten pencils | Before | Now |
|---|--:|--:|
| Total | 12.00 | **10.80** |
"""
TIDY = "sed -i 's/Monthly/Current/' exports/README.md && rm exports/2026-*"


async def work(desktop, api, shoot):
    for title in ("Explain how totals are rounded", "Add a receipt printer"):
        api.reply("Done.")
        desktop.say(title)
        await desktop.idle()
        earlier = desktop.chat.session
        click(desktop.sidebar.new_button)
        await until(lambda: desktop.chat.session is not earlier and desktop.chat.session.loaded)  # noqa: B023
    api.reply(thinking("The test will say."), call("bash", command=TESTS))
    reads = (call("read_file", path=name) for name in ("test_basket.py", "shop/basket.py"))
    api.reply(call("grep", pattern="BULK"), *reads)
    api.reply(call("edit_file", path="shop/basket.py", **FIX))
    api.reply(call("bash", command=TESTS)).reply(SUMMARY)
    desktop.say("A customer was overcharged for ten pencils. Find out why, and fix it.")
    click((await desktop.question()).approve_button)
    await desktop.idle()
    tree = desktop.sidebar.files
    tree.topLevelItem(1).setExpanded(True)
    await until(lambda: tree.marks.of(tree.topLevelItem(1).entry.path)[0])
    await shoot("window")
    api.reply(call("bash", command=TIDY)).reply("Nothing was deleted.")
    desktop.say("Tidy up the old exports")
    await shoot("approval", dialog := await desktop.question())
    dialog.reject()
    await desktop.idle()


async def other_screens(desktop, api, shoot):
    window, editor, run = desktop.window, desktop.editor, desktop.window.commands.actions
    desktop.page.attacher.add([README / "approval.png"])
    await until(lambda: desktop.chat.composer.chips)
    QTest.keyClicks(editor, "Compare with @s")
    await until(desktop.chat.completion.isVisible)
    await shoot("completion")
    QTest.keyClick(editor, Qt.Key.Key_Tab)
    api.reply(
        call(
            "bash",
            command=r"printf '\033[32m3 passed\033[0m, \033[31m1 failed\033[0m at basket.py:11'",
        )
    )
    api.reply("1. First\n2. Second, see https://example.com\n\n```python\nprint('hi')  # so\n```")
    QTest.keyClick(editor, Qt.Key.Key_Return)
    await desktop.idle()
    desktop.chat.find_bar.open("passed")
    await shoot("find")
    desktop.chat.find_bar.dismiss()
    desktop.sidebar.conversations.search.setText("tot")
    desktop.page.files.show_place("basket.py", 11)
    await shoot("preview")
    desktop.page.panes.close_preview()
    desktop.sidebar.conversations.search.clear()
    run["Command palette…"].trigger()
    await shoot("palette")
    window.commands.palette.dismiss()
    run["Delete…"].trigger()
    await shoot("delete", dialog := await until(lambda: window.findChild(Confirmation)))
    dialog.reject()
    run["Settings…"].trigger()
    page = await until(lambda: window.settings_page)
    for title in page.forms:
        page.list.select(title)
        await shoot(f"settings-{title.split()[0].lower()}")
    for name, show in (("models", window.show_models), ("tools", window.show_tools)):
        show()
        await shoot(name)
    await desktop.quit()
    del os.environ["ANTHROPIC_API_KEY"]
    await desktop.launch()
    await shoot("welcome")
    click(desktop.window.welcome.tour_button)
    await shoot("tour")


async def render(api, folder, size):
    async def shoot(name, widget=None):
        desktop.window.resize(*size)
        await asyncio.sleep(1)
        (widget or desktop.window).grab().save(str(folder / f"{name}.png"))

    commit_all(project := make_project().root)
    api.count_tokens()
    await (desktop := Desktop()).launch(project)
    desktop.window.resize(*size)
    try:
        await work(desktop, api, shoot)
        if folder != README:
            await other_screens(desktop, api, shoot)
    finally:
        await desktop.quit()
        QApplication.processEvents()


def main(folder=README, theme="light", width=1280, height=760):
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        tempfile.tempdir = home
        screen = {"screens": [{"name": "screen", "width": 3840, "height": 2400}]}
        Path(home, "screen.json").write_text(json.dumps(screen))
        os.environ["QT_QPA_PLATFORM"] = f"offscreen:configfile={home}/screen.json"
        os.environ.setdefault("QT_SCALE_FACTOR", "2" if folder == README else "1")
        api = isolate(Path(home, "handrail"))
        Path(home, "handrail", "settings.toml").write_text(f'theme = "{theme}"')
        run_in_window(render(api, Path(folder), (int(width), int(height))))
        api.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
