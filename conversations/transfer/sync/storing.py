"""Storing one conversation of an application's database. Storing it again changes nothing."""

from contextlib import nullcontext
from itertools import groupby
from uuid import UUID, uuid5

from conversations.formats import openai
from conversations.formats.files.rows import pair_counts
from conversations.formats.records import ConversationIn, MessageIn, as_uuid
from conversations.models import Conversation, Message, Summary
from conversations.models.app import usage_only_apps
from conversations.recording import editing, writer
from conversations.recording.match.repeats import ROW_KEY
from conversations.summaries import versions
from conversations.transfer.sync.database import Row, Rows
from costs import ledger
from ctxkit import inputs

SUMMARY_AUTHOR = "the application"
MOST_AT_ONCE = 1000  # Messages in one transaction.


def store(rows: Rows, app: str) -> writer.Saved:
    pk = rows.conversation["id"]
    stored = Conversation.objects.filter(pk=pk, session_id=str(pk)).first()
    record = _record(rows, stored, app)
    # A long conversation is stored in slices. A pass that stops between them reads it again.
    with ledger.locked(record.user_id) if len(record.messages) <= MOST_AT_ONCE else nullcontext():
        if stored and (app or stored.app) not in usage_only_apps:
            _follow_updates(stored, record, {row["id"] for row in rows.messages if row["is_new"]})
        saved = writer.save_conversation(record)
        if rows.conversation["is_new"] and saved.conversation.is_archived != record.is_archived:
            Conversation.objects.filter(pk=saved.conversation.pk).update(is_archived=record.is_archived)
        ours = {given.id: line for given, line in zip(record.messages, saved.messages, strict=True)}
        for row in [] if saved.is_usage_only else rows.summaries:
            _add_summary(saved.conversation, row, ours.get(row["covers_up_to_message_id"]))
    return saved


def _record(rows: Rows, stored: Conversation | None, app: str) -> ConversationIn:
    messages = _in_order([_message(row) for row in rows.messages], stored)
    pair_counts(messages)
    for message in messages:
        if not message["output_tokens"]:  # A reply that is still being written, or whose call failed.
            message.pop("usage", None)
    return ConversationIn.model_validate(
        {
            **rows.conversation,
            # When a guest signs in, the chat stays with the user whom its charges name.
            "user_id": stored.user_id if stored else rows.conversation["user_id"],
            "session_id": str(rows.conversation["id"]),
            "app": app,
            "title": (rows.conversation["title"] or "")[:500],
            "metadata": _metadata(rows.conversation),
            "messages": messages,
        }
    )


def _message(row: Row) -> Row:
    blocks = inputs.loads(row["content_blocks"] or "null")
    return {
        **row,
        "role": openai.role_of(row),
        "content": blocks or row["content"] or "",
        "metadata": _metadata(row),
        "charge_key": f"{ROW_KEY}{row['id']}",
    }


def _metadata(row: Row) -> Row:
    value = inputs.loads(row["metadata"] or "null")
    return {} if value is None else value if isinstance(value, dict) else {"value": value}


def _in_order(messages: list[Row], stored: Conversation | None) -> list[Row]:
    """Rows of one transaction share its time, and an update moves a row, so ties keep the order we have."""
    positions = dict(stored.messages.current().values_list("pk", "position")) if stored else {}
    ordered: list[Row] = []
    for _, group in groupby(messages, lambda message: message["created_at"]):
        tied = sorted(group, key=lambda message: positions.get(message["id"], len(positions)))
        is_users_turn = not ordered or ordered[-1]["role"] != "user"
        if is_users_turn and [message["role"] for message in tied] == ["assistant", "user"]:
            tied.reverse()
        ordered += tied
    return ordered


def _follow_updates(stored: Conversation, record: ConversationIn, written: set[UUID]) -> None:
    """Applications fill in a streamed reply after they insert the row."""
    given = {as_uuid(message.id): message for message in record.messages}
    for line in stored.messages.current().filter(pk__in=written):
        if (message := given.get(line.pk)) and message.content != line.body:
            _rewrite(line, message)


def _rewrite(line: Message, given: MessageIn) -> None:
    if isinstance(given.content, str):
        line.content, line.content_blocks = given.content, None
    else:
        line.content_blocks = given.content
    editing.rewrite(line)


def _add_summary(conversation: Conversation, row: Row, covers: Message | None) -> None:
    """Our versions never change, so a row that the application rewrote becomes another version."""
    text = row["summary"] or ""
    rewritten = uuid5(row["id"], text)
    known = dict(Summary.objects.filter(pk__in=[row["id"], rewritten]).values_list("pk", "summary"))
    if not text.strip() or text in known.values():
        return
    summary = Summary(
        id=rewritten if known else row["id"],
        summary=text,
        covers_up_to_message=covers,
        source=Summary.Source.MODEL,
        author=SUMMARY_AUTHOR,
    )
    if row["created_at"] and not known:
        summary.created_at = row["created_at"]
    with ledger.locked(conversation.user_id):
        versions.add(conversation, summary, after=versions.lock(conversation))
