"""Gather lone messages, such as a table's rows, into conversations."""

import json
import pickle
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, pairwise
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from pydantic import ValidationError

from conversations.formats import openai
from conversations.formats.files.base import Fields, Found, Options, Problem, explain
from conversations.formats.files.cells import AmbiguousDate, is_blank, read_count, read_time
from conversations.formats.records import MessagesIn
from ctxkit.errors import Refused

COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
QUESTION = "the question of this row"  # The key that a table adds to a reply that shares its row with one.
_NIGHT = (23, 0, 1, 2, 3)  # The hours that come twice, in one zone or another, when the clocks go back.
_OF_THE_CONVERSATION = ("user_id", "title", "app", "system_prompt", "model")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value and "messages" not in value


def gather(items: Iterable[Found | Problem], options: Options) -> Iterator[Found | Problem]:
    """Whole records are passed on at once. Rows may be interleaved, so they are sorted on disk."""
    with closing(sqlite3.connect("")) as spool:
        spool.execute("CREATE TABLE rows (session TEXT, user TEXT, row BLOB)")
        spool.execute("CREATE INDEX by_session ON rows (session)")
        spool.execute("CREATE TABLE pairs (digest TEXT PRIMARY KEY, count INTEGER)")
        for item in items:
            if isinstance(item, Problem):
                yield item
            elif not is_message(item.fields):
                yield _with_times(item, options)
            elif problem := _spool(spool, item, options):
                yield problem
        ordered = spool.execute("SELECT session, user, row FROM rows ORDER BY session, user, rowid")
        done, [total] = 0, spool.execute("SELECT count(*) FROM rows").fetchone()
        for _, group in groupby(ordered, key=lambda columns: columns[:2]):
            rows = [pickle.loads(row) for _, _, row in group]
            done += len(rows)
            yield Found(rows[0].line, _conversation(rows), share=done / total)


def pair_counts(messages: list[Fields]) -> None:
    """Give each reply the `usage` of its call, whose input is often counted on the message before it."""
    asked: Fields = {}
    for message in messages:
        counts = {name: message[name] for name in COUNTS if message.get(name)}
        if message["role"] != "assistant":
            counts.pop("output_tokens", None)
            asked = counts or asked
            continue
        if (asked or counts) and not message.get("usage"):
            message["usage"] = _usage(asked | counts, message)
        asked = {}


def _usage(counts: Fields, reply: Fields) -> Fields:
    """A count that is left out makes the charge partial. No prompt is empty, so there 0 means unknown."""
    known = {"input_tokens": 0} if counts.keys() - {"output_tokens"} else {}
    return known | ({"output_tokens": 0} if reply.get("output_tokens") == 0 else {}) | counts


def _with_times(record: Found, options: Options) -> Found | Problem:
    messages = record.fields.get("messages")
    try:
        for fields in [record.fields, *(messages if isinstance(messages, list) else [])]:
            if isinstance(fields, dict) and isinstance(fields.get("created_at"), str):
                fields["created_at"] = read_time(fields["created_at"], options.date_order)
    except Refused as error:
        return Problem(record.line, str(error))
    return record


def _spool(spool: sqlite3.Connection, item: Found, options: Options) -> Problem | None:
    try:
        row = _message(item.fields, options)
        session = _session(row)
    except AmbiguousDate as error:
        # Importing only the rows from the 13th of each month would leave holes.
        raise Refused(f"Line {item.line}: {error}") from None
    except Refused as error:
        return Problem(item.line, str(error))
    except ValidationError as error:
        return Problem(item.line, explain(error).replace("messages.0.", ""))
    if QUESTION in row and not session:
        row["conversation_id"], session = _own_id(spool, row), f"{item.line:012}"
    if is_blank(row.get("user_id")):  # Often only a conversation's first row names the user.
        latest = "SELECT user FROM rows WHERE session = ? ORDER BY rowid DESC LIMIT 1"
        row["user_id"] = (spool.execute(latest, [session]).fetchone() or [None])[0]
    user = None if row["user_id"] is None else str(row["user_id"])
    spool.execute("INSERT INTO rows VALUES (?, ?, ?)", [session, user, pickle.dumps(Found(item.line, row))])
    return None


