from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Q
from django.urls import reverse

MAIN_AGENT = "main"
OWN_AGENT_PREFIX = "ctxadmin-"  # Followed by the purpose of one of ctxadmin's own calls.
# It holds the keys of charges made from messages. SQLite uses no partial index for a LIKE with a parameter.
ROW_RANGE = Q(key__gte="row", key__lt="rox")


class Purpose(models.TextChoices):
    """Why a call was made. All but `CHAT` are ctxadmin's own calls."""

    CHAT = "chat"
    SUMMARY = "summary"
    MEMORY = "memory"
    PROBE = "probe"
    TRIAL = "trial"
    QUESTION = "question"


class Amounts(models.Model):
    """What a charge adds to the totals, besides its cost."""

    input_tokens = models.BigIntegerField(
        default=0, help_text="Neither read from the cache nor written to it."
    )
    output_tokens = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    input_nanos = models.BigIntegerField(default=0)
    output_nanos = models.BigIntegerField(default=0)
    cache_read_nanos = models.BigIntegerField(default=0)
    cache_write_nanos = models.BigIntegerField(default=0)
    search_nanos = models.BigIntegerField(default=0)
    saved_nanos = models.BigIntegerField(
        default=0, help_text="By caching. Below zero while writes go unread."
    )

    class Meta:
        abstract = True


AMOUNTS = [field.name for field in Amounts._meta.fields]


class Charge(Amounts):
    """One model call. It outlives the transcript that it belongs to. Only `costs.ledger` writes it."""

    key = models.CharField(
        max_length=255, unique=True, help_text="The response id, or a key from its source."
    )
    alias = models.CharField(
        max_length=255, blank=True, help_text="The key that another report of this call may come under."
    )
    user_id = models.CharField(max_length=255)
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255)
    purpose = models.CharField(max_length=10, choices=Purpose, default=Purpose.CHAT)
    agent = models.CharField(
        max_length=255,
        default=MAIN_AGENT,
        help_text="`main`, or the name of a side call or sub-agent.",
    )
    tags = models.JSONField(default=dict, blank=True)
    tag_set = models.BigIntegerField(
        null=True, editable=False, help_text="A digest of the user and the tags. Empty: no tags."
    )
    conversation_id = models.UUIDField(null=True, blank=True, db_index=True)
    created_at = models.DateTimeField()
    day = models.DateField(editable=False, help_text="The day whose totals hold it.")
    usage = models.JSONField()
    lines = models.JSONField(default=list, editable=False, encoder=DjangoJSONEncoder)
    cost_nanos = models.BigIntegerField(
        null=True, blank=True, help_text="Empty while the model has no price."
    )
    is_partial = models.BooleanField(default=False, help_text="The stream broke off before its final usage.")
    is_sample = models.BooleanField(default=False)
    is_priority = models.BooleanField(default=False, editable=False, help_text="It ran on Priority Tier.")
    latency_ms = models.PositiveIntegerField(null=True, blank=True)
    first_token_ms = models.PositiveIntegerField(null=True, blank=True)
    error_status = models.PositiveSmallIntegerField(
        null=True, blank=True, help_text="Of a call that failed after it was billed. 0: it had no status."
    )

    class Meta:
        indexes = [
            models.Index(fields=["alias"], condition=Q(alias__gt=""), name="charge_alias"),
            models.Index(fields=["day", "created_at"], name="charge_newest"),
            models.Index(fields=["user_id", "day"], name="charge_of_user"),
            models.Index(
                fields=["user_id", "created_at"],
                condition=ROW_RANGE,
                name="charge_of_message",
            ),
            models.Index(fields=["tag_set", "day"], condition=Q(tag_set__isnull=False), name="charge_tagged"),
            models.Index(fields=["model", "day"], condition=Q(cost_nanos=None), name="charge_unpriced"),
        ]

    def __str__(self) -> str:
        return self.key

    def get_absolute_url(self) -> str:
        return reverse("costs:charge", args=[self.pk])

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens
