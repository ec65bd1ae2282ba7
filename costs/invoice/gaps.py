"""Where the bill and the record differ, and the likely reasons. A reason is a guess from the amounts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from django.db.models import Min
from django.template.defaultfilters import pluralize
from django.urls import reverse

from costs.invoice import comparison
from costs.invoice.billed import WEB_SEARCH
from costs.invoice.comparison import Reconciliation, Row
from costs.models import InvoiceDay, UtcTotal
from ctxkit import money

LEAST_ALIKE = 2  # Rows that are off by the same percentage, for that to be a rate and not chance.
MOST_DISCOUNT = 60
US_PREMIUM = 10
MARGIN = timedelta(days=31)  # Days around a range whose rows are evidence about it.
HEADINGS = {
    "unpriced": "Calls with no price",
    "unseen": "Traffic that ctxadmin never saw",
    "discount": "A discount",
    "price": "A price that is too low",
    "partial": "Streams that broke off",
    "priority": "Priority Tier",
    "not_recorded": "Costs that no response reports",
    "other_day": "Billed on another day",
    "other_model": "Billed under another model",
    "other_account": "Paid by another account",
    "overstated": "Recorded above the bill",
    "day_not_over": "The day was not over",
    "export_ends": "The export's last day",
}


class Reason(NamedTuple):
    kind: str
    text: str
    action: str = ""
    url: str = ""
    permission: str = "costs.view_charge"

    @property
    def heading(self) -> str:
        return HEADINGS[self.kind]


@dataclass(frozen=True)
class Gap:
    row: Row
    reasons: list[Reason]
    """The likeliest first. There is always one."""

    @property
    def day(self) -> date:
        return self.row.day

    @property
    def nanos(self) -> int:
        return self.row.gap_nanos

    @property
    def is_settled(self) -> bool:
        """False where the day's bill may have been read before it was whole."""
        return self.reasons[0].kind not in ("day_not_over", "export_ends")

    @property
    def sentence(self) -> str:
        row = self.row
        return (
            f"{row.model} on {row.day:%b} {row.day.day} (UTC): {money.display(row.billed_nanos)} billed, "
            f"{money.display(row.recorded_nanos)} recorded. {self.reasons[0].text}"
        )

    @property
    def url(self) -> str:
        return comparison.url(self.day, self.day)


def between(first: date, last: date) -> list[Gap]:
    """The days and models whose amounts differ by more than rounding and half a percent, in order of day."""
    wider = comparison.compare(max(first, date.min + MARGIN) - MARGIN, min(last, date.max - MARGIN) + MARGIN)
    evidence = _Evidence(wider)
    return [
        Gap(row, list(evidence.reasons(row)))
        for row in wider.rows
        if first <= row.day <= last and not row.matches
    ]


