"""Keyset paging: a page costs the same however deep it is, and rows hold still while new ones arrive."""

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet
from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode
from ninja import Field, Schema

from ctxkit import inputs
from ctxkit.errors import Refused

M = TypeVar("M", bound=Model)
T = TypeVar("T")


class PageQuery(Schema):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str | None = Field(None, description="The `next` of the page before.")


class PageOut(Schema, Generic[T]):
    items: list[T]
    next: str | None


@dataclass(frozen=True)
class Page(Generic[M]):
    items: list[M]
    next: str | None


def page_of(rows: QuerySet[M], cursor: str | None, limit: int) -> Page[M]:
    """The rows after `cursor`. Order `rows` by their own non-null columns, ending in a unique one."""
    items = list(rows_after(rows, cursor)[: limit + 1])
    if len(items) <= limit:
        return Page(items, None)
    last = [getattr(items[limit - 1], column.removeprefix("-")) for column in _ordering(rows)]
    return Page(items[:limit], urlsafe_base64_encode(json.dumps(last, default=str).encode()))


def rows_after(rows: QuerySet[M], cursor: str | None) -> QuerySet[M]:
    if not cursor:
        return rows
    try:
        return rows.filter(_after(_ordering(rows), inputs.loads(urlsafe_base64_decode(cursor))))
    except (Refused, TypeError, ValueError, OverflowError, ValidationError):
        raise Refused("This cursor is not one that this list gave out.") from None


def _ordering(rows: QuerySet[M]) -> list[str]:
    return [str(column) for column in rows.query.order_by]


def _after(ordering: list[str], values: list[Any]) -> Q:
    after = Q()
    for column, value in reversed(list(zip(ordering, values, strict=True))):
        beyond = f"{column[1:]}__lt" if column.startswith("-") else f"{column}__gt"
        # "a >= x and (a > x or …)" lets the database start from x in an index; "a > x or …" does not.
        after = Q((f"{beyond}e", value)) & (Q((beyond, value)) | after) if after else Q((beyond, value))
    return after


def skipped(cursor: str | None) -> int:
    """For a list of sums, which has no stored key to page by. Its cursor counts the rows before."""
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise Refused("This cursor is not one that this list gave out.")
    return int(cursor or 0)
