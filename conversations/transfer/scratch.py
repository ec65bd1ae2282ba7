"""A scratch database, in which a dry run does the real import.

A transaction that is rolled back would keep live calls waiting for as long as the file takes. Here the real
database is only read: each user's rows are copied when the file first names that user. Budgets are not
copied, so nothing raises an alert. Any other table that recording reads must be.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Q, QuerySet
from django.db.utils import ConnectionHandler

from conversations import models
from costs.models import Charge, Price

BATCH = 500
FIRST_NEW_ID = 1 << 48  # Above that of any row that is copied.

_OF_A_CONVERSATION = (
    *(models.Message, models.Exchange, models.Fragment, models.PromptUse, models.Redaction),
    models.Feedback,
    *(models.Summary, models.MemoryItem, models.Fact, models.FactCorrection, models.Bookmark, models.Probe),
)


@dataclass
class _Scratch:
    real: BaseDatabaseWrapper
    users: set[str] = field(default_factory=set)


_current: ContextVar[_Scratch | None] = ContextVar("scratch", default=None)


@contextmanager
def database() -> Iterator[None]:
    """In this block, this thread's queries go to a new scratch database."""
    with ExitStack() as stack:
        scratch = _create(Path(stack.enter_context(TemporaryDirectory()), "scratch.sqlite3"))
        stack.callback(scratch.close)
        stack.callback(_current.reset, _current.set(_Scratch(connections[DEFAULT_DB_ALIAS])))
        stack.enter_context(_using(scratch))
        _create_tables(scratch)
        for model in (Price, models.Policy, models.Agent, models.App):
            _copy(model._base_manager.all())
        yield


@contextmanager
def real_database() -> Iterator[None]:
    scratch = _current.get()
    with _using(scratch.real if scratch else connections[DEFAULT_DB_ALIAS]):
        yield


def is_in_use() -> bool:
    return _current.get() is not None


def copy_rows_for(user_id: str, charge_keys: Iterable[str]) -> None:
    """Copy what a record of this user can be matched with. Outside a dry run it does nothing."""
    if (scratch := _current.get()) is None:
        return
    users, keys = {user_id}, list(filter(None, charge_keys))
    with real_database():
        # The first report of a call may have named another user, or none.
        for start in range(0, len(keys), BATCH):
            some = keys[start : start + BATCH]
            known = Charge.objects.filter(Q(key__in=some) | Q(alias__gt="", alias__in=some))
            users.update(known.values_list("user_id", flat=True))
    for user in users - scratch.users:
        scratch.users.add(user)
        _copy(Charge.objects.filter(user_id=user))
        if _copy(theirs := models.Conversation.objects.filter(user_id=user)):
            theirs.update(context_fetched_at=None)  # Or new messages would start summaries.
            for model in _OF_A_CONVERSATION:
                _copy(model._base_manager.filter(conversation__user_id=user))
            parts = models.PromptUse.objects.filter(conversation__user_id=user).values("part")
            _copy(models.PromptPart.objects.filter(pk__in=parts))


def _create(path: Path) -> BaseDatabaseWrapper:
    options = {"init_command": "PRAGMA journal_mode=MEMORY; PRAGMA synchronous=OFF"}
    settings = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": options}
    scratch = ConnectionHandler({DEFAULT_DB_ALIAS: settings})[DEFAULT_DB_ALIAS]
    scratch.ensure_connection()
    path.unlink()  # So that not even a crash leaves users' text behind.
    return scratch


def _create_tables(scratch: BaseDatabaseWrapper) -> None:
    tables = [
        model
        for app in ("conversations", "costs", "ctxkit")
        for model in apps.get_app_config(app).get_models()
    ]
    with scratch.schema_editor() as editor:
        for model in tables:
            editor.create_model(model)
    scratch.disable_constraint_checking()  # Live calls go on while a user's tables are copied one by one.
    with scratch.cursor() as cursor:
        rows = [(model._meta.db_table, FIRST_NEW_ID) for model in tables]
        cursor.executemany("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", rows)


def _copy(rows: QuerySet[Any]) -> int:
    with real_database():
        pks = list(rows.order_by().values_list("pk", flat=True))
    table = rows.model._base_manager
    for start in range(0, len(pks), BATCH):
        with real_database():
            some = list(table.filter(pk__in=pks[start : start + BATCH]))
        table.bulk_create(some, ignore_conflicts=True)
    return len(pks)


@contextmanager
def _using(connection: BaseDatabaseWrapper) -> Iterator[None]:
    before, connections[DEFAULT_DB_ALIAS] = connections[DEFAULT_DB_ALIAS], connection
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = before
