"""What is withheld from a command: secrets that are not committed, and git's credentials."""

import os
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from handrail_tools.errors import HiddenSecretError
from handrail_tools.sandbox.listings import Listing
from handrail_tools.sandbox.uncommitted_secrets import SecretClassifier, StagedSecret
from handrail_tools.workspace.git_blobs import list_staged_blobs
from handrail_tools.workspace.git_credentials import (
    find_credentials,
    read_git_config,
    redact_credentials,
    restore_credentials,
)


@dataclass(frozen=True)
class Withheld:
    hidden: tuple[Path, ...] = ()
    """Absent from the command's view."""
    outdated: tuple[Path, ...] = ()
    """Shown as last committed."""
    substitutes: Mapping[str, bytes] = field(default_factory=dict)
    """What is shown in place of each outdated file, and of each git config with a credential."""
    staged: tuple[StagedSecret, ...] = ()
    redacted_texts: tuple[str, ...] = ()
    """What the command can read but must not print."""

    def is_untouched_substitute(self, path: str, written_path: str) -> bool:
        content = self.substitutes.get(path)
        if content is None or os.path.getsize(written_path) != len(content):
            return False
        return Path(written_path).read_bytes() == content

    def restore_credentials(self, path: str, written_path: str) -> bool:
        """If `path` is a redacted git config, put its credentials into the command's version."""
        if path not in self.substitutes or Path(path) in self.outdated:
            return False
        edited, original = read_git_config(Path(written_path)), read_git_config(Path(path))
        if (restored := restore_credentials(edited, original)) is None:
            raise HiddenSecretError("It would change a credential in git's config. Set direct.")
        Path(written_path).write_bytes(restored)
        return True

    def require_staging_unchanged(self, path: str, written_path: str) -> None:
        """`git add -A` would replace the user's staged secret with what the command was shown."""
        for secret in self.staged:
            if secret.index_path == path:
                entries = list_staged_blobs(
                    secret.top, [secret.name], {"GIT_INDEX_FILE": written_path}
                )
                if entries.get(secret.name) != secret.blob_id:
                    raise HiddenSecretError(
                        f"It would unstage the changes to {secret.name}, which it could not see."
                    )


def find_withheld(
    root: Path,
    listings: Mapping[str, Listing],
    classifier: SecretClassifier,
    known_digests: Container[str],
    *,
    network: bool,
) -> Withheld:
    """With `network`, which the user has approved, git gets its credentials in order to fetch."""
    files = (Path(path) for listing in listings.values() for path in listing.secret_files)
    configs = [path for listing in listings.values() for path in listing.git_configs]
    roots = [root, *(Path(path).parents[1] for path in configs if path.endswith("/.git/config"))]
    secrets = classifier.classify(roots, sorted(filter(os.path.isfile, files)), known_digests)
    substitutes = {
        str(path): content for path, content in secrets.files.items() if content is not None
    }
    outdated = tuple(map(Path, substitutes))
    redacted_texts = [text for texts in secrets.texts.values() for text in texts]
    for path in configs:
        config = read_git_config(Path(path))
        if network or os.path.islink(path):
            redacted_texts += find_credentials(config)
        elif (redacted := redact_credentials(config)) != config:
            substitutes[path] = redacted
    return Withheld(
        hidden=tuple(path for path, content in secrets.files.items() if content is None),
        outdated=outdated,
        substitutes=substitutes,
        staged=tuple(secrets.staged),
        redacted_texts=tuple(sorted(redacted_texts, key=lambda text: (-len(text), text))),
    )
