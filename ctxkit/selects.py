"""Queries that every recorded call makes, in plain SQL. The ORM is slower to build them than they run."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

M = TypeVar("M", bound=Model)

MOST_LISTED = 500  # Values in one query.

_NOTHING = object()


class Select(Generic[M]):
    """Reads some fields of a model, or all of them, as the ORM would give their values.

    A condition is SQL with `%s` for each parameter, and may end in ORDER BY and LIMIT.
    """

    def __init__(self, model: type[M], names: Sequence[str] = ()) -> None:
        self._model = model
        by_name = {field.attname: field for field in model._meta.concrete_fields}
        self._names = list(names or by_name)
        self._columns = [by_name[name].get_col(model._meta.db_table) for name in self._names]
        listed = ", ".join(f'"{by_name[name].column}"' for name in self._names)
        self._sql = f"SELECT {listed} FROM {model._meta.db_table} WHERE "

    def rows(self, condition: str, *parameters: Any) -> list[list[Any]]:
        connection = connections[DEFAULT_DB_ALIAS]
        with connection.cursor() as cursor:
            cursor.execute(self._sql + condition, parameters)
            rows = list(map(list, cursor.fetchall()))
        for at, column in enumerate(self._columns if rows else []):
            for convert in connection.ops.get_db_converters(column) + column.get_db_converters(connection):
                before = after = _NOTHING
                for row in rows:
                    # Neighbours often have the same key or time. Rows must not share parsed JSON.
                    if row[at] != before or isinstance(after, dict | list):
                        before, after = row[at], convert(row[at], column, connection)
                    row[at] = after
        return rows

    def objects(self, condition: str, *parameters: Any) -> list[M]:
        rows = self.rows(condition, *parameters)
        return [self._model.from_db(DEFAULT_DB_ALIAS, self._names, row) for row in rows]


def lists(values: Collection[Any]) -> Iterator[tuple[str, list[Any]]]:
    """For `IN`: the placeholders, in brackets, and the values, a few hundred at a time."""
    listed = list(values)
    for start in range(0, len(listed), MOST_LISTED):
        some = listed[start : start + MOST_LISTED]
        yield placeholders(some), some


def placeholders(values: Collection[Any]) -> str:
    return f"({', '.join(['%s'] * len(values))})"
