"""What a failed request means, and what the user can do about it."""

import contextlib
import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from handrail.models.messages import Fault, ModelError

_BUSY_TYPES = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error", "server_error")
_SPENT = re.compile(r"spend_limit_reached|credit balance|insufficient_quota")
_OVERFLOW = re.compile(
    r"(?i)prompt is too long|exceed_context_size|context_length_exceeded|maximum context length"
    r"|exceeds? (?:the )?(?:available |model's )?context"
    r"|context (?:length|window) (?:of|is|exceeded)"
    r"|exceeds the maximum number of tokens|reduce the length of the messages"
)
_WINDOW = re.compile(
    r"> (\d+) maximum|context (?:length|size|window)(?: is| of)?(?: only)? \(?(\d+)|allowed \((\d+)"
    r"|'n_ctx': (\d+)"
)
_SMALLEST_WINDOW = 1024
# Which part of a request a refusal is about. Handrail leaves that part out, and tries again.
_PARTS: dict[Fault, str] = {
    "effort": r"reasoning.effort|output_config|\beffort\b",
    "stale_thinking": r"bound to a different conversation|signature|thinking.? block|reasoning_",
    "tools": r"\btools[.:\[]|JSON schema",
    "attachment": r"(?i)\b(?:images?|image_url|pdf|document|multimodal|vision)\b",
    "history": r"\bmessages[.\[]\d|tool_use_id|tool_call_id",
}


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def unreachable(url: str, error: BaseException, *, was_reached: bool) -> ModelError:
    """An address that has worked is worth waiting for, as when the Wi-Fi drops."""
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    refused = isinstance(error, ConnectionError) and error.errno
    reason = (os.strerror(refused) if refused else str(error)).rstrip(".") or "no answer"
    step = "Check your connection and the provider's address, then try again."
    fault: Fault = "busy" if was_reached else "unreachable"
    return ModelError(fault, f"Cannot reach {host_of(url)}: {reason}.", step)


def describe_refusal(url: str, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    """An error within a stream has the status 200."""
    body = body[0] if isinstance(body, list) and body else body
    detail = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(detail, dict):
        detail = {"message": detail or f"HTTP status {status}"}
    if status == 200 and type(detail.get("code")) is int:
        status = detail["code"]
    message = str(detail.get("message") or f"HTTP status {status}")[:500].rstrip(".")
    error = _classify(host_of(url), status, message, detail, headers)
    error.status = status
    error.usage_limited |= status == 429 or detail.get("type") == "rate_limit_error"
    return error


def _classify(
    host: str, status: int, message: str, detail: Mapping[str, object], headers: Mapping[str, str]
) -> ModelError:
    kind, said, whole = detail.get("type"), f"{host} says: {message}.", str(detail)
    if status == 401 or kind == "authentication_error" or "valid API key" in message:
        return ModelError("key", f"{host} did not accept the API key.", "Use another key.")
    if status == 402 or _SPENT.search(whole):
        step = "Check your account's billing and limits."
        return ModelError("other", said, step, usage_limited=True)
    if status != 429 and _OVERFLOW.search(whole):
        match = _WINDOW.search(re.sub(r"(?<=\d),(?=\d{3})", "", whole))
        window = int(next(filter(None, match.groups()))) if match else 0
        window *= window > _SMALLEST_WINDOW
        return ModelError("overflow", said, "Choose a model with a larger context.", window=window)
    if status == 413:
        return ModelError("too_large", said, "Ask for less at once.")
    # llama.cpp refuses images with a 500.
    if status in (400, 422) or kind == "invalid_request_error" or "not supported" in message:
        for fault, pattern in _PARTS.items():
            if re.search(pattern, message):
                return ModelError(
                    fault, said, "Go back to an earlier message, or change the model."
                )
    if status == 404:
        return ModelError("other", said, "Check the model's name, and the provider's address.")
    busy = status in (408, 409, 429) or status >= 500 or kind in _BUSY_TYPES
    if busy and headers.get("x-should-retry") != "false":
        return ModelError("busy", said, "Try again in a while.", _retry_after(headers))
    if status in (400, 422):
        step = "Check your settings. If it is the history that is refused, /compact replaces it."
        return ModelError("other", said, step)
    return ModelError("other", said, "Check your settings and account, then try again.")


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) / scale)
    return 0.0
