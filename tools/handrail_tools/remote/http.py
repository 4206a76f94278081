"""An HTTP endpoint as a tool."""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

lazy import httpx2

from handrail_tools.contract.context import ToolContext
from handrail_tools.contract.results import ToolResult, failure
from handrail_tools.errors import ToolError
from handrail_tools.threads import in_thread

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_LARGEST_REPLY = 5 << 20


@dataclass(frozen=True)
class Endpoint:
    """Arguments fill the template. The rest go in a GET's or DELETE's query, or else as JSON."""

    method: str
    template: str
    headers: Mapping[str, str]
    timeout: float

    async def call(self, context: ToolContext, arguments: Mapping[str, Any]) -> ToolResult:
        url = PLACEHOLDER.sub(lambda match: _in_url(match[1], arguments), self.template)
        used = PLACEHOLDER.findall(self.template)
        rest = {name: value for name, value in arguments.items() if name not in used}
        if self.method not in ("GET", "DELETE"):
            return await self._send(url, rest)
        pairs = [
            (name, _as_text(each))
            for name, value in rest.items()
            for each in (value if isinstance(value, list) else [value])
            if each is not None
        ]
        query = f"{'&' if '?' in url else '?'}{urlencode(pairs)}" if pairs else ""
        return await self._send(url + query, None)

    async def _send(self, url: str, body: object) -> ToolResult:
        data = bytearray()
        try:
            async with (
                asyncio.timeout(self.timeout),
                await in_thread(lambda: httpx2.AsyncClient(timeout=None)) as client,
                client.stream(self.method, url, json=body, headers=self.headers) as response,
            ):
                async for piece in response.aiter_bytes():
                    data += piece
                    if len(data) > _LARGEST_REPLY:
                        data[_LARGEST_REPLY:] = b"\n[The reply was cut at 5 MB.]"
                        break
        except TimeoutError:
            late = f"Timeout after {self.timeout:g} s. The request may still have had its effect."
            raise ToolError(late) from None
        except httpx2.HTTPError as error:
            raise ToolError(f"The request failed: {str(error) or type(error).__name__}") from error
        text, status = data.decode(response.encoding or "utf-8", "replace"), response.status_code
        if not response.is_success:
            moved = " Redirects are not followed." * response.is_redirect
            return failure(f"HTTP status {status}.{moved}\n{text}".rstrip(), f"status {status}")
        return ToolResult(text or f"HTTP status {status}.", summary=f"status {status}")


def _in_url(name: str, arguments: Mapping[str, Any]) -> str:
    # These would lead to another endpoint, however they were quoted.
    if arguments.get(name) is None or (text := _as_text(arguments[name])) in ("", ".", ".."):
        raise ToolError(f"{name} must have a value that can be part of an address.")
    return quote(text, safe="")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
