"""The work on a call that needs no lock: digests, token counts, its agent, its prompt and its price."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

from django.utils import timezone

from conversations.context import Content, text_of
from conversations.context.blocks import blocks_of, kind_of, text_block
from conversations.formats.records import CallIn, ChatMessage, MessageIn, RequestIn
from conversations.models import Agent, Exchange
from conversations.models.agent import UNNAMED_AGENT
from conversations.recording import agents, traits
from conversations.recording.agents import Agents, Signature
from conversations.recording.match import NewCall
from conversations.recording.match.calls import CUT_AWAY, AgentRoles, Traits, without_prefill
from conversations.recording.match.messages import Incoming
from conversations.recording.match.repeats import Identity
from conversations.recording.prompts import Split
from costs import failures, ledger
from costs.models import Charge
from costs.models.charge import MAIN_AGENT
from costs.pricing import PriceList

EMBEDDINGS_AGENT = "embeddings"

_Seen = dict[tuple[str, str], Incoming]


@dataclass(eq=False, kw_only=True)
class PreparedCall(NewCall):
    record: CallIn
    charge: Charge | None  # Priced, and not saved. A failed call has none.
    head: dict[str, Any]  # The request without its messages.
    split: Split = field(default_factory=Split)
    side_name: str = UNNAMED_AGENT

    @property
    def agent_name(self) -> str:
        return MAIN_AGENT if self.is_main else self.side_name


class Recognised(NamedTuple):
    agent: Agent | None
    traits: Traits | None

    @property
    def roles(self) -> AgentRoles:
        agent = self.agent
        return agents.roles_of(agent.pk, agent.role, agent.learnt_role, agent.task) if agent else AgentRoles()


def prepare_calls(records: Sequence[CallIn], *, is_sample: bool = False) -> list[PreparedCall]:
    prices, seen = PriceList.load(), _Seen()
    calls = [_call(record, prices, seen, is_sample) for record in records]  # Any refusal precedes a write.
    known = Agents((record.app for record in records), map(_agent_label, records), is_sample=is_sample)
    for call in calls:
        note = call.record.gateway
        # A small model is a sign of a side call only if the bot chose it.
        own = call.head | {"model": note.own_model} if note and note.own_model else call.head
        found = recognise(known, call.app, _agent_label(call.record), own, call.messages, call.reply)
        call.traits, call.agent = found.traits, found.roles
        if call.record.is_cut and call.traits and not call.traits.carried:
            call.traits = call.traits._replace(carried=(CUT_AWAY,))
        call.side_name = found.agent.name if found.agent else UNNAMED_AGENT
        if call.messages and note and note.sent:
            # The agent is known by the bot's own prompt, and the exchange keeps the one that was sent.
            call.sent = [_incoming(each, seen) for each in note.sent.messages]
            call.head = _without_messages(note.sent)
        if call.needs_exchange:
            call.split = known.split(found.agent, call.head)
    _link_server_histories(calls)
    return calls


def prepare_messages(messages: Sequence[MessageIn]) -> list[Incoming]:
    prepared = [Incoming.of(message.role, message.content) for message in messages]
    for incoming, message in zip(prepared, messages, strict=True):
        incoming.posted = message
    return prepared


def recognise(
    known: Agents,
    app: str,
    label: str,
    head: dict[str, Any],
    messages: Sequence[Incoming],
    reply: Incoming | None,
) -> Recognised:
    system, messages = text_of(head.get("system") or ""), without_prefill(messages)
    task = traits.task_of(system, messages[-1]) if messages else ""
    signature = Signature(app, label, task, system, head)
    return Recognised(
        known.of(signature) if label or messages else None,
        traits.read(head, messages, reply, system=system, task=task, prompt=signature.fingerprint >> 32)
        if messages
        else None,
    )


def is_incomplete(usage: dict[str, Any]) -> bool:
    return usage.get("input_tokens") is None or usage.get("output_tokens") is None


def rounded(milliseconds: float | None) -> int | None:
    return None if milliseconds is None else round(milliseconds)


def _call(record: CallIn, prices: PriceList, seen: _Seen, is_sample: bool) -> PreparedCall:
    request, response = record.request, record.response
    messages = [_incoming(each, seen) for each in request.messages] if request else []
    reply = _reply(messages, response.content) if messages and response and response.content else None
    for message in filter(None, [*messages[-1:], reply]):  # The two that are usually new.
        message.measure()
    if response:
        key = record.key or f"call:{uuid4().hex}"
        identity = Identity.of_call(
            record.user_id, response.id, key, record.alias, record.provider_request_id
        )
    else:
        identity = Identity.of_failure(record.user_id, record.key)
    has_no_text = record.is_embedding or record.is_usage_only
    call = PreparedCall(
        record=record,
        identity=identity,
        session_id=record.session_id,
        app=record.app,
        at=record.created_at or timezone.now(),
        is_timed=record.created_at is not None,
        label=_says_main(record),
        messages=messages,
        reply=reply,
        head=_head(record),
        charge=None,
        needs_exchange=bool(messages or not response or (has_no_text and record.session_id)),
    )
    if response:
        call.charge = Charge(
            key=identity.key,
            alias=identity.alias,
            user_id=record.user_id,
            app=record.app,
            model=record.billed_model,
            tags=record.tags,
            created_at=call.at,
            usage=record.billed_usage,
            is_partial=record.partial or (is_incomplete(response.usage) and not record.is_embedding),
            is_sample=is_sample,
            latency_ms=rounded(record.latency_ms),
            first_token_ms=rounded(record.first_token_ms),
            error_status=failures.status_of(dict(record.error)) if record.error else None,
        )
        ledger.price(call.charge, prices)
    return call


def _reply(messages: list[Incoming], content: Content) -> Incoming:
    """A response goes on from its request's prefill, and the reply is the two together."""
    if len(without_prefill(messages)) == len(messages):
        return Incoming.of("assistant", content)
    prefill, (first, *rest) = messages[-1].text, blocks_of(content)
    if kind_of(first) == "text":
        return Incoming.of("assistant", [first | {"text": prefill + text_of([first])}, *rest])
    return Incoming.of("assistant", [text_block(prefill), first, *rest])


