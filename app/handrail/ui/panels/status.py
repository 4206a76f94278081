"""The strip along the bottom of the window."""

import html

from PySide6.QtWidgets import QFrame

from handrail.agent.wording import one_line
from handrail.ui.widgets import ElidedLabel, button, row
from handrail_tools.contract.words import counted
from handrail_tools.docker.overview import Overview
lazy from handrail.agent.tools_view import ToolsView


class StatusBar(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("status")
        self.sandbox = ElidedLabel(kind="muted")
        self.panel_button = button("Changes", kind="tab")
        self.panel_button.setCheckable(True)
        self.docker_button = button("", kind="tab")
        self.tools_button = button("Tools", kind="tab")
        self.meter_button = button("", kind="tab")
        self.meter_button.hide()
        buttons = self.meter_button, self.tools_button, self.docker_button, self.panel_button
        self.setLayout(layout := row(self.sandbox, *buttons))
        self.docker_button.hide()
        layout.setStretch(0, 1)
        layout.setContentsMargins(16, 3, 8, 2)

    def show_docker(self, overview: Overview) -> None:
        self.docker_button.setText("No Docker" if overview.problem else "Docker")
        detail = overview.problem or f"{overview.title} at {overview.address}"
        self.docker_button.setToolTip(f"<p>{html.escape(one_line(detail, 1000))}</p>")
        self.docker_button.show()

    def show_tools(self, view: ToolsView) -> None:
        sources, faults = (*view.servers, *view.files), len(view.faults)
        facts = [
            counted(sum(len(source.tools) for source in sources), "tool") if sources else "Tools",
            "starting…" * any(source.state == "starting" for source in sources),
            counted(faults, "problem") * bool(faults),
        ]
        self.tools_button.setText(" · ".join(filter(None, facts)))
        self.tools_button.setProperty("troubled", bool(faults))
        self.style().polish(self.tools_button)

    def show_sandbox(self, reason_for_none: str | None) -> None:
        if reason_for_none is None:
            self.sandbox.setText("Sandbox on: commands are rehearsed first")
        else:
            self.sandbox.setText(f"No sandbox, so commands ask first: {one_line(reason_for_none)}")
