"""What a conversation has spent, as a view of its log."""

from dataclasses import dataclass

from handrail.agent import events
from handrail.models.messages import Reply, Usage


@dataclass(frozen=True)
class Spending:
    usage: Usage = Usage()  # noqa: RUF009
    requests: int = 0
    priced: float = 0
    unpriced: int = 0
    """How many requests have no known price."""

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.priced

    @property
    def cache_share(self) -> float:
        return self.usage.cache_read_input_tokens / (self.usage.prompt_tokens or 1)

    def adding(self, reply: Reply) -> Spending:
        never_began = reply.stop_reason == "stopped" and not reply.usage.prompt_tokens
        unpriced = self.unpriced + (reply.cost is None and not never_began)
        priced = self.priced + (reply.cost or 0)
        return Spending(self.usage + reply.usage, self.requests + 1, priced, unpriced)


class Meter:
    def __init__(self) -> None:
        self.total = self.turn = self.last_turn = Spending()

    def apply(self, event: events.Event) -> None:
        match event:
            case events.ReplyReceived(reply) | events.Spent(reply):
                self.total, self.turn = self.total.adding(reply), self.turn.adding(reply)
            case events.Delegated(_, inner):
                self.apply(inner)
            case events.TurnEnded():
                self.last_turn, self.turn = self.turn, Spending()


def describe_cost(spent: Spending) -> str:
    if spent.unpriced:
        return f"at least {_dollars(spent.priced)}" if spent.priced else "cost unknown"
    return _dollars(spent.priced) if spent.priced else "free"


def describe_spending(spent: Spending) -> str:
    usage = spent.usage
    cached = f" ({spent.cache_share:.0%} cached)" * bool(usage.cache_read_input_tokens)
    tokens = f"{rounded(usage.prompt_tokens)} in{cached} · {rounded(usage.output_tokens)} out"
    return f"{tokens} · {describe_cost(spent)}"


def rounded(tokens: int) -> str:
    for size, unit in ((1e6, "M"), (1e3, "k")):
        if tokens >= size * 0.9995:
            return f"{tokens / size:.3g}{unit}"
    return str(tokens)


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${max(amount, 0.0001):.4f}"
