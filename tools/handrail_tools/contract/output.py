"""Output of any length, held in bounded memory."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

RESULT_LIMIT = 50_000
"""The most characters that any result gives the model."""
REDACTED = "[redacted]"

_HEAD = 10_000
_TAIL = 20_000
_SAVED = 32_000_000


class Redactor:
    """Takes secrets out of text that comes in pieces."""

    def __init__(self, secrets: Sequence[str]) -> None:
        self._secrets = secrets
        self.held = ""
        """The end of the text so far, which may be the start of a secret."""

    def feed(self, text: str) -> str:
        text = self.held + text
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        cut = len(text) - max((_overlap(text, secret) for secret in self._secrets), default=0)
        self.held = text[cut:]
        return text[:cut]


class OutputLog:
    """Keeps the head and the tail for the model, and saves long output to `spill_file`."""

    def __init__(
        self,
        spill_file: Path,
        secrets: Sequence[str] = (),
        on_write: Callable[[], None] = lambda: None,
    ) -> None:
        self.spill_file = spill_file
        self.secrets = secrets
        self._on_write = on_write
        self._kept = ""
        self._redactor = Redactor(secrets)
        self._size = 0
        self._lines = 0
        self._spill: TextIO | None = None
        self._saved = 0

    def write(self, text: str) -> None:
        self._keep(self._redactor.feed(text))
        self._on_write()

    def latest(self, size: int) -> str:
        return self._kept[-min(size, _TAIL) :]

    def close(self) -> str:
        """Stop saving, and give the text for the model."""
        self._keep(self._redactor.held)
        self._redactor.held = ""
        if self._spill is not None:
            with contextlib.suppress(OSError):
                self._spill.close()
        if self._size == len(self._kept):
            return self._kept
        head = self._kept[:_HEAD].rpartition("\n")[0] or self._kept[:_HEAD]
        tail = self._kept[_HEAD:].partition("\n")[2] or self._kept[_HEAD:]
        if self._saved:
            part = "All of it is" if self._saved == self._size else f"The first {self._saved:,} are"
            rest = f"{part} in {self.spill_file}: use read_file or grep on it."
        else:
            rest = "It could not be saved: ask for less."
        size = f"{self._lines:,} lines, {self._size:,} characters"
        return f"{head}\n[Cut here. The output had {size}. {rest}]\n{tail}"

    def _keep(self, text: str) -> None:
        unsaved = text if self._size > len(self._kept) else self._kept + text
        complete = self._size == len(self._kept) or self._saved == self._size
        self._size += len(text)
        self._lines += text.count("\n")
        self._kept += text
        if len(self._kept) > _HEAD + _TAIL:
            self._kept = self._kept[:_HEAD] + self._kept[-_TAIL:]
            if complete:
                self._save(unsaved[: _SAVED - self._saved])

    def _save(self, text: str) -> None:
        # A full disk costs the middle of the output, not the command.
        with contextlib.suppress(OSError):
            if self._spill is None:
                self.spill_file.parent.mkdir(parents=True, exist_ok=True)
                self._spill = self.spill_file.open(
                    "w", encoding="utf-8", errors="replace", newline=""
                )
            self._spill.write(text)
            self._saved += len(text)


def _overlap(text: str, secret: str) -> int:
    sizes = range(min(len(secret) - 1, len(text)), 0, -1)
    return next((size for size in sizes if text.endswith(secret[:size])), 0)
