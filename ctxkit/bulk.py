"""Writing many rows at once, in plain SQL. The ORM is slower to build these statements than they run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Field, Model
from pydantic_core import to_json

from ctxkit.fields import OrderedJSONField

SQLITE_PARAMETERS = 5000
_PLAIN = (models.CharField, models.TextField, models.IntegerField, models.BooleanField)


def insert(rows: Sequence[Model]) -> None:
    """Like `bulk_create`, for new rows of one model. Foreign keys are read from their `_id` attributes."""
    if not rows:
        return
    connection, meta = connections[DEFAULT_DB_ALIAS], rows[0]._meta
    fields = _inserted_fields(type(rows[0]))
    cells = list(map(attrgetter(*(field.attname for field in fields)), rows))
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    write = _insert_from_json if connection.vendor == "postgresql" else _insert_values
    ids = write(connection, meta.db_table, columns, fields, cells)
    for row, pk in zip(rows, ids, strict=True):
        row.pk = pk if meta.auto_field else row.pk
        row._state.adding, row._state.db = False, connection.alias


def update(model: type[Model], changes: Mapping[Any, Mapping[str, Any]]) -> None:
    """Set the same fields of several rows, by primary key."""
    if not changes:
        return
    connection, names = connections[DEFAULT_DB_ALIAS], list(next(iter(changes.values())))
    by_name: dict[str, Field[Any, Any]] = {field.attname: field for field in model._meta.concrete_fields}
    fields = [*(by_name[name] for name in names), model._meta.pk]
    *columns, key = (f"{connection.ops.quote_name(str(field.column))} = %s" for field in fields)
    cells = [(*(values[name] for name in names), pk) for pk, values in changes.items()]
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {model._meta.db_table} SET {', '.join(columns)} WHERE {key}",
            _prepared(connection, fields, cells, _is_converted),
        )


@cache
def _inserted_fields(model: type[Model]) -> list["Field[Any, Any]"]:
    return [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]


def _insert_values(
    connection: BaseDatabaseWrapper, table: str, columns: str, fields: Sequence[Any], cells: Sequence[Any]
) -> Sequence[int]:
    """SQLite has one writer at a time, so the rows get consecutive ids.

    Rows share a statement, since the search index writes a segment of its own for each.
    """
    rows, ids = _prepared(connection, fields, cells, _is_converted), list[int]()
    size, values = SQLITE_PARAMETERS // len(fields), f"({', '.join(['%s'] * len(fields))})"
    with connection.cursor() as cursor:
        for some in (rows[start : start + size] for start in range(0, len(rows), size)):
            statement = f"INSERT INTO {table} ({columns}) VALUES {', '.join([values] * len(some))}"
            cursor.execute(statement, list(chain.from_iterable(some)))
            ids += range(cursor.lastrowid - len(some) + 1, cursor.lastrowid + 1)
    return ids


def _insert_from_json(
    connection: BaseDatabaseWrapper, table: str, columns: str, fields: Sequence[Any], cells: Sequence[Any]
) -> Sequence[Any]:
    """One parameter holds all the rows, which spares the driver from quoting each cell."""
    names = [field.column for field in fields]
    rows = _prepared(connection, fields, cells, lambda field: isinstance(field, OrderedJSONField))
    for at in (at for at, field in enumerate(fields) if isinstance(field, models.BinaryField)):
        for row in rows:
            row[at] = None if row[at] is None else f"\\x{row[at].hex()}"
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({columns}) SELECT {columns} "
            f"FROM json_populate_recordset(NULL::{table}, %s) RETURNING {fields[0].model._meta.pk.column}",
            [to_json([dict(zip(names, row, strict=True)) for row in rows]).decode()],
        )
        return [pk for (pk,) in cursor.fetchall()]


def _is_converted(field: "Field[Any, Any]") -> bool:
    return not isinstance(field, _PLAIN)


def _prepared(
    connection: BaseDatabaseWrapper,
    fields: Sequence[Any],
    cells: Sequence[Any],
    needs_it: Callable[[Any], bool],
) -> list[list[Any]]:
    converted = [(at, field.get_db_prep_save) for at, field in enumerate(fields) if needs_it(field)]
    rows = list(map(list, cells))
    for row in rows:
        for at, convert in converted:
            if row[at] is not None:
                row[at] = convert(row[at], connection)
    return rows
