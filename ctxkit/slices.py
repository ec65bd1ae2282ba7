"""Going through many rows in slices, each small enough for a transaction that other writers wait for."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from django.db import models
from django.db.models import Expression, QuerySet, Value
from django.db.models.functions import Cast, Coalesce, Length

from ctxkit import locks

T = TypeVar("T")

MAX_WEIGHT = 1_000_000
ROW_WEIGHT = 500  # A row's indexes take about as long to update as this many characters of its text.


def weight(model: type[models.Model]) -> Expression:
    """A measure of the work of deleting or rewriting one row."""
    total: Expression = Value(ROW_WEIGHT)
    for field in model._meta.concrete_fields:
        if isinstance(field, models.TextField | models.BinaryField):
            total += Coalesce(Length(field.name), 0)
        elif isinstance(field, models.JSONField):
            total += Coalesce(Length(Cast(field.name, models.TextField())), 0)
    return total


def by_weight(weighed: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Group items, in order, up to `MAX_WEIGHT`, and let waiting writers in after each group."""
    group: list[T] = []
    total = 0
    for item, item_weight in weighed:
        if group and total + item_weight > MAX_WEIGHT:
            yield group
            locks.pause()
            group, total = [], 0
        group.append(item)
        total += item_weight
    if group:
        yield group
        locks.pause()


def until_empty(rows: QuerySet[Any]) -> Iterator[QuerySet[Any]]:
    """Slices of `rows`. The caller must delete each, or so change it that it no longer matches."""
    weighed = rows.values_list("pk", weight(rows.model))
    while found := list(weighed[: MAX_WEIGHT // ROW_WEIGHT]):
        for pks in by_weight(found):
            yield rows.model._base_manager.filter(pk__in=pks)


def delete(rows: QuerySet[Any]) -> None:
    for some in until_empty(rows):
        some.only("pk").delete()
