"""The window at work: stalls, keystrokes and dialogs."""

import asyncio
import os
import time

from PySide6.QtTest import QTest

from handrail.agent.effects import Effects
from tests.benchmarks import inputs
from tests.benchmarks.measuring import megabytes, run_in_window, show, stalls, timed, timed_async
from tests.support.fake_api import call
from tests.support.window import Desktop, click, until


def measure(api, projects):
    run_in_window(everything(api, projects))


async def everything(api, projects):
    for folder in projects:
        await (desktop := Desktop()).launch(folder)
        await completion(desktop, folder)
        await desktop.quit()
    inputs.store_conversation("long", projects[0], 10_000)
    await desktop.launch(projects[0])
    await long_conversation(api, desktop)
    click(desktop.sidebar.new_button)
    await until(lambda: desktop.chat.session.loaded and not desktop.chat.session.transcript.rows)
    await dialogs(api, desktop)
    await search(desktop, projects[0])
    await desktop.quit()


async def keystrokes(name, texts, work):
    times = []
    for text in texts:
        for length in range(1, len(text) + 1):
            times.append(await timed_async(lambda: work(text[:length])))  # noqa: B023
    show(f"{name}: median, worst", sorted(times)[len(times) // 2], max(times))


async def completion(desktop, folder):
    await asyncio.sleep(2)
    offer = desktop.chat.completion
    show(f"@ in {folder.name}: reading the names", await timed_async(offer.files.read))
    names = offer.files.names.names
    texts = [names[-1][-14:], names[len(names) // 2][:24:2], "zqzqzqzq"]

    async def key(text):
        offer._word = f"@{text}"
        await offer._offer(offer._word)

    await keystrokes(f"@ in {folder.name}", texts, key)


async def search(desktop, folder):
    listed, stored = desktop.sidebar.conversations, 10_000

    async def key(text):
        listed._query = text
        await listed._search(text)

    for messages in (10_000, 100_000):
        for number in range(stored, messages, 100):
            inputs.store_conversation(f"c{number}", folder, 100)
        stored = messages
        show(f"Search of {messages:,} messages: the first", await timed_async(lambda: key("first")))
        await keystrokes(f"Search of {messages:,}", [inputs.words(2), "zq no such thing"], key)


async def long_conversation(api, desktop):
    view, editor = desktop.view, desktop.editor

    async def scroll():
        for _ in range(300):
            view.scroll_by(-100)
            await asyncio.sleep(1 / 60)

    print("On 10,000 messages. A stall is its 99th percentile, and the worst.")
    show("Stall just after opening", *await stalls(asyncio.sleep(3)))
    show("Stall while scrolling", *await stalls(scroll()))
    show("Key press and paint", timed(lambda: (QTest.keyClicks(editor, "a"), editor.repaint()), 99))
    api.models["claude-sonnet-4-5"] = {"id": "claude-sonnet-4-5", "max_input_tokens": 10**9}
    desktop.chat.choose_model("claude-sonnet-4-5", None)
    # Four tokens, 125 times a second.
    api.reply("".join(inputs.markdown() for _ in range(30)), pause=0.008)
    show("Stall while 500 tokens a second stream", *await stalls(desktop.turn("Go")))
    api.requests.clear()
    before = megabytes(os.getpid())
    api.reply(call("bash", command="yes 'a line of output of a usual length' | head -c 1G"))
    api.reply("Done")
    show("Stall while a command prints 1 GB", *await stalls(desktop.turn("Go")))
    api.requests.clear()
    show("Memory before and after that", before, megabytes(os.getpid()), unit="MB")


async def dialogs(api, desktop):
    content = "".join(f"value_{number} = {number}\n" for number in range(20_000))
    api.reply(call("write_file", path="benchmark.py", content=content))
    desktop.say("Go")
    await until(lambda: "Preparing" in desktop.chat.activity.text())
    await until(lambda: "Preparing" not in desktop.chat.activity.text())
    start = time.perf_counter()
    (await until(lambda: desktop.page.desk.dialog)).repaint()
    show("Open the dialog on a 20,000-line diff", time.perf_counter() - start)
    desktop.chat.session.stop()
    await desktop.idle()
    api.reply(call("bash", command="for n in {1..5000}; do echo $n > new-$n.txt; done"))
    examine = Effects.examine

    def note_start(*arguments):
        nonlocal start
        start = time.perf_counter()
        return examine(*arguments)

    Effects.examine = note_start
    desktop.say("Go")
    (await until(lambda: desktop.page.desk.dialog)).repaint()
    show("Open the dialog on 5,000 files", time.perf_counter() - start)
    desktop.chat.session.stop()
    await desktop.idle()
