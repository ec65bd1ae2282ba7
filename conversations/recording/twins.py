"""Knowing a call that came twice: once live, and once as a stored row that lacks its response id."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import groupby

from django.db.models import QuerySet

from conversations.models import Exchange, Message
from conversations.recording.calls import ROW_KEY
from costs import ledger
from costs.models import Charge, Purpose
from costs.usage import Usage

SAME_CALL_WITHIN = timedelta(minutes=10)


def live_charges() -> QuerySet[Charge]:
    return Charge.objects.filter(purpose=Purpose.CHAT).exclude(key__startswith=ROW_KEY)


def find(billed: Sequence[tuple[Charge, Message]]) -> Iterator[tuple[Charge, Message, Charge]]:
    """For the replies of one conversation, each with its charge: those that have a live twin, and that twin.

    A twin has the same user and token counts, nearly the same time and, if it was stored, the same reply.
    """
    rows = [(charge, reply) for charge, reply in billed if charge.key.startswith(ROW_KEY)]
    if not rows:
        return
    live = _around(live_charges(), [charge for charge, _ in rows])
    by_output: dict[int, list[Charge]] = defaultdict(list)
    for twin in live.defer("usage", "lines"):
        by_output[twin.output_tokens].append(twin)
    for charge, reply in rows if by_output else []:
        tokens = Usage.read(charge.usage).tokens()
        alike = [
            twin
            for twin in by_output[tokens.output]
            if tokens.prompt in (twin.input_tokens, twin.prompt_tokens)
            and abs(twin.created_at - charge.created_at) <= SAME_CALL_WITHIN
        ]
        alike.sort(key=lambda twin: abs(twin.created_at - charge.created_at))
        if found := next((twin for twin in alike if _is_free_for(twin, reply)), None):
            by_output[tokens.output].remove(found)
            yield charge, reply, found


def replace_rows(arrived: Sequence[Charge]) -> None:
    """These live calls came after their rows had been billed. Their charges take the rows' place."""
    rows = _around(Charge.objects.filter(key__startswith=ROW_KEY), arrived)
    rows = rows.filter(output_tokens__in={charge.output_tokens for charge in arrived})
    replies = Message.objects.filter(charge__in=rows).select_related("charge").order_by("conversation")
    with ledger.locked():
        for conversation_id, group in groupby(list(replies), lambda reply: reply.conversation_id):
            for row, reply, live in find([(reply.charge, reply) for reply in group if reply.charge]):
                Message.objects.filter(pk=reply.pk).update(charge=live)
                Charge.objects.filter(pk=live.pk, conversation_id=None).update(
                    conversation_id=conversation_id
                )
                ledger.remove(Charge.objects.filter(pk=row.pk))


def _around(candidates: QuerySet[Charge], charges: Sequence[Charge]) -> QuerySet[Charge]:
    times = [charge.created_at for charge in charges]
    first, last = min(times) - SAME_CALL_WITHIN, max(times) + SAME_CALL_WITHIN
    return candidates.filter(
        user_id__in={charge.user_id for charge in charges},
        day__range=(first.date() - timedelta(days=1), last.date() + timedelta(days=1)),  # For the index.
        created_at__range=(first, last),
    )


def _is_free_for(live: Charge, reply: Message) -> bool:
    """No other row has it, though the call itself may have stored its reply in a conversation of its own."""
    match list(Message.objects.filter(charge=live).only("conversation", "digest")):
        case []:
            return True
        case [stored] if stored.conversation_id != reply.conversation_id and stored.digest == reply.digest:
            return Exchange.objects.filter(charge=live).exists()
    return False
