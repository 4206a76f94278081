"""Signing in to servers in the browser."""

import secrets
import webbrowser
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

lazy import httpx2
lazy from mcp.client.oauth import BrowserAuth, FileOAuthStore, InMemoryOAuthStore

from handrail_tools.errors import ToolError
from handrail_tools.threads import in_thread


class SignInNeededError(ToolError):
    def __init__(self) -> None:
        super().__init__("It needs the user to sign in, on the Tools page or with handrail tools.")


class Logins:
    """Tokens are kept encrypted, under a key in the keyring. With none, they last for this run."""

    def __init__(self, folder: Path, keep_key: Callable[[str], Awaitable[str | None]]) -> None:
        """`keep_key` gives the keyring's key, after storing its argument if there was none."""
        self._folder = folder
        self._keep_key = keep_key
        self._store: Any = None

    async def auth(self, may_open_browser: Callable[[], bool]) -> httpx2.Auth:
        async def open_url(url: str) -> None:
            if not may_open_browser():
                raise SignInNeededError
            await in_thread(lambda: _open(url))

        # The keyring may ask to be unlocked, so it is left alone until there is a token to keep.
        if self._store is None and (may_open_browser() or self._folder.exists()):
            key = await self._keep_key(secrets.token_hex(32))
            kept = key and FileOAuthStore(self._folder, encryption_key=key)
            self._store = self._store or kept or InMemoryOAuthStore()
        return BrowserAuth("Handrail", store=self._store, open_url=open_url)


def _open(url: str) -> None:
    if not webbrowser.open(url):
        raise ToolError("No browser could be opened to sign in with. Set BROWSER, and try again.")
