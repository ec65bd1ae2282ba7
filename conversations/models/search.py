"""What search reads: a folded copy of each message, and of each conversation's title and ids."""

from django.db import models


class SearchEntry(models.Model):
    """The `0002_search` migration puts a trigram index on `text`.

    On SQLite that index is fed by triggers, which a migration that rebuilds this table must create again.
    """

    conversation = models.ForeignKey("conversations.Conversation", models.CASCADE, related_name="+")
    # No index and no constraint, which every call would pay for: `search.reindex` follows a delete.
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
