"""Charges for posted and imported messages with usage. A call that was recorded live is not billed again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

from django.db.models import Exists, OuterRef, QuerySet

from conversations.formats.providers import anthropic
from conversations.formats.records import MessageIn
from conversations.models import Conversation, Exchange, Message
from conversations.recording import digests, journal, loading
from conversations.recording.charges import Charges
from conversations.recording.drafts import Draft
from conversations.recording.match import repeats
from conversations.recording.match.messages import MessageRef
from conversations.recording.match.repeats import ROW_KEY, SAME_CALL_WITHIN, Billed, Identity, Reports
from conversations.recording.prepare import is_incomplete
from costs import ledger
from costs.models import Charge, Purpose
from costs.models.charge import MAIN_AGENT, ROW_RANGE
from costs.pricing import PriceList
from ctxkit import locks

AT_ONCE = 300  # Charges in one transaction.


@dataclass(eq=False)
class Row:
    """A message that carries usage."""

    posted: MessageIn
    message: MessageRef
    replaced: MessageRef | None = None  # The version of it that was stored before.


def bill(draft: Draft, rows: Sequence[Row], tags: dict[str, str]) -> Charges:
    """Insert their charges. Save the draft, and then call `amend` on the result."""
    prices = PriceList.load()
    earlier = (message.charge_id for row in rows for message in (row.message, row.replaced) if message)
    own = Charge.objects.filter(conversation_id=draft.conversation.pk, key__startswith=ROW_KEY)
    from_rows = own.in_bulk(set(filter(None, earlier)))
    for row in rows:
        row.posted.note_refusals(_model(draft, row))
        _take_over_charge(draft, row, from_rows)
    journal.note_repeated_charges(row.message.charge_id for row in rows)
    unbilled = {row: _charge(draft, row, tags, prices) for row in rows if not row.message.charge_id}
    identities = _identities(draft, unbilled)
    known = loading.known_calls(list(identities.values()))
    charges, reports = Charges(known.charges), Reports(known.reports)
    for row, reported in unbilled.items():
        first, _ = reports.first(identities[row])
        reported.key = identities[row].key
        stored = charges.of(first)
        is_stray = stored is not None and _is_stray(stored, draft)
        draft.billed[row.message] = charges.report(
            first, reported, draft, agent=MAIN_AGENT, is_filed=is_stray
        )
    for row in rows:  # A row's counts or model may be filled in later. What was recorded live stands.
        if row not in unbilled and (charge := from_rows.get(row.message.charge_id)):
            model = _model(draft, row) if row.posted.model or not charge.model else charge.model
            charges.reprice(charge, usage=row.posted.usage, is_partial=_is_partial(row), model=model)
    charges.insert()
    return charges


def bill_unstored(draft: Draft, rows: dict[Row, tuple[str, str]], tags: dict[str, str]) -> list[Charge]:
    """`restore`, for messages that are not stored. One with no key takes the given key and alias.

    If its call was recorded live, that charge takes the alias, which shows that it stands for a message.
    """
    prices, charges = PriceList.load(), {}
    for row, (key, alias) in rows.items():
        row.posted.note_refusals(_model(draft, row))
        charge = charges[row] = _charge(draft, row, tags, prices)
        if not row.posted.charge_key:
            charge.key, charge.alias = key, alias
    live = _recorded_live(draft.conversation.pk, [(charge, None) for charge in charges.values()])
    for charge in charges.values():
        if twin := live.get(charge.key):
            Charge.objects.filter(pk=twin.pk).update(alias=charge.alias)
        charge.key = twin.key if twin else Identity.of_row(charge.user_id, charge.key).key
    return restore(list(charges.values()))


def row_key(conversation: Conversation, message: MessageRef) -> str:
    place = [
        conversation.user_id,
        conversation.session_id or str(conversation.pk),
        message.serial,
        message.digest,
    ]
    return f"{ROW_KEY}{digests.of_value(place):x}"


def restore(exported: Sequence[Charge]) -> list[Charge]:
    """Save those of an export's charges that are not here. Returns the ones that have no conversation yet."""
    prices, new = PriceList.load(), []
    for start in range(0, len(exported), AT_ONCE):
        some = {
            Identity(each.user_id, each.key, each.alias): each for each in exported[start : start + AT_ONCE]
        }
        for charge in some.values():
            ledger.price(charge, prices)
        locks.pause()
        with ledger.locked(*{charge.user_id for charge in some.values()}):
            known = loading.known_calls(list(some), by_alias=[identity.key for identity in some])
            charges, reports = Charges(known.charges), Reports(known.reports)
            for identity, reported in some.items():
                first, _ = reports.first(identity)
                charge = charges.report(first, reported, None, agent=reported.agent, is_filed=False)
                new += [charge] if not charge.conversation_id and charge.user_id == reported.user_id else []
            charges.insert()
            charges.amend()
    return new


def live_charges() -> QuerySet[Charge]:
    return Charge.objects.filter(purpose=Purpose.CHAT).exclude(key__startswith=ROW_KEY)


