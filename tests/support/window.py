"""Driving the real window as a person would."""

import asyncio
import time

from PySide6.QtCore import QEvent, QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QContextMenuEvent, QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from handrail.agent.options import Options
from handrail.ui.application import create_window
from handrail.ui.blocks.specs import Banner, Header, Panel
from handrail.ui.chat.rows import SpendingRow


async def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.005)
    return value


def click(widget):
    assert widget.isVisible()
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def press(keys):
    """To whatever has the focus, as a keyboard would."""
    QTest.keySequence(QApplication.focusWidget(), QKeySequence(keys))


def write(text):
    QTest.keyClicks(QApplication.focusWidget(), text)


def click_item(view, item):
    QTest.mouseClick(
        view.viewport(), Qt.MouseButton.LeftButton, pos=view.visualItemRect(item).center()
    )


def right_click(view, item):
    point = view.visualItemRect(item).center()
    QTest.mouseClick(view.viewport(), Qt.MouseButton.RightButton, pos=point)
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, view.mapToGlobal(point))
    QApplication.sendEvent(view.viewport(), event)


async def choose(title):
    """From the menu that is open."""
    menu = await until(QApplication.activePopupWidget)
    action = next(each for each in menu.actions() if each.text() == title)
    QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(action).center())


def drop(window, *paths):
    (content := QMimeData()).setUrls(list(map(QUrl.fromLocalFile, paths)))
    how = (
        Qt.DropAction.CopyAction,
        content,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.NoModifier,
    )
    for kind in (QDragEnterEvent, QDropEvent):
        QApplication.sendEvent(window, kind(QPointF(400, 300), *how))


def titles(choice_list):
    return [choice.title for choice in choice_list.choices]


def point_in(view, wanted, action=None):
    """Where a block on screen has its action, or else where its text starts."""
    block, top = next((block, top) for _, block, top in view.shown if wanted(block))
    layout = view.layout_of(block)
    local = layout.actions[action].center() if action else layout.origin + QPointF(1, 8)
    return (view.origin(top) + local).toPoint()


def click_in(view, wanted, action=None):
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=point_in(view, wanted, action))


def text_on_screen(view):
    def text(block):
        match block:
            case Header():
                return f"{block.verb} {block.subject} ({block.status})"
            case Panel():
                return "\n".join(line.mark + line.text for line in block.lines)
            case Banner():
                return block.text
        return view.layout_of(block).document.toPlainText()

    shown = ((view.position.rows[place[0]], block) for place, block, _ in view.shown)
    return "\n".join(text(block) for row, block in shown if not isinstance(row, SpendingRow))


class Desktop:
    def __init__(self):
        self.window = None

    async def launch(self, folder=None, prompt=None, *, tour=False, size=(1280, 800), **options):
        self.window = create_window(QApplication.instance(), Options(**options))
        self.page = self.window.project
        self.chat, self.sidebar = self.page.chat, self.page.sidebar
        self.view, self.editor = self.chat.view, self.chat.composer.editor
        self.window.resize(*size or self.window.size().toTuple())
        self.window.start(folder and str(folder), prompt, tour=tour)
        if folder and folder.is_dir():
            await self.opened(folder)
            session = self.chat.session
            await until(
                lambda: not prompt or session.running or session.transcript.rows or session.draft
            )

    async def opened(self, folder):
        await until(lambda: self.chat.session and self.chat.session.workspace.root == folder)
        await until(lambda: self.chat.session.loaded)

    async def quit(self):
        if self.window is not None:
            self.window.quit_now()
            await self.window.shut_down()
            self.window.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            self.window = None

    def say(self, text):
        QTest.keyClicks(self.editor, text)
        QTest.keyClick(self.editor, Qt.Key.Key_Return)

    async def idle(self):
        await until(lambda: not self.chat.session.running)

    async def question(self, *, armed=True):
        desk = self.page.desk
        dialog = await until(lambda: desk.dialog and desk.dialog.isVisible() and desk.dialog)
        await until(dialog.isActiveWindow)
        if armed:
            await until(lambda: dialog._armed)
        return dialog

    async def turn(self, text):
        self.say(text)
        await self.idle()

    async def focus(self):
        """With no window manager, nothing gives the focus back when a dialog closes."""
        self.window.activateWindow()
        await until(lambda: QApplication.activeWindow() is self.window)

    async def dialog(self, kind):
        return await until(
            lambda: next(filter(kind.isVisible, self.window.findChildren(kind)), None)
        )

    def screen(self):
        return text_on_screen(self.view)
