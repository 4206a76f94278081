"""Design tokens, fonts and icons, in light and dark."""

import re
import sys
import tomllib
from functools import lru_cache
from string import Template

from PySide6.QtCore import QObject, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

import handrail_resources

COLUMN_WIDTH = 760
USUAL_TEXT_SIZE = 13
_CODE_FAMILY = {"darwin": "Menlo", "win32": "Consolas"}.get(sys.platform, "monospace")
_ROLES = {
    QPalette.ColorRole.Window: "canvas",
    QPalette.ColorRole.Base: "raised",
    QPalette.ColorRole.Button: "raised",
    QPalette.ColorRole.WindowText: "text",
    QPalette.ColorRole.Text: "text",
    QPalette.ColorRole.ButtonText: "text",
    QPalette.ColorRole.HighlightedText: "text",
    QPalette.ColorRole.Highlight: "selection",
    QPalette.ColorRole.PlaceholderText: "faint",
    QPalette.ColorRole.Link: "accent",
}


class Theme(QObject):
    changed = Signal()

    def __init__(self, application: QApplication, choice: str, text_size: int) -> None:
        super().__init__()
        self._application = application
        self._choice = choice
        self.text_size = text_size
        self._applied: tuple[bool, int] | None = None
        self._tokens = tomllib.loads(handrail_resources.read_text("themes/colours.toml"))
        self.colours: dict[str, str] = {}
        self._font = application.font()
        if sys.platform == "linux":
            self._font.setFamilies(["Inter", *self._font.families()])
        self.code_font = QFont(_CODE_FAMILY)
        self.code_font.setStyleHint(QFont.StyleHint.Monospace)
        self.prose_style = ""
        application.setStyle("Fusion")
        application.styleHints().colorSchemeChanged.connect(self._apply)
        self._is_dressed = False
        self._apply()

    def dress(self) -> None:
        """Call this once the window is built. Under a style sheet, each `addWidget` restyles."""
        self._is_dressed = True
        self._application.setStyleSheet(self._sheet("widgets.qss"))

    def choose(self, choice: str, text_size: int) -> None:
        self._choice, self.text_size = choice, text_size
        self._apply()

    def scaled(self, size: int) -> int:
        """Sizes are written as they are at the usual text size."""
        return round(size * self.text_size / USUAL_TEXT_SIZE)

    def colour(self, token: str) -> QColor:
        return QColor(self.colours[token])

    def font(self, size: int, weight: QFont.Weight = QFont.Weight.Normal) -> QFont:
        font = QFont(self._font)
        font.setPixelSize(self.scaled(size))
        font.setWeight(weight)
        return font

    def icon(self, name: str, token: str = "muted", size: int = 16) -> QIcon:
        return _icon(name, self.colours[token], size)

    def paint_icon(self, painter: QPainter, name: str, token: str, box: QRectF) -> None:
        _renderer(name, self.colours[token]).render(painter, box)

    def _apply(self) -> None:
        system_is_dark = self._application.styleHints().colorScheme() == Qt.ColorScheme.Dark
        dark = system_is_dark if self._choice == "system" else self._choice == "dark"
        if self._applied == (dark, self.text_size):
            return
        self._applied = dark, self.text_size
        self.colours = {token: pair[dark] for token, pair in self._tokens.items()}
        self.code_font.setPixelSize(self.scaled(12))
        self.prose_style = self._sheet("prose.css")
        palette = QPalette(self.colour("raised"), self.colour("canvas"))
        for role, token in _ROLES.items():
            palette.setColor(role, self.colour(token))
        self._application.setPalette(palette)
        self._application.setFont(self.font(USUAL_TEXT_SIZE))
        if self._is_dressed:
            self.dress()
        self.changed.emit()

    def _sheet(self, name: str) -> str:
        sheet = handrail_resources.read_text(f"themes/{name}")
        sheet = re.sub(r"(?<=font-size: )\d+", lambda size: str(self.scaled(int(size[0]))), sheet)
        icons = (handrail_resources.FOLDER / "icons").as_posix()
        return Template(sheet).substitute(self.colours, icons=icons, code=self.code_font.family())


@lru_cache(maxsize=128)
def _icon(name: str, colour: str, size: int) -> QIcon:
    icon = QIcon()
    for scale in (1, 2, 3):
        pixmap = QPixmap(size * scale, size * scale)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            _renderer(name, colour).render(painter)
        icon.addPixmap(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon


@lru_cache(maxsize=128)
def _renderer(name: str, colour: str) -> QSvgRenderer:
    source = handrail_resources.read_text(f"icons/{name}.svg")
    return QSvgRenderer(source.replace("currentColor", colour).encode())
