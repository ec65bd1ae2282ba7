"""Billed amounts, from either source, gathered by UTC day and model and then stored."""

import re
from dataclasses import dataclass, field
from datetime import date

from django.utils import timezone

from costs.models import InvoiceDay, InvoiceLine
from costs.pricing import names
from ctxkit import locks, money
from ctxkit.errors import Refused
from ctxkit.inputs import MAX_ID_LENGTH

WEB_SEARCH = "web search"
OTHER = "other"
MAX_DOLLARS = 10**8  # For a row, and for a line. A 64-bit count of nano-dollars holds 90 times that.
_LOCK = 0x6374_7820
_AT_ONCE = 500


def line_name(model: str, cost_type: str = "") -> str:
    """One name for a model's id and its display name. What is not billed by the token goes by its type."""
    kind = " ".join(re.findall(r"[^\W_]+", cost_type.lower()))
    if kind == WEB_SEARCH or not model:
        return (OTHER if kind in ("", "token", "tokens") else kind)[:MAX_ID_LENGTH]
    return (names.of_display_name(re.sub(r"\(.*?\)", "", model)) or OTHER)[:MAX_ID_LENGTH]


@dataclass
class Bill:
    source: InvoiceDay.Source
    days: set[date] = field(default_factory=set)
    """Those that the source speaks of. One with no line cost nothing."""
    skipped_days: set[date] = field(default_factory=set)
    """Those that it passes over. They cost nothing, unless they have been read before."""
    lines: dict[tuple[date, str], InvoiceLine] = field(default_factory=dict)

    @property
    def nanos(self) -> int:
        return sum(line.cost_nanos for line in self.lines.values())

    def add(
        self,
        day: date,
        name: str,
        nanos: int,
        *,
        listed: int | None = None,
        key: str = "",
        is_rounded: bool = False,
    ) -> None:
        self.days.add(day)
        line = self.lines.setdefault((day, name), InvoiceLine(model=name, cost_nanos=0, list_nanos=0))
        line.cost_nanos += nanos
        if max(abs(line.cost_nanos), abs(line.list_nanos or 0)) > money.to_nanos(MAX_DOLLARS):
            raise Refused(f"{name} comes to more than ${MAX_DOLLARS:,} on {day}, which is the limit.")
        line.list_nanos = None if listed is None or line.list_nanos is None else line.list_nanos + listed
        line.rounded_rows += is_rounded
        if key:
            line.by_key[key] = line.by_key.get(key, 0) + nanos

    def save(self) -> None:
        """Replace what is stored for its days, so that reading the same bill twice changes nothing."""
        if not self.days:
            return
        now, last = timezone.now(), max(self.days)
        with locks.holding(_LOCK):
            known = dict(InvoiceDay.objects.values_list("day", "pk"))
            replaced = [known[day] for day in self.days & known.keys()]
            for start in range(0, len(replaced), _AT_ONCE):
                InvoiceDay.objects.filter(pk__in=replaced[start : start + _AT_ONCE]).delete()
            is_export = self.source == InvoiceDay.Source.EXPORT
            rows = {
                day: InvoiceDay(
                    day=day, source=self.source, read_at=now, ends_export=is_export and day == last
                )
                for day in self.days | (self.skipped_days - known.keys())
            }
            InvoiceDay.objects.bulk_create(rows.values(), batch_size=_AT_ONCE)
            for (day, _), line in self.lines.items():
                line.day = rows[day]
            InvoiceLine.objects.bulk_create(self.lines.values(), batch_size=_AT_ONCE)
