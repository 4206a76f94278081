"""What a tool gives back."""

from msgspec import Struct, field

from handrail_tools.changes.changeset import ChangeSet


class Attachment(Struct, frozen=True):
    media_type: str = field(name="media_type")
    base64: str = field(name="base64")


class ToolResult(Struct, frozen=True, omit_defaults=True):
    text: str = field(name="text")
    """For the model."""
    attachments: tuple[Attachment, ...] = field(name="attachments", default=())
    is_error: bool = field(name="is_error", default=False)
    summary: str = field(name="summary", default="")
    """For the screen: a few words on how it went."""
    changes: ChangeSet | None = field(name="changes", default=None)
    """What the tool proposes."""
    missed_secrets: tuple[str, ...] = field(name="missed_secrets", default=())
    """Secrets files that were hidden from it, where that may have mattered."""
    seen: dict[str, str] = field(name="seen", default_factory=dict)
    """The digest of each file whose content the model now knows."""


def failure(message: str, summary: str = "failed") -> ToolResult:
    return ToolResult(f"Error: {message}", is_error=True, summary=summary)
