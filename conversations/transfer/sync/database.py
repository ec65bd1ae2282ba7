"""The queries on an application's database.

Changes are found by transaction id (a row's `xmin`), not by time or by sequence: a row can commit long after
its `created_at`, but never below the oldest transaction that was still open when we last looked.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row

from ctxkit.errors import Refused

Row = dict[str, Any]

# Each column, and the type that it is read as. One that a table lacks is read as null, unless it is needed.
_COLUMNS = {
    "conversations": {
        "id": "uuid",
        **dict.fromkeys(["user_id", "title", "system_prompt", "model", "metadata"], "text"),
        **dict.fromkeys(["created_at", "last_updated"], "timestamptz"),
        "is_archived": "boolean",
    },
    "messages": {
        **dict.fromkeys(["id", "conversation_id"], "uuid"),
        **dict.fromkeys(["role", "content", "content_blocks", "model_used", "metadata"], "text"),
        **dict.fromkeys(["input_tokens", "output_tokens"], "bigint"),
        "created_at": "timestamptz",
    },
    "conversation_summaries": {
        **dict.fromkeys(["id", "conversation_id", "covers_up_to_message_id"], "uuid"),
        "summary": "text",
        "created_at": "timestamptz",
    },
}
_NEEDED = {"id", "user_id", "conversation_id", "role", "content", "summary"}
_OWNER = {"conversations": "id", "messages": "conversation_id", "conversation_summaries": "conversation_id"}

# An `xmin` has 32 bits and wraps around, so it is compared by age.
_IS_NEW = "age(xmin) BETWEEN 0 AND age((%(since)s::bigint %% 4294967296)::text::xid)"
_COMPARABLE = 2**30


@dataclass(frozen=True)
class Rows:
    """One conversation. Each row also says if it `is_new`: written since the last sync."""

    conversation: Row
    messages: list[Row]
    summaries: list[Row]


class Database:
    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self._connection = connection
        self._columns = {table: found for table in _COLUMNS if (found := self._describe(table))}
        [place] = self._query("SELECT current_schema() AS schema")
        info = connection.info
        self.name = f"{info.host}:{info.port}/{info.dbname}/{place['schema']}"

    def mark(self) -> int:
        """Every transaction below this one has ended."""
        [row] = self._query("SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint AS mark")
        return int(row["mark"])

    def knows(self, mark: int) -> bool:
        """False if the database was restored from a dump since, or the mark is too old to compare with."""
        return 0 <= self.mark() - mark < _COMPARABLE

    def changed(self, since: int | None, after: UUID | None, limit: int) -> list[UUID]:
        """In order, the conversations with a row that was written at or after the mark `since`."""
        written = " UNION ".join(
            f"SELECT {_OWNER[table]} AS id FROM {table} WHERE {_is_new(since)}"
            for table in (["conversations"] if since is None else self._columns)
        )
        rows = self._query(
            f"SELECT id FROM ({written}) AS written WHERE id IS NOT NULL "
            "AND (%(after)s::uuid IS NULL OR id > %(after)s) ORDER BY id LIMIT %(limit)s",
            since=since,
            after=after,
            limit=limit,
        )
        return [row["id"] for row in rows]

    def read(self, ids: Sequence[UUID], since: int | None) -> list[Rows]:
        """From one snapshot, which ends before anything is stored, so that it holds up no vacuum."""
        found: dict[str, dict[UUID, list[Row]]] = {table: defaultdict(list) for table in _COLUMNS}
        with self._connection.transaction():
            for table, present in self._columns.items():
                columns = ", ".join(
                    f"{name if name in present else 'NULL'}::{kind} AS {name}"
                    for name, kind in _COLUMNS[table].items()
                )
                for row in self._query(
                    f"SELECT {columns}, {_is_new(since)} AS is_new FROM {table} "
                    f"WHERE {_OWNER[table]} = ANY(%(ids)s) ORDER BY created_at, ctid",
                    ids=list(ids),
                    since=since,
                ):
                    found[table][row[_OWNER[table]]].append(row)
        return [
            Rows(row, found["messages"][pk], found["conversation_summaries"][pk])
            for pk in ids
            for row in found["conversations"][pk]
        ]

    def _describe(self, table: str) -> dict[str, str]:
        rows = self._query(
            "SELECT attname, atttypid::regtype::text AS kind FROM pg_attribute "
            "WHERE attrelid = to_regclass(%(table)s) AND NOT attisdropped",
            table=table,
        )
        present = {row["attname"]: row["kind"] for row in rows}
        if present or table != "conversation_summaries":
            _check(table, present)
        return present

    def _query(self, sql: str, **parameters: object) -> list[Row]:
        with self._connection.transaction():
            return self._connection.execute(sql, parameters).fetchall()


@contextmanager
def connect(url: str) -> Iterator[Database]:
    """Every transaction is read-only. A fault of that database, at any point, becomes `Refused`."""
    try:
        options: dict[str, Any] = conninfo_to_dict(re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url))
    except psycopg.Error:  # Its message would repeat the password.
        raise Refused("That is not a PostgreSQL URL, such as postgres://reader@host:5432/name.") from None
    options = {"connect_timeout": 10, "application_name": "ctxadmin", **options, "client_encoding": "utf8"}
    try:
        # No prepared statements, which a transaction pooler would lose.
        with psycopg.connect(**options, row_factory=dict_row, prepare_threshold=None) as connection:
            connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
            yield Database(connection)
    except psycopg.Error as error:
        raise Refused(f"The application's database could not be read: {str(error).splitlines()[0]}") from None


def _is_new(since: int | None) -> str:
    return "TRUE" if since is None else _IS_NEW


def _check(table: str, present: dict[str, str]) -> None:
    if not present:
        raise Refused(f"The database has no table {table}. For another schema, set search_path in the URL.")
    if "xmin" not in present:
        raise Refused(f"{table} is a view. Only a table says which of its rows are new.")
    if {"superseded", "digest"} <= present.keys():
        raise Refused("That is a ctxadmin database. Give the URL of the application's own.")
    for name, kind in _COLUMNS[table].items():
        if name in _NEEDED and name not in present:
            raise Refused(f"The table {table} has no column {name}.")
        if name in _NEEDED and kind == "uuid" != present[name]:
            raise Refused(f"{table}.{name} must be a uuid, not {present[name]}.")
