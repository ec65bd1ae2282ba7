"""Writing many rows at once."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model

M = TypeVar("M", bound=Model)


def insert(rows: Sequence[M]) -> None:
    """`bulk_create` for new rows of one model."""
    if rows:
        type(rows[0])._default_manager.bulk_create(rows)


def update(model: type[Model], changes: Mapping[Any, Mapping[str, Any]]) -> None:
    """Set the same fields of several rows, by primary key. `bulk_update` is slow to build its SQL."""
    if not changes:
        return
    connection, names = connections[DEFAULT_DB_ALIAS], list(next(iter(changes.values())))
    by_name: dict[str, Field[Any, Any]] = {field.attname: field for field in model._meta.concrete_fields}
    fields = [*(by_name[name] for name in names), model._meta.pk]
    *columns, key = (f"{connection.ops.quote_name(str(field.column))} = %s" for field in fields)
    rows = [
        [field.get_db_prep_save(value, connection) for field, value in zip(fields, cells, strict=True)]
        for cells in ([*(values[name] for name in names), pk] for pk, values in changes.items())
    ]
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {model._meta.db_table} SET {', '.join(columns)} WHERE {key}", rows)
