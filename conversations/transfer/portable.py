"""What an export holds besides the transcript, and reading it back in.

Messages are named by their index: first those in `messages`, then those in `replaced`.
"""

from typing import Annotated, Any, Literal

from django.db.models import Exists, OuterRef
from pydantic import Field

from conversations.formats.records import (
    ConversationIn,
    Count,
    MessageIn,
    RawUsage,
    Record,
    Time,
    as_uuid,
)
from conversations.models import (
    Conversation,
    ConversationTag,
    Exchange,
    Fragment,
    Message,
)
from conversations.recording import billing, digests, editing, transcript, writer
from conversations.recording.transcript import Transcript
from conversations.transfer import context_data
from costs import ledger
from costs.models import Charge, Purpose
from costs.models.charge import MAIN_AGENT
from ctxkit.errors import Refused
from ctxkit.inputs import Identifier, Label

FORMAT = 1

Digest = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class ReplacedIn(MessageIn):
    position: Count


class ChargeIn(Record):
    key: Identifier
    alias: Label = ""
    app: Label = ""
    model: Label
    purpose: Purpose = Purpose.CHAT
    agent: Label = MAIN_AGENT
    tags: dict[Label, Label] = Field(default_factory=dict)
    usage: RawUsage
    is_partial: bool = False
    created_at: Time


class ExchangeIn(Record):
    charge_key: Label = ""
    failure_key: Label = ""
    last: Count | None = None
    reply: Count | None = None
    held: list[tuple[Count, Count]]
    head: Digest | None = None
    inserted: list[tuple[Count, Digest]] = Field(default_factory=list)
    altered: list[tuple[Count, Digest]] = Field(default_factory=list)
    model: Label = ""
    stop_reason: Annotated[str, Field(max_length=50)] = ""
    latency_ms: Count | None = None
    error: dict[str, Any] | None = None
    forgot: Label = ""
    created_at: Time


class Extras(context_data.ContextData):
    format: Literal[1]
    near_window: bool = False
    tags: list[tuple[Label, Label]] = Field(default_factory=list)  # A key can have several values.
    replaced: list[ReplacedIn] = Field(default_factory=list)
    after_gap: list[Count] = Field(default_factory=list)
    charges: list[ChargeIn] = Field(default_factory=list)
    exchanges: list[ExchangeIn] = Field(default_factory=list)
    fragments: list[tuple[Digest, dict[str, Any]]] = Field(default_factory=list)


class _Export(Record):
    """So that a fault's path starts at the record."""

    ctxadmin: Extras


def restore(record: ConversationIn, fields: dict[str, Any]) -> writer.Saved:
    """Save a record. A conversation that is here already keeps its own calls."""
    if "ctxadmin" not in fields:
        return writer.save_conversation(record)
    extras = _Export.model_validate({"ctxadmin": fields["ctxadmin"]}).ctxadmin
    with ledger.locked():
        # First, since they know more than their messages do, and some have no message.
        charges = ledger.record(
            [
                Charge(**dict(row), user_id=record.user_id, is_sample=record.is_sample)
                for row in extras.charges
            ]
        )
        saved = writer.save_conversation(record)
        Charge.objects.filter(pk__in=[charge.pk for charge, known in charges if not known]).update(
            conversation_id=saved.conversation.pk
        )
        ConversationTag.objects.add((saved.conversation.pk, {key: value}) for key, value in extras.tags)
        messages = saved.messages
        if saved.created:
            messages = messages + _restore_replaced(saved.conversation, extras.replaced)
            try:
                _restore_calls(saved.conversation, extras, messages)
            except (IndexError, KeyError):
                raise Refused('"ctxadmin" refers to a message or fragment that the record lacks.') from None
        record.warnings += context_data.restore(saved.conversation, extras, messages, is_new=saved.created)
        editing.recount_costs([saved.conversation.pk])
    return saved


def _restore_replaced(conversation: Conversation, replaced: list[ReplacedIn]) -> list[Message]:
    if not replaced:
        return []
    opened = Transcript(conversation)
    ids = {pk for old in replaced if (pk := as_uuid(old.id))}
    ids -= Message.objects.only("pk").in_bulk(ids).keys()
    for old in replaced:
        digest = digests.of_message(old.role, old.content)
        message = opened.write(old.role, old.content, digest, old.created_at or conversation.created_at)
        message.metadata, message.pinned, message.model_used = old.metadata, old.pinned, old.model
        if (pk := as_uuid(old.id)) in ids:
            message.pk = pk
            ids.remove(pk)
        opened.set_aside(old.position, [message])
    billing.bill(opened, list(zip(replaced, opened.added, strict=True)))
    transcript.save([opened])
    return opened.added


def _restore_calls(conversation: Conversation, extras: Extras, messages: list[Message]) -> None:
    Message.objects.filter(pk__in=[messages[index].pk for index in extras.after_gap]).update(after_gap=True)
    fragments = dict(extras.fragments)
    Fragment.objects.bulk_create(
        Fragment(conversation=conversation, digest=d, value=v) for d, v in fragments.items()
    )
    exchanges = [_exchange(conversation, row, messages, fragments) for row in extras.exchanges]
    # A charge or a failure belongs to one exchange, and another conversation here may have it already.
    own = Charge.objects.filter(conversation_id=conversation.pk)
    free = dict(own.filter(~Exists(Exchange.objects.filter(charge=OuterRef("pk")))).values_list("key", "pk"))
    failures = {row.failure_key for row in extras.exchanges if row.failure_key}
    failures -= set(Exchange.objects.filter(failure_key__in=failures).values_list("failure_key", flat=True))
    for row, exchange in zip(extras.exchanges, exchanges, strict=True):
        exchange.charge_id = free.pop(row.charge_key, None)
        if row.failure_key in failures:
            exchange.failure_key = row.failure_key
            failures.remove(row.failure_key)
    Exchange.objects.bulk_create(exchanges)
    Conversation.objects.filter(pk=conversation.pk).update(
        near_window=extras.near_window,
        forgot=any(row.forgot for row in extras.exchanges),
        failed_calls=sum(row.error is not None for row in extras.exchanges),
        slowest_ms=max((row.latency_ms or 0 for row in extras.exchanges), default=0),
    )


def _exchange(
    conversation: Conversation, row: ExchangeIn, messages: list[Message], fragments: dict[int, Any]
) -> Exchange:
    if not {digest for _, digest in [*row.inserted, *row.altered]} <= fragments.keys():
        raise KeyError
    extra = {
        "head": row.head,
        "inserted": row.inserted,
        "altered": [[messages[i].serial, d] for i, d in row.altered],
    }
    exchange = Exchange(
        conversation=conversation,
        last=None if row.last is None else messages[row.last],
        reply=None if row.reply is None else messages[row.reply],
        extra={name: value for name, value in extra.items() if value},
        **row.model_dump(include={"model", "stop_reason", "latency_ms", "error", "forgot", "created_at"}),
    )
    exchange.hold(messages[index].serial for first, last in row.held for index in range(first, last + 1))
    return exchange
