"""Charges for imported messages that carry usage. A call that was also recorded live is not billed again."""

from collections.abc import Sequence

from conversations.formats.records import MessageIn
from conversations.models import Conversation, Message
from conversations.recording import digests, twins
from conversations.recording.calls import ROW_KEY
from conversations.recording.transcript import Transcript
from costs import ledger
from costs.models import Charge
from costs.pricing import PriceList


def bill(opened: Transcript, pairs: Sequence[tuple[MessageIn, Message]]) -> None:
    _correct(opened, [(given, line) for given, line in pairs if given.usage and line.charge_id])
    unbilled = [(given, line) for given, line in pairs if given.usage and line.charge_id is None]
    if not unbilled:
        return
    charges = [_charge(opened, given, line) for given, line in unbilled]
    rows = [(charge, line) for charge, (_, line) in zip(charges, unbilled, strict=True)]
    for charge, _, live in twins.find(rows):
        charge.key = live.key
    adopted = []
    for (_, line), (charge, duplicate) in zip(unbilled, ledger.record(charges), strict=True):
        opened.bill(line, charge)
        if not duplicate:
            opened.count(charge)
        elif charge.user_id == opened.conversation.user_id and _is_stray(charge, opened):
            adopted.append(charge.pk)
            opened.count(charge)
    Charge.objects.filter(pk__in=adopted).update(conversation_id=opened.conversation.pk)


def _correct(opened: Transcript, billed: Sequence[tuple[MessageIn, Message]]) -> None:
    """A row's counts may be filled in or mended later. What was recorded live stands."""
    if not billed:
        return
    rows = Charge.objects.filter(conversation_id=opened.conversation.pk, key__startswith=ROW_KEY).in_bulk()
    stale = [
        (charge, given, line)
        for given, line in billed
        if (charge := rows.get(line.charge_id)) and charge.usage != given.usage
    ]
    if not stale:
        return
    prices = PriceList.load()
    for charge, given, line in stale:
        charge.usage = given.usage
        ledger.price(charge, prices)
        opened.bill(line, charge)
    ledger.amend([charge for charge, _, _ in stale])
    opened.conversation.refresh_from_db(fields=["cost_nanos", "unpriced_calls"])


def _is_stray(charge: Charge, opened: Transcript) -> bool:
    """It was recorded without a conversation, or that one has been deleted."""
    home = charge.conversation_id
    return home is None or not (
        home == opened.conversation.pk or Conversation.objects.filter(pk=home).exists()
    )


def _charge(opened: Transcript, given: MessageIn, line: Message) -> Charge:
    conversation = opened.conversation
    row = [conversation.user_id, conversation.session_id or str(conversation.pk), line.serial, line.digest]
    return Charge(
        key=given.charge_key or f"{ROW_KEY}{digests.of_value(row):x}",
        user_id=conversation.user_id,
        app=conversation.app,
        model=given.model or conversation.model,
        conversation_id=conversation.pk,
        created_at=given.created_at or line.created_at,
        usage=given.usage,
        is_partial=given.partial,
        is_sample=conversation.is_sample,
    )
