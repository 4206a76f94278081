"""One server or Python file: how it stands, its tools, and what it has printed."""

import textwrap
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtWidgets import QButtonGroup, QHeaderView, QStackedWidget, QTreeView, QWidget

from handrail.agent.tools_view import FileView, ServerView, SourceView
from handrail.agent.wording import as_displayed, one_line
from handrail.ui.settings.tools_link import ToolsLink
from handrail.ui.theme import Theme
from handrail.ui.widgets import (
    button,
    column,
    label,
    message_label,
    row,
    show_message,
    text_box,
    tooltip,
)
from handrail_tools.contract.words import counted

TONES = {
    "ready": "success",
    "starting": "warning",
    "needs sign-in": "warning",
    "lost": "danger",
    "failed": "danger",
    "stopped": "faint",
    "disabled": "faint",
}
_STATES = {"starting": "Starting…", "lost": "Lost, and starts again when it is next used"}
_WHY_NO_TOOLS = {
    "needs sign-in": "Sign in with your browser to see its tools.",
    "starting": "Its tools show here once it has started, or you have signed in.",
    "disabled": "Enable it to use its tools.",
    "ready": "It offers no tools.",
}
_EFFECT_TONES = {"read-only": "muted", "write": "warning", "destructive": "danger"}


class _ToolTable(QAbstractTableModel):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self.tools: Sequence[tuple[str, str, str]] = ()

    def rowCount(self, parent: Any = QModelIndex()) -> int:  # noqa: B008
        return 0 if parent.isValid() else len(self.tools)

    def columnCount(self, parent: Any = None) -> int:
        return 3

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        name, effect, about = tool = self.tools[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return one_line(tool[index.column()])
        if role == Qt.ItemDataRole.ForegroundRole:
            return self._theme.colour(["text", _EFFECT_TONES[effect], "muted"][index.column()])
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip("\n".join([name, *textwrap.wrap(about[:600], 80)]))
        return None


class SourceDetail(QWidget):
    def __init__(self, link: ToolsLink, theme: Theme) -> None:
        super().__init__()
        self._link = link
        self._source: SourceView | None = None
        self.title, self.state, self._target = label(kind="title"), label(), label(kind="muted")
        self.problem = message_label("error")
        self.sign_in_button = button("Sign in", lambda: self._restart(sign_in=True), "primary")
        self.restart_button = button("Restart", self._restart)
        self.switch_button = button("Disable", self._switch)
        self.remove_button = button("Remove", self._remove)
        self.table, self._model = QTreeView(), _ToolTable(theme)
        self.table.setModel(self._model)
        self.table.setObjectName("tools")
        self.table.setAccessibleName("Tools")
        self.table.setHeaderHidden(True)
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setSelectionMode(QTreeView.SelectionMode.NoSelection)
        self.table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.header().setSectionResizeMode(2, QHeaderView.ResizeMode.Stretch)
        self.table.header().setResizeContentsPrecision(100)
        self.output = text_box("What the server has printed", theme.code_font)
        self.output.setPlaceholderText("It has printed nothing.")
        self._pages, self._tabs = QStackedWidget(), QButtonGroup(self)
        self.tools_tab, self.output_tab = button("Tools", kind="tab"), button("Output", kind="tab")
        self._empty, listing = message_label("hint"), QWidget()
        listing.setLayout(column(self._empty, self.table))
        for tab, page in ((self.tools_tab, listing), (self.output_tab, self.output)):
            tab.setCheckable(True)
            self._tabs.addButton(tab, self._pages.addWidget(page))
        self._tabs.idToggled.connect(lambda: self._pages.setCurrentIndex(self._tabs.checkedId()))
        actions = self.sign_in_button, self.restart_button, self.switch_button, self.remove_button
        heading = row(column(self.title, self.state, spacing=4), *actions)
        heading.setStretch(0, 1)
        tabs = row(self.tools_tab, self.output_tab, None, spacing=4)
        layout = column(heading, self._target, self.problem, column(tabs, self._pages), spacing=16)
        layout.setStretch(3, 1)
        self.setLayout(layout)

    def show_source(self, source: SourceView) -> None:
        before, self._source = self._source, source
        is_server, is_on = isinstance(source, ServerView), source.state != "disabled"
        kind = "MCP server" if is_server else "Python file"
        state = _STATES.get(source.state, source.state.capitalize())
        self.title.setText(one_line(source.name))
        self.state.setText(f"{state}  ·  {kind}{' of this project' * source.in_project}")
        self._target.setText(one_line(source.target, 400))
        needs_sign_in = source.state == "needs sign-in"
        show_message(self.problem, "" if needs_sign_in else source.problem[:1000])
        self.sign_in_button.setVisible(needs_sign_in)
        self.restart_button.setVisible(is_on and not needs_sign_in)
        self.restart_button.setText("Restart" if is_server else "Reload")
        self.switch_button.setVisible(is_server)
        self.switch_button.setText("Disable" if is_on else "Enable")
        self.remove_button.setVisible(is_server and not source.in_project)
        self.output_tab.setVisible(is_server)
        self.tools_tab.setText(counted(len(source.tools), "tool"))
        why = _WHY_NO_TOOLS.get(source.state, "Its tools show here once it works.")
        show_message(self._empty, "" if source.tools else why)
        if source.tools != self._model.tools:
            self._model.beginResetModel()
            self._model.tools = source.tools
            self._model.endResetModel()
        output = as_displayed(source.output) if isinstance(source, ServerView) else ""
        if output != self.output.text():
            self.output.set_text(output)
        if not before or (before.name, before.state) != (source.name, source.state):
            self.remove_button.setText("Remove")
            (self.output_tab if source.problem and output else self.tools_tab).setChecked(True)

    def _restart(self, *, sign_in: bool = False) -> None:
        if isinstance(source := self._source, FileView):
            self._link.do(lambda tools: tools.reload(source.path))
        elif source is not None:
            self._link.do(lambda tools: tools.restart(source.name, sign_in=sign_in))

    def _switch(self) -> None:
        if (source := self._source) is not None:
            self._link.do(lambda tools: tools.set_enabled(source.name, source.state == "disabled"))

    def _remove(self) -> None:
        # Its entry may hold the only copy of a token.
        if self.remove_button.text() == "Remove":
            self.remove_button.setText("Remove for good?")
        elif (source := self._source) is not None:
            self._link.do(lambda tools: tools.remove(source.name))
