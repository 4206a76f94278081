"""Files as text, and changes to that text that leave every other byte alone."""

import bisect
import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise

from handrail_tools.errors import ToolError
from handrail_tools.workspace.encoding import (
    encode_text,
    get_declared_encoding,
    guess_encoding,
    is_utf8_text,
    resolve_encoding,
)
from handrail_tools.workspace.lines import differences, split_lines

_BOM = "\ufeff"


class NotTextError(ToolError):
    def __init__(self) -> None:
        super().__init__("This is a binary file, not text.")


class GuessedEncodingError(ToolError):
    def __init__(self, encoding: str) -> None:
        super().__init__(
            f"The file's encoding is a guess ({encoding}), and the bytes of the new text depend "
            "on it, so nothing was written."
        )


class TextFile:
    """A file's bytes, and the `view` of them that the model gets: no BOM, and LF line ends."""

    def __init__(self, data: bytes, encoding: str | None = None, *, is_guess: bool = False) -> None:
        """`is_guess` says that `encoding` was itself guessed, from another version of the file."""
        self.data = data
        self.is_guess = is_guess
        if encoding:
            self.encoding = resolve_encoding(encoding, data)
        elif declared := get_declared_encoding(data):
            self.encoding = declared
        elif is_utf8_text(data):
            self.encoding = "utf-8"
        else:
            self.encoding = guess_encoding(data)
            self.is_guess = True
        self._errors = "surrogatepass" if self.encoding[-2:] in ("le", "be") else "surrogateescape"
        try:
            self.text = data.decode(self.encoding, self._errors)
        except UnicodeDecodeError:
            raise NotTextError from None
        if "\0" in self.text:
            raise NotTextError
        self._start = int(self.text.startswith(_BOM))
        self.view = self.as_view(self.text[self._start :])
        self._last_newline = self.view.rfind("\n")

    def as_view(self, text: str) -> str:
        """Text with its line ends as the view has them."""
        text = text.replace("\r\n", "\n")
        return text.replace("\r", "\n") if self._ends_lines_with_cr else text

    def lines(self) -> list[str]:
        """The lines of the view, but with their own ends."""
        text = self.text[self._start :]
        return (
            re.findall(r"[^\r]*\r|[^\r]+", text) if self._ends_lines_with_cr else split_lines(text)
        )

    def pieces(self) -> list[bytes]:
        """The BOM, which may be empty, and then the bytes of each line."""
        starts = accumulate(map(len, self.lines()), initial=self._start)
        offsets = [0, *self._find_byte_offsets(starts)]
        offsets[-1] = len(self.data)  # A shift sequence may follow the last character.
        return [self.data[start:end] for start, end in pairwise(offsets)]

    def describe_guess(self) -> str:
        """Return the notice that accompanies text decoded in a guessed encoding, or ""."""
        if not self.is_guess:
            return ""
        return (
            f"[The encoding is a guess: {self.encoding}. If the text looks wrong, call read_file "
            "with another encoding, such as utf-8 or cp1252.]"
        )

    def describe_form(self) -> str:
        crlf = len(self._crlf_positions)
        ends = "CR" if self._ends_lines_with_cr else "CRLF" if crlf else "LF"
        mixed = 0 < crlf < self.view.count("\n")
        return f"{self.encoding}{' with BOM' * self._start}, {'mixed line ends' if mixed else ends}"

    def replace(self, spans: Iterable[tuple[int, int]], new: str) -> bytes:
        """The file's bytes with each span of the view, given in order, replaced by `new`.

        Raises GuessedEncodingError if a wrong guess would make the new bytes wrong.
        """
        new_lines = split_lines(self.as_view(new))
        splices = [splice for span in spans for splice in self._splices(span, new_lines)]
        offsets = self._find_byte_offsets(index for splice in splices for index in splice[:2])
        pieces: list[bytes] = []
        expected: list[str] = []
        char = byte = 0
        for start, end, text in splices:
            pieces += self.data[byte : next(offsets)], self._encode(text)
            expected += self.text[char:start], text
            char = end
            byte = next(offsets)
        data = b"".join([*pieces, self.data[byte:]])
        # A stray lead byte before the edit would consume the first new byte, and in a stateful
        # encoding the edit may change how the bytes after it are decoded.
        if not self._decodes_to(data, "".join([*expected, self.text[char:]])):
            raise ToolError(
                f"In the encoding {self.encoding}, the new text would not read back unchanged "
                "beside the bytes around it. Replace whole lines, or use other characters."
            )
        return data

    def _splices(self, span: tuple[int, int], new: list[str]) -> Iterator[tuple[int, int, str]]:
        """Cut only the lines that differ, so that the others keep their own ends and bytes."""
        old = split_lines(self.view[span[0] : span[1]])
        starts = list(accumulate(map(len, old), initial=span[0]))
        for old_start, old_end, new_start, new_end in differences(old, new):
            last = max(old_start, old_end - 1)
            text = "".join(
                line.replace("\n", self._line_end_near(starts[min(index, last)]))
                for index, line in enumerate(new[new_start:new_end], old_start)
            )
            yield self._in_text(starts[old_start]), self._in_text(starts[old_end]), text

    def _line_end_near(self, position: int) -> str:
        if self._last_newline < 0:
            return "\n"
        if not self._crlf_positions:
            return "\r" if self._ends_lines_with_cr else "\n"
        newline = self.view.index("\n", min(position, self._last_newline))
        return self.text[self._in_text(newline) : self._in_text(newline + 1)]

    def _in_text(self, position: int) -> int:
        return self._start + position + bisect.bisect_left(self._crlf_positions, position)

    @cached_property
    def _ends_lines_with_cr(self) -> bool:
        return "\r" in self.text and "\n" not in self.text

    @cached_property
    def _crlf_positions(self) -> list[int]:
        matches = re.finditer("\r\n", self.text)
        return [match.start() - self._start - count for count, match in enumerate(matches)]

    def _find_byte_offsets(self, indexes: Iterable[int]) -> Iterator[int]:
        """Yield the offset in `data` of each of the ascending `indexes` in `text`.

        This decodes, since encoding the text again need not give the original bytes.
        """
        decoder = codecs.getincrementaldecoder(self.encoding)(self._errors)
        byte_count = char_count = 0
        for index in indexes:
            while char_count < index and byte_count < len(self.data):
                chunk = self.data[byte_count : byte_count + index - char_count]
                byte_count += len(chunk)
                char_count += len(decoder.decode(chunk, final=byte_count == len(self.data)))
            # The decoder emits an invalid byte only together with the character after it.
            excess = self.text[index:char_count].encode(self.encoding, self._errors)
            yield byte_count - len(decoder.getstate()[0]) - len(excess)

    def _decodes_to(self, data: bytes, text: str) -> bool:
        try:
            return data.decode(self.encoding, self._errors) == text
        except UnicodeDecodeError:
            return False

    def _encode(self, text: str) -> bytes:
        # In UTF-16 and EBCDIC, even the bytes of ASCII text depend on the guess.
        if self.is_guess and not (text.isascii() and self._decodes_to(text.encode(), text)):
            raise GuessedEncodingError(self.encoding)
        return text.encode() if self.is_guess else encode_text(text, self.encoding)
