"""All that a project's own files would run, and the choice to let them."""

from PySide6.QtWidgets import QWidget

from handrail.agent.tools_view import ToolsView
from handrail.agent.wording import one_line, visible
from handrail.ui.settings.tools_link import ToolsLink
from handrail.ui.theme import Theme
from handrail.ui.widgets import button, column, label, message_label, row, show_message, text_box

_SHOWN_CODE = 50_000
_CHANGED = "These files have just changed. Look again before you trust them."
_RISK = (
    "Its .mcp.json and .handrail/tools start programs with your permissions, outside the sandbox. "
    "Trust ends whenever one of those files changes."
)


class TrustDetail(QWidget):
    def __init__(self, link: ToolsLink, theme: Theme) -> None:
        super().__init__()
        self._shown = ""
        self.title = label(kind="title")
        self.changed = message_label("warning")
        self.offer = text_box("What it would run", theme.code_font)
        self.trust_button = button("Trust and start", lambda: set_trust(self._shown), "primary")
        self.untrust_button = button("Stop trusting", lambda: set_trust(""))

        def set_trust(digest: str) -> None:
            link.do(lambda tools: tools.trust(digest))

        actions = row(None, self.untrust_button, self.trust_button)
        self.setLayout(
            column(self.title, label(_RISK, "muted"), self.changed, self.offer, actions, spacing=16)
        )

    def show_offer(self, view: ToolsView) -> None:
        trusted = view.is_trusted
        self.title.setText(
            "You trust this project's tools" if trusted else "Trust this project's tools?"
        )
        self.trust_button.setVisible(not trusted)
        self.untrust_button.setVisible(trusted)
        if view.digest != self._shown:
            changed = self.isVisible() and not trusted
            show_message(self.changed, _CHANGED * changed)
            self._shown = view.digest
            parts = [
                f"{one_line(name)}\n{one_line(does, len(does))}" for name, does in view.offered
            ]
            for name, source in view.code:
                start = source[:_SHOWN_CODE].decode("utf-8-sig", "replace").replace("\r\n", "\n")
                cut = "\n[The rest is too long to show.]" * (len(source) > _SHOWN_CODE)
                parts.append(visible(f"──── {name} ────\n{start}{cut}"))
            self.offer.set_text("\n\n".join(parts), line=1)
        elif trusted:
            show_message(self.changed, "")
