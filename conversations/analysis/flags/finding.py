"""The flags that a stored conversation should have, from its messages, its calls and its feedback."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import Q

from conversations.analysis.flags import sub_agents, transcript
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


def find(conversations: Sequence[Conversation]) -> Iterator[Found]:
    """Building a query costs more than the rules do, so all but the messages are read for all at once."""
    pks = [conversation.pk for conversation in conversations]
    of_calls, feedback, steps = _of_calls(pks), _feedback(pks), sub_agents.steps_of(pks, LOOKBACK)
    for conversation in conversations:
        pk = conversation.pk
        start = conversation.flagged_up_to if conversation.flagged_revision == conversation.revision else 0
        end = min(start + MESSAGES_AT_ONCE, conversation.message_count)
        flags = [*of_calls[pk], *_of_feedback(pk, feedback[pk]), *_of_messages(conversation, start, end)]
        for step, kind, tool in sub_agents.find(pk, [each for each in steps[pk] if each.position <= end]):
            flags.append(_flag(pk, kind, tool, step.message_id, step.created_at, step.pk))
        if conversation.near_window:
            last = conversation.messages.current().values_list("pk", "created_at").last()
            flags.append(_flag(pk, FlagKind.NEAR_WINDOW, "", *(last or (None, conversation.last_updated))))
        _add_calls(conversation, [flag for flag in flags if flag.message_id and not flag.exchange_id])
        yield Found(conversation, start, end, flags)


def reply_to(conversation_id: UUID, response_id: str) -> UUID | None:
    """The message that a response made. For a side call, the one that it followed."""
    calls = Exchange.objects.filter(conversation=conversation_id, charge__key=response_id)
    if call := calls.values_list("reply", "last").first():
        return call[0] or call[1]
    posted = Message.objects.filter(conversation=conversation_id, charge__key=response_id)
    return posted.values_list("pk", flat=True).first()


def _flag(
    pk: UUID, kind: FlagKind, subject: str, message_id: UUID | None, at: datetime, call: int | None = None
) -> Flag:
    return Flag(
        conversation_id=pk,
        kind=kind,
        subject=subject[:SUBJECT_LENGTH],
        message_id=message_id,
        exchange_id=call,
        created_at=at,
    )


def _of_messages(conversation: Conversation, start: int, end: int) -> Iterator[Flag]:
    if start >= end:
        return
    wanted = Message.objects.filter(
        conversation=conversation.pk, superseded=False, position__range=(start - LOOKBACK, end - 1)
    )
    rows = wanted.order_by("position").values_list(
        "position", "pk", "created_at", "role", "content", "content_blocks"
    )
    places = {at: (pk, created_at) for at, pk, created_at, *_ in rows}
    said = ((at, role, text if blocks is None else blocks) for at, _, _, role, text, blocks in rows)
    for at, kind, subject in transcript.find(said, start):
        yield _flag(conversation.pk, kind, subject, *places[at])
    for at, _, _, _, text, _ in rows if conversation.has_secret else ():
        if at >= start and has_secret(text):
            yield _flag(conversation.pk, FlagKind.SECRET, "", *places[at])


def _of_calls(pks: Iterable[UUID]) -> dict[UUID, list[Flag]]:
    """A side call is often cut short or declined on purpose, so only its failure counts."""
    is_odd = Q(stop_reason__in=STOPS) | Q(forgot__gt="") | Q(charge__is_partial=True)
    calls = Exchange.objects.filter(Q(error__isnull=False) | (Q(is_main=True) & is_odd), conversation__in=pks)
    flags: dict[UUID, list[Flag]] = defaultdict(list)
    for pk, call, last, reply, at, stop_reason, error, forgot, is_partial in calls.values_list(
        *("conversation", "pk", "last", "reply", "created_at"),
        *("stop_reason", "error", "forgot", "charge__is_partial"),
    ):
        found = [(FlagKind.FORGOT, "", last)] if forgot else []
        if error is not None:
            found.append((FlagKind.FAILED, str(error.get("type") or error.get("status") or ""), last))
        elif stop_reason in STOPS:
            found.append((STOPS[stop_reason], "", reply or last))
        elif is_partial:
            found.append((FlagKind.CUT_OFF, BROKEN_STREAM, reply or last))
        flags[pk] += [_flag(pk, *each, at, call) for each in found]
    return flags


def _feedback(pks: Iterable[UUID]) -> dict[UUID | None, list[Feedback]]:
    scores = defaultdict(list)
    for each in Feedback.objects.filter(conversation__in=pks).order_by("created_at", "pk"):
        scores[each.conversation_id].append(each)
    return scores


def _of_feedback(pk: UUID, scores: Iterable[Feedback]) -> Iterator[Flag]:
    newest: dict[tuple[str, object], Feedback] = {}
    for each in scores:
        if each.response_id and (reply := reply_to(pk, each.response_id)) != each.message_id:
            each.message_id = reply
            Feedback.objects.filter(pk=each.pk).update(message=reply)
        newest[each.name, each.message_id or each.response_id] = each
    for each in newest.values():
        if each.is_bad:
            yield _flag(pk, FlagKind.BAD_FEEDBACK, each.name, each.message_id, each.created_at)


def _add_calls(conversation: Conversation, flags: list[Flag]) -> None:
    if flags:
        calls = list(conversation.exchanges.main().values_list("last", "reply", "pk"))
        by_message: dict[UUID | None, int] = {last: pk for last, _, pk in calls}
        by_message |= {reply: pk for _, reply, pk in calls}
        for flag in flags:
            flag.exchange_id = by_message.get(flag.message_id)