def _incoming(message: ChatMessage, seen: _Seen) -> Incoming:
    """The calls of a batch repeat each other's history, which is hashed once."""
    role, content, extra = message.role, message.content, message.model_extra
    if extra or not isinstance(content, str):
        return Incoming.of(role, content, extra)
    return seen.get((role, content)) or seen.setdefault((role, content), Incoming.of(role, content))


def _head(record: CallIn) -> dict[str, Any]:
    """The texts of an embeddings call are not kept: they may be whole documents."""
    if (request := record.request) is None or record.is_embedding:
        return {"model": record.model} if record.model else {}
    return _without_messages(request)


def _without_messages(request: RequestIn) -> dict[str, Any]:
    given = request.model_fields_set
    return {name: value for name, value in request if name != "messages" and (value or name in given)}


def _says_main(record: CallIn) -> bool | None:
    if record.is_embedding:
        return False
    return record.agent.strip().lower() == MAIN_AGENT if record.agent.strip() else None


def _agent_label(record: CallIn) -> str:
    """Calls that are labelled `main` are still told apart by their prompts."""
    labels = (name.strip() for name in (record.agent, record.agent_name))
    named = next((name for name in labels if name and name.lower() != MAIN_AGENT), "")
    return EMBEDDINGS_AGENT if record.is_embedding else named


def _link_server_histories(calls: Sequence[PreparedCall]) -> None:
    """A request that names the response before it carries that reply, as if it had sent the history."""
    following = [call for call in calls if call.record.previous_response_id and call.traits]
    if not following:
        return
    stored = Exchange.objects.filter(charge__key__in={call.record.previous_response_id for call in following})
    replies = {
        (user_id, key): (digest, Traits(*evidence).reply if evidence else None)
        for user_id, key, digest, evidence in stored.values_list(
            "conversation__user_id", "charge__key", "reply__digest", "traits"
        )
    }
    for call in calls:
        if call.reply and call.traits:
            replies[call.record.user_id, call.identity.key] = call.reply.digest, call.traits.reply
    for call in following:
        call.continues, carried = replies.get(
            (call.record.user_id, call.record.previous_response_id), (None, None)
        )
        if call.traits and carried is not None:
            call.traits = call.traits._replace(carried=(carried,))
