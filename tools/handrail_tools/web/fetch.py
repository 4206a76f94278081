"""The web_fetch tool."""

import asyncio
from typing import Annotated

from annotated_types import Ge
lazy import httpx2

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult, failure
from handrail_tools.contract.tool import Role, tool
from handrail_tools.contract.words import byte_size
from handrail_tools.errors import ToolError
from handrail_tools.files.media import read_image, read_pdf
from handrail_tools.threads import in_thread
from handrail_tools.web.hosts import parse_address
lazy from handrail_tools.web.markdown import as_markdown

SECONDS = 30
SIZE_LIMIT = 5 << 20
_PAGE = 40_000
_REDIRECTS = 10
_HEADERS = {"User-Agent": "Handrail", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}


@tool(annotations=["read-only"])
async def web_fetch(
    context: ToolContext, url: Annotated[str, Role.URL], offset: Annotated[int, Ge(0)] = 0
) -> ToolResult:
    """Get a web page as Markdown. The user is asked about each new host."""
    address = parse_address(url)
    async with await in_thread(lambda: httpx2.AsyncClient(headers=_HEADERS, timeout=None)) as web:
        for _ in range(_REDIRECTS):
            response, data = await _get(web, address)
            if not response.has_redirect_location:
                break
            address = parse_address(str(address.join(response.headers["location"])))
            await context.agent.visit(str(address))
        else:
            raise ToolError(f"{url} redirects more than {_REDIRECTS} times.")
    result = await in_thread(lambda: _read(response, data))
    if not response.is_success:
        status = f"status {response.status_code}"
        return failure(f"{address} answered with HTTP {status}.\n{result.text[:2000]}", status)
    if result.attachments:
        return result
    text, end = result.text, offset + min(_PAGE, context.room * 9 // 10)
    notes = {
        f"[Redirected to {address}]": address != parse_address(url),
        text[offset:end] or "(nothing)": True,
        f"[The page has {len(text):,} characters. Go on with offset={end}.]": len(text) > end,
        f"[Only its first {byte_size(SIZE_LIMIT)} were read.]": len(data) >= SIZE_LIMIT,
    }
    lines = (line for line, applies in notes.items() if applies)
    return ToolResult("\n".join(lines), summary=byte_size(len(data)))


async def _get(web: httpx2.AsyncClient, address: httpx2.URL) -> tuple[httpx2.Response, bytes]:
    data = bytearray()
    try:
        async with asyncio.timeout(SECONDS), web.stream("GET", address) as response:
            if not response.has_redirect_location:
                async for piece in response.aiter_bytes():
                    data += piece
                    if len(data) >= SIZE_LIMIT:
                        break
    except TimeoutError:
        raise ToolError(f"Timeout: {address} took over {SECONDS} s.") from None
    except httpx2.HTTPError as error:
        raise ToolError(f"Cannot get {address}: {str(error) or type(error).__name__}") from error
    return response, bytes(data[:SIZE_LIMIT])


def _read(response: httpx2.Response, data: bytes) -> ToolResult:
    kind, name = response.headers.get("content-type", "").lower(), str(response.url)
    if data.startswith(b"%PDF-"):
        return read_pdf(name, data, 1, 20)
    if "html" in kind or (not kind and data.lstrip()[:1] == b"<"):
        return ToolResult(as_markdown(name, data, response.charset_encoding))
    if image := kind.startswith("image/") and read_image(name, data):
        return image
    if b"\0" in data[:8000] and "utf-16" not in kind:
        raise ToolError(f"{name} is {kind or 'binary data'}, which cannot be shown.")
    return ToolResult(data.decode(response.encoding or "utf-8", "replace"))