class _Evidence:
    def __init__(self, reconciliation: Reconciliation) -> None:
        self._by_day: defaultdict[date, dict[str, Row]] = defaultdict(dict)
        for row in reconciliation.rows:
            self._by_day[row.day][row.model] = row
        # Among many gaps, a few are the same percentage by chance.
        percents = Counter(filter(None, map(_percent_off, reconciliation.rows)))
        least = max(LEAST_ALIKE, percents.total() / 4)
        self._steady_percents = [percent for percent, count in percents.most_common() if count >= least]
        self._first_recorded = (
            UtcTotal.objects.filter(calls__gt=0).aggregate(day=Min("day"))["day"] or date.max
        )

    def reasons(self, row: Row) -> Iterator[Reason]:
        if row.gap_nanos < 0 and not row.is_final:
            yield Reason("day_not_over", "The day was not over when its bill was read.")
            return
        found = [
            *_known(row),
            *self._rates(row),
            *self._offsets(row),
            *(self._unrecorded(row) if row.gap_nanos > 0 else _unbilled(row)),
        ]
        yield from found or [_unseen(row) if row.gap_nanos > 0 else _unexplained(row)]

    def _rates(self, row: Row) -> Iterator[Reason]:
        listed = row.line.list_nanos
        # A row that is too small to show a percentage on its own can still have that of the others.
        percent = next((each for each in self._steady_percents if _is_off_by(row, each)), None)
        if (
            listed
            and row.billed_nanos < listed - row.rounding
            and abs(listed - row.recorded_nanos) <= row.tolerance
        ):
            share = round(100 * (1 - row.billed_nanos / listed), 1)
            yield self._discount(row, share, f"The export shows a discount of {share:g}% on the list price.")
        elif percent is None or row.unpriced_calls:
            return
        elif 0 < percent <= MOST_DISCOUNT:
            yield self._discount(
                row, percent, f"A discount, it seems: several days or models were billed {percent:g}% less."
            )
        elif percent < 0:
            cause = (
                "US-only inference that the calls do not report"
                if percent == -US_PREMIUM
                else "A wrong price"
            )
            text = f"{cause}, it seems: several days or models were billed {-percent:g}% more."
            yield Reason("price", text, "Prices", reverse("costs:prices"), "costs.view_price")

    def _discount(self, row: Row, percent: float, text: str) -> Reason:
        """It is offered for this model alone if another was billed in full on the same day."""
        others = (each for each in self._by_day[row.day].values() if each.calls and each is not row)
        is_own = any(each.matches and each.recorded_nanos * percent / 100 > each.tolerance for each in others)
        query = {
            "percent": f"{percent:g}",
            "starts_on": str(row.day),
            **({"model": row.recorded_as} if is_own else {}),
        }
        url = reverse("costs:new_discount", query=query)
        return Reason("discount", text, "Set the discount", url, "costs.change_discount")

    def _offsets(self, row: Row) -> Iterator[Reason]:
        def cancels(other: Row | None) -> bool:
            if other is None or other.matches:
                return False
            return abs(other.gap_nanos + row.gap_nanos) <= max(row.rounding, abs(row.gap_nanos) // 20)

        for step in (-1, 1):
            if cancels(self._by_day[day := row.day + timedelta(days=step)].get(row.model)):
                yield Reason(
                    "other_day",
                    f"{day:%b} {day.day} is off by as much the other way. A batch, or a call reported late, "
                    "may have been billed on another day.",
                )
        if other := next(filter(cancels, self._by_day[row.day].values()), None):
            yield Reason(
                "other_model",
                f"{other.model} is off by as much the other way. An advisor's or a fallback's tokens are "
                "recorded under the call's model, and billed under their own.",
            )

    def _unrecorded(self, row: Row) -> Iterator[Reason]:
        if not (row.model.startswith("claude-") or row.model == WEB_SEARCH):
            yield Reason(
                "not_recorded", f"No response reports the cost of {row.model}, so it is never recorded."
            )
        elif key := _key_that_fits(row):
            yield Reason(
                "unseen", f"Traffic that ctxadmin never saw: the API key {key} was billed the difference."
            )
        elif row.day < self._first_recorded:
            yield Reason("unseen", "Traffic that ctxadmin never saw: its record had not begun.")


def _known(row: Row) -> Iterator[Reason]:
    """What the record itself says is missing from it, or from the bill."""
    if row.gap_nanos > 0 and (count := row.unpriced_calls):
        text = f"{count:,} unpriced call{pluralize(count)}, which the recorded amount lacks."
        yield Reason("unpriced", text, "Add the price", reverse("costs:prices"), "costs.view_price")
    # A stream that broke off was billed for at most a little more than a whole call.
    if row.calls and 0 < row.gap_nanos <= 3 * row.partial_calls * row.billed_nanos / row.calls:
        text = f"{row.partial_calls:,} stream{pluralize(row.partial_calls)} broke off before the final usage."
        yield Reason("partial", text)
    if row.gap_nanos < 0 and row.priority_nanos:
        amount = money.display(row.priority_nanos)
        yield Reason("priority", f"{amount} ran on Priority Tier, which the cost report leaves out.")


def _unbilled(row: Row) -> Iterator[Reason]:
    if row.source.ends_export:
        yield Reason(
            "export_ends", "The export ends on this day, and may have been saved before it was over."
        )


def _unseen(row: Row) -> Reason:
    what = "more calls than were recorded" if row.recorded_nanos else "this, and no such call was recorded"
    return Reason(
        "unseen",
        f"Traffic that ctxadmin never saw: the organisation paid for {what}. "
        "Look for other apps and keys, the Console's Workbench, Claude Code, or reports that were lost.",
    )


def _unexplained(row: Row) -> Reason:
    is_export = row.source.source == InvoiceDay.Source.EXPORT
    filtered = " Or the export has only some workspaces." if is_export else ""
    if not row.billed_nanos:
        return Reason("other_account", f"Another organisation or a cloud may have paid for it.{filtered}")
    text = f"A discount, a price that is too high, or calls that another account paid for.{filtered}"
    return Reason("overstated", text, "Prices", reverse("costs:prices"), "costs.view_price")


def _percent_off(row: Row) -> float | None:
    """How much less was billed, if that is a whole or half percent and rounding cannot blur it."""
    if row.matches or 400 * _error(row) >= row.recorded_nanos:
        return None
    percent = round(-200 * row.gap_nanos / row.recorded_nanos) / 2
    return percent if _is_off_by(row, percent) else None


def _is_off_by(row: Row, percent: float) -> bool:
    fits = abs(row.gap_nanos + row.recorded_nanos * percent / 100) <= _error(row)
    return fits and row.is_final and row.billed_nanos > 0


def _error(row: Row) -> int:
    return max(row.line.rounded_rows * comparison.CENT // 2, row.recorded_nanos // 5000)


def _key_that_fits(row: Row) -> str | None:
    keys: dict[str, int] = row.line.by_key
    return next((key for key, nanos in keys.items() if abs(nanos - row.gap_nanos) <= row.tolerance), None)
