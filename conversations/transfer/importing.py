"""Import a file through the writer, a record at a time, so that a bad record costs only itself."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from pydantic import ValidationError

from conversations.formats import files
from conversations.formats.files import Fields, Found, Options, Problem
from conversations.formats.files.base import explain
from conversations.formats.records import CallIn, ConversationIn
from conversations.recording import calls, writer
from conversations.transfer import portable
from ctxkit.errors import Refused


@dataclass
class Tally:
    new: int = 0
    grown: int = 0
    unchanged: int = 0
    messages: int = 0
    calls: int = 0
    without_usage: int = 0
    refused: int = 0

    def __str__(self) -> str:
        counts = f"{self.new:,} new, {self.grown:,} grown, {self.unchanged:,} unchanged"
        calls = f" Calls recorded: {self.calls:,}." if self.calls else ""
        return (
            f"Conversations: {counts}. Messages added: {self.messages:,}.{calls} Refused: {self.refused:,}."
        )

    def count(self, saved: writer.Saved) -> None:
        self.new += saved.created
        self.grown += bool(saved.added) and not saved.created
        self.unchanged += not (saved.added or saved.created)
        self.messages += saved.added


def import_file(
    file: IO[bytes], name: str, options: Options, tally: Tally, progress: Callable[[int], None]
) -> Iterator[Problem]:
    """Each record is committed by itself, and `progress` is then told how many bytes' worth is done."""
    empty, size = True, file.seek(0, io.SEEK_END)
    file.seek(0)
    try:
        for item in files.read(file, name, options):
            empty = False
            if problem := item if isinstance(item, Problem) else _try_to_save(item, options, tally):
                tally.refused += 1
                yield problem
            if isinstance(item, Found):
                progress(file.tell() if item.share is None else round(item.share * size))
        if empty:
            raise Refused("The file holds no conversations.")
    except Refused as error:
        tally.refused += 1
        yield Problem(None, str(error))


def _try_to_save(found: Found, options: Options, tally: Tally) -> Problem | None:
    try:
        if "messages" not in found.fields and ("response" in found.fields or "request" in found.fields):
            _save_call(_with_user(found.fields, options), tally)
        else:
            _save_conversation(found.fields, options, tally)
    except ValidationError as error:
        return Problem(found.line, explain(error))
    except Refused as error:
        return Problem(found.line, str(error))
    return None


def _save_call(fields: Fields, tally: Tally) -> None:
    [recorded] = calls.record_calls([CallIn.model_validate(fields)])
    tally.calls += not recorded.duplicate


def _save_conversation(fields: Fields, options: Options, tally: Tally) -> None:
    if fields.get("messages") is None:
        _check_is_empty_on_purpose(fields)
    record = ConversationIn.model_validate(_with_user(fields, options))
    record.model = record.model or options.model
    tally.count(portable.restore(record, fields))
    replies = (message for message in record.messages if message.role == "assistant")
    tally.without_usage += sum(reply.usage is None for reply in replies)


def _check_is_empty_on_purpose(fields: Fields) -> None:
    """Unknown keys are no error, so a file in another format would otherwise import as empty chats."""
    for name, value in fields.items():
        if name not in ConversationIn.model_fields and isinstance(value, list) and value:
            raise Refused(f'The record has no "messages". If {name[:40]!r} holds them, rename it.')
    if "user_id" not in fields:
        raise Refused('The record has no "messages".')


def _with_user(fields: Fields, options: Options) -> Fields:
    if fields.get("user_id") not in (None, ""):
        return fields
    if not options.user:
        raise Refused("The record has no user_id. Add one, or name a user for such records (--user).")
    return {**fields, "user_id": options.user}
