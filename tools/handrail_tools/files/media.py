"""Images and PDFs, checked and shrunk first, since one bad file would fail every later request."""

import base64
import io

lazy import pypdf
lazy from PIL import Image, ImageOps

from handrail_tools.contract.results import Attachment, ToolResult
from handrail_tools.contract.words import counted
from handrail_tools.errors import ToolError

# Once a conversation has more than 20 images, the API refuses any that is larger.
_SIDE_LIMIT = 2000
# Base64 makes this 5 MB, the lowest limit among the API's hosts.
_BYTE_LIMIT = 3_700_000
_PIXEL_LIMIT = 80_000_000
_PAGE_LIMIT = 20
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "ICO")


def read_image(name: str, data: bytes) -> ToolResult | None:
    """The image, or None if these bytes are not one."""
    try:
        with Image.open(io.BytesIO(_without_colour_profile(data)), formats=_FORMATS) as opened:
            size = f"{opened.width} x {opened.height}"
            if opened.width * opened.height > _PIXEL_LIMIT:
                raise ToolError(f"{name} is too large to show: {size} pixels, over 80 million.")
            image = ImageOps.exif_transpose(opened)
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
            kind = "JPEG" if opened.format == "JPEG" else "PNG"
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return None
    side = _SIDE_LIMIT
    while True:
        image.thumbnail((side, side))
        image.save(encoded := io.BytesIO(), kind)
        if encoded.tell() <= _BYTE_LIMIT:
            break
        side = max(image.size) * 2 // 3
    shown = f"{image.width} x {image.height}"
    text = f"{name} is an image of {size} pixels" + (
        "." if shown == size else f", shown at {shown}."
    )
    return _attach(text, size, f"image/{kind.lower()}", encoded.getvalue())


def _without_colour_profile(data: bytes) -> bytes:
    """In a PNG it is often damaged. Viewers pass over that, but Pillow refuses the whole image."""
    at = 8
    while data.startswith(b"\x89PNG") and data[at + 4 : at + 8] not in (b"IDAT", b""):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        if data[at + 4 : at + 8] == b"iCCP":
            return data[:at] + data[end:]
        at = end
    return data


def read_pdf(name: str, data: bytes, first: int, limit: int) -> ToolResult:
    return read_pdf_pages(name, data, first, limit)[0]


def read_pdf_pages(
    name: str, data: bytes, first: int, limit: int
) -> tuple[ToolResult, list[range]]:
    """Return the result, and the numbers of the pages before and after those that it shows."""
    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        total = len(pages)
        count = min(limit, _PAGE_LIMIT, total - first + 1)
        while count > 0:
            writer = pypdf.PdfWriter()
            for page in pages[first - 1 : first - 1 + count]:
                writer.add_page(page)
            writer.write(encoded := io.BytesIO())
            if encoded.tell() <= _BYTE_LIMIT:
                break
            count //= 2
    except Exception as error:  # A damaged PDF can raise almost anything.
        raise ToolError(f"{name} is a damaged or encrypted PDF: {error}") from error
    if first > total:
        raise ToolError(f"offset {first} is past the end: the PDF has {counted(total, 'page')}.")
    if count == 0:
        raise ToolError(f"Page {first} of {name} is too large to show. Try pdftotext.")
    last = first + count - 1
    text = f"Pages {first} to {last} of {total} of {name}."
    if last < total:
        text += f" For more, use offset={last + 1}."
    result = _attach(text, counted(count, "page"), "application/pdf", encoded.getvalue())
    return result, [range(1, first), range(last + 1, total + 1)]


def _attach(text: str, summary: str, media_type: str, data: bytes) -> ToolResult:
    attachment = Attachment(media_type, base64.b64encode(data).decode())
    return ToolResult(text, attachments=(attachment,), summary=summary)
