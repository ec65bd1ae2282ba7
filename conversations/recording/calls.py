"""Recording model calls: their messages, exchanges, charges, totals and alerts, in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

from django.utils import timezone

from conversations.formats.records import UNKNOWN_USER, CallIn, fidelity
from conversations.models import Conversation, Exchange, Message
from conversations.recording import editing, transcript
from conversations.recording.exchanges import Drafts
from conversations.recording.sessions import Sessions
from costs import ledger
from costs.models import Charge
from costs.pricing import PriceList

ROW_KEY = "row:"  # Of a charge that was made from an imported message, which lacked a response id.


@dataclass
class RecordedCall:
    record: CallIn
    charge: Charge | None
    duplicate: bool = False
    conversation: Conversation | None = None
    exchange: Exchange | None = None

    @property
    def key(self) -> str:
        return self.charge.key if self.charge else self.record.key


def record_calls(
    records: Sequence[CallIn], *, is_sample: bool = False, into: Conversation | None = None
) -> list[RecordedCall]:
    """A call given `into` a conversation answers its last stored message, so only the reply is new."""
    calls = [RecordedCall(record, _charge(record, is_sample)) for record in records]
    if not calls:
        return []
    with ledger.locked():
        batch, now = _Batch(calls, is_sample), timezone.now()
        for call in sorted(calls, key=lambda call: call.record.created_at or now):
            batch.add(call, into)
        batch.save()
    return calls


class _Batch:
    def __init__(self, calls: list[RecordedCall], is_sample: bool) -> None:
        self.calls = calls
        self.sessions = Sessions([call.record for call in calls], is_sample=is_sample)
        self.drafts = Drafts(self.sessions)
        self.stored = ledger.stored([call.charge for call in calls if call.charge])
        self.amended: dict[int, Charge] = {}
        self.misfiled: list[Exchange] = []
        self.replaced: list[int] = []  # Charges that replies had before their calls were recorded.

        exchanges = Exchange.objects.select_related("conversation")
        by_charge = {each.charge_id: each for each in exchanges.filter(charge__in=self.stored.values())}
        self.seen = {key: by_charge[each.pk] for key, each in self.stored.items() if each.pk in by_charge}
        failures = [call.key for call in calls if call.key and not call.charge]
        self.seen |= {str(each.failure_key): each for each in exchanges.filter(failure_key__in=failures)}

    def add(self, call: RecordedCall, into: Conversation | None) -> None:
        record, earlier = call.record, self.seen.get(call.key)
        billed_to = self.stored[call.key].user_id if call.key in self.stored else record.user_id
        # Of two spans for one call, the first to arrive may not know the user.
        names_the_user = billed_to == UNKNOWN_USER != record.user_id
        has_messages = bool(record.request and record.request.messages)
        if earlier and not (names_the_user and has_messages):
            call.duplicate, call.conversation = True, earlier.conversation
        elif not call.charge or (has_messages and billed_to in (UNKNOWN_USER, record.user_id)):
            self.misfiled += [earlier] if earlier else []
            call.exchange = self.drafts.add(record, into)
            call.conversation = call.exchange.conversation
            if call.key:
                self.seen[call.key] = call.exchange
        elif conversation := into or self.sessions.named(record):
            call.conversation = self.sessions.opened(conversation).conversation
        if call.charge and call.conversation:
            call.charge.conversation_id = call.conversation.pk

    def save(self) -> None:
        charged = [(call, call.charge) for call in self.calls if call.charge]
        results = ledger.record([charge for _, charge in charged])
        for (call, reported), (charge, duplicate) in zip(charged, results, strict=True):
            call.charge, call.duplicate = charge, duplicate
            if duplicate:
                self._amend(call, charge, reported)
            self._link(call, charge)
        transcript.save(self.sessions.open.values())
        editing.discard_calls(self.misfiled)
        self.drafts.save()
        ledger.amend(list(self.amended.values()))
        if self.replaced:
            ledger.remove(Charge.objects.filter(pk__in=self.replaced, key__startswith=ROW_KEY))

    def _amend(self, call: RecordedCall, stored: Charge, reported: Charge) -> None:
        """A second report of a call may know more than the first."""
        first = self.stored.get(reported.key, stored)  # As it was before the ledger completed a partial one.
        before = first.user_id, first.conversation_id, first.usage
        if stored.user_id == UNKNOWN_USER:
            stored.user_id = reported.user_id
        if call.exchange or (stored.user_id == reported.user_id and not stored.conversation_id):
            stored.conversation_id = reported.conversation_id
        if fidelity(reported.usage) > fidelity(stored.usage) and not reported.is_partial:
            stored.usage = reported.usage
            ledger.price(stored, PriceList.load())
        if (stored.user_id, stored.conversation_id, stored.usage) != before:
            self.amended[stored.pk] = stored
            counts = {"input_tokens": stored.prompt_tokens, "output_tokens": stored.output_tokens}
            Message.objects.filter(charge=stored).update(**counts)

    def _link(self, call: RecordedCall, charge: Charge) -> None:
        opened = self.sessions.open.get(call.conversation.pk) if call.conversation else None
        if opened is None:
            return
        if not call.duplicate:
            opened.count(charge)
        if _is_one_pass(charge):
            opened.note_size(charge.prompt_tokens)
        if exchange := call.exchange:
            exchange.charge = charge
            if reply := exchange.reply:
                if reply.charge_id and reply.charge_id != charge.pk:
                    self.replaced.append(reply.charge_id)
                opened.bill(reply, charge)


def _charge(record: CallIn, is_sample: bool) -> Charge | None:
    if record.response is None:
        return None
    return Charge(
        key=record.response.id or record.key or f"call:{uuid4().hex}",
        alias=record.alias,
        user_id=record.user_id,
        app=record.app,
        model=record.billed_model,
        tags=record.tags,
        created_at=record.created_at or timezone.now(),
        usage=record.billed_usage,
        is_partial=record.partial,
        is_sample=is_sample,
    )


def _is_one_pass(charge: Charge) -> bool:
    """Where server tools or compaction ran, the billed input adds up several passes over the prompt."""
    used_tools = any((charge.usage.get("server_tool_use") or {}).values())
    passes = charge.usage.get("iterations") or []
    return not used_tools and [each.get("type") for each in passes] in ([], ["message"])
