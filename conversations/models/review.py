"""What reviewers add. Each note and label is a row of its own, so none overwrites another."""

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from conversations.models.message import message_key


class Note(models.Model):
    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="notes")
    message = message_key("The message that was on view.")
    text = models.TextField()
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Note by {self.author}"


class ReviewLabel(models.Model):
    conversation = models.ForeignKey(
        "conversations.Conversation", models.CASCADE, related_name="review_labels", db_index=False
    )
    text = models.CharField(max_length=50, help_text="In lower case.")
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["conversation", "text"], name="one_of_each_label")]
        indexes = [models.Index(fields=["text", "conversation"], name="conversations_by_label")]

    def __str__(self) -> str:
        return self.text

    @staticmethod
    def normalised(text: str) -> str:
        return " ".join(text.lower().split())[:50]


class SavedFilter(models.Model):
    class Page(models.TextChoices):
        LIST = "conversations:list"
        QUEUE = "review:queue"

    name = models.CharField(max_length=60)
    page = models.CharField(max_length=30, choices=Page)
    query = models.TextField(blank=True, help_text="As in the page's URL.")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    is_shared = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "page", "name"], name="one_filter_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"{reverse(self.page)}?{self.query}"


class Question(models.Model):
    """An operator's question, put to a model about each conversation of a set."""

    text = models.CharField(max_length=500)
    model = models.CharField(max_length=255)
    cap_nanos = models.BigIntegerField(default=0)
    estimate_nanos = models.BigIntegerField(default=0)
    spent_nanos = models.BigIntegerField(default=0)
    author = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.text

    def get_absolute_url(self) -> str:
        return reverse("review:question", args=[self.pk])


class Answer(models.Model):
    """A model's answer to a question about one conversation. It has no verdict until it has been asked."""

    class Verdict(models.TextChoices):
        YES = "yes"
        NO = "no"
        UNCLEAR = "unclear"
        FAILED = "failed", "No answer"

    question = models.ForeignKey(Question, models.CASCADE, related_name="answers", db_index=False)
    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="answers")
    verdict = models.CharField(max_length=10, choices=Verdict, blank=True)
    message = message_key("The message that the answer cites.")
    reason = models.CharField(max_length=500, blank=True)
    is_shortened = models.BooleanField(default=False, help_text="The model saw only part of the chat.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["question", "conversation"], name="one_answer_per_conversation")
        ]

    def __str__(self) -> str:
        return f"Answer {self.pk}"
