"""File names that differ only in case, Unicode normalization or the kind of space."""

import os
import unicodedata
from pathlib import Path

from handrail_tools.errors import ToolError


def fold_name(name: str) -> str:
    """Return a key that is equal for names that some file system treats as one name."""
    return unicodedata.normalize("NFC", name).casefold()


class StoredNames:
    """Finds the spelling under which an entry is stored. Each directory is listed at most once."""

    def __init__(self) -> None:
        self._listings: dict[str, tuple[set[str], dict[str, str]]] = {}

    def is_alias(self, path: str) -> bool:
        """Return whether `path` exists only because its file system ignores a difference."""
        return self.get_stored_name(path) != os.path.basename(path)

    def get_stored_name(self, path: str) -> str:
        """Return the last component of `path` as it is stored, or unchanged if it is absent."""
        directory, name = os.path.split(path)
        variants = {name.swapcase(), *(unicodedata.normalize(f, name) for f in ("NFC", "NFD"))}
        others = (os.path.join(directory, variant) for variant in variants - {name})
        if not (any(map(os.path.lexists, others)) and os.path.lexists(path)):
            return name
        if directory not in self._listings:
            names = _list_directory(directory)
            self._listings[directory] = set(names), {fold_name(n): n for n in names}
        exact, folded = self._listings[directory]
        return name if name in exact else folded.get(fold_name(name), name)


def correct_spelling(path: Path, root: Path) -> Path:
    """Return `path` with each component replaced by the existing entry that it looks like.

    Raises ToolError if a component looks like several entries. `root` is spelled correctly.
    """
    corrected = root if path.is_relative_to(root) else Path(path.anchor)
    stored_names = StoredNames()
    for name in path.parts[len(corrected.parts) :]:
        if os.path.lexists(corrected / name):
            corrected /= stored_names.get_stored_name(os.path.join(corrected, name))
        else:
            corrected /= _find_look_alike(corrected, name)
    return corrected


def _find_look_alike(directory: Path, name: str) -> str:
    if name.isascii() and " " not in name:
        return name
    key = _get_visual_key(name)
    matches = sorted(n for n in _list_directory(str(directory)) if _get_visual_key(n) == key)
    if len(matches) > 1:
        spellings = " and ".join(map(_escape_code_points, matches))
        raise ToolError(
            f"File not found: {_escape_code_points(name)}\n"
            f"These names look the same: {spellings}. Give one with its exact code points."
        )
    return matches[0] if matches else name


def _get_visual_key(name: str) -> str:
    if name.isascii():
        return name
    spaced = (" " if unicodedata.category(char) == "Zs" else char for char in name)
    return unicodedata.normalize("NFC", "".join(spaced))


def _escape_code_points(name: str) -> str:
    return "".join(char if char.isascii() else f"<U+{ord(char):04X}>" for char in name)


def _list_directory(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []
