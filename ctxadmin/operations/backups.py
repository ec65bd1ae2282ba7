"""A whole installation in one file, which either kind of database can write and read.

The file is gzipped JSON Lines: a header, and then batches of rows. `dumpdata` would lock a SQLite database
or miss its changes, round times to milliseconds, and not load into a later version.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.apps.registry import Apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Model

from ctxadmin.operations import database
from ctxkit import caches, locks
from ctxkit.errors import Refused

FORMAT = "ctxadmin backup 1"
BATCH = 100
EXCLUDED = {"sessions.Session", "ctxadmin.Heartbeat", "ctxadmin.GatewaySpool"}
EMPTY_IF_UNUSED = ["auth.User", "conversations.Conversation", "costs.Charge", "ctxadmin.ApiKey"]


def write(path: Path) -> int:
    """Back up one moment of a running installation, and return the number of rows."""
    rows = 0
    # Made beside its place and then moved there, so that a failure leaves an earlier backup whole.
    with NamedTemporaryFile(dir=path.parent, prefix=path.name) as draft, locks.snapshot():
        migrations = sorted(MigrationExecutor(connection).loader.applied_migrations)
        # The audit log's codes for erased users depend on the key. One from the environment is kept there.
        key = None if settings.SECRET_KEY_IS_SET else settings.SECRET_KEY
        with gzip.open(draft.name, "wt", compresslevel=1, encoding="utf-8") as file:
            file.write(_line({"format": FORMAT, "migrations": migrations, "secret_key": key}))
            for batch in _batches(_apps_after(migrations)):
                file.write(_line(batch))
                rows += len(batch["rows"])
        finished = Path(f"{draft.name}.whole")
        finished.hardlink_to(draft.name)
        finished.replace(path)
    return rows


def restore(path: Path, *, replace: bool = False) -> int:
    """Load all of a backup or none of it, bring it up to this version, and return the number of rows."""
    lines = _read(path)
    header = next(lines, None)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise Refused(f"{path} is not a file that `ctxadmin backup` wrote.")
    migrations = [(app, name) for app, name in header["migrations"]]
    _migrate_to(migrations)
    apps = _apps_after(migrations)
    models = apps.get_models(include_auto_created=True)
    with transaction.atomic(), connection.cursor() as cursor:
        if not replace and any(apps.get_model(label)._base_manager.exists() for label in EMPTY_IF_UNUSED):
            raise Refused("This database is in use. Restore into an empty one, or add --replace to wipe it.")
        for statement in connection.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)
        rows = sum(
            _insert(apps.get_model(batch["model"]), batch["columns"], batch["rows"]) for batch in lines
        )
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    if header["secret_key"]:
        settings.SECRET_KEY_FILE.touch(mode=0o600)
        settings.SECRET_KEY_FILE.write_text(header["secret_key"])
    database.migrate()
    caches.clear_everywhere()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE" if connection.vendor == "postgresql" else "PRAGMA wal_checkpoint(TRUNCATE)")
    return rows


def _apps_after(migrations: list[tuple[str, str]]) -> Apps:
    """The models as those migrations left them."""
    loader = MigrationExecutor(connection).loader
    return loader.project_state([key for key in migrations if key in loader.graph.nodes]).apps


def _migrate_to(migrations: list[tuple[str, str]]) -> None:
    executor = MigrationExecutor(connection)
    if unknown := set(migrations) - executor.loader.graph.nodes.keys():
        raise Refused(
            f"This backup is from a later version, which has {'.'.join(min(unknown))}. Upgrade first."
        )
    if executor.loader.applied_migrations.keys() - set(migrations):
        raise Refused("This backup is from an earlier version, so it needs a database with no tables.")
    executor.migrate(sorted(dict(sorted(migrations)).items()))


def _batches(apps: Apps) -> Iterator[dict[str, Any]]:
    for model in apps.get_models(include_auto_created=True):
        if model._meta.label not in EXCLUDED and not model._meta.proxy:
            columns = [field.attname for field in model._meta.concrete_fields]
            rows = model._base_manager.order_by().values_list(*columns).iterator(BATCH)
            while batch := list(islice(rows, BATCH)):
                yield {"model": model._meta.label, "columns": columns, "rows": batch}


def _insert(model: type[Model], columns: list[str], rows: list[list[Any]]) -> int:
    """Insert with SQL, since `bulk_create` would overwrite `auto_now_add` fields."""
    fields: list[Any] = [model._meta.get_field(column) for column in columns]
    quote = connection.ops.quote_name
    names, marks = ", ".join(quote(field.column) for field in fields), ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        values = [
            [
                field.get_db_prep_save(field.to_python(cell), cursor.db)
                for field, cell in zip(fields, row, strict=True)
            ]
            for row in rows
        ]
        cursor.executemany(f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES ({marks})", values)
    return len(rows)


def _line(value: Any) -> str:
    def as_text(cell: object) -> str:
        return base64.b64encode(cell).decode() if isinstance(cell, bytes | memoryview) else str(cell)

    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=as_text) + "\n"


def _read(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path, "rt", encoding="utf-8") as file:
            yield from map(json.loads, file)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise Refused(f"{path} cannot be read as a backup, so nothing was restored: {error}.") from None
