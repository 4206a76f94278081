"""When a turn should pause for the user."""

import json
from collections import Counter
from collections.abc import Sequence

from handrail.agent import events
from handrail.agent.log import Log
from handrail.agent.meter import describe_cost
from handrail.agent.wording import call_title
from handrail.store.settings import Limits
from handrail_tools.contract.words import counted

_REPEATS = 5


class Brakes:
    def __init__(self, log: Log, limits: Limits) -> None:
        self._log = log
        self._limits = limits
        self._failures: Counter[str] = Counter()
        self._stuck_on: events.CallRequested | None = None

    def note(self, calls: Sequence[tuple[events.CallRequested, events.CallFinished]]) -> None:
        """A test that fails again after an edit is progress, so a change starts the count anew."""
        if any(done.landed and not done.result.is_error for _, done in calls):
            self.forget_failures()
        failed = {_identity(request): request for request, done in calls if done.result.is_error}
        for request, done in calls:
            if not done.result.is_error:
                del self._failures[_identity(request)]
        self._failures.update(failed.keys())
        stuck = (request for key, request in failed.items() if self._failures[key] >= _REPEATS)
        self._stuck_on = next(stuck, None)

    def forget_failures(self) -> None:
        self._failures.clear()
        self._stuck_on = None

    def why_pause(self) -> str:
        spent, steps, cost = self._log.meter.turn, self._limits.steps, self._limits.cost
        if self._stuck_on is not None:
            call = " ".join(call_title(self._stuck_on)).strip()
            return f"The model keeps making a call that fails: {call}"
        if steps and spent.requests >= steps:
            return (
                f"This turn has taken {counted(spent.requests, 'step')}; your limit is {steps:,}."
            )
        if cost and spent.priced >= cost:
            return f"This turn has cost {describe_cost(spent)}; your limit is ${cost:,g}."
        if cost and spent.unpriced:
            return "This model's price is unknown, so your limit on cost cannot be kept."
        return ""


def _identity(request: events.CallRequested) -> str:
    return json.dumps([request.name, request.input], sort_keys=True)