def _own_id(spool: sqlite3.Connection, row: Fields) -> str:
    """A pair with no session is a conversation by itself. Its id is the same in each file that has the row.

    Rows that are alike are numbered, since each was a call of its own.
    """
    said = [row.get("user_id"), row[QUESTION], row["content"], row["created_at"], row.get("charge_key")]
    digest = uuid5(NAMESPACE_OID, json.dumps(said, default=str))
    spool.execute(
        "INSERT INTO pairs VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET count = count + 1", [digest.hex]
    )
    [count] = spool.execute("SELECT count FROM pairs WHERE digest = ?", [digest.hex]).fetchone()
    return str(uuid5(digest, str(count)))


def _message(fields: Fields, options: Options) -> Fields:
    if fields["role"] is None:
        raise Refused("The row has no role. If it holds totals or units, take it out.")
    written = " ".join(str(fields[name]) for name in ("created_at", "time") if fields.get(name))
    row = {
        **fields,
        **{name: read_count(name, fields.get(name)) for name in (*COUNTS, "position")},
        "role": openai.role_of(fields),
        "content": fields.get("content_blocks") or fields.get("content"),
        "created_at": read_time(written, options.date_order),
    }
    if QUESTION in row and not (row[QUESTION] or row["content"].strip()):
        raise Refused("The row has neither a question nor an answer.")
    MessagesIn.model_validate({"messages": [row]})  # Now, while the row's own line is known.
    return row


def _session(row: Fields) -> str:
    ids = [row[name] for name in ("session_id", "conversation_id") if name in row]
    session = next((str(value) for value in ids if value not in (None, "")), "")
    if ids and not session:
        raise Refused("The row names no conversation.")
    for value in (session, str(row.get("user_id"))):
        if _ROUNDED_ID.fullmatch(value):
            raise Refused(f"A spreadsheet has rounded the id {value}. Save that column as text.")
    return session


def _conversation(rows: list[Found]) -> Fields:
    ordered = _in_order([row.fields for row in rows])
    fields = {name: next((m[name] for m in ordered if m.get(name)), None) for name in _OF_THE_CONVERSATION}
    ids = {"id": ordered[0].get("conversation_id"), "session_id": _session(ordered[0])}
    messages = [message for row in ordered for message in _messages_of(row)]
    pair_counts(messages)
    return {**fields, **ids, "messages": messages}


def _messages_of(row: Fields) -> list[Fields]:
    """A blank answer is left out, unless it was billed."""
    if (question := row.pop(QUESTION, None)) is None:
        return [row]
    asked = [{"role": "user", "content": question, "created_at": row["created_at"]}] if question else []
    is_answered = row["content"].strip() or any(map(row.get, (*COUNTS, "usage")))
    return [*asked, row] if is_answered else asked


def _in_order(messages: list[Fields]) -> list[Fields]:
    """By position if there is one. Else as in the file, unless that runs from newest to oldest."""
    if all(message["position"] is not None for message in messages):
        return sorted(messages, key=lambda message: message["position"])
    times = [message["created_at"].timestamp() for message in messages if message["created_at"]]
    newest_first = len(set(times)) > 1 and all(one >= after for one, after in pairwise(times))
    return messages[::-1] if newest_first and not _clocks_went_back(messages) else messages


def _clocks_went_back(messages: list[Fields]) -> bool:
    """Whether a chat that opens with a question only seems to run backwards, in an hour that came twice."""
    times = {message["created_at"] for message in messages if message["created_at"]}
    hours = {(time.tzinfo, time.date(), time.hour) for time in times}
    (zone, _, hour), *others = hours
    is_repeated_hour = len(times) == 2 and not others and zone is None and hour in _NIGHT
    return is_repeated_hour and (messages[0]["role"] == "user" or QUESTION in messages[0])
