"""Where the user types."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from PySide6.QtCore import Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QFrame, QMenu, QPushButton

from handrail.agent.wording import DROPPED, one_line
from handrail.store.settings import Effort, Mode, Settings
from handrail.ui.chat.editor import Editor
from handrail.ui.theme import Theme
from handrail.ui.widgets import (
    IconButton,
    button,
    caption,
    column,
    empty,
    menu_button,
    row,
    set_menu_title,
    tooltip,
)
lazy from handrail.agent.tools_view import ServerView, ToolsView

_MODES: dict[Mode, tuple[str, str]] = {
    "ask": ("Ask", "Every change waits for you"),
    "auto": ("Auto", "Changes land at once, unless they are destructive"),
    "plan": ("Plan", "Looks and rehearses, but changes nothing"),
}
_WHEN_IDLE = "Ask, or describe a change. @ adds a file, / runs a command"
_WHILE_RUNNING = "Enter steers it at the next step. Alt+Enter waits for the turn to end"
COMPACT = "/compact", "Sum up the conversation, to free the context"
_MOST_CHIPS = 4
_MOST_OFFERED = 100


class Composer(QFrame):
    submitted = Signal()
    stopped = Signal()
    mode_chosen = Signal(str)
    model_chosen = Signal(str, object)
    more_models = Signal()
    browse = Signal()
    changed = Signal()

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._files: list[str] = []
        self.chips: list[QPushButton] = []
        self._chip_row = row(spacing=4)
        self.setObjectName("composer")
        self._ready = self._running = False
        self.editor = Editor()
        self.editor.entered.connect(partial(self._show_focus, True))
        self.editor.left.connect(partial(self._show_focus, False))
        self.editor.textChanged.connect(self.changed)
        self.changed.connect(self._enable_send)
        self.send_button = button("Send", self.submitted.emit, "primary")
        self.submitted.connect(self.editor.setFocus)
        self.editor.submitted.connect(self.send_button.click)
        self.stop_button = button("Stop", self.stopped.emit)
        self.stop_button.setToolTip("Escape")
        menu = QMenu(self)
        for mode, (name, meaning) in _MODES.items():
            action = menu.addAction(f"{name}\t{meaning}", partial(self.mode_chosen.emit, mode))
            action.setCheckable(True)
        self.mode_button = menu_button(menu, "picker")
        self.mode_button.setAccessibleName("Mode")
        self._using = Settings()
        self._usual_models: Sequence[str] = ()
        self._commands: Sequence[tuple[str, str]] = ()
        self.model_button = menu_button(QMenu(self), "picker")
        self.model_button.setAccessibleName("Model")
        self.model_button.menu().aboutToShow.connect(self._fill_model_menu)
        self._servers: list[ServerView] = []
        self.attach_button = IconButton(theme, "plus", "Attach or insert", None)
        self.attach_button.setMenu(QMenu(self))
        self.attach_button.menu().aboutToShow.connect(self._fill_attach_menu)
        pickers = [row(self.attach_button, self.mode_button, self.model_button, spacing=0)]
        controls = row(*pickers, None, self.stop_button, self.send_button)
        self.setLayout(layout := column(self._chip_row, self.editor, controls, spacing=0))
        layout.setContentsMargins(8, 8, 8, 8)
        self.show_state(ready=False, running=False, mode="ask")

    def text(self) -> str:
        """With a last line for each attachment."""
        return "\n".join(
            filter(None, [self.editor.text(), *(f'@"{file}"' for file in self._files)])
        )

    def set_text(self, text: str) -> None:
        self._show_files(DROPPED.findall(text))
        self.editor.set_text(DROPPED.sub("", text))

    def attach(self, file: Path) -> None:
        self._show_files([*self._files, str(file)])
        self.editor.setFocus()

    def show_state(self, *, ready: bool, running: bool, mode: Mode) -> None:
        if running != self._running:
            self.editor.viewport().update()  # Qt repaints only the cursor for a new placeholder.
        self._ready = ready
        self._running = running
        self.editor.setPlaceholderText(_WHILE_RUNNING if running else _WHEN_IDLE)
        self._enable_send()
        self.stop_button.setVisible(running)
        set_menu_title(self.mode_button, _MODES[mode][0])
        self.mode_button.setToolTip(_MODES[mode][1])
        for action, choice in zip(self.mode_button.menu().actions(), _MODES, strict=True):
            action.setChecked(choice == mode)

    def show_script(self) -> None:
        set_menu_title(self.model_button, "The tour's script")
        self.model_button.setEnabled(False)

    def show_model(self, using: Settings, usual: Sequence[str]) -> None:
        self._using, self._usual_models = using, usual
        self.model_button.setEnabled(True)
        name = using.model if len(using.model) <= 28 else f"…{using.model[-27:]}"
        set_menu_title(
            self.model_button, one_line(name) + f" · {using.effort}" * bool(using.effort)
        )

    def show_tools(self, view: ToolsView) -> None:
        self._servers = [server for server in view.servers if server.prompts or server.resources]
        self._commands = view.commands

    def insert_word(self, word: str) -> None:
        cursor = self.editor.textCursor()
        after_space = (
            cursor.atStart() or cursor.document().characterAt(cursor.position() - 1).isspace()
        )
        self.editor.insertPlainText(f"{'' if after_space else ' '}{word} ")
        self.editor.setFocus()

    def _show_focus(self, focused: bool) -> None:
        self.setProperty("focused", focused)
        self.style().polish(self)

    def _show_files(self, files: list[str]) -> None:
        if files == self._files:
            return
        self._files = files
        empty(self._chip_row)
        groups = [[file] for file in files]
        if len(files) > _MOST_CHIPS:
            groups[_MOST_CHIPS - 1 :] = [files[_MOST_CHIPS - 1 :]]
        self.chips = list(map(self._chip, groups))
        for chip in self.chips:
            self._chip_row.addWidget(chip)
        self._chip_row.addStretch(bool(files))
        self._chip_row.setContentsMargins(0, 0, 0, 4 * bool(files))
        self.changed.emit()

    def _chip(self, group: list[str]) -> QPushButton:
        def remove() -> None:
            self.editor.setFocus()
            self._show_files([file for file in self._files if file not in group])

        names = [Path(file).name for file in group]
        title = f"{len(names)} more" if names[1:] else one_line(names[0], 20)
        chip = IconButton(self._theme, "close", title, remove, "chip")
        chip.setAccessibleName(f"Remove {title}")
        chip.setToolTip(tooltip("\n".join(["Remove:", *names])))
        return chip

    def _fill_model_menu(self) -> None:
        (menu := self.model_button.menu()).clear()
        model, effort = self._using.model, self._using.effort
        for each in dict.fromkeys([model, *self._usual_models]):
            _add_choice(
                menu,
                one_line(each, 80),
                each == model,
                partial(self.model_chosen.emit, each, effort),
            )
        menu.addAction("Other models and providers…", self.more_models.emit)
        menu.addSeparator()
        for level in (None, *get_args(Effort)):
            title = f"{level.capitalize()} effort" if level else "The model's own effort"
            _add_choice(menu, title, level == effort, partial(self.model_chosen.emit, model, level))

    def _fill_attach_menu(self) -> None:
        (menu := self.attach_button.menu()).clear()
        for earlier in menu.findChildren(QMenu):
            earlier.deleteLater()
        menu.addAction("Attach files or images…", self.browse.emit)
        menu.addSeparator()
        for word, about in [COMPACT, *self._commands[:_MOST_OFFERED]]:
            title = f"{one_line(word, 60)}\t{one_line(about, 60)}"
            menu.addAction(caption(title), partial(self._attach, word))
        for server in self._servers:
            for kind, offers in (("prompts", server.prompts), ("resources", server.resources)):
                if offers:
                    inner = menu.addMenu(caption(f"{one_line(server.name, 40)}: {kind}"))
                    inner.setStyleSheet("QMenu { menu-scrollable: 1; }")
                for word, about in offers[:_MOST_OFFERED]:
                    title = f"{one_line(word.partition(':')[2], 60)}\t{one_line(about, 60)}"
                    inner.addAction(caption(title), partial(self._attach, word))
                if len(offers) > _MOST_OFFERED:
                    inner.addAction("handrail tools lists the rest").setEnabled(False)

    def _attach(self, word: str) -> None:
        if word.startswith("/"):
            self.editor.moveCursor(QTextCursor.MoveOperation.Start)
        self.insert_word(word)

    def _enable_send(self) -> None:
        has_text = bool(self._files) or not self.editor.document().isEmpty()
        self.send_button.setEnabled(self._ready and has_text)
        self.send_button.setVisible(has_text or not self._running)


def _add_choice(menu: QMenu, title: str, is_current: bool, choose: Callable[[], None]) -> None:
    action = menu.addAction(caption(title), choose)
    action.setCheckable(True)
    action.setChecked(is_current)
