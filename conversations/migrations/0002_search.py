"""The trigram index behind search, which each database builds in its own way."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_ADD = "INSERT INTO search_trigrams (rowid, text) VALUES (new.id, new.text);"
_REMOVE = "INSERT INTO search_trigrams (search_trigrams, rowid, text) VALUES ('delete', old.id, old.text);"

CREATE = {
    "sqlite": [
        # Without positions the index is far smaller. It then only proposes rows, and the query checks them.
        """CREATE VIRTUAL TABLE search_trigrams USING fts5(
            text, content=search_entries, content_rowid=id,
            tokenize='trigram case_sensitive 1', detail=none, columnsize=0
        )""",
        f"CREATE TRIGGER search_insert AFTER INSERT ON search_entries BEGIN {_ADD} END",
        f"CREATE TRIGGER search_delete AFTER DELETE ON search_entries BEGIN {_REMOVE} END",
        f"CREATE TRIGGER search_update AFTER UPDATE ON search_entries BEGIN {_REMOVE} {_ADD} END",
    ],
    "postgresql": [
        "CREATE EXTENSION IF NOT EXISTS pg_trgm",
        "CREATE INDEX search_trigrams ON search_entries USING gin (text gin_trgm_ops)",
    ],
}
DROP = {
    "sqlite": [
        "DROP TRIGGER search_insert",
        "DROP TRIGGER search_delete",
        "DROP TRIGGER search_update",
        "DROP TABLE search_trigrams",
    ],
    "postgresql": ["DROP INDEX search_trigrams"],
}


def create(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in CREATE[editor.connection.vendor]:
        editor.execute(statement)


def drop(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in DROP[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("conversations", "0001_initial")]
    operations = [migrations.RunPython(create, drop)]
