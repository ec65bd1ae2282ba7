"""From a call to its exchange: what its request held, stored or not, and how it ended."""

import re
from typing import Any
from uuid import UUID

from django.utils import timezone

from conversations.analysis import forgetting
from conversations.context import text_of
from conversations.context.record import CLOSING, OPENING
from conversations.formats.records import CallIn, ChatMessage, RequestIn
from conversations.models import Conversation, Exchange, Fragment
from conversations.recording import digests
from conversations.recording.alignment import align_ends
from conversations.recording.placing import Call, Placed, place
from conversations.recording.sessions import Sessions
from conversations.recording.transcript import Transcript
from ctxkit import bulk

_OUR_RECORD = re.compile(rf"\s*{re.escape(OPENING)}.*{re.escape(CLOSING)}", re.DOTALL)
_OVERFLOW = re.compile(r"prompt is too long|context (?:window|limit)", re.IGNORECASE)


class Drafts:
    """The new exchanges of a batch. `save` them after their conversations."""

    def __init__(self, sessions: Sessions) -> None:
        self._all: list[Exchange] = []
        self._late: list[Exchange] = []
        self._sessions = sessions
        self._fragments: dict[tuple[UUID, int], Fragment] = {}

    def add(self, record: CallIn, into: Conversation | None) -> Exchange:
        request, response = record.request or RequestIn(), record.response
        reply = (
            ChatMessage(role="assistant", content=response.content) if response and response.content else None
        )
        call = Call(request.messages, reply, record.created_at or timezone.now(), bool(record.created_at))
        if into:
            opened = self._sessions.opened(into)
            match = align_ends(opened.digests, call.digests[: len(call.real)])
        else:
            opened, match = self._sessions.find(record, call)
        conversation = opened.conversation
        if not into and (call.at >= conversation.last_updated or not conversation.message_count):
            _adopt_setup(conversation, record, request)
        placed = place(opened, call, match)
        exchange = Exchange(
            conversation=conversation,
            failure_key=None if response else record.key or None,
            last=next(reversed(placed.held.values()), None),
            reply=placed.reply,
            extra=self._extra(conversation, request, placed),
            model=record.model,
            stop_reason=response.stop_reason if response else "",
            latency_ms=None if record.latency_ms is None else round(record.latency_ms),
            error=record.error and record.error.model_dump(),
            created_at=call.at,
        )
        exchange.hold(message.serial for message in placed.held.values())
        _note_outcome(opened, exchange)
        self._all.append(exchange)
        if exchange.reply and exchange.reply is not opened.lines[-1]:
            self._late.append(exchange)
        return exchange

    def save(self) -> None:
        Fragment.objects.bulk_create(self._fragments.values(), ignore_conflicts=True)
        bulk.insert(self._all)
        for exchange in self._all:
            forgetting.check(exchange)
        for exchange in self._late:
            forgetting.check_after(exchange)

    def _extra(self, conversation: Conversation, request: RequestIn, placed: Placed) -> dict[str, Any]:
        def keep(value: dict[str, Any]) -> int:
            digest = digests.of_value(value)
            if (conversation.pk, digest) not in self._fragments:
                fragment = Fragment(conversation=conversation, digest=digest, value=value)
                self._fragments[conversation.pk, digest] = fragment
            return digest

        sent = request.messages
        extra = {
            "head": keep(request.model_dump(exclude={"messages"}, exclude_defaults=True)),
            "inserted": [[at, keep(dict(said))] for at, said in enumerate(sent) if at not in placed.held],
            "altered": [[placed.held[at].serial, keep(dict(sent[at]))] for at in placed.altered],
        }
        return {name: value for name, value in extra.items() if value}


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
