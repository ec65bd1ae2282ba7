"""What background work derives from stored traffic. All of it can be made again."""

from django.db import models


class TokenFactor(models.Model):
    """How many tokens a model family bills for each one that tiktoken counts."""

    family = models.CharField(max_length=255, unique=True)
    factor = models.FloatField()
    calls = models.PositiveIntegerField(help_text="How many recorded calls it rests on.")
    learnt_on = models.DateField()

    def __str__(self) -> str:
        return f"{self.family} × {self.factor:.2f}"


class Embedding(models.Model):
    message = models.OneToOneField(
        "conversations.Message", models.CASCADE, primary_key=True, related_name="embedding"
    )
    model = models.CharField(max_length=255)
    vector = models.BinaryField(help_text="Little-endian 16-bit floats, of unit length.")

    def __str__(self) -> str:
        return f"Embedding of {self.message_id}"


class RecallIndex(models.Model):
    """A conversation's search terms, by which its user's other conversations recall its messages."""

    conversation = models.OneToOneField(
        "conversations.Conversation", models.CASCADE, primary_key=True, related_name="+"
    )
    version = models.PositiveSmallIntegerField(help_text="Of the code that made it.")
    revision = models.PositiveIntegerField(help_text="The conversation's, when it was read.")
    messages = models.BinaryField(help_text="Each message's id, time, tokens and number of terms.")
    terms = models.BinaryField(help_text="32-bit hashes, message after message.")
    masked = models.JSONField(default=dict, help_text="By position, the masked texts that held a secret.")

    class Meta:
        verbose_name_plural = "recall indexes"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Recall index of {self.conversation_id}"
