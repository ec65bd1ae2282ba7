"""Prices stored calls again, at the rates that now hold for their dates."""

import copy
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Self

from django.db.models import QuerySet

from costs import ledger
from costs.models import Charge
from costs.models.charge import AMOUNTS
from costs.pricing import PriceList
from costs.repricing_scope import Scope
from ctxkit import jobs, locks
from ctxkit.errors import Refused
from ctxkit.models import Job
from ctxkit.paging import page_of

PREVIEW_AT_ONCE = 3000
BATCH = 200  # Calls to a transaction, during which their users' new calls wait.

Progress = Callable[[int, int], None]


@dataclass
class Change:
    """Old and new totals."""

    model: str = ""
    calls: int = 0
    changed: int = 0
    old_nanos: int = 0
    new_nanos: int = 0
    old_unpriced: int = 0
    new_unpriced: int = 0

    @property
    def difference(self) -> int:
        return self.new_nanos - self.old_nanos

    def add(self, old: Charge, new: Charge) -> None:
        self.calls += 1
        self.changed += _differ(old, new)
        self.old_nanos += old.cost_nanos or 0
        self.new_nanos += new.cost_nanos or 0
        self.old_unpriced += old.cost_nanos is None
        self.new_unpriced += new.cost_nanos is None


@dataclass
class Comparison:
    total: Change
    models: list[Change]
    prices: str
    """The fingerprint of the prices that gave the new totals."""

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        models = [Change(**change) for change in stored["models"]]
        return cls(Change(**stored["total"]), models, stored["prices"])


def compare(scope: Scope, *, save: bool = False, progress: Progress = lambda done, total: None) -> Comparison:
    prices, count = PriceList.load(), scope.count()
    total, models = Change(), dict[str, Change]()
    for batch in _batches(scope.charges()):
        pairs = [(old, _priced(old, prices)) for old in batch]
        for old, new in pairs:
            total.add(old, new)
            models.setdefault(old.model, Change(old.model)).add(old, new)
        progress(total.calls, max(count, total.calls))
        if save:
            _save([old.pk for old, new in pairs if _differ(old, new)], prices)
    return Comparison(total, [models[name] for name in sorted(models)], prices.fingerprint)


def start(scope: Scope, previewed_prices: str) -> Job:
    if previewed_prices != PriceList.load().fingerprint:
        raise Refused("The prices have changed since that preview. Look at the new totals first.")
    job = reprice.enqueue("charges", **scope.arguments, prices=previewed_prices)
    if Scope.of(job) != scope or job.arguments.get("prices") != previewed_prices:
        raise Refused("Another repricing is running. Start this one when it has finished.")
    return job


def start_preview(scope: Scope) -> Job:
    subject = hashlib.sha256(f"{scope.url} {PriceList.load().fingerprint}".encode()).hexdigest()[:16]
    return preview.enqueue(subject, **scope.arguments)


@jobs.work("reprice-preview")
def preview(job: Job) -> dict[str, Any]:
    return asdict(compare(Scope.of(job), progress=job.report))


@jobs.work("reprice")
def reprice(job: Job) -> dict[str, Any]:
    return asdict(compare(Scope.of(job), save=True, progress=job.report))


def _batches(charges: QuerySet[Charge]) -> Iterator[list[Charge]]:
    rows, cursor = charges.defer("lines").order_by("day", "created_at", "id"), None
    while True:
        page = page_of(rows, cursor, BATCH)
        yield page.items
        if not (cursor := page.next):
            return


def _save(ids: list[int], prices: PriceList) -> None:
    """Read again under the lock, so that an edit or an erasure since the first reading is not undone."""
    if ids:
        charges = Charge.objects.filter(pk__in=ids)
        with ledger.locked_owners(charges):
            ledger.amend([_priced(charge, prices) for charge in charges])
        locks.pause()


def _priced(charge: Charge, prices: PriceList) -> Charge:
    new = copy.copy(charge)
    ledger.price(new, prices)
    return new


def _differ(old: Charge, new: Charge) -> bool:
    return any(getattr(old, column) != getattr(new, column) for column in ("cost_nanos", *AMOUNTS))
