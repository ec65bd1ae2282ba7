"""What the analysis has worked out about each call, and its sums by day. Only `analysis` writes these.

None of it holds what was said. Evidence is read from the stored calls when it is shown, so it goes with them.
"""

from typing import ClassVar

from django.db import models
from django.urls import reverse


class PromptVersion(models.Model):
    """The lasting lines of an agent's system prompt and tools. It is deleted with its last call."""

    series = models.BigIntegerField(help_text="A digest of `app`, `agent` and `is_sample`.")
    app = models.CharField(max_length=255, blank=True)
    agent = models.CharField(max_length=255, help_text="The name that its calls are charged under.")
    is_sample = models.BooleanField(default=False)
    digest = models.BigIntegerField(help_text="Of `lines`.")
    lines = models.BinaryField(help_text="The hashes of its lines.")
    is_settled = models.BooleanField(
        default=False, help_text="Enough conversations have shown that it lasts."
    )
    has_many_users = models.BooleanField(default=False, help_text="Several users' calls have settled it.")
    first_seen = models.DateTimeField()
    last_seen = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["series", "digest"], name="one_prompt_version")]
        indexes = [models.Index(fields=["app"], name="versions_of_app")]

    def __str__(self) -> str:
        return f"{self.agent} from {self.first_seen:%Y-%m-%d %H:%M}"

    def get_absolute_url(self) -> str:
        return reverse("explain:version", args=[self.pk])


class CallProfile(models.Model):
    """One call's prompt version, and what it adds to the totals."""

    exchange = models.OneToOneField(
        "conversations.Exchange",
        models.SET_NULL,
        null=True,
        related_name="profile",
        help_text="Empty: the call has been deleted, and is yet to be taken off the totals.",
    )
    conversation_id = models.UUIDField(db_index=True)
    version = models.ForeignKey(PromptVersion, models.PROTECT, db_index=False, related_name="profiles")
    series = models.BigIntegerField(help_text="Its version's.")
    family = models.BigIntegerField(null=True, help_text="The id of its agent. 0.1.0 knew none.")
    wording = models.BigIntegerField(help_text="A digest of its prompt and tools, without times and ids.")
    setup = models.BigIntegerField(help_text="A digest of its exact model, tools, prompt and settings.")
    created_at = models.DateTimeField()
    day = models.DateField()
    is_failed = models.BooleanField(default=False)
    is_billed = models.BooleanField(default=True, help_text="It has a charge.")
    is_comparable = models.BooleanField(
        default=True, help_text="Its request and usage show the cache's work."
    )
    cost_nanos = models.BigIntegerField(null=True)
    prompt_tokens = models.BigIntegerField(default=0)
    read_tokens = models.BigIntegerField(default=0)
    missed_tokens = models.BigIntegerField(default=0)
    parts = models.JSONField(default=dict, help_text="[tokens, nano-dollars] for each `token_parts.Part`.")
    tools = models.BinaryField(help_text="What `token_parts.pack_tools` gives.")

    class Meta:
        indexes = [
            models.Index(fields=["series", "created_at"], name="profiles_of_series"),
            models.Index(fields=["version", "created_at"], name="profiles_of_version"),
        ]

    def __str__(self) -> str:
        return f"Profile of call {self.exchange_id}"


class CacheMiss(models.Model):
    """Tokens that a call shared with an earlier one, and did not read from the cache."""

    profile = models.ForeignKey(CallProfile, models.CASCADE, related_name="misses")
    series = models.BigIntegerField()
    created_at = models.DateTimeField()
    cause = models.CharField(max_length=20, help_text="A `causes.Cause`.")
    kind = models.CharField(max_length=20, help_text="A `causes.Kind`.")
    earlier = models.BigIntegerField(null=True, help_text="The id of the exchange that it was compared with.")
    tokens = models.BigIntegerField()
    nanos = models.BigIntegerField(null=True, help_text="Empty: the model has no price.")
    is_diagnosed = models.BooleanField(default=False, help_text="The API itself named the cause.")

    class Meta:
        verbose_name_plural = "cache misses"
        indexes = [models.Index(fields=["series", "cause", "kind", "created_at"], name="misses_of_kind")]

    def __str__(self) -> str:
        return f"{self.cause}: {self.tokens} tokens"


class Total(models.Model):
    """Sums over one day of a version's calls. A row whose `calls` are 0 is deleted."""

    KEY: ClassVar[list[str]] = []
    SUMS: ClassVar[list[str]]

    version = models.ForeignKey(PromptVersion, models.CASCADE, db_index=False, related_name="+")
    day = models.DateField()
    calls = models.BigIntegerField(default=0)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} of version {self.version_id} on {self.day}"


class VersionTotal(Total):
    SUMS = [
        *("calls", "failed_calls", "billed_calls", "comparable_calls", "unpriced_calls"),
        *("cost_nanos", "prompt_tokens", "read_tokens"),
    ]

    failed_calls = models.BigIntegerField(default=0)
    billed_calls = models.BigIntegerField(default=0)
    comparable_calls = models.BigIntegerField(default=0)
    unpriced_calls = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(default=0)
    prompt_tokens = models.BigIntegerField(default=0)
    read_tokens = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "day"], name="one_version_total")]


class ConversationTotal(Total):
    """Here `calls` counts conversations. In any period, each has one row whose day before lies outside it."""

    KEY = ["day_before"]
    SUMS = ["calls"]

    day_before = models.DateField(help_text="Their last earlier day on this version, or else `date.min`.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["version", "day", "day_before"], name="one_conversation_total")
        ]


class MissTotal(Total):
    KEY = ["cause", "kind"]
    SUMS = ["calls", "unpriced_calls", "diagnosed_calls", "tokens", "nanos"]

    cause = models.CharField(max_length=20)
    kind = models.CharField(max_length=20)
    unpriced_calls = models.BigIntegerField(default=0)
    diagnosed_calls = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    nanos = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["version", "day", "cause", "kind"], name="one_miss_total")
        ]


class PartTotal(Total):
    KEY = ["part"]
    SUMS = ["calls", "tokens", "nanos"]

    part = models.CharField(max_length=20)
    tokens = models.BigIntegerField(default=0)
    nanos = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "day", "part"], name="one_part_total")]


class ToolTotal(Total):
    """Its `calls` are those that sent the tool's definition."""

    KEY = ["digest"]
    SUMS = ["calls", "uses", "earlier_uses", "tokens", "nanos"]

    digest = models.BigIntegerField(help_text="Of the name.")
    name = models.CharField(max_length=255)
    uses = models.BigIntegerField(default=0, help_text="Replies that called it.")
    earlier_uses = models.BigIntegerField(default=0, help_text="Requests whose history called it.")
    tokens = models.BigIntegerField(default=0)
    nanos = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["version", "day", "digest"], name="one_tool_total")]
