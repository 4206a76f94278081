"""How the window's width is shared between the sidebar, the chat, a file and the changes."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

_WIDE = 1150
_NARROWEST_FOR_THREE = 900


class Panes(QSplitter):
    arranged = Signal()
    chat_returned = Signal()

    def __init__(self, sidebar: QWidget, chat: QWidget, activity: QWidget) -> None:
        super().__init__(childrenCollapsible=False, handleWidth=1)
        self._sidebar, self._chat, self._activity = sidebar, chat, activity
        self._preview: QWidget | None = None
        self.wants_sidebar = True
        self.wants_activity: bool | None = None
        """None until the user has chosen."""
        self._has_news = self._previews = False
        self.widths = {"sidebar": 248, "activity": 312}
        for pane in (sidebar, chat, activity):
            self.addWidget(pane)
        self.splitterMoved.connect(self._note_widths)
        activity.hide()

    def choose_sidebar(self, shown: bool) -> None:
        self.wants_sidebar = shown
        if shown and self.width() < _NARROWEST_FOR_THREE:
            self.wants_activity = False
        self._arrange()

    def choose_activity(self, shown: bool) -> None:
        self.wants_activity = shown
        self._previews &= not shown
        self._arrange()

    def note_news(self) -> None:
        """The changes open by themselves, unless that would crowd the chat."""
        if not self._has_news:
            self._has_news = True
            self._arrange()

    def show_preview(self, preview: QWidget) -> None:
        if self._preview is None:
            self.insertWidget(2, preview)
        if not self._previews:
            self._preview, self._previews = preview, True
            self._arrange()

    def close_preview(self) -> None:
        if self._previews:
            self._previews = False
            self._arrange()
            self.chat_returned.emit()

    def show_chat(self) -> None:
        if self._chat.isHidden():
            self.close_preview()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange()

    def _arrange(self) -> None:
        is_wide = self.width() >= _WIDE
        activity = (
            self._has_news and is_wide if self.wants_activity is None else self.wants_activity
        )
        activity &= not self._previews
        is_crowded = activity and self.width() < _NARROWEST_FOR_THREE
        sides = {
            self._sidebar: self.widths["sidebar"] * (self.wants_sidebar and not is_crowded),
            self._activity: self.widths["activity"] * activity,
        }
        middle = [self._chat] * (is_wide or not self._previews)
        middle += [self._preview] if self._preview and self._previews else []
        sizes = sides | dict.fromkeys(
            middle, max(self.width() - sum(sides.values()), 2) // len(middle)
        )
        panes = [pane for index in range(self.count()) if (pane := self.widget(index))]
        for pane in sorted(panes, key=lambda each: bool(sizes.get(each))):
            pane.setVisible(bool(sizes.get(pane)))
        self.setSizes([sizes.get(pane, 0) for pane in panes])
        self.arranged.emit()

    def _note_widths(self) -> None:
        for name, pane in (("sidebar", self._sidebar), ("activity", self._activity)):
            if pane.isVisible():
                self.widths[name] = pane.width()
