"""What review keeps outside conversations, and so outlives their deletion."""

from django.dispatch import receiver
from django.http import QueryDict

from conversations.models import Answer, Conversation, Question, SavedFilter
from conversations.signals import message_redacted


def forget_user(user_id: str) -> None:
    """Delete the saved filters that name them."""
    for saved in SavedFilter.objects.all():
        values = [value for _, values in QueryDict(saved.query).lists() for value in values]
        if any(user_id in (value, value.partition(":")[2]) for value in values):
            saved.delete()


def delete_leftovers() -> None:
    """Delete questions with no conversation left, and filters for a user who has none."""
    Question.objects.filter(answers=None).delete()
    for saved in SavedFilter.objects.filter(query__contains="user="):
        user_id = QueryDict(saved.query).get("user")
        if user_id and not Conversation.objects.filter(user_id=user_id).exists():
            saved.delete()


@receiver(message_redacted)
def forget_reasons(conversation: Conversation, **signal: object) -> None:
    """A model's reason may repeat the old text in any words."""
    Answer.objects.filter(conversation=conversation).exclude(verdict="").update(
        reason="A message has been edited or deleted since."
    )
