"""Inserts with an ON CONFLICT clause, in plain SQL.

The ORM's upsert can only overwrite a column, not add to it, and costs more to build than to run.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Model


class Upsert(NamedTuple):
    """Cells are strings, integers or booleans. No two rows may conflict with each other."""

    model: type[Model]
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    on_conflict: str = "DO NOTHING"


def run(upserts: Iterable[Upsert]) -> None:
    """On PostgreSQL, all of them take one round trip."""
    if not (upserts := [upsert for upsert in upserts if upsert.rows]):
        return
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("; ".join(map(_from_json, upserts)), list(map(_as_json, upserts)))
            return
        for upsert in upserts:
            cursor.executemany(_from_values(upsert), upsert.rows)


def _from_values(upsert: Upsert) -> str:
    return _statement(upsert, f"VALUES ({', '.join(['%s'] * len(upsert.columns))})")


def _from_json(upsert: Upsert) -> str:
    rows = f"json_populate_recordset(NULL::{upsert.model._meta.db_table}, %s)"
    return _statement(upsert, f"SELECT {', '.join(upsert.columns)} FROM {rows}")


def _statement(upsert: Upsert, source: str) -> str:
    table, columns = upsert.model._meta.db_table, ", ".join(upsert.columns)
    return f"INSERT INTO {table} ({columns}) {source} ON CONFLICT {upsert.on_conflict}"


def _as_json(upsert: Upsert) -> str:
    return json.dumps([dict(zip(upsert.columns, row, strict=True)) for row in upsert.rows])
