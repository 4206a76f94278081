"""Wording that results and questions share."""

from collections.abc import Sequence


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def byte_size(size: float) -> str:
    for unit in ("bytes", "KB", "MB"):
        if size < 1024:
            return f"{size:,.0f} {unit}"
        size /= 1024
    return f"{size:,.1f} GB"


def clipped(text: str, limit: int) -> str:
    """Its start and its end."""
    if len(text) <= limit:
        return text
    half = limit // 2
    gap = f"\n[{len(text) - 2 * half:,} characters are left out.]\n"
    return text[:half] + gap + text[len(text) - half :]


def short_path(path: str, limit: int) -> str:
    return path if len(path) <= limit else f"{path[: limit // 3]}…{path[-2 * limit // 3 :]}"
