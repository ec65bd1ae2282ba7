"""The conversations whose last messages extraction has yet to read."""

from django.db.models import Exists, OuterRef, QuerySet

from conversations.models import Bookmark, Conversation
from conversations.summaries.memory import extraction
from conversations.user_memory.scope import Scope, conversations_of
from ctxkit.models import Job

READ_UNASKED = 20  # Of a user's latest conversations. With a key, each costs a call.
READ_AT_ONCE = 500


def of_user(user_id: str, app: str | None = None) -> QuerySet[Conversation]:
    """The latest first."""
    theirs = conversations_of(user_id)
    return _unread(theirs if app is None else theirs.filter(app=app))


def beside(conversation: Conversation) -> list[Conversation]:
    """Those among its user's latest that its contexts are waiting for."""
    others = Scope.of(conversation).conversations().exclude(pk=conversation.pk)
    latest = others.order_by("-last_updated", "-pk").values("pk")[:READ_UNASKED]
    found = _unread(Conversation.objects.filter(pk__in=latest)).select_related("policy")
    return [each for each in found if extraction.unread(each)]


def queue(conversations: QuerySet[Conversation]) -> list[Job]:
    return [
        extraction.extract.enqueue(pk) for pk in conversations.values_list("pk", flat=True)[:READ_AT_ONCE]
    ]


def _unread(conversations: QuerySet[Conversation]) -> QuerySet[Conversation]:
    to_the_end = Bookmark.objects.filter(
        conversation=OuterRef("pk"),
        memory_up_to_message__superseded=False,
        memory_up_to_message__position=OuterRef("message_count") - 1,
    )
    return conversations.filter(~Exists(to_the_end)).order_by("-last_updated", "-pk")
