"""Choosing the codec for a file's bytes."""

import codecs

lazy import chardet

from handrail_tools.errors import ToolError

# The UTF-32 LE mark starts with the UTF-16 LE mark, so it comes first.
_BOM_CODECS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def get_declared_encoding(data: bytes) -> str | None:
    """Return the codec that the BOM of `data` declares, if it has one."""
    return next((name for bom, name in _BOM_CODECS.items() if data.startswith(bom)), None)


def is_utf8_text(data: bytes) -> bool:
    """Return whether `data` is valid UTF-8 without NUL bytes."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def guess_encoding(data: bytes) -> str:
    result = chardet.detect(data, max_bytes=len(data), compat_names=False, prefer_superset=True)
    return codecs.lookup(result["encoding"] or "utf-8").name


def get_codec_name(encoding: str) -> str:
    """Return Python's name for `encoding`. Raises ToolError unless it is a character encoding."""
    try:
        name = codecs.lookup(encoding).name
        # Python also registers transforms, such as base64, idna and unicode_escape. They do not
        # give text, reject this error handler, or interpret the escape sequence.
        is_character_encoding = rb"\u0041".decode(name, "surrogateescape") != "A"
    except UnicodeDecodeError:
        is_character_encoding = True
    except LookupError, ValueError:
        is_character_encoding = False
    if not is_character_encoding:
        raise ToolError(
            f"encoding={encoding!r} is not a known text encoding. "
            "Give a name such as utf-8, cp1252, shift_jis or big5."
        )
    return name


def resolve_encoding(encoding: str, data: bytes) -> str:
    """Return the codec that reads `data` as `encoding`, and neither strips nor adds a BOM."""
    name = get_codec_name(encoding).removesuffix("-sig")
    if declared := get_declared_encoding(data):
        if not declared.startswith(name):
            raise ToolError(
                f"The file's BOM declares {declared}, not encoding={encoding!r}. Omit encoding."
            )
        return declared
    if name in ("utf-16", "utf-32"):
        raise ToolError(f"The file has no BOM, so encoding must be {name}-le or {name}-be.")
    return name


def encode_text(text: str, encoding: str) -> bytes:
    """Raises ToolError if `encoding` cannot represent a character of `text`."""
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        char = text[error.start]
        raise ToolError(
            f"The encoding {encoding} cannot hold {char!r} (U+{ord(char):04X}). "
            "Use an escape sequence or another character."
        ) from None
