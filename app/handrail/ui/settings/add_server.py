"""The form that tests a server and adds it."""

from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from handrail.agent.wording import as_displayed
from handrail.store.home import Home
from handrail.ui.settings.tools_link import ToolsLink
from handrail.ui.tasks import Tasks
from handrail.ui.theme import Theme
from handrail.ui.widgets import button, column, label, message_label, row, show_message, text_box
from handrail_tools.contract.words import counted, listed
from handrail_tools.errors import ToolError
from handrail_tools.mcp.config import parse_pasted

_PURPOSE = "Give its command or address, or paste the mcpServers block from its instructions."


class AddServer(QWidget):
    added = Signal(str)

    def __init__(self, link: ToolsLink, home: Home, theme: Theme, tasks: Tasks) -> None:
        super().__init__()
        self._link = link
        self._confirmed: list[str] = []
        self._is_testing = False
        self.name = QLineEdit(placeholderText="Name, unless the block has one")
        self.name.setAccessibleName("Name")
        self.entry = text_box("Command, address or block", theme.code_font)
        self.entry.setReadOnly(False)
        self.entry.setPlaceholderText("npx -y @modelcontextprotocol/server-everything")
        self.entry.setFixedHeight(200)
        self.outcome, self.problem = message_label("success"), message_label("error")
        self.test_button = button("Test", lambda: tasks.start(self._test()))
        self.add_button = button("Add", lambda: tasks.start(self._add()), "primary")
        where = (
            f"It is saved in {home.servers_file}, and runs with your permissions in every project. "
            f"For tools of your own, put Python files in {home.tools_folder}."
        )
        self.setLayout(
            column(
                *(label("Add an MCP server", "title"), label(_PURPOSE, "muted")),
                column(self.name, self.entry),
                *(self.outcome, self.problem, row(None, self.test_button, self.add_button)),
                *(None, label(where, "muted")),
                spacing=16,
            )
        )
        self.entry.textChanged.connect(self._edited)
        self.name.textChanged.connect(self._edited)
        self._edited()

    def _edited(self) -> None:
        self._confirmed = []
        self._say()
        self.add_button.setText("Add")
        self.add_button.setEnabled(bool(self.entry.text().strip()))
        self.test_button.setEnabled(self.add_button.isEnabled() and not self._is_testing)

    def _entries(self) -> dict[str, Any]:
        try:
            return parse_pasted(self.name.text(), self.entry.text())
        except ToolError as error:
            self._say(problem=str(error))
            return {}

    async def _test(self) -> None:
        if not (entries := self._entries()):
            return
        self._is_testing = True
        self._edited()
        self.test_button.setText("Testing…")
        try:
            servers = await self._link.ask(lambda tools: tools.test(entries))
        finally:
            self._is_testing = False
            self.test_button.setText("Test")
            self._edited()
        good, bad = [], []
        for server in servers:
            if server.state == "ready":
                good.append(f"{server.name} works, and has {counted(len(server.tools), 'tool')}.")
            elif server.state == "needs sign-in":
                good.append(f"{server.name} answers. Add it, then sign in.")
            else:
                said = as_displayed(server.output[-500:]).split("\n")[-5:]
                bad.append("\n".join([f"{server.name}: {server.problem}", *said]).strip())
        self._say("\n".join(good), "\n".join(bad))

    async def _add(self) -> None:
        if not (entries := self._entries()):
            return
        known = await self._link.ask(lambda tools: tools.users_names())
        if (replaced := [name for name in entries if name in known]) != self._confirmed:
            self._confirmed = replaced
            self.add_button.setText("Replace")
            self._say(problem=f"You already have {listed(replaced)}. Replace it, or rename this.")
            return
        await self._link.ask(lambda tools: tools.add(entries))
        self.name.clear()
        self.entry.clear()
        self.added.emit(next(iter(entries)))

    def _say(self, outcome: str = "", problem: str = "") -> None:
        show_message(self.outcome, outcome)
        show_message(self.problem, problem)
