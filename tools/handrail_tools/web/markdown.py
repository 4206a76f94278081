"""HTML as Markdown."""

import contextlib
import time
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

SECONDS = 5


class _Converter(MarkdownConverter):
    """Some pages, such as long numbered lists, take it quadratic time."""

    def __init__(self) -> None:
        super().__init__(heading_style="ATX", escape_underscores=False)
        self._deadline = time.monotonic() + SECONDS

    def process_tag(self, *arguments: Any, **options: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return super().process_tag(*arguments, **options)  # type: ignore[misc]


def as_markdown(url: str, data: bytes, encoding: str | None) -> str:
    page = BeautifulSoup(data, "lxml", from_encoding=encoding)
    if base := page.select_one("base[href]"):
        url = _joined(url, str(base["href"]))
    for element in page(["script", "style", "svg", "template", "nav", "iframe"]):
        element.clear()
    for element in page(["a", "img"]):
        name = "href" if element.name == "a" else "src"
        if (target := str(element.get(name, ""))).startswith("data:"):
            del element[name]
        elif target:
            element[name] = _joined(url, target)
    try:
        text = _Converter().convert_soup(page).strip()
    except RecursionError, TimeoutError:
        text = page.get_text("\n", strip=True)
    refresh = page.select_one('meta[http-equiv="refresh" i][content*="="]')
    target = str(refresh["content"]).partition("=")[2].strip("'\" ") if refresh else ""
    return f"{text}\n[It sends browsers on to {_joined(url, target)}]".strip() if target else text


def _joined(base: str, target: str) -> str:
    with contextlib.suppress(ValueError):
        return urljoin(base, target)
    return target
