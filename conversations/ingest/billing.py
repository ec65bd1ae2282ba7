"""Charges for imported messages that carry usage. A call that was also recorded live is not billed again."""

from collections.abc import Sequence
from datetime import timedelta

from conversations.ingest import digests
from conversations.ingest.calls import ROW_KEY
from conversations.ingest.records import MessageIn
from conversations.ingest.transcript import Transcript
from conversations.models import Message
from costs import ledger
from costs.models import Charge, Purpose
from costs.usage import Usage

SAME_CALL_WITHIN = timedelta(minutes=10)


def bill(opened: Transcript, pairs: Sequence[tuple[MessageIn, Message]]) -> None:
    unbilled = [(given, line) for given, line in pairs if given.usage and line.charge_id is None]
    if not unbilled:
        return
    charges = [_charge(opened, given, line) for given, line in unbilled]
    _take_live_keys(opened, [charge for charge in charges if charge.key.startswith(ROW_KEY)])
    adopted = []
    for (_, line), (charge, duplicate) in zip(unbilled, ledger.record(charges), strict=True):
        opened.bill(line, charge)
        if not duplicate:
            opened.count(charge)
        elif (
            charge.conversation_id != opened.conversation.pk and charge.user_id == opened.conversation.user_id
        ):
            adopted.append(charge.pk)
            opened.count(charge)
    Charge.objects.filter(pk__in=adopted).update(conversation_id=opened.conversation.pk)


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
        is_sample=conversation.is_sample,
    )


def _take_live_keys(opened: Transcript, charges: list[Charge]) -> None:
    """A call that was recorded without its request is known by its user, its time and its token counts."""
    if not charges:
        return
    times = [charge.created_at for charge in charges]
    live = Charge.objects.filter(
        user_id=opened.conversation.user_id,
        purpose=Purpose.CHAT,
        day__range=(min(times).date() - timedelta(days=1), max(times).date() + timedelta(days=1)),
    ).exclude(key__startswith=ROW_KEY)
    unplaced = list(live.exclude(pk__in=Message.objects.filter(charge__in=live).values("charge")))
    for charge in charges if unplaced else []:
        tokens = Usage.read(charge.usage).tokens()
        for twin in unplaced:
            same_counts = twin.output_tokens == tokens.output and tokens.prompt in (
                twin.input_tokens,
                twin.prompt_tokens,
            )
            if same_counts and abs(twin.created_at - charge.created_at) <= SAME_CALL_WITHIN:
                charge.key = twin.key
                unplaced.remove(twin)
                break
