"""The flags that a stored conversation should have, from its messages, its calls and its feedback."""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q

from conversations.analysis.flags import transcript
from conversations.context import has_secret
from conversations.models import Conversation, Exchange, Feedback, Flag, Message
from conversations.models.flags import FlagKind

MESSAGES_AT_ONCE = 1000
LOOKBACK = 40  # Messages before the new ones, in which a loop may have begun.
SUBJECT_LENGTH = 100
BROKEN_STREAM = "the stream broke off"
CUT_OFF = ("max_tokens", "model_context_window_exceeded")
STOPS = {"refusal": FlagKind.REFUSAL, **dict.fromkeys(CUT_OFF, FlagKind.CUT_OFF)}


@dataclass(frozen=True)
class Found:
    """`flags` holds those of all its calls and feedback, but only of the messages from `start` to `end`."""

    conversation: Conversation
    start: int
    end: int
    flags: list[Flag]


def find(conversation: Conversation) -> Found:
    start = conversation.flagged_up_to if conversation.flagged_revision == conversation.revision else 0
    end = min(start + MESSAGES_AT_ONCE, conversation.message_count)
    flags = [*_of_calls(conversation), *_of_feedback(conversation), *_of_messages(conversation, start, end)]
    if conversation.near_window:
        last = conversation.messages.current().only("conversation", "created_at").last()
        flags.append(_flag(conversation, FlagKind.NEAR_WINDOW, "", last))
    _add_calls(conversation, [flag for flag in flags if flag.message_id and not flag.exchange_id])
    return Found(conversation, start, end, flags)


def reply_to(conversation_id: UUID, response_id: str) -> UUID | None:
    """The message that a response made. For a side call, the one that it followed."""
    calls = Exchange.objects.filter(conversation=conversation_id, charge__key=response_id)
    if call := calls.values_list("reply", "last").first():
        return call[0] or call[1]
    posted = Message.objects.filter(conversation=conversation_id, charge__key=response_id)
    return posted.values_list("pk", flat=True).first()


def _flag(conversation: Conversation, kind: FlagKind, subject: str, message: Message | None) -> Flag:
    return Flag(
        conversation=conversation,
        kind=kind,
        subject=subject[:SUBJECT_LENGTH],
        message_id=message.pk if message else None,
        created_at=message.created_at if message else conversation.last_updated,
    )


def _of_messages(conversation: Conversation, start: int, end: int) -> Iterator[Flag]:
    if start >= end:
        return
    rows = conversation.messages.current().filter(position__gte=start - LOOKBACK, position__lt=end)
    rows = rows.only("conversation", "position", "role", "content", "content_blocks", "created_at")
    messages = {message.position: message for message in rows}
    for each in transcript.find((at, message.role, message.body) for at, message in messages.items()):
        if each.position >= start:
            yield _flag(conversation, each.kind, each.subject, messages[each.position])
    for at, message in messages.items() if conversation.has_secret else ():
        if at >= start and has_secret(message.content):
            yield _flag(conversation, FlagKind.SECRET, "", message)


def _of_calls(conversation: Conversation) -> Iterator[Flag]:
    """A side call is often cut short or declined on purpose, so only its failure counts."""
    is_odd = Q(stop_reason__in=STOPS) | Q(forgot__gt="") | Q(charge__is_partial=True)
    calls = conversation.exchanges.filter(Q(error__isnull=False) | (Q(is_main=True) & is_odd))
    columns = ("pk", "last", "reply", "created_at", "stop_reason", "error", "forgot", "charge__is_partial")
    for pk, last, reply, at, stop_reason, error, forgot, is_partial in calls.values_list(*columns):
        found = [(FlagKind.FORGOT, "", last)] if forgot else []
        if error is not None:
            found.append((FlagKind.FAILED, str(error.get("type") or error.get("status") or ""), last))
        elif stop_reason in STOPS:
            found.append((STOPS[stop_reason], "", reply or last))
        elif is_partial:
            found.append((FlagKind.CUT_OFF, BROKEN_STREAM, reply or last))
        for kind, subject, message_id in found:
            flag = _flag(conversation, kind, subject, None)
            flag.message_id, flag.exchange_id, flag.created_at = message_id, pk, at
            yield flag


def _of_feedback(conversation: Conversation) -> Iterator[Flag]:
    newest: dict[tuple[str, object], Feedback] = {}
    for each in conversation.feedback.order_by("created_at", "pk"):
        if each.response_id and (reply := reply_to(conversation.pk, each.response_id)) != each.message_id:
            each.message_id = reply
            Feedback.objects.filter(pk=each.pk).update(message=reply)
        newest[each.name, each.message_id or each.response_id] = each
    for each in newest.values():
        if each.is_bad:
            flag = _flag(conversation, FlagKind.BAD_FEEDBACK, each.name, None)
            flag.message_id, flag.created_at = each.message_id, each.created_at
            yield flag


def _add_calls(conversation: Conversation, flags: list[Flag]) -> None:
    if flags:
        calls = list(conversation.exchanges.main().values_list("last", "reply", "pk"))
        by_message: dict[UUID | None, int] = {last: pk for last, _, pk in calls}
        by_message |= {reply: pk for _, reply, pk in calls}
        for flag in flags:
            flag.exchange_id = by_message.get(flag.message_id)
