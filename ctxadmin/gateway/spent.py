"""The budgets that this process last saw spent, to go by while the database is away."""

from dataclasses import replace
from datetime import date

from django.utils import timezone

from costs.budgets import INSTALLATION
from costs.enforcement.decisions import Decision, PlannedCall
from costs.enforcement.reservations import digest
from costs.models import Budget, Spender

MOST = 10_000


class SpentBudgets:
    """It holds digests and no ids, so erasure has nothing to remove from it."""

    def __init__(self) -> None:
        self._decisions: dict[int, tuple[date, Decision]] = {}

    def note(self, call: PlannedCall, decision: Decision) -> None:
        status = decision.status
        if status and status.budget and status.blocks:
            nameless = replace(status, spender=INSTALLATION, budget=Budget(scope=status.budget.scope))
            self._decisions[_key(call, status.spender)] = (
                timezone.localdate(),
                replace(decision, status=nameless),
            )
            if len(self._decisions) > MOST:
                del self._decisions[next(iter(self._decisions))]
        elif self._decisions and not decision.reason:
            for spender in call.spenders:
                self._decisions.pop(_key(call, spender), None)

    def recall(self, call: PlannedCall) -> Decision | None:
        for spender in call.spenders:
            day, decision = self._decisions.get(_key(call, spender), (None, Decision()))
            if day == timezone.localdate() and decision.status:
                return replace(decision, status=replace(decision.status, spender=spender))
        return None


def _key(call: PlannedCall, spender: Spender) -> int:
    """A decision also depends on the app, which may be left out of budgets, and on what is asked for."""
    return digest(*spender, call.app, call.model, str(call.is_batch))
