"""The models in use with their rates, and the calls that lack a price."""

from datetime import date, timedelta
from typing import NamedTuple

from django.db.models import Max, Min, OuterRef, Subquery, Sum
from django.utils import timezone

from costs.models import Charge, DailyTotal
from costs.pricing import PriceList, Unpriced
from costs.pricing.rates import Rates
from costs.reports.selection import MAX_DAYS, Selection
from costs.repricing_scope import Scope
from costs.usage import Usage


class UnpricedModel(NamedTuple):
    """A model's unpriced calls."""

    model: str
    calls: int
    first: date
    last: date
    missing: str | None
    """The model that needs a price, which may be an advisor's. None: only repricing is left to do."""

    @property
    def scope(self) -> Scope:
        return Scope(self.first, self.last, self.model, only_unpriced=True)

    @property
    def selection(self) -> Selection:
        """As many of their last days as a page shows."""
        return Selection(
            max(self.first, self.last - timedelta(days=MAX_DAYS - 1)), self.last, model=self.model
        )


def unpriced_models(prices: PriceList) -> list[UnpricedModel]:
    earliest = Charge.objects.filter(cost_nanos=None, model=OuterRef("model")).order_by("day")
    rows = (
        DailyTotal.objects.exclude(unpriced_calls=0)
        .values_list("model")
        .annotate(count=Sum("unpriced_calls"), first=Min("day"), last=Max("day"))
        .annotate(example=Subquery(earliest.values("pk")[:1]))
        .order_by("-count")
    )
    examples = Charge.objects.in_bulk([example for *_, example in rows])
    return [
        UnpricedModel(model, calls, first, last, missing_price(examples[example], prices))
        for model, calls, first, last, example in rows
        if example in examples
    ]


def missing_price(charge: Charge, prices: PriceList) -> str | None:
    try:
        prices.bill(charge.model, Usage.read(charge.usage), charge.created_at)
    except Unpriced as unpriced:
        return unpriced.model
    return None


def rates_in_use(prices: PriceList) -> list[tuple[str, Rates | None]]:
    """Today's rates of every model that has been called."""
    models = DailyTotal.objects.order_by("model").values_list("model", flat=True).distinct()
    return [(model, _rates(prices, model)) for model in models]


def _rates(prices: PriceList, model: str) -> Rates | None:
    try:
        return prices.rates(model, timezone.now())
    except Unpriced:
        return None
