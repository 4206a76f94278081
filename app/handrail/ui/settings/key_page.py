"""The first-run screen, which takes an API key."""

import os

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from handrail.agent.engine import Engine
from handrail.errors import SetupError
from handrail.models.endpoint import Endpoint
from handrail.ui.tasks import Tasks
from handrail.ui.widgets import button, centred, column, label, message_label, row, show_message
lazy from handrail.models.faults import host_of

_NO_KEYRING = "No system keyring could be used, so the key is kept for this run only."


class KeyPage(QWidget):
    finished = Signal()
    other_provider = Signal()

    def __init__(self, engine: Engine, tasks: Tasks) -> None:
        super().__init__()
        self._engine = engine
        self._endpoint = self._no_keyring = ""
        self._has_keyring = True
        self._purpose = label(kind="muted")
        self.field = QLineEdit(echoMode=QLineEdit.EchoMode.Password)
        self.field.setAccessibleName("API key")
        self.warning, self.problem = message_label("warning"), message_label("error")
        self.save_button = button("Continue", lambda: tasks.start(self._save()), "primary")
        self.skip_button = button("Not now", self._finish)
        self.other_button = button("Use another provider", self.other_provider.emit, "tab")
        self.save_button.setEnabled(False)
        self.field.textChanged.connect(lambda text: self.save_button.setEnabled(bool(text.strip())))
        self.field.returnPressed.connect(self.save_button.click)
        form = column(
            label("Add your API key", "display"),
            *(self._purpose, self.field, self.warning, self.problem),
            row(self.other_button, None, self.skip_button, self.save_button),
            spacing=16,
        )
        self.setLayout(column(None, centred(form, 440), None))

    async def prepare(self, provider: Endpoint) -> None:
        self._endpoint = endpoint = provider.base_url
        variable = provider.key_variable
        self._no_keyring = _NO_KEYRING + f" To avoid entering it each time, set {variable}." * bool(
            variable
        )
        self.field.setPlaceholderText(f"Your key for {provider.title}")
        self._has_keyring = await self._engine.call(lambda services: services.keys.has_keyring())
        kept = " It is kept in your system keyring." if self._has_keyring else ""
        self._purpose.setText(f"Handrail sends the key only to {host_of(endpoint)}.{kept}")
        warning = "" if self._has_keyring else self._no_keyring
        if variable and os.environ.get(variable):
            warning = f"{variable} is set, and will be used again when Handrail next starts."
        show_message(self.warning, warning)
        show_message(self.problem, "")

    async def _save(self) -> None:
        key, endpoint = self.field.text(), self._endpoint
        try:
            kept = await self._engine.call(lambda services: services.keys.save(endpoint, key))
        except SetupError as error:
            show_message(self.problem, str(error))
            return
        if kept or not self._has_keyring:
            self._finish()
        else:
            # The keyring was locked or refused, which the user has not yet been told.
            self._has_keyring = False
            show_message(self.warning, self._no_keyring)

    def _finish(self) -> None:
        self.field.clear()
        self.finished.emit()
