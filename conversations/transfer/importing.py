"""Import a file through the writer, a record at a time, so that a bad record costs only itself."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

from pydantic import ValidationError

from conversations.formats import files
from conversations.formats.feedback import TracedScore
from conversations.formats.files import Fields, Found, Options, Problem
from conversations.formats.files.base import explain
from conversations.formats.files.columns import listed
from conversations.formats.files.tables import Sample
from conversations.formats.providers.values import as_object
from conversations.formats.records import UNKNOWN_USER, CallIn, ConversationIn
from conversations.recording import calls, feedback, imported_calls, journal, scored_calls, writer
from conversations.recording.prepare import is_incomplete
from conversations.transfer import added, portable, scratch, trace_data
from ctxkit import money
from ctxkit.errors import Refused

MOST_WARNINGS = 20
OTHER_WARNINGS = "There were other warnings too."
NO_SCORED_CALL = "Scores whose call is not here were left out. Zip them with their traces, and import again."
OF_ANOTHER_USER = "Calls that were recorded before under another user stay that user's, with their cost."


@dataclass
class Tally:
    new: int = 0
    grown: int = 0
    unchanged: int = 0
    messages: int = 0
    calls: int = 0
    scores: int = 0
    without_usage: int = 0
    without_model: int = 0
    partial: int = 0
    superseded: int = 0
    refused: int = 0
    charges: int = 0
    cost_nanos: int | None = None  # None in a report from 0.1.0.
    unpriced: int = 0
    corrected: int = 0
    lookalikes: int = 0
    warnings: dict[str, int] = field(default_factory=dict)  # How many records each concerns.
    unread_columns: list[str] = field(default_factory=list)
    sample: Sample | None = None  # Of the first table.

    def __str__(self) -> str:
        counts = f"{self.new:,} new, {self.grown:,} grown, {self.unchanged:,} unchanged"
        calls = f" Calls recorded: {self.calls:,}." if self.calls else ""
        return (
            f"Conversations: {counts}. Messages added: {self.messages:,}.{calls} Refused: {self.refused:,}."
        )

    @property
    def cost(self) -> int | None:
        """Unknown, and not zero, if no new charge has a price."""
        return (
            None
            if self.charges == self.unpriced and (self.charges or self.without_usage)
            else self.cost_nanos
        )

    @property
    def billing(self) -> str:
        cost = "unknown" if self.cost is None else money.display(self.cost)
        return f"Charges added: {self.charges:,}. Cost: {cost}."

    @property
    def has_records(self) -> bool:
        return bool(self.new or self.grown or self.unchanged or self.calls or self.scores)

    def count(self, saved: writer.Saved) -> None:
        self.new += saved.created
        self.grown += bool(saved.added) and not saved.created
        self.unchanged += not (saved.added or saved.created)
        self.messages += saved.added
        self.superseded += saved.superseded

    def note_table(self, sample: Sample) -> None:
        self.sample = self.sample or sample
        if not sample.is_guess:
            self.unread_columns = list(dict.fromkeys([*self.unread_columns, *sample.unread]))

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            key = (
                warning if warning in self.warnings or len(self.warnings) < MOST_WARNINGS else OTHER_WARNINGS
            )
            self.warnings[key] = self.warnings.get(key, 0) + 1

    @property
    def notes(self) -> list[str]:
        """What was kept, but not quite as the file had it."""
        counted = {
            "Scores that were added as feedback": self.scores,
            "Stored messages that the file superseded, kept as earlier versions": self.superseded,
            "Stored charges that the file corrected, which the cost leaves out": self.corrected,
            "New charges that may repeat a call from another route, since they have its model, token counts "
            "and time, and no id in common. If they do, undo this import": self.lookalikes,
            "New charges with no price, which the cost leaves out": self.unpriced,
            "Replies with no usage, whose cost is unknown": self.without_usage,
            "Replies whose usage names no model, unpriced until imported with one": self.without_model,
            "Replies whose usage lacks a count, and whose charge is marked partial": self.partial,
        }
        unread = (
            [f"Columns that were not read: {listed(self.unread_columns)}."] if self.unread_columns else []
        )
        return [
            *unread,
            *(f"{what}: {count:,}." for what, count in counted.items() if count),
            *(f"{warning} Records: {count:,}." for warning, count in self.warnings.items()),
        ]


@contextmanager
def counting(upload_id: int, tally: Tally) -> Iterator[None]:
    """Surrounds `import_file`. It keeps the journal, and then completes the tally from that."""
    with journal.importing(upload_id):
        yield
        vars(tally).update(added.to_charges(upload_id), lookalikes=added.count_lookalikes(upload_id))
        if tally.calls:  # What a call brought is only known at the end, since a later one can move it.
            vars(tally).update(vars(added.to_transcripts(upload_id)), calls=tally.calls)


def import_file(
    file: IO[bytes], name: str, options: Options, tally: Tally, progress: Callable[[int], None]
) -> Iterator[Problem]:
    """Each record is committed by itself, and `progress` is then told how many bytes' worth is done."""
    empty, size = True, file.seek(0, io.SEEK_END)
    file.seek(0)
    try:
        for item in files.read(file, name, options, tally.warn, tally.note_table):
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
        if isinstance(score := found.fields.get("score"), TracedScore):
            _save_score(score, tally)
        elif trace_data.KEY in as_object(found.fields.get("ctxadmin")):
            tally.warn([trace_data.NOT_IMPORTED])
        elif "messages" not in found.fields and ("response" in found.fields or "request" in found.fields):
            _save_call(_with_user(found.fields, options), tally)
        else:
            _save_conversation(found.fields, options, tally)
    except ValidationError as error:
        return Problem(found.line, explain(error), found.member)
    except Refused as error:
        return Problem(found.line, str(error), found.member)
    return None


