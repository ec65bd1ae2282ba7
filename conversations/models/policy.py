from django.db import models
from django.db.models import Q


class Policy(models.Model):
    """A named strategy with its settings."""

    name = models.CharField(max_length=100, unique=True)
    is_default = models.BooleanField(default=False)
    strategy = models.CharField(max_length=30, default="hybrid")
    token_budget = models.PositiveIntegerField(
        null=True, blank=True, help_text="Empty: the strategy's default."
    )
    max_turns = models.PositiveIntegerField(null=True, blank=True)
    max_messages = models.PositiveIntegerField(null=True, blank=True)
    cache = models.BooleanField(default=True, help_text="Add prompt cache markers.")
    summary_model = models.CharField(max_length=255, default="claude-haiku-4-5-20251001")
    summary_prompt = models.TextField(blank=True, help_text="Empty: the built-in prompt.")

    class Meta:
        verbose_name_plural = "policies"
        constraints = [
            models.UniqueConstraint(
                fields=["is_default"], condition=Q(is_default=True), name="one_default_policy"
            )
        ]

    def __str__(self) -> str:
        return self.name
