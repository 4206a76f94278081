"""The Tools page: every server and Python file on the left, and the chosen one on the right."""

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QShortcut, QShowEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QStackedWidget, QWidget

from handrail.agent.tools_view import ServerView, SourceView, ToolsView
from handrail.agent.wording import one_line
from handrail.store.home import Home
from handrail.ui.settings.add_server import AddServer
from handrail.ui.settings.source_detail import TONES, SourceDetail
from handrail.ui.settings.tools_link import ToolsLink
from handrail.ui.settings.trust_detail import TrustDetail
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import (
    IconButton,
    column,
    label,
    message_label,
    railed,
    show_message,
)

TRUST = "trust"
_KEY = Qt.ItemDataRole.UserRole


class ToolsPage(QWidget):
    finished = Signal()

    def __init__(self, link: ToolsLink, home: Home, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._link = link
        self._theme = theme
        self._view = ToolsView()
        self._chosen: str | None = None
        """None until there is a choice, and empty for the form that adds a server."""
        self.list = QListWidget()
        self.list.setAccessibleName("Servers and Python files")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.currentItemChanged.connect(lambda item: self.choose(item and item.data(_KEY)))
        self.back_button = IconButton(theme, "back", "Back", self.finished.emit, "quiet")
        self.add_button = IconButton(
            theme, "plus", "Add a server", lambda: self.choose(""), "quiet"
        )
        self.faults, self.problem = message_label("warning"), message_label("error")
        self.adding = AddServer(link, home, theme, tasks)
        self.adding.added.connect(lambda name: self.choose(f"server {name}"))
        self.source = SourceDetail(link, theme)
        self.trust = TrustDetail(link, theme)
        self._details = QStackedWidget()
        for detail in (self.adding, self.source, self.trust):
            self._details.addWidget(detail)
        side = self.back_button, self.add_button, label("Tools", "section"), self.list
        self.setLayout(railed(side, column(self.problem, self.faults, self._details, spacing=16)))
        # What a server prints raises no signal.
        self._polling = QTimer(self, interval=1000)
        self._polling.timeout.connect(link.look_again)
        QShortcut(Qt.Key.Key_Escape, self).activated.connect(self.finished)
        link.changed.connect(self._show)
        theme.changed.connect(self._show)

    def choose(self, key: str | None) -> None:
        self._chosen = key
        show_message(self.problem, "")
        self._show_chosen()

    def showEvent(self, event: QShowEvent) -> None:
        self._polling.start()
        self._show()

    def hideEvent(self, event: QHideEvent) -> None:
        self._polling.stop()

    def _show(self) -> None:
        if not self.isVisible():
            return
        view = self._view = self._link.view or ToolsView()
        show_message(self.faults, "\n".join(one_line(each, 400) for each in view.problems[:5]))
        trust = ("Trusted", "success") if view.is_trusted else ("Waiting for trust", "warning")
        entries = [(TRUST, "This project's own", *trust)] if view.offered else []
        entries += [(k, s.name, s.state, TONES[s.state]) for k, s in self._sources().items()]
        self.list.blockSignals(True)
        while self.list.count() > len(entries):
            self.list.takeItem(len(entries))
        for index, (key, name, state, tone) in enumerate(entries):
            item = self.list.item(index) or QListWidgetItem(self.list)
            item.setText(one_line(name))
            item.setIcon(self._theme.icon("dot", tone))
            item.setData(_KEY, key)
            item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, state)
        self.list.blockSignals(False)
        self._show_chosen()

    def _sources(self) -> dict[str, SourceView]:
        return {
            f"server {each.name}" if isinstance(each, ServerView) else each.target: each
            for each in (*self._view.servers, *self._view.files)
        }

    def _show_chosen(self) -> None:
        keys = [self.list.item(index).data(_KEY) for index in range(self.list.count())]
        key = str(self._chosen if self._chosen in ["", *keys] else next(iter(keys), ""))
        self.list.blockSignals(True)
        self.list.setCurrentRow(keys.index(key) if key else -1)
        self.list.blockSignals(False)
        if key == TRUST:
            self.trust.show_offer(self._view)
        elif key:
            self.source.show_source(self._sources()[key])
        self._details.setCurrentWidget({"": self.adding, TRUST: self.trust}.get(key, self.source))
