"""Starting each face of Handrail, and the window at rest, beside an empty Chromium window."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil

from tests.benchmarks import inputs
from tests.benchmarks.measuring import HANDRAIL, megabytes, run, show, timed
from tests.support.helpers import wait_until

RUNS = 7
# Ends the process at the first paint of the composer, or of the conversation.
_UNTIL_PAINTED = """
import os, sys
from handrail.cli.main import main, tune_process
tune_process()
from {module} import {widget} as widget
paint = widget.paintEvent
def painted(self, event):
    paint(self, event)
    if {condition}:
        os._exit(0)
widget.paintEvent = painted
main(sys.argv[1:])
"""
_COMPOSER = _UNTIL_PAINTED.format(module="handrail.ui.chat.editor", widget="Editor", condition=True)
_CONVERSATION = _UNTIL_PAINTED.format(
    module="handrail.ui.blocks.view", widget="BlockView", condition="self.position.rows"
)
_BARE = """
import os
from PySide6.QtWidgets import QApplication, QPlainTextEdit
class Box(QPlainTextEdit):
    def paintEvent(self, event):
        os._exit(0)
application = QApplication([])
(box := Box()).show()
application.exec()
"""
_QUIET_CHROMIUM = (
    *("--no-first-run", "--disable-gpu", "--disable-quic", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--password-store=basic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextlib.contextmanager
def running(*command):
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield process
        finally:
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            psutil.wait_procs(children, 5)


def chromium(program, profile):
    """Seconds until an empty page has drawn a frame, and memory three seconds later."""
    drawn = threading.Event()

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/drawn":
                drawn.set()
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n")
            self.wfile.write(b"<script>requestAnimationFrame(() => fetch('/drawn'))</script>")

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [f"--user-data-dir={profile}", f"--app=http://127.0.0.1:{server.server_port}"]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        start = time.perf_counter()
        with running(program, *_QUIET_CHROMIUM, *flags) as process:
            assert drawn.wait(60)
            seconds = time.perf_counter() - start
            time.sleep(3)
            memory = megabytes(process.pid)
        server.shutdown()
    return seconds, memory


def at_rest(api, folder):
    api.reply(inputs.markdown())
    with running(HANDRAIL, folder, "--prompt", "Go") as process:
        wait_until(lambda: not api.script)
        time.sleep(3)
        show("Window: memory after a first turn", megabytes(process.pid), unit="MB")
        time.sleep(10)
        show(
            "Window: CPU at rest, over 20 s", psutil.Process(process.pid).cpu_percent(20), unit="%"
        )


def measure(api, projects):
    def side_by_side(code, folders):
        """Interleaved, since a machine's speed drifts. The first round only warms up."""
        commands = [partial(run, sys.executable, "-c", code, folder) for folder in folders]
        rounds = [[*map(timed, commands)] for _ in range(RUNS + 1)][1:]
        return map(statistics.median, zip(*rounds, strict=True))

    show("import anthropic", *side_by_side("import anthropic", ["."]))
    show("from handrail import tool", *side_by_side("from handrail import tool", ["."]))
    show("handrail --help", timed(lambda: run(HANDRAIL, "--help"), RUNS))
    turns = (lambda p=p: api.reply("Hi") and run(HANDRAIL, "run", "-C", p, "Go") for p in projects)
    show("handrail run, from start to exit", *(timed(turn, RUNS) for turn in turns))
    show("A bare Qt window, until it is painted", *side_by_side(_BARE, ["."]))
    show("Window: launch until it takes typing", *side_by_side(_COMPOSER, projects))
    folders = []
    for messages in (10, 1_000, 10_000):
        folders.append(projects[0].with_name(f"{messages}-messages"))
        folders[-1].mkdir()
        inputs.store_conversation(f"c{messages}", folders[-1], messages)
    show("The same on 10, 1,000 and 10,000 messages", *side_by_side(_COMPOSER, folders))
    show("Until those messages are painted", *side_by_side(_CONVERSATION, folders))
    at_rest(api, projects[-1])
    if (program := shutil.which("chromium")) and os.environ.get("DISPLAY"):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
            seconds, memory = zip(*[chromium(program, profile) for _ in range(6)][1:], strict=True)
        show("Chromium: launch until an empty page is drawn", statistics.median(seconds))
        show("Chromium: memory", statistics.median(memory), unit="MB")
