"""Starting Qt, and ending it only when every conversation is safely stored."""

import asyncio
import contextlib
import signal
import socket
import sys
from collections.abc import Callable, Iterator

import qasync
from PySide6.QtCore import QSocketNotifier
from PySide6.QtWidgets import QApplication

from handrail.agent.engine import Engine
from handrail.agent.options import Options
from handrail.errors import SetupError
from handrail.store.home import Home
from handrail.store.settings import Settings, load_settings
from handrail.ui.theme import Theme
from handrail.ui.window import MainWindow


def run_application(folder: str | None, prompt: str | None, options: Options, *, tour: bool) -> int:
    application = create_application()
    with qasync.QEventLoop(application) as loop:
        asyncio.set_event_loop(loop)
        window = create_window(application, options)
        with _closing_on_signals(window.quit_now):
            loop.call_soon(lambda: window.start(folder, prompt, tour=tour))
            # The system may quit Qt by itself, as at logout, and that stops the loop.
            with contextlib.suppress(RuntimeError):
                loop.run_until_complete(window.closed.wait())
            loop.run_until_complete(window.shut_down())
    return 0


def create_application() -> QApplication:
    # By default a busy engine thread would hold each of the window's calls up for 5 ms.
    sys.setswitchinterval(0.0005)
    application = QApplication(["handrail"])
    application.setApplicationName("Handrail")
    application.setDesktopFileName("handrail")
    application.setQuitOnLastWindowClosed(False)
    return application


def create_window(application: QApplication, options: Options) -> MainWindow:
    home = Home.find()
    try:
        settings = load_settings(home.settings_file)
    except SetupError:
        settings = Settings()  # The window reports it once it is up.
    return MainWindow(Engine(home, options), Theme(application, settings.theme, settings.text_size))


@contextlib.contextmanager
def _closing_on_signals(close: Callable[[], object]) -> Iterator[None]:
    # Python runs a signal's handler only when it runs something, so the signal must wake Qt.
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        signal.set_wakeup_fd(writer.fileno())
        notifier = QSocketNotifier(reader.fileno(), QSocketNotifier.Type.Read)
        notifier.activated.connect(lambda: reader.recv(64) and close())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        try:
            yield
        finally:
            notifier.setEnabled(False)
            signal.set_wakeup_fd(-1)
