"""Looking at everything that is stored, whatever the models are."""

from django.db import connection


def tables():
    """Every table's rows, the search index's own among them."""
    with connection.cursor() as cursor:
        return {
            name: cursor.execute(f"SELECT * FROM {connection.ops.quote_name(name)}").fetchall()
            for name in connection.introspection.table_names()
        }


def tables_holding(text):
    """In any letter case, in text or in bytes."""
    wanted = text.lower()
    return {
        name
        for name, rows in tables().items()
        if any(wanted in _as_text(cell).lower() for row in rows for cell in row)
    }


def _as_text(cell):
    return bytes(cell).decode(errors="replace") if isinstance(cell, bytes | memoryview) else str(cell)
