"""API keys. Each is kept for one endpoint, so that a change of endpoint never moves it."""

import os
import re
from collections.abc import Callable

lazy import keyring
lazy from keyring.backend import KeyringBackend

from handrail.errors import SetupError
from handrail_tools.threads import in_thread

_SERVICE = "Handrail"
_LOGINS = "MCP sign-ins"


class Keys:
    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    async def find(self, endpoint: str, variable: str = "") -> str | None:
        """A key entered in this run, or else the environment's, or else the keyring's."""
        if endpoint not in self._known:
            if inherited := variable and os.environ.get(variable, "").strip():
                return checked_key(inherited, variable)
            if stored := await _ask(lambda ring: ring.get_password(_SERVICE, endpoint)):
                self._known.setdefault(endpoint, stored)
        return self._known.get(endpoint)

    async def save(self, endpoint: str, key: str) -> bool:
        """Use `key` from now on. False means that no keyring took it, so it lasts for this run."""
        key = self._known[endpoint] = checked_key(key.strip(), "That")
        await _ask(lambda ring: ring.set_password(_SERVICE, endpoint, key))
        return await _ask(lambda ring: ring.get_password(_SERVICE, endpoint)) == key

    async def logins_key(self, fresh: str) -> str | None:
        """The key that encrypts OAuth tokens. `fresh` becomes it if there is none."""

        def find(ring: KeyringBackend) -> str | None:
            if not ring.get_password(_SERVICE, _LOGINS):
                ring.set_password(_SERVICE, _LOGINS, fresh)
            return ring.get_password(_SERVICE, _LOGINS)

        return await _ask(find)

    async def has_keyring(self) -> bool:
        return bool(await _ask(lambda ring: ring.priority > 0))


async def _ask[T](request: Callable[[KeyringBackend], T]) -> T | None:
    """The keyring's answer, or None if it fails, which each backend does in its own way."""

    def ask() -> T | None:
        try:
            return request(keyring.get_keyring())
        except Exception:
            return None

    # An unlock prompt that nobody answers must not stop Handrail from quitting.
    return await in_thread(ask)


def checked_key(key: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", key):
        raise SetupError(
            f"{source} is not an API key: it has spaces or odd characters. Copy it again."
        )
    return key
