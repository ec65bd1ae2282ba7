"""Spend by tag. `TagTotal` answers questions about one tag, and `TaggedSpend` those that also name a user or
a second tag. Neither is in the tables that untagged reports read, which a tag with many values would swell.
"""

from django.db import models
from django.db.models import Q

from costs.models.spend import LABELS, Daily, Shared


class TagTotal(Shared):
    """One tag's day, for everyone. A call is in the total of each of its tags."""

    KEY = ["key", "value", *LABELS, "labels_digest"]

    key = models.CharField(max_length=255)
    value = models.CharField(max_length=255, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["key", "value", "day", "labels_digest", "shard"], name="one_tag_total"
            )
        ]
        indexes = [
            models.Index(fields=["day", "key"], name="tag_total_of_day"),
            models.Index(fields=["shard"], condition=Q(shard__gt=0), name="tag_total_unmerged"),
        ]

    def __str__(self) -> str:
        return f"{self.key}:{self.value} on {self.day}"


class TaggedSpend(Daily):
    """One user's day with one set of tags. Calls without tags are not here."""

    KEY = ["tag_set", "user_id", *LABELS, "labels_digest"]

    tag_set = models.BigIntegerField()
    user_id = models.CharField(max_length=255)

    class Meta:
        verbose_name_plural = "tagged spend"
        constraints = [
            models.UniqueConstraint(fields=["tag_set", "day", "labels_digest"], name="one_tagged_spend")
        ]
        indexes = [
            models.Index(fields=["user_id", "day"], name="tagged_spend_of_user"),
            models.Index(fields=["day"], name="tagged_spend_of_day"),
        ]

    def __str__(self) -> str:
        return f"{self.user_id} on {self.day}"


class Tag(models.Model):
    """One tag of a set. A set belongs to one user, so it is written under their lock and erased with them."""

    tag_set = models.BigIntegerField()
    key = models.CharField(max_length=255)
    value = models.CharField(max_length=255, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tag_set", "key"], name="one_value_a_key")]
        indexes = [models.Index(fields=["key", "value", "tag_set"], name="sets_by_tag")]

    def __str__(self) -> str:
        return f"{self.key}:{self.value}"
