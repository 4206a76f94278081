"""What a desktop expects of a window: it keeps its layout, and calls the user back."""

import asyncio
import contextlib
from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings, Qt
from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

lazy from handrail.ui.window import MainWindow
lazy from handrail_tools import desktop


def restore_layout(window: MainWindow, file: Path) -> None:
    kept, panes = QSettings(str(file), QSettings.Format.IniFormat), window.project.panes
    for name, restore in (
        ("window", window.restoreGeometry),
        ("lists", window.project.sidebar.lists.restoreState),
    ):
        if isinstance(state := kept.value(name), QByteArray):
            restore(state)
    for name in panes.widths:
        with contextlib.suppress(ValueError):
            panes.widths[name] = min(max(int(str(kept.value(f"{name}_width"))), 200), 1000)
    panes.wants_sidebar = kept.value("sidebar") != "hidden"
    panes.wants_activity = {"shown": True, "hidden": False}.get(str(kept.value("activity")))


def keep_layout(window: MainWindow, file: Path) -> None:
    kept, panes = QSettings(str(file), QSettings.Format.IniFormat), window.project.panes
    kept.setValue("window", window.saveGeometry())
    kept.setValue("lists", window.project.sidebar.lists.saveState())
    for name, width in panes.widths.items():
        kept.setValue(f"{name}_width", width)
    for name, wanted in (("sidebar", panes.wants_sidebar), ("activity", panes.wants_activity)):
        kept.setValue(name, {True: "shown", False: "hidden", None: ""}[wanted])
    kept.sync()


def is_in_background() -> bool:
    return QApplication.applicationState() != Qt.ApplicationState.ApplicationActive


class Notifier:
    def __init__(self, window: QWidget) -> None:
        self._window = window
        self._tray: QSystemTrayIcon | None = None

    async def notify(self, title: str, text: str) -> None:
        QApplication.alert(self._window)
        with contextlib.suppress(OSError):
            if await asyncio.to_thread(desktop.notify, title, text):
                return
        if self._tray is None and QSystemTrayIcon.isSystemTrayAvailable():
            self._tray = QSystemTrayIcon(self._window.windowIcon(), self._window)
            self._tray.messageClicked.connect(self._window.activateWindow)
            self._tray.activated.connect(self._window.activateWindow)
        if self._tray is not None:
            self._tray.show()
            self._tray.showMessage(title, text)

    def dismiss(self) -> None:
        if self._tray is not None:
            self._tray.hide()
