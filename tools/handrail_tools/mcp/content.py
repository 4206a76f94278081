"""What a server sends, as text and attachments that the API will take."""

import base64
import json
from collections.abc import Iterable

import msgspec
from mcp import types

from handrail_tools.contract.results import ToolResult
from handrail_tools.contract.words import byte_size
from handrail_tools.errors import ToolError
from handrail_tools.files.media import read_image, read_pdf

_MOST_ATTACHMENTS = 10
Part = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def result_of(result: types.CallToolResult) -> ToolResult:
    """Decoding images is slow, so call this and `join` in a thread."""
    joined = join(result.content)
    text, structured = joined.text, result.structured_content
    if structured is not None and not _repeats(structured, result.content):
        text = f"{text}\n{json.dumps(structured, ensure_ascii=False)}".lstrip("\n")
    if result.is_error:
        text = text if text.startswith("Error: ") else f"Error: {text or 'the tool failed.'}"
    summary = "failed" if result.is_error else joined.summary
    return msgspec.structs.replace(joined, text=text, is_error=result.is_error, summary=summary)


def join(parts: Iterable[Part]) -> ToolResult:
    pieces = list(map(_piece, parts))
    attachments = tuple(each for piece in pieces for each in piece.attachments)
    lines = [piece.text for piece in pieces]
    if len(attachments) > _MOST_ATTACHMENTS:
        lines.append(f"[Only the first {_MOST_ATTACHMENTS} images and PDFs are attached.]")
    summary = next((piece.summary for piece in pieces if piece.summary), "")
    return ToolResult("\n".join(lines), attachments[:_MOST_ATTACHMENTS], summary=summary)


def _piece(part: Part) -> ToolResult:
    match part:
        case types.TextContent() | types.TextResourceContents():
            return ToolResult(part.text)
        case types.EmbeddedResource():
            inner = _piece(part.resource)
            return msgspec.structs.replace(inner, text=f"[{part.resource.uri}]\n{inner.text}")
        case types.ResourceLink():
            return ToolResult(
                f"[Resource {part.name}: {part.uri}] {part.description or ''}".strip()
            )
        case types.BlobResourceContents():
            return _binary("The resource", part.blob, part.mime_type)
        case _:
            return _binary("The result", part.data, part.mime_type)


def _binary(name: str, encoded: str, media_type: str | None) -> ToolResult:
    try:
        data = base64.b64decode(encoded)
        if data.startswith(b"%PDF-"):
            return read_pdf(name, data, 1, 20)
        if image := read_image(name, data):
            return image
        if (media_type or "").startswith("text/"):
            return ToolResult(data.decode(errors="replace"))
    except (ValueError, ToolError) as error:
        return ToolResult(f"[{name} could not be read: {error}]")
    return ToolResult(f"[{byte_size(len(data))} of {media_type or 'data'}, which cannot be shown.]")


def _repeats(structured: object, content: Iterable[Part]) -> bool:
    """Servers are asked to send the same thing as text too, and some SDKs wrap it in an object."""
    texts = []
    for part in content:
        if isinstance(part, types.TextContent):
            try:
                texts.append([part.text, json.loads(part.text)])
            except ValueError, RecursionError:
                texts.append([part.text])
    forms = [*(form for text in texts for form in text), [text[-1] for text in texts]]
    wrapped = isinstance(structured, dict) and len(structured) == 1 and [*structured.values()]
    return structured in forms or bool(texts and wrapped and wrapped[0] in forms)
