"""Passwords and tokens in a repository's own config file."""

import contextlib
import itertools
import re
from pathlib import Path

from handrail_tools.workspace.git import find_repository, get_common_directory

# A URL's user name without a password counts only if it is shaped like a token.
_CREDENTIAL = re.compile(
    rb"""(?imx)
      (?P<scheme> :// (?= [^/@\s:]*: ) | https?:// (?= [^/@\s:]* (?-i:[0-9A-Z]) ) )
      (?P<userinfo> [^/@\s:]*:[^/\s]+ | [^/@\s:]{20,} ) (?=@)
    | (?P<key> ^[ \t]* (?: extraheader | smtppass | [\w-]*(?:password|token|secret)
                         | helper (?= .* password= ) ) [ \t]*=[ \t]*+ )
      (?! (?: true | false | yes | no | on | off | [01] ) \s*$ )
      (?P<value> [^\r\n]+ )
    """
)
_HELPER_PASSWORD = re.compile(rb"""password=[\\"']*([^\s\\"';]+)""")
GIT_CONFIG_NAMES = ("config", "config.worktree")
_PLACEHOLDER = b"redacted-credential-"
_SIZE_LIMIT = 4 << 20
_MIN_BARE_LENGTH = 16


def read_git_config(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _SIZE_LIMIT:
            return path.read_bytes()
    return b""


def redact_credentials(config: bytes) -> bytes:
    """Replace each credential with a numbered placeholder. The result is still a valid config."""
    numbers = itertools.count(1)
    return _CREDENTIAL.sub(
        lambda match: (match["scheme"] or match["key"]) + _PLACEHOLDER + b"%d" % next(numbers),
        config,
    )


def restore_credentials(edited: bytes, original: bytes) -> bytes | None:
    """Undo `redact_credentials(original)` in an edited copy, for the lines that are unchanged.

    Return None if a placeholder is on any other line, which could send it to another host.
    """
    redacted_lines = redact_credentials(original).split(b"\n")
    original_lines = dict(zip(redacted_lines, original.split(b"\n"), strict=True))
    restored = b"\n".join(original_lines.get(line, line) for line in edited.split(b"\n"))
    return None if _PLACEHOLDER in restored else restored


def list_git_credentials(directory: Path) -> list[str]:
    """Return the texts to redact for the repository that contains `directory`."""
    if (repository := find_repository(directory)) is None:
        return []
    return find_credentials(read_git_config(get_common_directory(repository[1]) / "config"))


def find_credentials(config: bytes) -> list[str]:
    texts = []
    for match in _CREDENTIAL.finditer(config):
        secret = (
            match["value"].strip(b'" ') if match["key"] else match["userinfo"].partition(b":")[2]
        )
        context = match[0].strip()
        if password := _HELPER_PASSWORD.search(secret):
            texts.append(secret.decode(errors="replace"))  # The password may contain a space.
            secret, context = password[1], password[0]
        # A short one or a user name could be an ordinary word, so it is matched with its context.
        is_distinctive = len(secret) >= _MIN_BARE_LENGTH
        texts.append((secret if is_distinctive else context).decode(errors="replace"))
    return texts


def is_config_with_credentials(path: Path) -> bool:
    is_config = path.name in GIT_CONFIG_NAMES and path.with_name("HEAD").exists()
    return is_config and _CREDENTIAL.search(read_git_config(path)) is not None
