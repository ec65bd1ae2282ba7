"""Decides which calls may be made, and reserves for those that may.

A call goes out while spend and reservations together are below each limit. Each reservation is at least what
its call will cost, so only the last call that is let through can pass a limit.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from django.utils import timezone

from costs.budgets import Budgets, BudgetStatus, blocker
from costs.enforcement import reservations
from costs.enforcement.decisions import Decision, PlannedCall, Reason, Requests
from costs.models import Budget, ExcludedApp, Spender
from costs.pricing import PriceList
from ctxkit import money

# Until a call of an app and model has ended, nothing shows that their estimates are high enough.
# So the first goes alone, for this long at most, unless each of its budgets has more left than a call costs.
FIRST_CALL_SECONDS = 3.0
AMPLE_NANOS = money.to_nanos(100)
RETRY_SECONDS = 5


@dataclass
class Account:
    """One spender under a budget, and what the calls that are running hold of it."""

    budget: Budget
    status: BudgetStatus
    reserved: int

    @property
    def left(self) -> int:
        """Of the limit that is nearest, after reservations."""
        uses = self.status.today, self.status.month
        return min(use.limit - use.spent for use in uses if use.limit is not None) - self.reserved


class Round:
    """Decides on some calls, in order. To reserve, make and use it inside `reservations.locked()`."""

    def __init__(self, calls: Sequence[PlannedCall]) -> None:
        self._calls = calls
        self._now = time.time()
        self._accounts: dict[Spender, Account] = {}
        self._estimates: dict[tuple[int, str, str], int] = {}
        self._overrun = cache(reservations.overrun)

    def check(self, call: PlannedCall) -> Decision:
        """By spend and prices alone. It reserves nothing."""
        if not (accounts := self._blocking(call)):
            return Decision()
        if spent := blocker(account.status for account in accounts):
            return self._when_spent(call, spent, Reason.SPENT)
        for model in dict.fromkeys(model for model, _ in call.requests) or [""]:
            if self.prices.cost_of(model, {"input_tokens": 1, "output_tokens": 1}, timezone.now()) is None:
                return Decision(Reason.UNPRICED, accounts[0].status, model)
        return Decision()

    def admit(self, call: PlannedCall, *, may_wait: bool) -> Decision | None:
        """None if only other calls' reservations hold it back: ask again when some may have ended."""
        decision = self.check(call)
        if decision.is_refusal:
            return decision
        if too_fast := self._too_fast(call):
            return too_fast
        # A spent budget that gets this far has a fallback, which it does not limit.
        limiting = [account for account in self._blocking(call) if not account.status.blocks]
        if call.is_batch:
            for account in sorted(limiting, key=lambda account: account.left):
                if account.left < self._estimate(call, account.status.spender):
                    return Decision(Reason.TOO_BIG, account.status)
        elif full := [account for account in limiting if account.left <= 0]:
            if may_wait:
                return None
            strictest = min(full, key=lambda account: bool(account.budget.fallback_model))
            decision = self._when_spent(call, strictest.status, Reason.RESERVED)
        elif may_wait and self._follows_first_call(_kind(call, decision.model), limiting):
            return None
        if not decision.is_refusal:
            self._reserve(call, decision.model)
        return decision

    def reserve_afterward(self, call: PlannedCall) -> None:
        """For a call that went out while the database was away, so that its settlement counts."""
        spenders = [spender for spender, budget in self._in_force(call) if budget.is_blocking]
        estimates = {spender: self._estimate(call, spender) for spender in spenders}
        reservations.reserve(call.id, estimates, _kind(call), self._now)

    @cached_property
    def prices(self) -> PriceList:
        return PriceList.load()

    @cached_property
    def _budgets(self) -> Budgets:
        return Budgets.of_spenders({spender for call in self._calls for spender in call.spenders})

    @cached_property
    def _excluded(self) -> set[str]:
        return set(ExcludedApp.objects.values_list("name", flat=True))

    def _in_force(self, call: PlannedCall) -> list[tuple[Spender, Budget]]:
        return [
            (spender, budget)
            for spender in call.spenders
            if (budget := self._budgets.holding(spender)) and (spender.app or call.app not in self._excluded)
        ]

    def _blocking(self, call: PlannedCall) -> list[Account]:
        return [self._account(*each) for each in self._in_force(call) if each[1].is_blocking]

    def _account(self, spender: Spender, budget: Budget) -> Account:
        if spender not in self._accounts:
            today, month, reserved = reservations.standing(spender, self._now)
            self._accounts[spender] = Account(
                budget, BudgetStatus.of(budget, spender, today, month), reserved
            )
        return self._accounts[spender]

    def _rates(self, call: PlannedCall) -> dict[int, BudgetStatus]:
        """The counter of this user's calls under each budget that limits them."""
        return {
            reservations.digest("rate", spender.user_id or call.user_id, *spender): BudgetStatus.of(
                budget, spender
            )
            for spender, budget in self._in_force(call)
            if budget.calls_per_minute
        }

    def _too_fast(self, call: PlannedCall) -> Decision | None:
        waits = [
            Decision(Reason.TOO_FAST, status, retry_seconds=max(1, math.ceil(turn - self._now)))
            for counter, status in self._rates(call).items()
            if status.budget
            and (turn := reservations.next_turn(counter, status.budget.calls_per_minute or 1, self._now))
        ]
        return max(waits, key=lambda wait: wait.retry_seconds, default=None)

    def _when_spent(self, call: PlannedCall, status: BudgetStatus, reason: Reason) -> Decision:
        fallback = status.budget.fallback_model if status.budget else ""
        if not (fallback and call.model) or call.is_batch:  # With no model, its body may be unreadable.
            return Decision(reason, status, retry_seconds=RETRY_SECONDS if reason == Reason.RESERVED else 0)
        own_cost, fallback_cost = self._cost(call.requests), self._cost(call.requests, fallback)
        if fallback_cost is None:
            return Decision(Reason.UNPRICED, status, fallback)
        is_cheap_already = own_cost is not None and own_cost <= fallback_cost
        return Decision() if is_cheap_already else Decision(Reason.FELL_BACK, status, fallback)

    def _reserve(self, call: PlannedCall, model: str) -> None:
        if accounts := self._blocking(call):
            kind, spenders = _kind(call, model), [account.status.spender for account in accounts]
            estimates = {spender: self._estimate(call, spender, model) for spender in spenders}
            margin = self._overrun(kind) or 0
            reservations.reserve(call.id, estimates, kind, self._now, margin=margin)
            for account in accounts:
                account.reserved += estimates[account.status.spender] + margin
        reservations.count_toward_rates(call.id, self._rates(call), self._now)

    def _follows_first_call(self, kind: int, accounts: list[Account]) -> bool:
        if all(account.left >= AMPLE_NANOS for account in accounts) or self._overrun(kind) is not None:
            return False
        started = reservations.first_running(kind, self._now)
        return started is not None and self._now - started < FIRST_CALL_SECONDS

    def _estimate(self, call: PlannedCall, spender: Spender, model: str = "") -> int:
        key = call.id, spender.user_id if call.shares else "", model
        if key not in self._estimates:
            self._estimates[key] = self._cost(call.requests_of(spender), model) or 0
        return self._estimates[key]

    def _cost(self, requests: Requests, model: str = "") -> int | None:
        at = timezone.now()
        costs = [self.prices.cost_of(model or own, usage, at) for own, usage in requests]
        return None if None in costs else sum(filter(None, costs))


def _kind(call: PlannedCall, model: str = "") -> int:
    return reservations.digest(call.app, model or call.model, "batch" if call.is_batch else "")
