"""The failure that any part of a tool may raise."""


class ToolError(Exception):
    """A failure meant for the model. Its text says what went wrong and what to try."""


class HiddenSecretError(ToolError):
    """A rehearsal would replace a secrets file that was hidden from it."""


def explain(error: Exception) -> str:
    """Say what went wrong in a tool, in the words that its result uses."""
    if isinstance(error, ToolError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        cause = "File not found" if isinstance(error, FileNotFoundError) else error.strerror
        return f"{cause}: {error.filename}" if error.filename else cause
    return f"{type(error).__name__}: {error}"


class ToolSchemaError(Exception):
    """A function cannot be a tool as it is written."""
