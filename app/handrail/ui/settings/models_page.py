"""The Models page: pick a provider, test it, and choose one of its models."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShortcut
from PySide6.QtWidgets import QCheckBox, QLineEdit, QListWidget, QListWidgetItem, QWidget

from handrail.agent.engine import Engine
from handrail.agent.meter import rounded
from handrail.agent.providers import DEFAULT_PROVIDER, endpoints, model_name, split_model
from handrail.agent.wording import one_line
from handrail.errors import MissingKeyError, SetupError
from handrail.models.endpoint import Endpoint
from handrail.models.faults import host_of
from handrail.models.messages import ModelError
from handrail.store.keys import checked_key
from handrail.store.settings import Settings, save_setting
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import (
    IconButton,
    KeyCatcher,
    button,
    column,
    label,
    message_label,
    railed,
    row,
    show_message,
)
from handrail_tools.contract.words import counted
from handrail_tools.mcp.config import is_web_address
from handrail_tools.threads import in_thread
lazy from handrail.agent.services import Services
lazy from handrail.models.api import ModelInfo

_ID = Qt.ItemDataRole.UserRole


class ModelsPage(QWidget):
    finished = Signal()
    chosen = Signal(str)

    def __init__(self, engine: Engine, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._engine = engine
        self._endpoints: list[Endpoint] = []
        self.providers, self.models = QListWidget(), QListWidget()
        self.providers.currentRowChanged.connect(self._show_provider)
        self.models.currentItemChanged.connect(self._pick)
        self.back_button = IconButton(theme, "back", "Back", self.finished.emit, "quiet")
        self.title, self._about = label(kind="title"), label(kind="muted")
        self.address = QLineEdit(placeholderText="http://127.0.0.1:8080/v1")
        self.key = QLineEdit(echoMode=QLineEdit.EchoMode.Password)
        self.name = QLineEdit(placeholderText="Type its id, or test the connection for a list")
        self.name.textEdited.connect(self._filter)
        self.outcome, self.problem = message_label("success"), message_label("error")
        self.as_default = QCheckBox("Use it for new conversations too")
        self.as_default.setChecked(True)
        self.test_button = button(
            "Test the connection", lambda: tasks.start(self._try(self._test)), "plain"
        )
        self.use_button = button(
            "Use this model", lambda: tasks.start(self._try(self._use)), "primary"
        )
        self.use_button.setEnabled(False)
        self.name.textChanged.connect(lambda text: self.use_button.setEnabled(bool(text.strip())))
        named = {"Address": self.address, "API key": self.key, "Model": self.name}
        for name, widget in {**named, "Providers": self.providers, "Models": self.models}.items():
            widget.setAccessibleName(name)
        address, key, model = (column(label(n, "strong"), w, spacing=4) for n, w in named.items())
        body = column(
            *(column(self.title, self._about, spacing=4), address, key),
            *(row(self.test_button, None), self.outcome, self.problem, column(model, self.models)),
            row(self.as_default, None, self.use_button),
            spacing=16,
        )
        self.setLayout(
            railed([self.back_button, label("Providers", "section"), self.providers], body)
        )
        use = {Qt.Key.Key_Return: self.use_button.click}
        KeyCatcher(self.models, use)
        KeyCatcher(self.name, {**use, Qt.Key.Key_Down: self.models.setFocus})
        KeyCatcher(self.key, {Qt.Key.Key_Return: self.test_button.click})
        QShortcut(Qt.Key.Key_Escape, self).activated.connect(self.finished)

    def prepare(self, settings: Settings, model: str, *, is_only_default: bool) -> None:
        self.as_default.setChecked(is_only_default or self.as_default.isChecked())
        self.as_default.setVisible(not is_only_default)
        self._endpoints = list(endpoints(settings).values())
        self.providers.clear()
        self.providers.addItems([one_line(each.title) for each in self._endpoints])
        try:
            endpoint, model = split_model(settings, model)
        except SetupError:
            endpoint, model = self._endpoints[0], ""
        self.providers.setCurrentRow(self._endpoints.index(endpoint))
        self.name.setText(model)

    @property
    def _endpoint(self) -> Endpoint:
        return self._endpoints[self.providers.currentRow()]

    def _show_provider(self, index: int) -> None:
        if index < 0:
            return
        endpoint = self._endpoint
        kind = "Anthropic" if endpoint.api == "anthropic" else "OpenAI"
        self.title.setText(one_line(endpoint.title))
        self._about.setText(
            f"Speaks the {kind} API. Nothing is sent to it until you test or use it."
        )
        self.address.setText(endpoint.base_url)
        # A hosted provider's key must never follow its name to another address.
        self.address.setReadOnly(bool(endpoint.key_variable) or endpoint.name == DEFAULT_PROVIDER)
        kept = f"Leave empty to use the saved one, or {endpoint.key_variable}"
        self.key.setPlaceholderText(
            kept if endpoint.key_variable else "Leave empty if it needs none, or one is saved"
        )
        for widget in (self.key, self.name, self.models):
            widget.clear()
        self._say()

    def _pick(self, item: QListWidgetItem | None) -> None:
        if item is not None:
            self.name.setText(item.data(_ID))

    def _filter(self, text: str) -> None:
        for item in map(self.models.item, range(self.models.count())):
            item.setHidden(text.strip().lower() not in item.data(_ID).lower())

    async def _try(self, work: Callable[[Endpoint], Coroutine[Any, Any, None]]) -> None:
        listed, address = self._endpoint, self.address.text().strip().rstrip("/")
        self._say()
        self.test_button.setEnabled(False)
        try:
            if not is_web_address(address):
                raise SetupError("Give the server's address, such as http://127.0.0.1:8080/v1.")
            await work(replace(listed, base_url=address))
        except (SetupError, ModelError) as error:
            if listed is self._endpoint:
                is_keyless = isinstance(error, MissingKeyError)
                self._say(problem=f"Enter a key for {listed.title}." if is_keyless else str(error))
        finally:
            self.test_button.setEnabled(True)

    async def _test(self, endpoint: Endpoint) -> None:
        async def list_models(services: Services) -> list[ModelInfo]:
            key = checked_key(typed, "That") if typed else await services.providers.key(endpoint)
            return await (await services.providers.api(endpoint, key)).models()

        typed = self.key.text().strip()
        self._say(f"Asking {host_of(endpoint.base_url)}…")
        found = await self._engine.call(lambda services: services.keep(list_models(services)))
        if endpoint.name != self._endpoint.name:
            return
        # Only now, so that a mistyped key never replaces one that works.
        note = await self._keep_key(endpoint, typed)
        self._say(f"It works, and has {counted(len(found), 'model')}. {note}".strip())
        self.models.clear()
        for model in found:
            size = f"   ·   {rounded(model.window)} context" * bool(model.window)
            QListWidgetItem(one_line(model.id) + size, self.models).setData(_ID, model.id)
        if len(found) == 1:
            self.models.setCurrentRow(0)

    async def _use(self, endpoint: Endpoint) -> None:
        name = model_name(endpoint.name, self.name.text().strip())
        save = partial(save_setting, self._engine.home.settings_file)
        is_moved, is_default = endpoint != self._endpoint, self.as_default.isChecked()
        await self._keep_key(endpoint, self.key.text().strip())
        await self._engine.call(lambda services: services.providers.key(endpoint))
        if is_moved:
            await in_thread(
                lambda: save(["providers", endpoint.name, "base_url"], endpoint.base_url)
            )
        if is_default:
            await in_thread(lambda: save(["model"], name))
        self.chosen.emit(name)

    async def _keep_key(self, endpoint: Endpoint, key: str) -> str:
        if not key:
            return ""
        is_kept = await self._engine.call(lambda s: s.keys.save(endpoint.base_url, key))
        self.key.clear()
        self.key.setPlaceholderText("Saved. Leave empty to keep it")
        return "" if is_kept else "There is no keyring, so the key lasts until Handrail closes."

    def _say(self, outcome: str = "", problem: str = "") -> None:
        show_message(self.outcome, outcome)
        show_message(self.problem, problem)
