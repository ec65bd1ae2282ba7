"""Inserting many rows at once."""

from collections.abc import Sequence
from typing import TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.utils import CursorWrapper
from django.db.models import Model

M = TypeVar("M", bound=Model)

WORTH_COPYING = 10


def insert(rows: Sequence[M]) -> None:
    """`bulk_create` for new rows of one model. On PostgreSQL it uses COPY, which quotes and parses no SQL."""
    if not rows:
        return
    connection, model = connections[DEFAULT_DB_ALIAS], type(rows[0])
    if connection.vendor != "postgresql" or len(rows) < WORTH_COPYING:
        model._default_manager.bulk_create(rows)
        return
    fields, quote = model._meta.concrete_fields, connection.ops.quote_name
    columns = ", ".join(quote(str(field.column)) for field in fields)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        _number([row for row in rows if row.pk is None], cursor)
        with cursor.copy(f"COPY {quote(model._meta.db_table)} ({columns}) FROM STDIN") as copy:
            for row in rows:
                row._prepare_related_fields_for_save("insert")  # type: ignore[attr-defined]
                copy.write_row(
                    [each.get_db_prep_save(each.pre_save(row, True), connection) for each in fields]
                )
    for row in rows:
        row._state.adding, row._state.db = False, connection.alias


def _number(rows: Sequence[Model], cursor: CursorWrapper) -> None:
    """COPY returns no ids, so they are drawn beforehand."""
    if rows:
        meta = rows[0]._meta
        cursor.execute(
            "SELECT nextval((SELECT pg_get_serial_sequence(%s, %s))) FROM generate_series(1, %s)",
            [meta.db_table, meta.pk.column, len(rows)],
        )
        for row, (pk,) in zip(rows, cursor, strict=True):
            row.pk = pk
