"""Storing feedback. A tracer's score may come before its call, and then waits for it."""

from collections.abc import Collection, Sequence
from uuid import UUID

from django.utils import timezone

from conversations.analysis.flags import checking, finding
from conversations.formats.feedback import FeedbackIn, TracedScore
from conversations.models import Conversation, Exchange, Feedback, Message
from conversations.models.app import usage_only_apps
from conversations.models.traces import KEPT_FOR
from conversations.recording import journal, scored_calls
from costs import ledger
from costs.models import Charge
from ctxkit.errors import Refused

MOST_IN_A_CONVERSATION = 1000
WAITING_AT_ONCE = 500
NO_SUCH_RESPONSE = (
    "No call with that response_id is recorded here yet. The score will point at it once one is."
)
WAITING = "A score came before its call. It is deleted if the call does not come within six hours."
NO_COMMENT = "This app keeps usage only, so the comment was not stored."


def add(conversation: Conversation, given: FeedbackIn) -> tuple[Feedback, list[str]]:
    """The stored feedback, and warnings. Sending the same again stores nothing more."""
    feedback = Feedback(**given.model_dump(include=set(FeedbackIn.model_fields)))
    warnings = [NO_COMMENT] if feedback.comment and conversation.keeps_usage_only else []
    stored = _attach(feedback, conversation)
    return stored, warnings + [NO_SUCH_RESPONSE] * bool(stored.response_id and not stored.message_id)


def add_traced(scores: Sequence[TracedScore]) -> list[Feedback]:
    """Store tracers' scores, and return those that wait for their calls."""
    waiting = []
    for score in scores:
        feedback = _row(score)
        if not _attach_to_call(feedback):
            if score.app in usage_only_apps or (usage_only_apps and not score.app):
                feedback.comment = ""
            feedback.save()
            waiting.append(feedback)
    return waiting


def add_imported(score: TracedScore, target: scored_calls.Target) -> bool:
    """Whether it is new. A file's score is known again by its time, since a later one may have followed."""
    feedback = _row(score)
    feedback.response_id = target.response_id
    same = {name: getattr(feedback, name) for name in ("name", "score", "span_key", "created_at")}
    with ledger.locked(target.conversation.user_id):
        if stored := target.conversation.feedback.filter(**same).first():
            journal.note_feedback(stored, is_added=False)
        return not stored and _attach(feedback, target.conversation) is feedback


def attach_waiting() -> int:
    """A score whose call has not come while its trace is remembered is deleted. Returns how many were."""
    waiting = Feedback.objects.filter(conversation=None)
    for feedback in waiting.order_by("-pk")[:WAITING_AT_ONCE]:
        _attach_to_call(feedback)
    return waiting.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()[0]


def detach(calls: Collection[Exchange]) -> None:
    """Let the feedback on these calls follow them to another conversation."""
    if not calls:
        return
    keys = Charge.objects.filter(pk__in=[call.charge_id for call in calls]).values("key")
    homes = {call.conversation_id for call in calls}
    if Feedback.objects.filter(conversation__in=homes, response_id__in=keys).update(conversation=None):
        checking.mark_due(Conversation.objects.filter(pk__in=homes))


def _row(score: TracedScore) -> Feedback:
    return Feedback(**score.model_dump(exclude={"app", "call_keys"}, exclude_none=True))


def _attach_to_call(feedback: Feedback) -> bool:
    if not (target := scored_calls.find(feedback.span_key, feedback.response_id)):
        return False
    feedback.response_id = target.response_id
    try:
        _attach(feedback, target.conversation)
    except Refused:
        return False
    return True


def _attach(feedback: Feedback, conversation: Conversation) -> Feedback:
    pk = conversation.pk
    if conversation.keeps_usage_only:
        feedback.comment = ""
    with ledger.locked(conversation.user_id):
        if not Conversation.objects.filter(pk=pk).exists():
            raise Refused("This conversation has been deleted.", status=404)
        feedback.message_id = (
            finding.reply_to(pk, feedback.response_id) if feedback.response_id else _last(pk)
        )
        earlier = Feedback.objects.filter(conversation=pk)
        alike = earlier.filter(
            name=feedback.name, response_id=feedback.response_id, message=feedback.message_id
        )
        last = alike.order_by("created_at", "pk").last()
        if last and (last.score, last.comment) == (feedback.score, feedback.comment):
            Feedback.objects.filter(pk=feedback.pk, conversation=None).delete()
            journal.note_feedback(last, is_added=False)
            return last
        if earlier.count() >= MOST_IN_A_CONVERSATION:
            raise Refused(f"A conversation can hold {MOST_IN_A_CONVERSATION:,} scores.", status=409)
        feedback.conversation = conversation
        feedback.save()
        journal.note_feedback(feedback, is_added=True)
        checking.mark_due(Conversation.objects.filter(pk=pk))
    return feedback


def _last(conversation_id: UUID) -> UUID | None:
    messages = Message.objects.current().filter(conversation=conversation_id).values_list("pk", flat=True)
    return messages.filter(role=Message.Role.ASSISTANT).last() or messages.last()
