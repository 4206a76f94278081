"""Hosts, as the gate judges them and rules name them."""

import fnmatch
import re

lazy import httpx2

from handrail_tools.errors import ToolError

# An address in numbers, a name with no dot, or one that only a local network resolves.
_MAY_BE_LOCAL = re.compile(r"\[.*|[^.]*|.*\.(?:\d+|0x\w+|localhost|local|internal|lan|home\.arpa)")


def parse_address(url: str) -> httpx2.URL:
    """By the parser that will fetch it, so that the host which is judged is the one reached."""
    try:
        url = url.strip()
        address = httpx2.URL(url if re.match(r"\w+:/", url) else f"https://{url}")
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"That is not a web address: {error}") from None
    if address.scheme not in ("http", "https") or not address.host:
        raise ToolError("Give an address that starts with https:// or http://.")
    return address


def host_in(url: str) -> str:
    """In ASCII, so that it cannot pass for another, and with any unusual port."""
    return re.sub(r"\.(?=:\d+$|$)", "", parse_address(url).netloc.decode().lower())


def matches_host(pattern: str, host: str) -> bool:
    pattern = re.sub(r"^(?:\w+://|domain:)|/.*", "", pattern.lower()).replace("[", "[[]")
    return bool(fnmatch.filter([host, _without_port(host)], pattern))


def may_be_local(host: str) -> bool:
    return _MAY_BE_LOCAL.fullmatch(_without_port(host)) is not None


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host)
