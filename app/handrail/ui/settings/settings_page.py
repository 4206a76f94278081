"""The Settings page: its sections on the left, and the chosen one on the right."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QShortcut
from PySide6.QtWidgets import QStackedWidget, QWidget

from handrail.agent.engine import Engine
from handrail.agent.rules import parse_rule
from handrail.errors import SetupError
from handrail.store.settings import Settings, load_settings, read_settings, save_setting
from handrail.store.settings_check import mistakes_in
from handrail.ui.choices import Choice, ChoiceList
from handrail.ui.panels.file_actions import open_in_editor
from handrail.ui.settings import records, sections
from handrail.ui.settings.form import value_of
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import IconButton, column, message_label, railed, show_message


class SettingsPage(QWidget):
    finished = Signal()
    saved = Signal()
    show_models = Signal()
    change_key = Signal()
    show_tools = Signal()

    def __init__(self, engine: Engine, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._engine, self._tasks = engine, tasks
        self._file = engine.home.settings_file
        self._settings = Settings()
        self._project: Path | None = None
        self._saving = asyncio.Lock()
        self.list = ChoiceList(theme, "Sections")
        self.back_button = IconButton(theme, "back", "Back", self.finished.emit, "quiet")
        self.file_button = IconButton(
            theme, "edit", "Edit settings.toml", lambda: tasks.start(self._edit_file()), "quiet"
        )
        self.mistakes, self.problem = message_label("error"), message_label("error")
        save, parts = self._save_soon, (self._save_soon, engine, tasks)
        forms = [
            sections.general(save),
            sections.models(save, self.show_models.emit, self.change_key.emit),
            records.Rules(*parts),
            records.Trust(*parts),
            sections.sandbox(save),
            sections.docker(save),
            records.Tools(*parts, self.show_tools.emit, self._edit),
            records.Storage(*parts),
        ]
        self.forms = {form.title: form for form in forms}
        self._pages = QStackedWidget()
        body = column(self.mistakes, self._pages, self.problem, spacing=16)
        body.setStretch(1, 1)
        self.setLayout(railed([self.back_button, self.list, self.file_button], body))
        for form in forms:
            self._pages.addWidget(form)
        self.list.show_choices(
            [Choice("Settings"), *(Choice(title, title) for title in self.forms)]
        )
        self.list.select("General")
        self.list.currentRowChanged.connect(self._show_section)
        QShortcut(Qt.Key.Key_Escape, self).activated.connect(self.finished)

    async def read(self, project: Path | None) -> None:
        self._project = project
        check = await self._rule_check()
        found = await asyncio.to_thread(lambda: mistakes_in(read_settings(self._file), check))
        heading = [f"{self._file} needs mending:"] * bool(found)
        show_message(self.mistakes, "\n".join([*heading, *found]))
        self.report(self.problem.text())
        try:
            self._settings = await asyncio.to_thread(load_settings, self._file)
            self._pages.setEnabled(True)
        except SetupError:
            self._pages.setEnabled(False)
            if not found:
                raise
        for form in self.forms.values():
            form.show_settings(self._settings)
        if isinstance(shown := self._pages.currentWidget(), records.Record):
            await shown.read(project)

    def report(self, message: str) -> None:
        is_listed = self.mistakes.isVisible() and message.startswith(f"{self._file} has")
        show_message(self.problem, "" if is_listed else message)
        QTimer.singleShot(0, self, self._keep_field_in_view)

    def _keep_field_in_view(self) -> None:
        if self.problem.isVisible() and (field := self.focusWidget()) and self.list.current:
            self.forms[self.list.current].ensureWidgetVisible(field)

    def _show_section(self) -> None:
        if self.list.current is not None:
            show_message(self.problem, "")
            self._pages.setCurrentWidget(self.forms[self.list.current])
            self._tasks.start(self.read(self._project))

    def _save_soon(self, name: str, value: object) -> None:
        self._tasks.start(self._save(name.split("."), value))

    async def _save(self, path: list[str], value: object) -> None:
        async with self._saving:
            show_message(self.problem, "")
            value = value(value_of(self._settings, ".".join(path))) if callable(value) else value
            try:
                if path[0] == "rules" and isinstance(value, list):
                    check = await self._rule_check()
                    for rule in {*value} - {*getattr(self._settings.rules, path[1])}:
                        check(rule)
                await asyncio.to_thread(save_setting, self._file, path, value)
            finally:
                await self.read(self._project)
        self.saved.emit()

    async def _rule_check(self) -> Callable[[str], object]:
        return partial(parse_rule, tools=await self._engine.call(lambda s: s.known_tools()))

    def _edit(self, file: Path) -> None:
        self._tasks.start(open_in_editor(self._settings.editor, file))

    async def _edit_file(self) -> None:
        if not await asyncio.to_thread(self._file.exists):
            await asyncio.to_thread(save_setting, self._file, ["theme"], "system")
        self._edit(self._file)
