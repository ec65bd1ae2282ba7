"""What Anthropic billed, and what was recorded on the same UTC days."""

from django.db import models
from django.db.models import Q

from costs.models.spend import Sharded


class InvoiceDay(models.Model):
    """A UTC day whose bill has been read. One with no lines cost nothing."""

    class Source(models.TextChoices):
        REPORT = "report", "the cost report"
        EXPORT = "export", "a Console export"

    day = models.DateField(unique=True)
    source = models.CharField(max_length=10, choices=Source)
    read_at = models.DateTimeField()
    ends_export = models.BooleanField(
        default=False, help_text="The last day of a file, which may have been saved before that day was over."
    )

    def __str__(self) -> str:
        return str(self.day)


class InvoiceLine(models.Model):
    """What one model cost on a day, over all workspaces, keys and kinds of token."""

    day = models.ForeignKey(InvoiceDay, models.CASCADE, related_name="lines", db_index=False)
    model = models.CharField(max_length=255, help_text="Its plain name, or a cost such as `web search`.")
    cost_nanos = models.BigIntegerField()
    list_nanos = models.BigIntegerField(null=True, blank=True, help_text="Before discounts, where known.")
    rounded_rows = models.PositiveIntegerField(default=0, help_text="Rows that came rounded to a cent.")
    by_key = models.JSONField(default=dict, blank=True, help_text="The cost of each API key, where known.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["day", "model"], name="one_invoice_line")]

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"


class UtcTotal(Sharded):
    """A model's charges on a UTC day, whatever the installation's time zone. Sample data is left out."""

    KEY = ["model"]
    SUMS = ["calls", "unpriced_calls", "partial_calls", "cost_nanos", "search_nanos", "priority_nanos"]

    model = models.CharField(max_length=255)
    unpriced_calls = models.BigIntegerField(default=0)
    partial_calls = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(default=0)
    search_nanos = models.BigIntegerField(default=0)
    priority_nanos = models.BigIntegerField(default=0)

    class Meta:
        verbose_name = "UTC total"
        constraints = [models.UniqueConstraint(fields=["day", "model", "shard"], name="one_utc_total")]
        indexes = [models.Index(fields=["shard"], condition=Q(shard__gt=0), name="utc_total_unmerged")]

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"
