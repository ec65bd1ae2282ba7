"""The recorded calls in an export, and reading them back in. Messages are named by their index."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any
from uuid import UUID

from django.db.models import Exists, Model, OuterRef, QuerySet
from pydantic import Field

from conversations.context import text_of
from conversations.formats.records import Count, Record, Time
from conversations.models import Agent, Conversation, Exchange, Fragment, Message, PromptUse, Redaction
from conversations.models.prompts import PartTexts, Pieces, digests_in
from conversations.recording import exchanges, failures, journal, loading, prompts, store
from conversations.recording.agents import Agents, Signature
from conversations.recording.match.calls import Traits
from conversations.recording.writer import locked_conversation
from conversations.transfer.columns import columns_of
from costs import ledger
from costs.failures import status_of
from costs.models import Charge
from ctxkit import bulk, locks
from ctxkit.errors import Refused
from ctxkit.inputs import Label

Json = dict[str, Any]
Digest = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Pairs = list[tuple[Count, Digest]]

CALLS_AT_ONCE = 300

PARTS: list[QuerySet[Any]] = [
    Redaction.objects.order_by("pk"),
    Exchange.objects.select_related("agent").defer("agent__segments", "agent__word_pairs").order_by("pk"),
    Fragment.objects.order_by("pk"),
    PromptUse.objects.select_related("part").order_by("part"),
]


class AgentIn(Record):
    name: Label
    label: Label = ""
    task: Annotated[str, Field(max_length=20)] = ""
    role: Annotated[str, Field(pattern="^(main|side|)$")] = ""
    edited_by: Label = ""


class RequestExtra(Record):
    head: Digest | None = None
    inserted: Pairs = Field(default_factory=list)
    altered: Pairs = Field(default_factory=list)
    variants: Pairs = Field(default_factory=list)
    side_reply: Digest | None = None
    blocks: Annotated[str, Field(pattern="^[0-9a-f]*$")] = ""
    markers: list[tuple[Count, Count, Any]] = Field(default_factory=list)


class ExchangeIn(RequestExtra):
    charge_key: Label = ""
    failure_key: Label = ""
    agent: AgentIn | None = None
    is_main: bool = True
    label: bool | None = None
    traits: Traits | None = None
    last: Count | None = None
    reply: Count | None = None
    held: list[tuple[Count, Count]]
    held_count: Count | None = None
    prompt: Pieces | None = None
    details: Json | None = None
    model: Label = ""
    stop_reason: Annotated[str, Field(max_length=50)] = ""
    latency_ms: Count | None = None
    first_token_ms: Count | None = None
    error: Json | None = None
    forgot: Label = ""
    gateway_outcome: Annotated[str, Field(max_length=20)] | None = None
    needs_analysis: bool = False
    created_at: Time


class RedactionIn(Record):
    message: Count | None = None
    digest: Digest
    before: Digest | None = None
    after: Digest | None = None
    quotes: list[tuple[int, int, Digest, bool]] = Field(default_factory=list)


class CallData(Record):
    near_window: bool = False
    after_gap: list[Count] = Field(default_factory=list)
    exchanges: list[ExchangeIn] = Field(default_factory=list)
    fragments: list[tuple[Digest, Json]] = Field(default_factory=list)
    prompt: Pieces = Field(default_factory=dict)
    prompt_parts: dict[str, str] = Field(default_factory=dict)
    redactions: list[RedactionIn] = Field(default_factory=list)


def export(
    conversation: Conversation, parts: Mapping[type[Model], list[Any]], indexes: dict[UUID, int]
) -> Json:
    by_serial = {message.serial: indexes[message.pk] for message in parts[Message]}
    keys = {charge.pk: charge.key for charge in parts[Charge]}
    return {
        "near_window": conversation.near_window,
        "after_gap": [indexes[each.pk] for each in parts[Message] if each.after_gap],
        "exchanges": [
            _exported(each, indexes, by_serial) | {"charge_key": keys.get(each.charge_id)}
            for each in parts[Exchange]
        ],
        "fragments": [(each.digest, each.value) for each in parts[Fragment]],
        "prompt": conversation.prompt,
        "prompt_parts": {use.part_id: use.part.text for use in parts[PromptUse]},
        "redactions": [columns_of(each, RedactionIn, indexes) for each in parts[Redaction]],
    }


def check(data: CallData, message_count: int) -> None:
    """Refuse data that points at nothing, before any of it is stored."""
    indexes = [*data.after_gap, *(each.message for each in data.redactions)]
    fragments, parts = set(), digests_in(data.prompt)
    for row in data.exchanges:
        indexes += [
            row.last,
            row.reply,
            *(last for _, last in row.held),
            *dict([*row.altered, *row.variants]),
        ]
        fragments |= {digest for _, digest in [*row.inserted, *row.altered, *row.variants]}
        parts |= digests_in(row.prompt)
    is_sound = (
        max(filter(None, indexes), default=-1) < message_count
        and fragments <= dict(data.fragments).keys()
        and parts <= data.prompt_parts.keys()
    )
    if not is_sound:
        raise Refused('"ctxadmin" refers to a message, fragment or prompt part that the record lacks.')
    # Other conversations will find a part by its digest.
    if any(prompts.digest_of(text.encode()) != digest for digest, text in data.prompt_parts.items()):
        raise Refused('"ctxadmin" has a prompt part that was changed after the export.')
    try:
        for pieces in filter(None, [data.prompt, *(row.prompt for row in data.exchanges)]):
            PartTexts(data.prompt_parts).join(pieces)
    except ValueError:
        raise Refused('"ctxadmin" has a prompt whose pieces do not make JSON.') from None


def restore(conversation: Conversation, data: CallData, messages: Sequence[Message]) -> None:
    """A conversation that is here already gains the calls after its own, if the export has those too."""
    times = list(conversation.exchanges.order_by("pk").values_list("created_at", flat=True))
    if times != [row.created_at for row in data.exchanges[: len(times)]] or conversation.redactions.exists():
        return
    fragments = dict(data.fragments)
    labels = [row.agent.label for row in data.exchanges if row.agent]
    known = Agents([conversation.app], labels, is_sample=conversation.is_sample)
    with locked_conversation(conversation.pk) as current:
        _restore_shared(current, data, messages)
        journal.note_repeated_calls(current.exchanges.only("conversation") if times else [])
    for start in range(len(times), len(data.exchanges), CALLS_AT_ONCE):
        rows = data.exchanges[start : start + CALLS_AT_ONCE]
        calls = [_exchange(conversation, row, messages) for row in rows]
        for row, call in zip(rows, calls, strict=True):
            call.agent = _agent(
                known, conversation, row.agent, call.head(fragments, PartTexts(data.prompt_parts))
            )
        locks.pause()
        with locked_conversation(conversation.pk):
            _link_charges(conversation, rows, calls)
            _time_charges(calls)
            bulk.insert(calls)
            failures.count([(call, conversation.app) for call in calls], is_sample=conversation.is_sample)
            journal.note_calls(calls)


def _exported(exchange: Exchange, indexes: dict[UUID, int], by_serial: dict[int, int]) -> Json:
    exchange.forget(set(exchange.serials) - by_serial.keys())
    held_count = exchange.held_count
    exchange.hold([by_serial[serial] for serial in exchange.serials])
    versions = {
        name: [[by_serial[serial], digest] for serial, digest in exchange.extra[name]]
        for name in ("altered", "variants")
        if name in exchange.extra
    }
    agent = exchange.agent and columns_of(exchange.agent, AgentIn, {})
    given = exchange.extra | versions
    return (
        columns_of(exchange, ExchangeIn, indexes)
        | {name: given[name] for name in sorted(given)}
        | {"agent": agent, "held_count": held_count}
    )


def _restore_shared(conversation: Conversation, data: CallData, messages: Sequence[Message]) -> None:
    """What the calls point at, and what they left on the conversation."""
    gaps = [messages[index].pk for index in data.after_gap]
    bulk.update(Message, {pk: {"after_gap": True} for pk in gaps})
    stored = set(conversation.fragments.values_list("digest", flat=True))
    bulk.insert(
        [
            Fragment(conversation=conversation, digest=digest, value=value)
            for digest, value in dict(data.fragments).items()
            if digest not in stored
        ]
    )
    bulk.insert(
        [
            Redaction(
                conversation=conversation,
                **dict(row) | {"message": None if row.message is None else messages[row.message]},
            )
            for row in data.redactions
        ]
    )
    [draft] = loading.open_drafts([conversation], tail=0, with_calls=False)
    requests = exchanges.Requests()
    requests.use(draft, prompts.Split(parts=data.prompt_parts))
    requests.save()
    recorded = Conversation(prompt=data.prompt)
    for name, field in (("system", "system_prompt"), ("tools", "tools")):
        if name in data.prompt and getattr(recorded, field) == getattr(conversation, field):
            setattr(conversation, field, type(getattr(conversation, field))())
            conversation.prompt = conversation.prompt | {name: data.prompt[name]}
    conversation.revision += bool(data.redactions)
    conversation.near_window |= data.near_window
    conversation.forgot |= any(row.forgot for row in data.exchanges)
    conversation.failed_calls = sum(row.error is not None for row in data.exchanges)
    conversation.slowest_ms = max((row.latency_ms or 0 for row in data.exchanges), default=0)
    store.save([draft])


def _exchange(conversation: Conversation, row: ExchangeIn, messages: Sequence[Message]) -> Exchange:
    extra = {name: getattr(row, name) for name in RequestExtra.model_fields}
    for name in ("altered", "variants"):
        extra[name] = [[messages[index].serial, digest] for index, digest in extra[name]]
    linked = {*extra, "charge_key", "failure_key", "agent", "last", "reply", "held", "held_count"}
    exchange = Exchange(
        conversation=conversation,
        last=None if row.last is None else messages[row.last],
        reply=None if row.reply is None else messages[row.reply],
        extra={name: value for name, value in extra.items() if value},
        **{name: value for name, value in row if name not in linked},
    )
    exchange.hold(messages[index].serial for first, last in row.held for index in range(first, last + 1))
    exchange.held_count = row.held_count or exchange.held_count
    return exchange


def _agent(known: Agents, conversation: Conversation, row: AgentIn | None, head: Json) -> Agent | None:
    """An operator's name and mark come along, unless one here has given their own."""
    if row is None:
        return None
    agent = known.of(
        Signature(conversation.app, row.label, row.task, text_of(head.get("system") or ""), head)
    )
    if agent and row.edited_by and not agent.edited_by:
        agent.name, agent.role, agent.edited_by = row.name, row.role, row.edited_by
        agent.save(update_fields=["name", "role", "edited_by"])
    return agent


