"""An image that came with a message or a result. It is never read from a path or an address."""

import asyncio
import base64
import binascii
import contextlib
from collections.abc import Callable

from PySide6.QtCore import QBuffer, QRectF, QSize, Qt
from PySide6.QtGui import QImage, QImageReader, QPainter, QPainterPath

from handrail.ui.blocks.layouts import RADIUS, Layout
from handrail.ui.blocks.specs import Picture
from handrail.ui.theme import Theme

# Not SVG, which can name other files.
_FORMATS = {f"image/{name}": name.encode() for name in ("png", "jpeg", "gif", "webp")}
_SHARPNESS = 2


class PictureLayout(Layout):
    """Its size comes from the file's header, so that nothing moves when the pixels arrive."""

    def __init__(
        self, block: Picture, width: int, theme: Theme, on_loaded: Callable[[], None]
    ) -> None:
        super().__init__(block, width, theme, theme.font(13))
        self.image = QImage()
        self._on_loaded = on_loaded
        data, kind = b"", _FORMATS.get(block.media_type, b"")
        with contextlib.suppress(binascii.Error):
            data = base64.b64decode(block.base64) if kind else b""
        buffer = QBuffer()
        size = _reader(buffer, data, kind).size() if data else QSize()
        if size.isEmpty():
            self.tone = "faint"
            self.document.setPlainText("This image cannot be shown.")
            self._fit()
            return
        room = QSize(int(self.box.width()), block.tallest).boundedTo(size)
        size = size.scaled(room, Qt.AspectRatioMode.KeepAspectRatio).expandedTo(QSize(1, 1))
        self.box.setSize(size.toSizeF())
        decoding = asyncio.get_event_loop().run_in_executor(None, _decode, data, kind, size)
        decoding.add_done_callback(self._show)

    def decorate(self, painter: QPainter, hover: str | None) -> None:
        if not self.document.isEmpty():
            return
        self._round(painter, self.box, "surface")
        (outline := QPainterPath()).addRoundedRect(self.box, RADIUS, RADIUS)
        painter.save()
        painter.setClipPath(outline)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(self.box, self.image, QRectF(self.image.rect()))
        painter.restore()
        painter.strokePath(outline, self.theme.colour("border"))

    def _show(self, decoding: asyncio.Future[QImage]) -> None:
        self.image = decoding.result()
        self._on_loaded()


def _reader(buffer: QBuffer, data: bytes, kind: bytes) -> QImageReader:
    buffer.setData(data)
    reader = QImageReader(buffer, kind)
    reader.setAutoDetectImageFormat(False)
    return reader


def _decode(data: bytes, kind: bytes, size: QSize) -> QImage:
    buffer = QBuffer()
    reader = _reader(buffer, data, kind)
    reader.setScaledSize((size * _SHARPNESS).boundedTo(reader.size()))
    return reader.read()