def _save_score(score: TracedScore, tally: Tally) -> None:
    with scratch.real_database():
        target = scored_calls.find(score.span_key, call_keys=score.call_keys)
    if scratch.is_in_use():
        if target:
            scratch.copy_rows_for(target.conversation.user_id, [])
        target = scored_calls.find(score.span_key, call_keys=score.call_keys) or target
    if target:
        tally.scores += feedback.add_imported(score, target)
    else:
        tally.warn([NO_SCORED_CALL])


def _save_call(fields: Fields, tally: Tally) -> None:
    call = CallIn.model_validate(fields)
    response_id = call.response.id if call.response else ""
    scratch.copy_rows_for(call.user_id, [response_id, call.key, call.alias, call.provider_request_id])
    [recorded] = calls.record_calls([imported_calls.with_live_id(call)])
    tally.calls += not recorded.duplicate
    tally.warn(recorded.record.warnings)
    if recorded.charge and call.user_id not in (recorded.charge.user_id, UNKNOWN_USER):
        tally.warn([OF_ANOTHER_USER])


def _save_conversation(fields: Fields, options: Options, tally: Tally) -> None:
    if not fields.get("messages"):
        _check_is_empty_on_purpose(fields)
    record = ConversationIn.model_validate(_with_user(fields, options))
    record.model = record.model or options.model
    saved = portable.restore(record, fields)
    tally.count(saved)
    tally.warn(record.warnings)
    if any(message.charge_key for message in record.messages):
        billed = saved.conversation.messages.filter(charge__isnull=False)
        tally.warn([OF_ANOTHER_USER] * billed.exclude(charge__user_id=record.user_id).exists())
    for message in record.messages:
        if message.usage:
            tally.without_model += saved.conversation.is_model_assumed
            tally.partial += message.partial or is_incomplete(message.usage)
        else:
            tally.without_usage += message.role == "assistant"


def _check_is_empty_on_purpose(fields: Fields) -> None:
    """Unknown keys are no error, so a file in another format would otherwise import as empty chats."""
    for name, value in fields.items():
        may_hold_them = isinstance(value, list if "messages" in fields else list | dict | str) and value
        if may_hold_them and name not in (*ConversationIn.model_fields, "system", "ctxadmin"):
            raise Refused(f'The record has no "messages". If {name[:40]!r} holds them, rename it.')
    if fields.keys().isdisjoint(("user_id", "messages")):
        raise Refused('The record has no "messages", and is in no format that is known.')


def _with_user(fields: Fields, options: Options) -> Fields:
    if fields.get("user_id") not in (None, ""):
        return fields
    if not options.user:
        raise Refused("The record has no user_id. Add one, or name a user for such records (--user).")
    return {**fields, "user_id": options.user}