def _time_charges(calls: Sequence[Exchange]) -> None:
    """An export of 0.1.0 has a call's times and error on its exchange alone."""
    by_charge = {call.charge_id: call for call in calls if call.charge_id and (call.latency_ms or call.error)}
    charges = list(Charge.objects.filter(pk__in=by_charge, latency_ms=None, error_status=None))
    for charge in charges:
        call = by_charge[charge.pk]
        charge.latency_ms, charge.first_token_ms = call.latency_ms, call.first_token_ms
        charge.error_status = status_of(call.error) if call.error else None
    ledger.amend(charges)


def _link_charges(conversation: Conversation, rows: Sequence[ExchangeIn], calls: Sequence[Exchange]) -> None:
    """A charge or a failure belongs to one exchange, and another conversation here may have it already."""
    own = Charge.objects.filter(conversation_id=conversation.pk, key__in=[row.charge_key for row in rows])
    free = dict(own.filter(~Exists(Exchange.objects.filter(charge=OuterRef("pk")))).values_list("key", "pk"))
    failures = {row.failure_key for row in rows if row.failure_key}
    failures -= set(Exchange.objects.filter(failure_key__in=failures).values_list("failure_key", flat=True))
    for row, call in zip(rows, calls, strict=True):
        call.charge_id = free.pop(row.charge_key, None)
        if row.failure_key in failures:
            call.failure_key = row.failure_key
            failures.remove(row.failure_key)
