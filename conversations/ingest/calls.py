"""Recording model calls: their messages, exchanges, charges, totals and alerts, in one transaction."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from django.utils import timezone

from conversations.context import text_of
from conversations.context.record import CLOSING, OPENING
from conversations.ingest import digests, forgetting, transcript, upkeep
from conversations.ingest.alignment import align_ends
from conversations.ingest.placing import Call, Placed, place
from conversations.ingest.records import UNKNOWN_USER, CallIn, RequestIn, Said
from conversations.ingest.sessions import Sessions
from conversations.ingest.transcript import Transcript
from conversations.models import Conversation, Exchange, Fragment
from costs import ledger
from costs.models import Charge

ROW_KEY = "row:"  # Of a charge that was made from an imported message, which lacked a response id.

_OUR_RECORD = re.compile(rf"\s*{re.escape(OPENING)}.*{re.escape(CLOSING)}", re.DOTALL)
_OVERFLOW = re.compile(r"prompt is too long|context (?:window|limit)", re.IGNORECASE)


@dataclass
class RecordedCall:
    record: CallIn
    charge: Charge | None
    duplicate: bool = False
    conversation: Conversation | None = None
    exchange: Exchange | None = None
    placed: Placed | None = None


def record_calls(
    records: Sequence[CallIn], *, is_sample: bool = False, into: Conversation | None = None
) -> list[RecordedCall]:
    """A call given `into` a conversation answers its last stored message, so only the reply is new."""
    calls = [RecordedCall(record, _charge(record, is_sample)) for record in records]
    with ledger.locked():
        batch = _Batch(calls, is_sample)
        for call in sorted(calls, key=lambda call: call.record.created_at or timezone.now()):
            batch.add(call, into)
        batch.save()
    return calls


class _Batch:
    def __init__(self, calls: list[RecordedCall], is_sample: bool) -> None:
        self.calls = calls
        self.sessions = Sessions([call.record for call in calls], is_sample=is_sample)
        self.fragments: dict[tuple[object, int], Fragment] = {}
        self.stored = ledger.stored([call.charge for call in calls if call.charge])
        self.amended: list[Charge] = []
        self.misfiled: list[Exchange] = []

        by_id = {charge.pk: key for key, charge in self.stored.items()}
        failures = [call.record.key for call in calls if not call.charge and call.record.key]
        exchanges = Exchange.objects.select_related("conversation")
        self.seen = {by_id[each.charge_id]: each for each in exchanges.filter(charge__in=by_id)}
        self.seen |= {str(each.failure_key): each for each in exchanges.filter(failure_key__in=failures)}

    def add(self, call: RecordedCall, into: Conversation | None) -> None:
        record, key = call.record, call.charge.key if call.charge else call.record.key
        stored, earlier = self.stored.get(key), self.seen.get(key)
        # Of two spans for one call, the first to arrive may not know the user.
        names_the_user = stored is not None and stored.user_id == UNKNOWN_USER != record.user_id
        if earlier and not (names_the_user and record.request):
            call.duplicate, call.conversation = True, earlier.conversation
        elif (
            record.request
            and record.request.messages
            and not (stored and stored.user_id not in (UNKNOWN_USER, record.user_id))
        ):
            self.misfiled += [earlier] if earlier else []
            self._add_exchange(call, record.request, into)
            if key and call.exchange:
                self.seen[key] = call.exchange
        elif conversation := into or self.sessions.named(record):
            call.conversation = self.sessions.opened(conversation).conversation
            conversation.failed_calls += not call.charge

        if call.charge and call.conversation:
            call.charge.conversation_id = call.conversation.pk
        if stored and (names_the_user or call.exchange):
            stored.user_id, stored.conversation_id = (
                record.user_id,
                call.conversation and call.conversation.pk,
            )
            self.amended.append(stored)

    def save(self) -> None:
        charged = [call for call in self.calls if call.charge]
        results = ledger.record([call.charge for call in charged if call.charge])
        replaced = [self._settle(call, result) for call, result in zip(charged, results, strict=True)]
        transcript.save(self.sessions.open.values())
        upkeep.discard_calls(self.misfiled)
        Fragment.objects.bulk_create(self.fragments.values(), ignore_conflicts=True)
        Exchange.objects.bulk_create(call.exchange for call in self.calls if call.exchange)
        for charge in self.amended:  # Read again, since recording may have completed a partial one.
            charge.refresh_from_db(
                fields=[f.name for f in Charge._meta.fields if f.name not in ("user_id", "conversation_id")]
            )
        ledger.amend(self.amended)
        if any(replaced):
            ledger.remove(Charge.objects.filter(pk__in=replaced, key__startswith=ROW_KEY))
        for call in self.calls:
            if call.exchange and call.placed and call.record.request:
                forgetting.check(call.exchange, call.record.request, call.placed)

    def _settle(self, call: RecordedCall, result: ledger.Recorded) -> int | None:
        """Link a call to its charge. Returns the id of the charge that its reply had until now."""
        charge, call.duplicate = result
        call.charge = charge
        opened = self.sessions.open.get(call.conversation.pk) if call.conversation else None
        if opened is None:
            return None
        if not call.duplicate:
            opened.count(charge)
        # Where server tools ran, the billed input adds up several passes over the prompt.
        if not any((charge.usage.get("server_tool_use") or {}).values()) and not charge.usage.get(
            "iterations"
        ):
            opened.note_size(charge.prompt_tokens)
        if not (call.exchange and call.placed):
            return None
        call.exchange.charge = charge
        if not (reply := call.placed.reply):
            return None
        before = reply.charge_id
        opened.bill(reply, charge)
        return None if before == charge.pk else before

    def _add_exchange(self, call: RecordedCall, request: RequestIn, into: Conversation | None) -> None:
        record, response = call.record, call.record.response
        reply = Said(role="assistant", content=response.content) if response and response.content else None
        sent = Call(request.messages, reply, record.created_at or timezone.now())
        if into:
            opened = self.sessions.opened(into)
            match = align_ends(opened.digests, sent.digests[: len(sent.real)])
        else:
            opened, match = self.sessions.find(record, sent)
        conversation = call.conversation = opened.conversation
        if not into and (sent.at >= conversation.last_updated or not conversation.message_count):
            _adopt_setup(conversation, record, request)
        placed = call.placed = place(opened, sent, match)
        call.exchange = exchange = Exchange(
            conversation=conversation,
            failure_key=None if call.charge else record.key or None,
            last=next(reversed(placed.held.values()), None),
            reply=placed.reply,
            extra=self._extra(conversation, request, placed),
            model=record.model,
            stop_reason=response.stop_reason if response else "",
            latency_ms=None if record.latency_ms is None else round(record.latency_ms),
            error=record.error and record.error.model_dump(),
            created_at=sent.at,
        )
        exchange.hold(message.serial for message in placed.held.values())
        _note_outcome(opened, exchange)

    def _extra(self, conversation: Conversation, request: RequestIn, placed: Placed) -> dict[str, Any]:
        def keep(value: dict[str, Any]) -> int:
            digest = digests.of_value(value)
            if (conversation.pk, digest) not in self.fragments:
                self.fragments[conversation.pk, digest] = Fragment(
                    conversation=conversation, digest=digest, value=value
                )
            return digest

        extra = {
            "head": keep(request.model_dump(exclude={"messages"}, exclude_defaults=True)),
            "inserted": [
                [at, keep(dict(said))] for at, said in enumerate(request.messages) if at not in placed.held
            ],
            "altered": [[placed.held[at].serial, keep(dict(request.messages[at]))] for at in placed.altered],
        }
        return {name: value for name, value in extra.items() if value}


def _charge(record: CallIn, is_sample: bool) -> Charge | None:
    if record.response is None:
        return None
    return Charge(
        key=record.response.id or record.key or f"call:{uuid4().hex}",
        alias=record.alias,
        user_id=record.user_id,
        app=record.app,
        model=record.model,
        created_at=record.created_at or timezone.now(),
        usage=record.response.usage,
        is_partial=record.partial,
        is_sample=is_sample,
    )


def _adopt_setup(conversation: Conversation, record: CallIn, request: RequestIn) -> None:
    """A conversation has the setup of its newest call. Each exchange keeps its own."""
    conversation.model = request.model or record.model or conversation.model
    conversation.system_prompt = _OUR_RECORD.sub("", text_of(request.system)) or conversation.system_prompt
    conversation.tools = request.tools or conversation.tools
    conversation.app = conversation.app or record.app


def _note_outcome(opened: Transcript, exchange: Exchange) -> None:
    conversation = opened.conversation
    conversation.slowest_ms = max(conversation.slowest_ms, exchange.latency_ms or 0)
    conversation.last_updated = max(conversation.last_updated, exchange.created_at)
    conversation.near_window |= exchange.stop_reason == "model_context_window_exceeded"
    if exchange.error:
        conversation.failed_calls += 1
        conversation.near_window |= bool(_OVERFLOW.search(exchange.error["message"]))
    if exchange.reply:
        opened.answered.add(exchange.reply.pk)
