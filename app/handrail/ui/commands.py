"""Everything that the window can be told to do, for its menus, its keys and the palette alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from handrail.agent.changelog import UndoRequest
from handrail.store.settings import TEXT_SIZES
from handrail.ui.chat.rows import ReplyRow, UserRow
from handrail.ui.chat.session import Session
from handrail.ui.choices import Choice
from handrail.ui.fuzzy import Fuzzy
from handrail.ui.theme import USUAL_TEXT_SIZE, Theme
lazy from handrail.store.database import Summary
lazy from handrail.ui.palette import Finder, Palette
lazy from handrail.ui.window import MainWindow

_ROLES = {"Settings…": QAction.MenuRole.PreferencesRole, "Quit": QAction.MenuRole.QuitRole}


class Command(NamedTuple):
    title: str
    keys: str
    run: Callable[[], object]
    is_possible: Callable[[], object] = lambda: True


class Commands:
    def __init__(self, window: MainWindow, theme: Theme) -> None:
        self._window, self._page, self._chat = window, window.project, window.project.chat
        self._theme = theme
        self.palette: Palette | None = None
        self.actions: dict[str, QAction] = {}
        self._all: list[Command] = []
        menus = {
            "&File": self._file(),
            "&Edit": self._edit(),
            "&Conversation": self._conversation(),
            "&View": self._view(),
        }
        for title, groups in menus.items():
            self._fill(window.menuBar().addMenu(title), groups)

    @property
    def _session(self) -> Session:
        assert self._chat.session is not None
        return self._chat.session

    def _file(self) -> list[list[Command]]:
        window, page = self._window, self._page
        return [
            [
                Command("New chat", "Ctrl+N", page.new_chat, self._in_project),
                Command("Open folder…", "Ctrl+O", window.browse),
                Command("Go to file…", "Ctrl+P", self._go_to_file, self._in_project),
                Command(
                    "Attach files or images…",
                    "Ctrl+Shift+O",
                    self._chat.composer.browse.emit,
                    self._in_project,
                ),
            ],
            [
                Command("Models and providers…", "", window.show_models),
                Command("Tools…", "", window.show_tools, lambda: page.workspace),
                Command("Settings…", "Ctrl+,", window.show_settings),
            ],
            [
                Command("Take the tour", "", window.start_tour),
                Command(
                    "Leave the tour",
                    "",
                    self._chat.tour_left.emit,
                    self._chat.tour_banner.isVisible,
                ),
                Command("Quit", "Ctrl+Q", window.close),
            ],
        ]

    def _edit(self) -> list[list[Command]]:
        def undoable() -> tuple[str, ...]:
            return self._session.transcript.changes.last_undoable() if self._is_idle() else ()

        def can_redo() -> bool:
            return self._is_idle() and bool(self._session.transcript.changes.undos)

        undo = self._page.undo
        return [
            [
                Command(
                    "Undo the last turn's changes…",
                    "Ctrl+Alt+Z",
                    lambda: undo(UndoRequest(undoable())),
                    undoable,
                ),
                Command(
                    "Redo the changes…",
                    "Ctrl+Alt+Shift+Z",
                    partial(undo, UndoRequest(redo=True)),
                    can_redo,
                ),
            ],
            [
                Command(
                    "Edit the last message",
                    "",
                    self._edit_last,
                    lambda: self._is_idle() and self._last(UserRow),
                ),
                Command(
                    "Copy the last reply",
                    "Ctrl+Shift+C",
                    self._copy_last,
                    lambda: self._in_project() and self._last(ReplyRow),
                ),
            ],
            [
                Command("Find…", "Ctrl+F", self._find, self._in_project),
                Command(
                    "Search all conversations…",
                    "Ctrl+Shift+F",
                    partial(self._in_sidebar, self._page.sidebar.conversations.search),
                    self._in_project,
                ),
            ],
        ]

    def _conversation(self) -> list[list[Command]]:
        chat, act = self._chat, self._page.act

        def is_stored() -> bool:
            return self._in_project() and self._session.transcript.messages > 0

        return [
            [
                Command(
                    "Stop",
                    "Ctrl+.",
                    chat.stop,
                    lambda: self._in_project() and self._session.running,
                ),
                Command(
                    "Retry",
                    "Ctrl+R",
                    chat.retry,
                    lambda: self._is_idle() and self._session.transcript.can_retry,
                ),
                Command(
                    "Sum up, to free the context",
                    "",
                    lambda: chat.offer("/compact", send=True),
                    lambda: is_stored() and self._is_idle(),
                ),
                Command(
                    "Choose the mode…",
                    "Ctrl+Shift+M",
                    chat.composer.mode_button.showMenu,
                    chat.isVisible,
                ),
                Command(
                    "Choose the model…",
                    "",
                    chat.composer.model_button.showMenu,
                    lambda: chat.isVisible() and chat.composer.model_button.isEnabled(),
                ),
            ],
            [
                Command("Rename…", "F2", lambda: act(lambda on: on.rename()), is_stored),
                Command("Pin or unpin", "", lambda: act(lambda on: on.pin()), is_stored),
                Command("Fork", "", lambda: act(lambda on: on.fork()), is_stored),
                Command(
                    "Export as Markdown…", "", lambda: act(lambda on: on.export("md")), is_stored
                ),
                Command(
                    "Export as JSON…", "", lambda: act(lambda on: on.export("json")), is_stored
                ),
                Command("Delete…", "", lambda: act(lambda on: on.delete()), is_stored),
            ],
            [
                Command(
                    "Next conversation", "Ctrl+PgDown", partial(self._step, 1), self._in_project
                ),
                Command(
                    "Previous conversation", "Ctrl+PgUp", partial(self._step, -1), self._in_project
                ),
            ],
        ]

    def _view(self) -> list[list[Command]]:
        page, panes, save = self._page, self._page.panes, self._window.save_setting
        return [
            [
                Command(
                    "Command palette…",
                    "Ctrl+Shift+P",
                    partial(
                        self._open_palette,
                        "Run a command, or open a conversation",
                        self._find_command,
                    ),
                )
            ],
            [
                Command(
                    "Show or hide the sidebar",
                    "Ctrl+B",
                    lambda: panes.choose_sidebar(page.sidebar.isHidden()),
                    self._in_project,
                ),
                Command(
                    "Show or hide the changes",
                    "Ctrl+J",
                    page.status.panel_button.click,
                    self._in_project,
                ),
            ],
            [
                Command("Go to the message box", "Ctrl+L", self._go_to_composer, self._in_project),
                Command(
                    "Go to the files",
                    "Ctrl+Shift+E",
                    partial(self._in_sidebar, page.sidebar.files),
                    self._in_project,
                ),
                Command("Go to the next pane", "F6", self._next_pane, self._in_project),
            ],
            [
                Command("Larger text", "Ctrl+=; Ctrl++", partial(self._resize_text, 1)),
                Command("Smaller text", "Ctrl+-", partial(self._resize_text, -1)),
                Command("Usual text size", "Ctrl+0", partial(save, "text_size", USUAL_TEXT_SIZE)),
            ],
            [
                Command(f"{name.capitalize()} theme", "", partial(save, "theme", name))
                for name in ("system", "light", "dark")
            ],
        ]

    def _fill(self, menu: QMenu, groups: Sequence[Sequence[Command]]) -> None:
        def enable(*, is_open: bool) -> None:
            # A disabled action's keys would stay dead until the menu next opened.
            for each in (each for group in groups for each in group):
                self.actions[each.title].setEnabled(not is_open or bool(each.is_possible()))

        for group in groups:
            menu.addSeparator()
            for command in group:
                action = self.actions[command.title] = menu.addAction(
                    command.title, partial(self._run, command)
                )
                action.setShortcuts(
                    QKeySequence.listFromString(command.keys) if command.keys else []
                )
                action.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
                action.setMenuRole(_ROLES.get(command.title, QAction.MenuRole.NoRole))
            self._all += group
        menu.aboutToShow.connect(lambda: enable(is_open=True))
        menu.aboutToHide.connect(lambda: enable(is_open=False))

    def _run(self, command: Command) -> None:
        if command.is_possible():
            if QApplication.activeWindow() is not self._window:
                self._window.activateWindow()  # Its keys also work in the approval dialog.
            command.run()

    def _in_project(self) -> bool:
        return self._page.isVisible() and self._chat.session is not None

    def _is_idle(self) -> bool:
        return self._in_project() and not self._session.running

    def _last(self, kind: type[UserRow | ReplyRow]) -> UserRow | ReplyRow | None:
        return next(
            (row for row in reversed(self._session.transcript.rows) if isinstance(row, kind)), None
        )

    def _edit_last(self) -> None:
        if isinstance(message := self._last(UserRow), UserRow):
            self._chat.go_back(message, resend=False)

    def _copy_last(self) -> None:
        if reply := self._last(ReplyRow):
            QGuiApplication.clipboard().setText(reply.text)

    def _find(self) -> None:
        preview = self._page.files.preview
        in_file = preview and (
            self._chat.isHidden() or preview.isAncestorOf(self._window.focusWidget())
        )
        (preview if preview and in_file else self._chat).find_bar.open()

    def _step(self, by: int) -> None:
        self._page.sidebar.conversations.step(by)
        self._page.sidebar.conversations.choose_current()

    def _in_sidebar(self, widget: QWidget) -> None:
        self._page.panes.choose_sidebar(True)
        widget.setFocus()

    def _go_to_composer(self) -> None:
        self._page.panes.show_chat()
        self._chat.composer.editor.setFocus()

    def _next_pane(self) -> None:
        page, preview, now = self._page, self._page.files.preview, QApplication.focusWidget()
        if (asking := page.desk.on_screen) is not None and now is self._chat.composer.editor:
            asking.activateWindow()
            return
        order = [self._chat.composer.editor, self._chat.view, *([preview.view] if preview else [])]
        order += page.activity.changes, page.sidebar.conversations, page.sidebar.files
        shown = [each for each in order if each.isVisible()]
        shown[(shown.index(now) + 1) % len(shown) if now in shown else 0].setFocus(
            Qt.FocusReason.TabFocusReason
        )

    def _resize_text(self, by: int) -> None:
        if (size := self._theme.text_size + by) in TEXT_SIZES:
            self._window.save_setting("text_size", size)

    def _open_palette(self, hint: str, find: Finder) -> Palette:
        self.palette = self.palette or Palette(self._window, self._theme, self._window.tasks)
        self.palette.open(hint, find)
        return self.palette

    async def _find_command(self, typed: str) -> list[Choice]:
        native, start = QKeySequence.SequenceFormat.NativeText, self._window.tasks.start
        choices = [
            Choice(each.title, each.run, self.actions[each.title].shortcut().toString(native))
            for each in self._all
            if each.is_possible()
        ]

        def go_to(about: Summary) -> None:
            start(self._page.go_to(about.project, about.id))

        for about in self._page.summaries[:2000] if self._in_project() else ():
            choices.append(Choice(about.title, partial(go_to, about), "Conversation"))
        return [choices[at] for at in Fuzzy([each.title for each in choices]).best(typed)]

    def _go_to_file(self) -> None:
        index, show = self._chat.completion.files, self._page.files.show
        assert index is not None

        async def find(typed: str) -> list[Choice]:
            if not index.is_read:
                return [Choice("Looking…")]
            found = await index.find(typed, folders=False)
            return [
                each._replace(value=partial(show, index.root / each.value, focus=True))
                for each in found
            ]

        palette = self._open_palette("Go to a file", find)
        self._window.tasks.start(index.read(palette.refresh))
