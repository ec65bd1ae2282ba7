"""Which conversations share a memory. Every query for one starts here."""

from typing import NamedTuple, Self

from django.db.models import QuerySet, Value
from django.db.models.functions import Concat

from conversations.formats.records import UNKNOWN_USER
from conversations.models import Conversation


class Scope(NamedTuple):
    user_id: str
    app: str
    is_sample: bool

    @classmethod
    def of(cls, conversation: Conversation) -> Self:
        return cls(conversation.user_id, conversation.app, conversation.is_sample)

    @classmethod
    def all_of(cls, user_id: str) -> list[Self]:
        theirs = conversations_of(user_id).order_by("app", "is_sample").values_list("app", "is_sample")
        return [cls(user_id, app, is_sample) for app, is_sample in theirs.distinct()]

    def conversations(self) -> QuerySet[Conversation]:
        # Compared as an expression, or SQLite may read the app's conversations in place of the user's.
        theirs = conversations_of(self.user_id).alias(its_app=Concat("app", Value("")))
        return theirs.filter(its_app=self.app, is_sample=self.is_sample)


def is_one_person(user_id: str) -> bool:
    """Calls that named no user are many people's, so they share nothing."""
    return user_id.strip().lower() not in ("", UNKNOWN_USER, "anonymous", "none", "null", "undefined")


def conversations_of(user_id: str) -> QuerySet[Conversation]:
    """Those that hold a message."""
    if not is_one_person(user_id):
        return Conversation.objects.none()
    return Conversation.objects.filter(user_id=user_id, message_count__gt=0)
