"""What the window shows while no project is open."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLabel, QPushButton, QScrollArea, QWidget

from handrail.agent.wording import one_line
from handrail.ui.theme import Theme
from handrail.ui.widgets import (
    IconButton,
    button,
    centred,
    column,
    empty,
    frame,
    label,
    message_label,
    row,
    tooltip,
)

_WIDTH = 520
_MOST_RECENT = 5


class WelcomePage(QScrollArea):
    browse = Signal()
    folder_chosen = Signal(object)

    def __init__(self, theme: Theme) -> None:
        super().__init__(widgetResizable=True)
        self.setObjectName("form")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._theme = theme
        self._logo = QLabel()
        self.problem = message_label("error")
        self.model = label("", "muted")
        self.model_button = button("Choose…")
        self.open_button = button("Open folder…", self.browse.emit)
        self.tour_button = button("Take the tour")
        steps = column(
            _step("", "Choose a model", self.model, self.model_button),
            _step(
                "line",
                "Open a project",
                label("Or drop its folder on this window.", "muted"),
                self.open_button,
            ),
            _step(
                "line",
                "See it work first",
                label("A sample project, with no key needed.", "muted"),
                self.tour_button,
            ),
            spacing=0,
        )
        self._heading = label("Recent", "section")
        self._recent = column(spacing=0)
        self.recent_buttons: list[QPushButton] = []
        promise = label(
            "See what a change does before it lands, and take any change back.", "muted"
        )
        title = row(
            self._logo, column(label("Handrail", "display"), promise, spacing=2), spacing=16
        )
        title.setStretch(1, 1)
        recent = column(self._heading, self._recent, spacing=0)
        page = column(title, self.problem, frame("card", steps, (0, 0, 0, 0)), recent, spacing=24)
        self.setWidget(frame("", column(None, centred(page, _WIDTH), None), (24, 24, 24, 24)))
        self.show_recent([])
        theme.changed.connect(self._restyle)
        self._restyle()

    def show_model(self, model: str | None) -> None:
        """None until one is ready. The next step is the one that stands out."""
        self.model.setText(
            f"Using {one_line(model, 60)}"
            if model
            else "A hosted provider, or a server of your own."
        )
        self.model_button.setText("Change…" if model else "Choose…")
        following = self.open_button if model else self.model_button
        for each in (self.model_button, self.open_button):
            each.setProperty("kind", "primary" if each is following else "")
            self.style().polish(each)
        if self.isVisible():
            following.setFocus()

    def show_recent(self, folders: Sequence[Path]) -> None:
        empty(self._recent)
        self.recent_buttons = []
        self._heading.setVisible(bool(folders))
        for folder in folders[:_MOST_RECENT]:
            text = self.fontMetrics().elidedText(
                str(folder), Qt.TextElideMode.ElideLeft, _WIDTH - 64
            )
            choice = IconButton(
                self._theme, "folder", text, partial(self.folder_chosen.emit, folder), "quiet"
            )
            choice.setToolTip(tooltip(str(folder)))
            self._recent.addWidget(choice)
            self.recent_buttons.append(choice)

    def _restyle(self) -> None:
        self._logo.setPixmap(self._theme.icon("logo", "accent", 48).pixmap(48, 48))


def _step(style: str, title: str, about: QLabel, control: QPushButton) -> QWidget:
    control.setMinimumWidth(136)
    (
        layout := row(column(label(title, "strong"), about, spacing=2), control, spacing=16)
    ).setStretch(0, 1)
    return frame(style, layout, (16, 14, 16, 14))
