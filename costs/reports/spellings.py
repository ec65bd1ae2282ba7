"""One model is called under many ids: dated, undated, a cloud's or a gateway's. Reports show it once."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db.models import Case, F, QuerySet, Value, When

from costs.models import DailyTotal
from costs.pricing import names

COLUMN = "model_name"


def in_use() -> list[str]:
    return list(DailyTotal.objects.values_list("model", flat=True).distinct())


def shown_names(models: Iterable[str]) -> dict[str, str]:
    """The name to show for each id: the plain one where a model has several, and otherwise its own."""
    by_plain = defaultdict(set)
    for model in models:
        by_plain[names.parse(model).plain].add(model)
    return {model: plain if len(ids) > 1 else model for plain, ids in by_plain.items() for model in ids}


def covered_by(name: str, models: Iterable[str]) -> list[str]:
    """A plain name covers all its spellings. Any other id covers only itself."""
    return sorted({name, *(model for model in models if names.parse(model).plain == name)})


def groupable(rows: QuerySet[Any], column: str) -> tuple[QuerySet[Any], str]:
    """Totals, and the column to group them by in place of `column`."""
    if column != "model":
        return rows, column
    renamed = [
        When(model=model, then=Value(name)) for model, name in shown_names(in_use()).items() if model != name
    ]
    return rows.annotate(**{COLUMN: Case(*renamed, default=F("model"))}), COLUMN
