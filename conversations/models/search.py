"""What search reads: a folded copy of each message, and of each conversation's title and ids."""

from django.db import models


class SearchEntry(models.Model):
    """A long message has several, which overlap. The `0002_search` migration indexes `text` by trigrams.

    On SQLite that index is fed by triggers, which a migration that rebuilds this table must create again.
    """

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="+")
    # No index and no constraint, which every call would pay for: `search.unindex` goes with a delete.
    message = models.ForeignKey(
        "conversations.Message",
        models.DO_NOTHING,
        null=True,
        db_index=False,
        db_constraint=False,
        related_name="+",
        help_text="Empty for the conversation's title and ids.",
    )
    text = models.TextField()

    class Meta:
        db_table = "search_entries"
        verbose_name_plural = "search entries"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Search entry {self.pk}"


class UnindexedMessage(models.Model):
    """A message whose search entries a job has yet to make."""

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="+")
    message = models.OneToOneField("conversations.Message", models.CASCADE, related_name="+")
    batch = models.UUIDField(db_index=True, help_text="The subject of its job.")
    indexed_characters = models.PositiveBigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Unindexed message {self.message_id}"
