import uuid
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import F, Func, Q
from django.urls import reverse
from django.utils import timezone

from conversations.context import Settings, text_of
from conversations.context.record import CLOSING, OPENING
from conversations.models.app import usage_only_apps
from conversations.models.policy import Policy
from conversations.models.prompts import PartTexts
from ctxkit.fields import OrderedJSONField

DEFAULT_MODEL = "claude-sonnet-4-6"

# An unknown cost sorts lowest. The -1 is in the SQL, since SQLite matches no parameter to an index.
COST_RANK = Func("cost_nanos", template="COALESCE(%(expressions)s, -1)")
NEWEST_FIRST = ["-last_updated", "-id"]
LARGE_FIELDS = ["own_system_prompt", "own_tools", "prompt"]  # For lists to defer.


class Conversation(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user_id = models.CharField(max_length=255)
    session_id = models.CharField(  # noqa: DJ001 (many conversations of a user may have none)
        max_length=255, null=True, blank=True, help_text="The application's own id."
    )
    app = models.CharField(max_length=255, blank=True, help_text="The bot or environment.")
    title = models.CharField(max_length=500, blank=True)
    model = models.CharField(max_length=255, default=DEFAULT_MODEL)
    is_model_assumed = models.BooleanField(
        default=False, editable=False, help_text="Nothing has named its model, so it prices no usage."
    )
    # Read and set these three through `system_prompt` and `tools`.
    own_system_prompt = models.TextField("system prompt", blank=True, db_column="system_prompt")
    own_tools = OrderedJSONField("tools", default=list, blank=True, db_column="tools")
    prompt = OrderedJSONField(
        default=dict, editable=False, help_text="The `system` and `tools` of its newest main call, as pieces."
    )
    metadata = models.JSONField(default=dict, blank=True)
    policy = models.ForeignKey(
        "conversations.Policy", models.SET_NULL, null=True, blank=True, help_text="Empty: the default policy."
    )
    created_at = models.DateTimeField(default=timezone.now)
    last_updated = models.DateTimeField(default=timezone.now)
    is_archived = models.BooleanField(default=False)
    is_sample = models.BooleanField(default=False, help_text="Demo data. It causes no mail and no paid call.")
    context_fetched_at = models.DateTimeField(
        null=True, editable=False, help_text="When a bot first fetched its context. Paid work waits for that."
    )
    fetched_settings = models.JSONField(
        null=True, editable=False, help_text="What the bot last asked for, if that was not the policy's."
    )
    answering_until = models.DateTimeField(
        null=True, editable=False, help_text="The built-in assistant's lease, which keeps its turns in order."
    )
    revision = models.PositiveIntegerField(
        default=0, editable=False, help_text="Raised by any change to stored messages other than appending."
    )

    # Kept by the writer, so that the list page reads one table.
    next_serial = models.PositiveIntegerField(default=0, editable=False)
    message_count = models.PositiveIntegerField(default=0, editable=False)
    token_count = models.PositiveBigIntegerField(default=0, editable=False)
    cost_nanos = models.BigIntegerField(
        null=True, editable=False, help_text="Empty: no priced call is known."
    )
    unpriced_calls = models.PositiveIntegerField(default=0, editable=False)
    failed_calls = models.PositiveIntegerField(default=0, editable=False)
    slowest_ms = models.PositiveIntegerField(default=0, editable=False, help_text="0: no latency is known.")
    forgot = models.BooleanField(default=False, editable=False, help_text="A dropped fact was missed later.")
    near_window = models.BooleanField(default=False, editable=False)
    has_secret = models.BooleanField(default=False, editable=False)
    unchecked_changes = models.PositiveIntegerField(
        default=1, editable=False, help_text="Above 0, its flags are due to be worked out."
    )

    # Kept by `analysis.flags`.
    flag_kinds = models.JSONField(default=list, editable=False)
    flag_checks = models.PositiveIntegerField(default=0, editable=False)
    flagged_revision = models.PositiveIntegerField(default=0, editable=False)
    flagged_up_to = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        db_table = "conversations"
        constraints = [models.UniqueConstraint(fields=["user_id", "session_id"], name="one_session_per_user")]
        # One for each sort and filter of the list, so that none of them reads the whole table.
        indexes = [
            models.Index(fields=NEWEST_FIRST, name="conversation_newest"),
            models.Index(fields=["message_count", "id"], name="conversation_longest"),
            models.Index(fields=["token_count", "id"], name="conversation_largest"),
            models.Index(fields=["slowest_ms", "id"], name="conversation_slowest"),
            models.Index(COST_RANK, "id", name="conversation_dearest"),
            models.Index(fields=["session_id"], name="conversation_by_session"),
            *(
                models.Index(fields=[column, *NEWEST_FIRST], name=f"conversation_by_{column}")
                for column in ["user_id", "app", "model"]
            ),
            *(
                models.Index(fields=NEWEST_FIRST, name=f"conversation_{name}", condition=condition)
                for name, condition in [
                    ("forgot", Q(forgot=True)),
                    ("near_window", Q(near_window=True)),
                    ("failed", Q(failed_calls__gt=0)),
                    ("unpriced", Q(unpriced_calls__gt=0)),
                    ("secret", Q(has_secret=True)),
                    ("unchecked", Q(unchecked_changes__gt=0)),
                    ("archived", Q(is_archived=True)),
                    ("sample", Q(is_sample=True)),
                ]
            ),
        ]

    def __str__(self) -> str:
        return self.title or self.session_id or str(self.id)

    def get_absolute_url(self) -> str:
        return reverse("conversations:detail", args=[self.pk])

    @property
    def keeps_usage_only(self) -> bool:
        return self.app in usage_only_apps

    def url_at(self, position: int, query: str = "") -> str:
        """The transcript, open at that message, with `query` marked."""
        place = {"q": query, "at": position} if query else {"at": position}
        return reverse("conversations:detail", args=[self.pk], query=place, fragment=f"m{position}")

    def revise(self) -> None:
        """Note that stored messages have changed, so that no process uses its cached copy of them."""
        Conversation.objects.filter(pk=self.pk).update(revision=F("revision") + 1)

    @property
    def system_prompt(self) -> str:
        """The one that was set last, by a call or by hand. A context's own record is not part of it."""
        if "system" not in self.prompt:
            return self.own_system_prompt
        text = text_of(self._recorded("system"))
        before, _, record = text.partition(OPENING)
        _, closed, after = record.rpartition(CLOSING)
        return before.rstrip() + after if closed else text

    @system_prompt.setter
    def system_prompt(self, text: str) -> None:
        self.own_system_prompt = text
        self.prompt = {name: pieces for name, pieces in self.prompt.items() if name != "system"}

    @property
    def tools(self) -> list[dict[str, Any]]:
        tools: list[dict[str, Any]] = self._recorded("tools") if "tools" in self.prompt else self.own_tools
        return tools

    @tools.setter
    def tools(self, tools: list[dict[str, Any]]) -> None:
        self.own_tools = tools
        self.prompt = {name: pieces for name, pieces in self.prompt.items() if name != "tools"}

    def _recorded(self, name: str) -> Any:
        self._parts.load([self.prompt])
        return self._parts.join({name: self.prompt[name]})[name]

    @cached_property
    def _parts(self) -> PartTexts:
        return PartTexts()

    @property
    def effective_policy(self) -> Policy:
        return self.policy or Policy.objects.default()

    def context_settings(self) -> Settings:
        """What its next context is likely to be built with: the bot's own settings, or else the policy's."""
        return (
            Settings(**self.fetched_settings) if self.fetched_settings else self.effective_policy.settings()
        )
