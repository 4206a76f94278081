"""The left side of the window: the project's menu, its conversations and its files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QMenu, QSizePolicy, QSplitter, QWidget

from handrail.store.home import Home
from handrail.ui.panels.conversations import ConversationList
from handrail.ui.panels.file_tree import FileTree
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import (
    IconButton,
    caption,
    column,
    label,
    menu_button,
    message_label,
    row,
    set_menu_title,
    show_message,
    tooltip,
)


class Sidebar(QFrame):
    new_chat = Signal()
    browse = Signal()
    folder_chosen = Signal(object)
    change_key = Signal()
    show_tools = Signal()
    rule_removed = Signal(str)
    secrets_shown = Signal(bool)

    def __init__(self, theme: Theme, tasks: Tasks, home: Home) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.menu = QMenu(self)
        self.project_button = menu_button(self.menu, "project")
        self.project_button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.settings_button = IconButton(theme, "settings", "Settings", None)
        self.new_button = IconButton(theme, "plus", "New chat", self.new_chat.emit, "quiet")
        self.conversations = ConversationList(theme, tasks, home)
        self.files = FileTree(theme, tasks)
        self.lists = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=8)
        self.problem = message_label("warning")
        self.files.out_of_watches.connect(self._show_problem)
        files = QWidget()
        files.setLayout(column(label("Files", "section"), self.problem, self.files, spacing=0))
        self.lists.addWidget(self.conversations)
        self.lists.addWidget(files)
        self.lists.setSizes([300, 420])
        heading = row(self.project_button, self.settings_button, spacing=0)
        parts = heading, self.new_button, self.conversations.search, self.lists
        self.setLayout(layout := column(*parts, spacing=4))
        layout.setContentsMargins(8, 8, 8, 8)
        self.setMinimumWidth(200)

    def _show_problem(self, text: str) -> None:
        show_message(self.problem, text)

    def show_project(self, root: Path) -> None:
        set_menu_title(self.project_button, root.name or str(root))
        self.project_button.setAccessibleName(f"Project: {root.name}")
        self.project_button.setToolTip(tooltip(str(root)))
        self.files.show_folder(root)

    def fill_menu(self, recent: Sequence[Path], rules: Sequence[str], secrets: bool) -> None:
        self.menu.clear()
        self.menu.addAction("Open folder…", self.browse.emit)
        for folder in recent:
            self.menu.addAction(caption(str(folder)), partial(self.folder_chosen.emit, folder))
        self.menu.addSeparator()
        self.menu.addAction("Tools…", self.show_tools.emit)
        self.menu.addAction("API key…", self.change_key.emit)
        allow = self.menu.addAction("Let commands read secrets files")
        allow.setCheckable(True)
        allow.setChecked(secrets)
        allow.triggered.connect(self.secrets_shown)
        if rules:
            self.menu.addSeparator()
        for rule in rules:
            self.menu.addAction(
                caption(f"Stop allowing {rule}"), partial(self.rule_removed.emit, rule)
            )
