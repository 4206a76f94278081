"""The main window: which page shows, and the ways to open a project."""

import asyncio
import contextlib
from pathlib import Path

from PySide6.QtCore import QEvent, QSize
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from handrail.agent.engine import Engine
from handrail.agent.folders import open_workspace
from handrail.agent.wording import one_line
from handrail.errors import MissingKeyError, SetupError
from handrail.models.endpoint import Endpoint
from handrail.store.settings import Settings, save_setting
from handrail.ui.chat.attaching import files_in
from handrail.ui.chat.editor import is_attachment
from handrail.ui.commands import Commands
from handrail.ui.dialogs import Confirmation, is_accepted, pick
from handrail.ui.habits import Notifier, is_in_background, keep_layout, restore_layout
from handrail.ui.project_page import ProjectPage
from handrail.ui.settings.key_page import KeyPage
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.welcome import WelcomePage
from handrail.ui.widgets import show_message
from handrail_tools.contract.words import counted
lazy from handrail.agent.providers import split_model
lazy from handrail.ui.settings.models_page import ModelsPage
lazy from handrail.ui.settings.settings_page import SettingsPage
lazy from handrail.ui.settings.tools_page import ToolsPage


class MainWindow(QMainWindow):
    def __init__(self, engine: Engine, theme: Theme) -> None:
        super().__init__()
        self._engine = engine
        self._theme = theme
        self._layout_file = engine.home.data / "layout.ini"
        self._waiting_prompt: str | None = None
        self._may_quit = self._in_settings = False
        self._notifier = Notifier(self)
        self.tasks = Tasks(self._report)
        self.closed = asyncio.Event()
        self.welcome = WelcomePage(theme)
        self.key_page = KeyPage(engine, self.tasks)
        self.project = ProjectPage(engine, theme, self.tasks)
        self.tools_page: ToolsPage | None = None
        self.models_page: ModelsPage | None = None
        self.settings_page: SettingsPage | None = None
        self.pages = QStackedWidget()
        for page in (self.welcome, self.key_page, self.project):
            self.pages.addWidget(page)
        self.setCentralWidget(self.pages)
        self.commands = Commands(self, theme)
        theme.dress()
        self.setWindowTitle("Handrail")
        self.setWindowIcon(theme.icon("logo", "accent", 64))
        self.setAcceptDrops(True)
        self.setMinimumSize(720, 480)
        self.resize(self.screen().availableSize().boundedTo(QSize(1200, 800)))
        restore_layout(self, self._layout_file)
        self._connect()

    def _connect(self) -> None:
        project, chat, sidebar = self.project, self.project.chat, self.project.sidebar
        for source in (self.welcome, sidebar):
            source.browse.connect(self.browse)
            source.folder_chosen.connect(lambda folder: self.tasks.start(self._open(folder)))
        for signal in (sidebar.change_key, chat.key_needed):
            signal.connect(self._change_key)
        for signal in (sidebar.show_tools, project.status.tools_button.clicked):
            signal.connect(self.show_tools)
        for signal in (
            self.key_page.other_provider,
            chat.composer.more_models,
            self.welcome.model_button.clicked,
        ):
            signal.connect(self.show_models)
        self.key_page.finished.connect(self._go_back)
        chat.tour_left.connect(self._leave_tour)
        self.welcome.tour_button.clicked.connect(self.start_tour)
        sidebar.settings_button.clicked.connect(self.show_settings)
        chat.sending.connect(lambda: self.tasks.start(self._read_settings()))
        chat.sending.connect(lambda: self.tasks.start(project.check_sandbox()))
        chat.trust_needed.connect(lambda: self.tasks.start(self._show_tools("trust")))
        project.project_changed.connect(self._show_project)
        project.needs_user.connect(self._notify)

    def start(self, folder: str | None, prompt: str | None, *, tour: bool = False) -> None:
        """Show the window. `prompt` is sent in `folder`, or kept as a draft if that cannot open."""
        self._waiting_prompt = prompt
        self._show_page(self.welcome if folder is None and not tour else self.project)
        self.show()
        self.tasks.start(self._start_tour() if tour else self._start(folder))

    async def shut_down(self) -> None:
        keep_layout(self, self._layout_file)
        await self.tasks.close()
        await self.project.sessions.close()
        await asyncio.to_thread(self._engine.close)
        await self.project.sidebar.files.shut_down()

    def quit_now(self) -> None:
        self._may_quit = True
        self.closed.set()
        self.close()

    def browse(self) -> None:
        self.tasks.start(self._browse())

    def start_tour(self) -> None:
        self.tasks.start(self._start_tour())

    def show_models(self) -> None:
        self.tasks.start(self._show_models())

    def show_tools(self) -> None:
        self.tasks.start(self._show_tools(None))

    def show_settings(self) -> None:
        self.tasks.start(self._show_settings())

    def save_setting(self, name: str, value: object) -> None:
        async def save() -> None:
            await asyncio.to_thread(save_setting, self._engine.home.settings_file, [name], value)
            await self._catch_up()

        self.tasks.start(save())

    def changeEvent(self, event: QEvent) -> None:
        returned = event.type() == QEvent.Type.ActivationChange and self.isActiveWindow()
        if returned and not self.closed.is_set():
            self._notifier.dismiss()
            self.project.catch_up()
            self.tasks.start(self._catch_up())

    def closeEvent(self, event: QCloseEvent) -> None:
        turns = sum(session.running for session in self.project.sessions)
        counts = (
            (turns, "conversation"),
            (self.project.activity.running.commands, "background command"),
        )
        work = " and ".join(counted(*count) for count in counts if count[0])
        if work and not self._may_quit:
            event.ignore()
            self.tasks.start(self._ask_to_quit(work))
        else:
            self.closed.set()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if is_attachment(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        if paths := files_in(event.mimeData()):
            self.tasks.start(self._take_drop(paths))
        elif self.project.isVisible():
            self.project.attacher.take(event.mimeData())

    async def _take_drop(self, paths: list[Path]) -> None:
        workspace = self.project.workspace
        if workspace is None or (
            not workspace.contains(paths[0]) and await asyncio.to_thread(paths[0].is_dir)
        ):
            await self._open(paths[0])
        else:
            self.project.attacher.add(paths)

    async def _ask_to_quit(self, work: str) -> None:
        detail = f"Quitting stops {work}. What has been done so far is kept."
        if await is_accepted(Confirmation(self, "Work is still running", detail, "Stop and quit")):
            self.quit_now()

    async def _start(self, folder: str | None) -> None:
        turn_will_ask = self._waiting_prompt is not None
        try:
            if folder is not None:
                await self._open(folder, send=True)
        except SetupError as error:
            self.project.workspace = None
            self._report(str(error))
        if not await self._fill_welcome() and self.project.workspace and not turn_will_ask:
            await self._ask_for_key()

    async def _fill_welcome(self) -> bool:
        """Give whether the model is ready."""
        recent = await self._engine.call(lambda services: services.database.recent_projects())
        self.welcome.show_recent(recent)
        endpoint = await self._endpoint()
        try:
            await self._engine.call(lambda services: services.providers.key(endpoint))
        except MissingKeyError:
            self.welcome.show_model(None)
            return False
        self.welcome.show_model(self.project.chat.settings.model)
        return True

    async def _start_tour(self) -> None:
        workspace, prompt = await self._engine.call(lambda services: services.start_tour())
        await self.project.open(workspace, fresh=True)
        self.project.chat.offer(prompt, send=False)

    def _leave_tour(self) -> None:
        self.project.chat.stop()
        self.project.workspace = None
        self.setWindowTitle("Handrail")
        self._go_back()

    async def _open(self, folder: str | Path, *, send: bool = False) -> None:
        workspace = await asyncio.to_thread(open_workspace, folder)
        prompt, self._waiting_prompt = self._waiting_prompt, None
        await self.project.open(workspace, fresh=prompt is not None)
        if prompt is not None:
            self.project.chat.offer(prompt, send=send)
        if prompt is None or not send:
            self._engine.submit(lambda services: services.warm_up(workspace))

    def _show_project(self) -> None:
        assert self.project.workspace is not None
        self.setWindowTitle(f"{one_line(self.project.workspace.root.name)} \N{EM DASH} Handrail")
        self._in_settings = False
        self._show_page(self.project)

    async def _read_settings(self) -> Settings:
        settings = await self._engine.call(lambda services: services.settings())
        self._theme.choose(settings.theme, settings.text_size)
        self.project.chat.settings = settings
        self.project.chat.refresh()
        return settings

    async def _catch_up(self) -> None:
        """With settings.toml. A mistake in it is reported by whatever next needs it."""
        with contextlib.suppress(SetupError):
            await self._read_settings()
        if self.settings_page is not None and self.settings_page.isVisible():
            workspace = self.project.workspace
            await self.settings_page.read(workspace.root if workspace else None)

    async def _settings_in_use(self) -> Settings:
        settings, session = await self._read_settings(), self.project.chat.session
        return (
            session.using(settings)
            if session and not session.is_tour and self.project.workspace
            else settings
        )

    async def _endpoint(self) -> Endpoint:
        settings = await self._settings_in_use()
        return split_model(settings, settings.model)[0]

    async def _show_settings(self) -> None:
        if self.settings_page is None:
            self.settings_page = page = SettingsPage(self._engine, self._theme, self.tasks)
            page.finished.connect(self._leave_settings)
            page.saved.connect(lambda: self.tasks.start(self._read_settings()))
            page.show_models.connect(self.show_models)
            page.show_tools.connect(self.show_tools)
            page.change_key.connect(self._change_key)
            self.pages.addWidget(page)
        self._in_settings = True
        self._show_page(self.settings_page)
        self.settings_page.list.setFocus()
        await self._catch_up()

    def _leave_settings(self) -> None:
        self._in_settings = False
        self._go_back()
        self.project.list_soon()
        self.tasks.start(self.project.check_sandbox())

    async def _show_models(self) -> None:
        settings = await self._settings_in_use()
        if self.models_page is None:
            self.models_page = page = ModelsPage(self._engine, self._theme, self.tasks)
            page.finished.connect(self._go_back)
            page.chosen.connect(lambda model: self.tasks.start(self._use_model(model)))
            self.pages.addWidget(page)
        self.models_page.prepare(
            settings, settings.model, is_only_default=self.project.workspace is None
        )
        self._show_page(self.models_page)
        self.models_page.providers.setFocus()

    async def _use_model(self, model: str) -> None:
        self.project.chat.choose_model(model, (await self._settings_in_use()).effort)
        self._go_back()

    def _change_key(self) -> None:
        self.tasks.start(self._ask_for_key())

    async def _ask_for_key(self) -> None:
        await self.key_page.prepare(await self._endpoint())
        self._show_page(self.key_page)

    async def _show_tools(self, chosen: str | None) -> None:
        if (workspace := self.project.workspace) is None:
            raise SetupError("Servers start when a project is open. Open one first.")
        await self.project.tools.open(workspace)
        if self.tools_page is None:
            page = ToolsPage(self.project.tools, self._engine.home, self._theme, self.tasks)
            page.finished.connect(self._go_back)
            self.pages.addWidget(page)
            self.tools_page = page
        self.tools_page.choose(chosen)
        self._show_page(self.tools_page)

    def _go_back(self) -> None:
        if self._in_settings:
            self.show_settings()
        elif (workspace := self.project.workspace) is None:
            show_message(self.welcome.problem, "")
            self._show_page(self.welcome)
            self.tasks.start(self._fill_welcome())
        else:
            self._show_page(self.project)
            self._engine.submit(lambda services: services.warm_up(workspace))

    async def _browse(self) -> None:
        workspace = self.project.workspace
        start = workspace.root.parent if workspace else Path.home()
        for folder in await pick(self, "Open a project folder", start, "folder"):
            await self._open(folder)

    def _show_page(self, page: QWidget) -> None:
        self.pages.setCurrentWidget(page)
        if page is self.project:
            self.project.chat.composer.editor.setFocus()
        elif page is self.key_page:
            self.key_page.field.setFocus()

    def _notify(self, title: str, text: str) -> None:
        if self.project.chat.settings.notifications and is_in_background():
            self.tasks.start(self._notifier.notify(title, text))

    def _report(self, message: str) -> None:
        if self.settings_page is not None and self.settings_page.isVisible():
            self.settings_page.report(message)
        elif self.tools_page is not None and self.tools_page.isVisible():
            show_message(self.tools_page.problem, message)
        elif self.project.workspace is None:
            show_message(self.welcome.problem, message)
            self._show_page(self.welcome)
        else:
            self.project.panes.show_chat()
            show_message(self.project.chat.problem, message)
