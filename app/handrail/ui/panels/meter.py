"""What fills the model's context, and what the conversation has cost."""

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QLabel, QLayout, QWidget

from handrail.agent.gauge import Gauge
from handrail.agent.meter import Spending, describe_cost, rounded
from handrail.ui.theme import Theme
from handrail.ui.widgets import ElidedLabel, button, column, label, row

_TONES = {
    "System prompt": "faint",
    "Tools": "muted",
    "Instructions and notes": "keyword",
    "Summary": "string",
    "Your messages": "name",
    "Replies and calls": "accent",
    "Results": "number",
}


def headline(gauge: Gauge, spent: Spending) -> str:
    full = f"{rounded(gauge.tokens)} tokens"
    if gauge.window:
        full = f"{max(gauge.tokens / gauge.window, 0.01):.0%}"
    cache = [f"cache {spent.cache_share:.0%}"] * bool(spent.usage.cache_read_input_tokens)
    return " · ".join([f"Context {full}", *cache, describe_cost(spent)])


class _Bar(QWidget):
    def __init__(self, gauge: Gauge, theme: Theme) -> None:
        super().__init__()
        self._gauge = gauge
        self._theme = theme
        self.setFixedHeight(8)

    def paintEvent(self, event: QPaintEvent) -> None:
        left, whole = 0.0, max(self._gauge.window, self._gauge.tokens, 1)
        (outline := QPainterPath()).addRoundedRect(QRectF(self.rect()), 4, 4)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setClipPath(outline)
            painter.fillRect(self.rect(), self._theme.colour("pressed"))
            for name, tokens in self._gauge.parts:
                width = max(self.width() * tokens / whole, 2)
                painter.fillRect(QRectF(left, 0, width, 8), self._theme.colour(_TONES[name]))
                left += width


class MeterPopup(QFrame):
    compact = Signal()

    def __init__(
        self, parent: QWidget, theme: Theme, gauge: Gauge, spent: Spending, *, is_idle: bool
    ) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self.setObjectName("popup")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        parts, bill, usage = QGridLayout(), QGridLayout(), spent.usage
        for index, (name, tokens) in enumerate(gauge.parts):
            (dot := QLabel()).setPixmap(theme.icon("dot", _TONES[name]).pixmap(16))
            parts.addWidget(dot, index, 0)
            _add_line(parts, index, name, rounded(tokens))
        facts = {
            "Requests": f"{spent.requests:,}",
            "Input, read from the cache": f"{usage.cache_read_input_tokens:,}",
            "Input, written to the cache": f"{usage.cache_creation_input_tokens:,}",
            "Other input": f"{usage.input_tokens:,}",
            "Output": f"{usage.output_tokens:,}",
        }
        for index, line in enumerate(facts.items()):
            _add_line(bill, index, *line)
        self.compact_button = button("Sum up now", self._compact, "plain")
        self.compact_button.setToolTip("Or send /compact, with what matters most after it")
        self.compact_button.setEnabled(is_idle)
        size = f"{rounded(gauge.tokens)} of {rounded(gauge.window) if gauge.window else 'unknown'}"
        context = column(_heading("Context", size), _Bar(gauge, theme), parts, self.compact_button)
        costs = column(_heading("This conversation", describe_cost(spent)), bill)
        self.setLayout(layout := column(context, costs, spacing=24))
        layout.setContentsMargins(16, 16, 16, 16)
        self.setFixedWidth(320)

    def _compact(self) -> None:
        self.compact.emit()
        self.close()


def _figure(text: str, kind: str = "") -> QLabel:
    widget = label(text, kind)
    widget.setWordWrap(False)
    widget.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return widget


def _heading(name: str, figure: str) -> QLayout:
    (line := row(ElidedLabel(name, "strong"), _figure(figure, "strong"))).setStretch(0, 1)
    return line


def _add_line(grid: QGridLayout, index: int, name: str, figure: str) -> None:
    grid.setSpacing(4)
    grid.setColumnStretch(1, 1)
    grid.addWidget(ElidedLabel(name, "muted"), index, 1)
    grid.addWidget(_figure(figure), index, 2)
