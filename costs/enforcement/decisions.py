"""A call that is about to be made, and what its budgets say to it."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from costs.budgets import BudgetStatus
from costs.models import Budget, Refusal, Spender

Reason = Refusal.Reason
Requests = Sequence[tuple[str, dict[str, Any]]]


@dataclass(frozen=True)
class PlannedCall:
    user_id: str
    app: str
    tags: Mapping[str, str]
    requests: Requests
    """Each request's model, and the most usage that it is likely to have. Only a batch has several."""
    is_batch: bool = False
    shares: Mapping[str, Requests] | None = None
    """For a batch of several users: each one's requests. Their budgets then hold in place of `user_id`'s."""
    id: int = field(default_factory=lambda: secrets.randbits(63))
    started: float = field(default_factory=time.time)

    @property
    def model(self) -> str:
        return self.requests[0][0] if self.requests else ""

    @property
    def spenders(self) -> list[Spender]:
        if self.shares is None:
            return Spender.of_call(self.user_id, self.app, self.tags.items())
        return [*map(Spender, self.shares), *Spender.of_call("", self.app, self.tags.items())]

    def requests_of(self, spender: Spender) -> Requests:
        return (self.shares or {}).get(spender.user_id, self.requests)


@dataclass(frozen=True)
class Decision:
    """With no `reason`, the call goes out as it is."""

    reason: Reason | None = None
    status: BudgetStatus | None = None
    """That of the budget that decided."""
    model: str = ""
    """The one that has no price, or the one to fall back to."""
    retry_seconds: int = 0

    @property
    def is_refusal(self) -> bool:
        return self.reason not in (None, Reason.FELL_BACK)

    @property
    def budget(self) -> Budget | None:
        return self.status.budget if self.status else None

    @property
    def message(self) -> str:
        """Why it is refused. It names no amounts, since an application may show it to its user."""
        if not (self.status and self.budget):
            return "The budgets could not be checked."
        match self.reason:
            case Reason.UNPRICED if not self.model:
                return "The request names no model, so a blocking budget could not count it."
            case Reason.UNPRICED:
                return (
                    f"{self.model} has no price, so a blocking budget could not count its calls. "
                    "Check its spelling, or add its price under Costs, Prices."
                )
            case Reason.TOO_FAST:
                return (
                    f"The user has reached the limit of {self.budget.calls_per_minute:,} a minute on calls."
                )
            case Reason.RESERVED:
                return f"{self.status.name} is reserved for calls that are still running. Try again shortly."
            case Reason.TOO_BIG:
                return f"{self.status.name} has less left than this batch could cost. Send a smaller one."
        return f"{self.status.name} is spent."
