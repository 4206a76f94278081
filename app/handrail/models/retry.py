"""How long to wait before trying a request again."""

import random

from handrail.models.messages import ModelError

# An address that is wrong should be reported in moments. A busy service is worth minutes.
_RETRIES = {"busy": 8, "unreachable": 2}
_LONGEST_BACKOFF_SECONDS = 30
_LONGEST_WAIT_SECONDS = 300


def retry_delay(error: ModelError, failures: int) -> float | None:
    """Seconds to wait after this many failures in a row, or None to give up."""
    if failures > _RETRIES.get(error.fault, 0) or error.retry_after > _LONGEST_WAIT_SECONDS:
        return None
    backoff = min(0.5 * 2.0 ** (failures - 1), _LONGEST_BACKOFF_SECONDS)
    return error.retry_after or backoff * random.uniform(0.75, 1)
