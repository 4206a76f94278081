from PySide6.QtTest import QTest

from tests.support.fake_api import call, thinking
from tests.support.helpers import commit_all, git, write_files
from tests.support.window import click, text_on_screen, until

SOURCE = "def total(prices):\r\n    return sum(prices[1:])\r\n"
TEST = """import unittest
from cart import total

class Total(unittest.TestCase):
    def test_counts_every_price(self):
        self.assertEqual(total([1, 2]), 3)
"""


async def test_fix_a_failing_test_then_restart_and_go_on(desktop, api, project, own_python):
    write_files(project, {"cart.py": SOURCE, "test_cart.py": TEST})
    commit_all(project)
    run_tests = call("bash", command="python -m unittest")
    api.reply(thinking("See it fail first."), run_tests)
    api.reply("Looking for the cause.", call("grep", pattern="def total"))
    api.reply(call("read_file", path="cart.py"))
    api.reply(call("edit_file", path="cart.py", old_content="sum(prices[1:])", new_content="3"))
    api.reply(call("edit_file", path="cart.py", old_content="prices[1:]", new_content="prices"))
    api.reply(run_tests).reply("Fixed: the **first price** was skipped.")

    await desktop.launch(project)
    desktop.say("Fix the failing test")

    dialog = await desktop.question()
    assert dialog.title.text() == "Change cart.py"
    assert "-    return sum(prices[1:])\n+    return 3" in text_on_screen(dialog.view)
    QTest.keyClicks(dialog.note, "No cheating")
    click(dialog.deny_button)

    dialog = await desktop.question()
    assert git(project, "status", "--porcelain") == ""
    assert "+    return sum(prices)" in text_on_screen(dialog.view)
    click(dialog.approve_button)
    await desktop.idle()

    red, found, read, denied, edited, green = (result["content"] for result in api.results())
    assert red.endswith("FAILED (failures=1)\nExit code: 1")
    assert found == "cart.py:1: def total(prices):"
    assert read == "1│def total(prices):\n2│    return sum(prices[1:])"
    assert denied.endswith("Their note: No cheating")
    assert edited.startswith("Edited cart.py")
    assert green.endswith("\nOK")
    assert (project / "cart.py").read_bytes() == SOURCE.replace("[1:]", "").encode()
    assert git(project, "status", "--porcelain", "--ignored") == " M cart.py\n"
    before = desktop.screen()
    assert before.endswith("Fixed: the first price was skipped.")

    await desktop.quit()
    await desktop.launch(project)
    await until(lambda: desktop.screen() == before)
    api.reply("Only cart.py.")
    desktop.say("What changed?")
    await desktop.idle()
    assert desktop.screen().endswith("What changed?\nOnly cart.py.")
    earlier, later = (request["messages"] for request in api.requests[-2:])
    assert later[: len(earlier)] == earlier
    assert desktop.sidebar.conversations.item(1).text() == "Fix the failing test"
