from django.db import models


class Redaction(models.Model):
    """Hashes of a message that an operator edited or deleted, so that a later call cannot bring it back."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="redactions")
    message = models.ForeignKey(
        "conversations.Message",
        models.SET_NULL,
        null=True,
        related_name="+",
        help_text="The message as it now reads. Empty for a deletion.",
    )
    digest = models.BigIntegerField()
    before = models.BigIntegerField(null=True, help_text="The digest of the message before it.")
    after = models.BigIntegerField(null=True, help_text="The digest of the message after it.")
    quotes = models.JSONField(default=list, help_text="Hashes that find its text inside other text.")

    def __str__(self) -> str:
        return f"Redaction {self.pk}"
