"""A stored row as an export holds it."""

from typing import Any
from uuid import UUID

from django.db.models import Model

from conversations.formats.records import Record


def columns_of(row: Model, shape: type[Record], indexes: dict[UUID, int]) -> dict[str, Any]:
    """The row's columns that `shape` reads back, with each message as its index."""
    fields = [field for field in row._meta.fields if field.name in shape.model_fields]
    values = {field: getattr(row, field.attname) for field in fields}
    return {field.name: indexes.get(value) if field.is_relation else value for field, value in values.items()}
