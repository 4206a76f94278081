"""Finding names from a few of their letters."""

from collections.abc import Iterator, Sequence

lazy from rapidfuzz import distance, process


class Fuzzy:
    """Making one, or searching a long one, takes a frame or two, so do that in a thread."""

    def __init__(self, names: Sequence[str]) -> None:
        """Among matches of one kind, earlier names come first."""
        self.names = names
        self._whole = [name.lower() for name in names]
        self._last = [name.rstrip("/").rpartition("/")[2] for name in self._whole]

    def best(self, typed: str, most: int = 50) -> list[int]:
        found: dict[int, None] = {}
        for index in self._matches(typed.lower(), most):
            found[index] = None
            if len(found) == most:
                break
        return [*found]

    def _matches(self, typed: str, most: int) -> Iterator[int]:
        yield from (at for at, name in enumerate(self._last) if name.startswith(typed))
        for names in (self._last, self._whole):
            yield from (at for at, name in enumerate(names) if typed in name)
        for names in (self._last, self._whole):
            # Those that hold every letter, in order.
            found = process.extract(
                typed, names, scorer=distance.LCSseq.similarity, score_cutoff=len(typed), limit=most
            )
            yield from (at for _, _, at in found)
