from typing import Literal, cast

from django.conf import settings as django_settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models import Q
from django.urls import reverse

from conversations.context import STRATEGIES, Settings
from conversations.context.source import CacheTtl

MAX_SETTING = 100_000_000
IN_RANGE = [MinValueValidator(1), MaxValueValidator(MAX_SETTING)]


# The default policy as a new installation makes it, and as 0.1.0 did.
NEW_DEFAULTS = {"strategy": "auto"}
FORMER_DEFAULTS = {"strategy": "hybrid", "summary_model": "claude-haiku-4-5-20251001"}


def strategy_choices() -> list[tuple[str, str]]:
    return [(name, name) for name in STRATEGIES]


class PolicyManager(models.Manager["Policy"]):
    def default(self) -> "Policy":
        return self.get_or_create(is_default=True, defaults={"name": "Standard", **NEW_DEFAULTS})[0]


class Policy(models.Model):
    """A named strategy with its settings."""

    class Placement(models.TextChoices):
        SYSTEM = "system", "In the system prompt"
        MESSAGES = "messages", "In a leading user and assistant pair"

    class Lifetime(models.TextChoices):
        FIVE_MINUTES = "5m", "5 minutes"
        ONE_HOUR = "1h", "1 hour"
        AUTO = "auto", "Whichever the pauses make cheaper"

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
    cache_ttl = models.CharField(
        "cache entries last",
        max_length=4,
        choices=Lifetime,
        blank=True,
        help_text="Empty: whichever is cheaper for auto, and 5 minutes for the others.",
    )
    max_tokens = models.PositiveIntegerField(
        "reply tokens",
        null=True,
        blank=True,
        validators=IN_RANGE,
        help_text="As max_tokens. Empty: 1,024, or 16,000 from Claude 5 on, to leave room for thinking.",
    )
    user_memory = models.BooleanField(
        "remember across conversations",
        default=False,
        help_text="Draw on the same user's other conversations in the same app.",
    )
    placement = models.CharField(
        "summary and memory go", max_length=10, choices=Placement, default=Placement.SYSTEM
    )
    summary_model = models.CharField(
        max_length=255, blank=True, help_text="Empty: the one that CTXADMIN_SUMMARY_MODEL names."
    )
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
            max_tokens=self.max_tokens,
            cache_ttl=cast(CacheTtl, self.cache_ttl) or None,
            user_memory=self.user_memory,
        )

    def settings_for(self, strategy: str) -> Settings:
        """A strategy at its own defaults, with what this policy says apart from any strategy."""
        own = self.settings()
        return Settings(
            strategy, placement=own.placement, max_tokens=own.max_tokens, user_memory=own.user_memory
        )

    @property
    def effective_summary_model(self) -> str:
        return self.summary_model or django_settings.SUMMARY_MODEL

    @transaction.atomic
    def make_default(self) -> None:
        # With every policy locked, two operators who choose at once take turns.
        list(Policy.objects.select_for_update().order_by("pk"))
        Policy.objects.filter(is_default=True).update(is_default=False)
        self.is_default = True
        self.save(update_fields=["is_default"])
