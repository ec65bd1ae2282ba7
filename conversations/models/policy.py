from typing import Literal, cast

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models import Q
from django.urls import reverse

from conversations.context import STRATEGIES, Settings

MAX_SETTING = 100_000_000
IN_RANGE = [MinValueValidator(1), MaxValueValidator(MAX_SETTING)]


def strategy_choices() -> list[tuple[str, str]]:
    return [(name, name) for name in STRATEGIES]


class PolicyManager(models.Manager["Policy"]):
    def default(self) -> "Policy":
        return self.get_or_create(is_default=True, defaults={"name": "Standard"})[0]


class Policy(models.Model):
    """A named strategy with its settings."""

    class Placement(models.TextChoices):
        SYSTEM = "system", "In the system prompt"
        MESSAGES = "messages", "In a leading user and assistant pair"

    name = models.CharField(max_length=100, unique=True)
    is_default = models.BooleanField(default=False, editable=False)
    strategy = models.CharField(max_length=30, choices=strategy_choices, default="hybrid")
    token_budget = models.PositiveIntegerField(
        null=True, blank=True, validators=IN_RANGE, help_text="Empty: the strategy's default."
    )
    max_turns = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=IN_RANGE,
        help_text="For last_turns and memory. Empty: the strategy's default.",
    )
    max_messages = models.PositiveIntegerField(
        null=True, blank=True, validators=IN_RANGE, help_text="In place of turns."
    )
    cache = models.BooleanField("add prompt cache markers", default=True)
    placement = models.CharField(
        "summary and memory go", max_length=10, choices=Placement, default=Placement.SYSTEM
    )
    summary_model = models.CharField(max_length=255, default="claude-haiku-4-5-20251001")
    summary_prompt = models.TextField(blank=True, help_text="Empty: the built-in prompt.")
    summarise_after_tokens = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=IN_RANGE,
        help_text="Of old messages that no summary covers; the last 6 turns are not old. "
        "Empty: when the budget is nearly full.",
    )
    summarise_after_messages = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=IN_RANGE,
        help_text="Old messages that no summary covers. Empty: tokens alone decide.",
    )
    always_summarise = models.BooleanField(
        default=False, help_text="Also for conversations whose context no bot fetches. This costs money."
    )

    objects = PolicyManager()

    class Meta:
        verbose_name_plural = "policies"
        constraints = [
            models.UniqueConstraint(
                fields=["is_default"], condition=Q(is_default=True), name="one_default_policy"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("policies:edit", args=[self.pk])

    def settings(self) -> Settings:
        return Settings(
            strategy=self.strategy,
            token_budget=self.token_budget,
            max_turns=self.max_turns,
            max_messages=self.max_messages,
            cache=self.cache,
            placement=cast(Literal["system", "messages"], self.placement),
        )

    @transaction.atomic
    def make_default(self) -> None:
        # With every policy locked, two operators who choose at once take turns.
        list(Policy.objects.select_for_update().order_by("pk"))
        Policy.objects.filter(is_default=True).update(is_default=False)
        self.is_default = True
        self.save(update_fields=["is_default"])