def replace_rows(arrived: Sequence[Charge]) -> None:
    """These live calls came after their rows had been billed. Their charges take the rows' place."""
    if not arrived:
        return
    rows = Charge.objects.filter(ROW_RANGE, key__startswith=ROW_KEY).exclude(conversation_id=None)
    rows = _like(rows, arrived)
    for pk, group in groupby(rows.order_by("conversation_id", "pk"), lambda row: row.conversation_id):
        by_key = {row.key: row for row in group}
        with ledger.locked(*{row.user_id for row in by_key.values()}):
            replies = Message.objects.filter(conversation=pk, charge__in=rows)
            digest_of = dict(replies.values_list("charge", "digest"))
            pairs = [(row, digest_of.get(row.pk)) for row in by_key.values()]
            for key, live in _recorded_live(pk, pairs).items():
                _replace(by_key[key], live)


def _replace(row: Charge, live: Charge) -> None:
    journal.note_replaced_row(row.pk, live)
    if not Message.objects.filter(charge=row).update(charge=live):
        Charge.objects.filter(pk=live.pk).update(alias=row.alias or row.key)
    Charge.objects.filter(pk=live.pk, conversation_id=None).update(conversation_id=row.conversation_id)
    ledger.remove(Charge.objects.filter(pk=row.pk))


def _take_over_charge(draft: Draft, row: Row, from_rows: dict[int, Charge]) -> None:
    """A reply whose text was mended, and whose usage is the same, is still one call."""
    old = row.replaced
    charge = from_rows.get(old.charge_id) if old and old.charge_id and not row.message.charge_id else None
    if old and charge and charge.output_tokens == (row.posted.usage or {}).get("output_tokens"):
        draft.billed |= {old: None, row.message: charge}
        row.message.charge_id = charge.pk


def _charge(draft: Draft, row: Row, tags: dict[str, str], prices: PriceList) -> Charge:
    conversation, message = draft.conversation, row.message
    charge = Charge(
        key=row.posted.charge_key or row_key(conversation, message),
        alias=row.posted.provider_request_id,
        user_id=conversation.user_id,
        app=conversation.app,
        model=_model(draft, row),
        tags=tags,
        created_at=row.posted.created_at or message.created_at,
        usage=row.posted.usage,
        is_partial=_is_partial(row),
        is_sample=conversation.is_sample,
    )
    ledger.price(charge, prices)
    return charge


def _model(draft: Draft, row: Row) -> str:
    """Empty, and so unpriced, if neither the message nor its conversation has named one."""
    default = "" if draft.conversation.is_model_assumed else draft.conversation.model
    if row.posted.charge_key and row.posted.model:  # An export names the model that was billed.
        return row.posted.model
    return anthropic.billed_model(default, row.posted.model or default)


def _is_partial(row: Row) -> bool:
    return row.posted.partial or is_incomplete(row.posted.usage or {})


def _identities(draft: Draft, charges: dict[Row, Charge]) -> dict[Row, Identity]:
    conversation = draft.conversation
    live = _recorded_live(conversation.pk, [(charge, row.message.digest) for row, charge in charges.items()])
    return {
        row: Identity.of_row(conversation.user_id, live.get(charge.key, charge).key, charge.alias)
        for row, charge in charges.items()
    }


def _recorded_live(
    conversation_id: object, replies: Sequence[tuple[Charge, int | None]]
) -> dict[str, Charge]:
    """The live charges of rows that lack a response id, by row key. A stored reply has its digest."""
    replies = [(charge, digest) for charge, digest in replies if charge.key.startswith(ROW_KEY)]
    if not replies:
        return {}
    rows = [charge for charge, _ in replies]
    days = min(row.day for row in rows) - timedelta(days=1), max(row.day for row in rows) + timedelta(days=1)
    nearby = _like(live_charges(), rows).filter(day__range=days)  # The days are for the index.
    if all(digest is None for _, digest in replies):
        nearby = nearby.exclude(alias__startswith=ROW_KEY)  # Another unstored message has it.
    live = {charge.key: charge for charge in nearby.defer("usage", "lines")}
    # A live call is free unless a row has it. It may have stored its reply in a conversation of its own.
    stored = defaultdict(list)
    if live:
        holders = Message.objects.filter(charge__in=nearby).annotate(
            has_call=Exists(Exchange.objects.filter(charge=OuterRef("charge")))
        )
        for key, pk, digest, has_call in holders.values_list(
            "charge__key", "conversation", "digest", "has_call"
        ):
            stored[key].append(digest if has_call and pk != conversation_id else None)
    free = [
        _billed(charge, next(iter(stored[key]), None))
        for key, charge in live.items()
        if len(stored[key]) < 2 and None not in stored[key]
    ]
    found = repeats.same_calls([_billed(charge, digest) for charge, digest in replies], free)
    return {row_key: live[key] for row_key, key in found.items()}


def _billed(charge: Charge, reply: int | None) -> Billed:
    prompt_tokens = (charge.prompt_tokens, charge.input_tokens)
    return Billed(charge.key, charge.created_at, prompt_tokens, charge.output_tokens, reply)


def _like(candidates: QuerySet[Charge], charges: Sequence[Charge]) -> QuerySet[Charge]:
    times = [charge.created_at for charge in charges]
    return candidates.filter(
        user_id__in={charge.user_id for charge in charges},
        created_at__range=(min(times) - SAME_CALL_WITHIN, max(times) + SAME_CALL_WITHIN),
        output_tokens__in={charge.output_tokens for charge in charges},
    )


def _is_stray(charge: Charge, draft: Draft) -> bool:
    """It was recorded without a conversation, or that one has been deleted."""
    home = charge.conversation_id
    return home != draft.conversation.pk and not (home and Conversation.objects.filter(pk=home).exists())
