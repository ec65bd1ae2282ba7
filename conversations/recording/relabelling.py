"""Correcting recorded calls, when a later span says whose they are, or that one was no call."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from conversations.analysis import forgetting
from conversations.formats.otlp.calls import Filed
from conversations.formats.records import CallIn, RequestIn
from conversations.models import Conversation, ConversationTag, Exchange, Message
from conversations.recording import editing, feedback, loading, refiling, store
from conversations.recording.calls import record_calls
from conversations.recording.prepare import prepare_calls
from costs import ledger
from costs.models import Charge
from ctxkit import locks
from ctxkit.errors import Refused

AT_ONCE = 50  # Calls in one transaction.


class Change(NamedTuple):
    filed: Filed
    record: CallIn
    """The call under its new labels. Its messages are read back from the database."""


def relabel(changes: Sequence[Change]) -> None:
    """Charges, totals and budgets follow. Doing it again, or twice at once, changes nothing more."""
    by_users: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for change in changes:
        by_users[change.filed.user_id, change.record.user_id].append(change)
    for users, theirs in by_users.items():
        for start in range(0, len(theirs), AT_ONCE):
            try:
                _relabel(users, theirs[start : start + AT_ONCE], moves_messages=True)
            except Refused:  # The new conversation is full.
                _relabel(users, theirs[start : start + AT_ONCE], moves_messages=False)
            locks.pause()


def retract(calls: Collection[Filed]) -> None:
    """Take back the charges of spans that have turned out to repeat other spans. Their messages stay."""
    for filed in calls:
        with ledger.locked(filed.user_id):
            charge, exchange = _stored(filed.key, [filed.user_id])
            editing.delete_calls([exchange] if exchange else [])
            if charge:
                ledger.remove(Charge.objects.filter(pk=charge.pk))


def _relabel(users: Collection[str], changes: Sequence[Change], *, moves_messages: bool) -> None:
    with ledger.locked(*users):
        charges, leaving, records = [], [], []
        for filed, record in changes:
            charge, exchange = _stored(filed.key, users)
            if not (charge or exchange):  # It was erased, or another route has said whose it is.
                continue
            is_moved = moves_messages and _must_move(exchange, filed, record)
            if exchange and is_moved:
                leaving.append(exchange)
                records.append(_with_messages(record, exchange))
            elif exchange:
                ConversationTag.objects.add([(exchange.conversation_id, record.tags)])
                if (filed.agent, filed.agent_name) != (record.agent, record.agent_name):
                    _name_agent(exchange, _with_messages(record, exchange))
                    charge, _ = _stored(filed.key, users)
            elif is_moved:
                records.append(record)
            if charge:
                charge.user_id, charge.tags = record.user_id, charge.tags | record.tags
                charge.conversation_id = None if is_moved else charge.conversation_id
                charges.append(charge)
        ledger.amend(charges)
        feedback.detach(leaving)
        for pk in {exchange.conversation_id for exchange in leaving}:
            _take_out([each for each in leaving if each.conversation_id == pk])
        record_calls(records)


def _stored(key: str, users: Collection[str]) -> tuple[Charge | None, Exchange | None]:
    charge = Charge.objects.filter(key=key, user_id__in=users).first()
    exchanges = Exchange.objects.filter(conversation__user_id__in=users).select_related("conversation")
    return charge, (exchanges.filter(charge=charge) if charge else exchanges.filter(failure_key=key)).first()


def _must_move(exchange: Exchange | None, filed: Filed, record: CallIn) -> bool:
    wanted = (record.user_id, record.session_id)
    if exchange is None:  # If it had messages, they have been deleted, and must not start a conversation.
        return wanted != (filed.user_id, filed.session_id) and (record.is_embedding or not filed.has_messages)
    user_id, session_id = exchange.conversation.user_id, exchange.conversation.session_id or ""
    # A session that the trace never named came from another route, and stands.
    return user_id != record.user_id or (
        session_id != record.session_id and session_id in ("", filed.session_id)
    )


def _with_messages(record: CallIn, exchange: Exchange) -> CallIn:
    reply: Any = exchange.read_fragments().get(exchange.extra.get("side_reply", 0), {}).get("content")
    if message := Message.objects.filter(pk=exchange.reply_id).first() if exchange.reply_id else None:
        reply = message.body
    return record.model_copy(
        update={
            "session_id": record.session_id or exchange.conversation.session_id or "",
            "request": RequestIn.model_validate(exchange.request()),
            "response": record.response and record.response.model_copy(update={"content": reply or []}),
            "error": record.error and record.error.model_copy(update=exchange.error),
        }
    )


def _name_agent(exchange: Exchange, record: CallIn) -> None:
    [call] = prepare_calls([record])
    Exchange.objects.filter(pk=exchange.pk).update(agent_id=call.agent.id, label=call.label)
    refiling.refile(Conversation.objects.get(pk=exchange.conversation_id), settle_old_calls=True)


def _take_out(leaving: Sequence[Exchange]) -> None:
    """Delete calls of one conversation, with the messages that no other call there holds."""
    pk = leaving[0].conversation_id
    draft = loading.open_whole(Conversation.objects.get(pk=pk), settle_old_calls=True)
    conversation, transcript = draft.conversation, draft.transcript
    stored = [*transcript.messages, *transcript.superseded]
    staying = list(
        conversation.exchanges.exclude(pk__in=[each.pk for each in leaving]).only(
            "held", "reply_id", "conversation_id"
        )
    )

    def held_by(calls: Sequence[Exchange]) -> set[int]:
        replies = {call.reply_id for call in calls}
        return {serial for call in calls for serial in call.serials} | {
            each.serial for each in stored if each.id in replies
        }

    theirs = held_by(leaving) - held_by(staying)
    if not staying and len(theirs) == len(stored):
        editing.discard_calls(leaving)
        Charge.objects.filter(conversation_id=pk).update(conversation_id=None)
        return
    gone = {each for each in stored if each.serial in theirs}
    charges = {call.charge_id for call in leaving} - {None}
    draft.billed |= {each: None for each in stored if each.charge_id in charges and each not in gone}
    transcript.withdraw(gone)
    conversation.exchanges.filter(last__serial__in=theirs).update(last=None)
    store.save([draft])
    editing.delete_calls(leaving)
    if gone:
        _describe_again(draft.conversation)


def _describe_again(conversation: Conversation) -> None:
    """Its title and flags may have come from the messages that have left."""
    questions = conversation.messages.current().filter(role="user").values_list("content", flat=True)
    conversation.title = store.title_of(questions[:10])
    conversation.has_secret = conversation.has_secret and editing.holds_secret(conversation)
    editing.relabel(conversation, ["title", "has_secret"])
    forgetting.reset(conversation)
