"""Which gateway mode an app's sessions get, and which sessions a trial compares."""

import json
from hashlib import blake2b
from typing import NamedTuple, Self

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from conversations.models.policy import Policy

ALL_SESSIONS = 100  # Percent.


class Mode(models.TextChoices):
    OBSERVE = "observe", "observe"
    CACHE = "cache", "cache"
    POLICY = "policy", "policy"


class Outcome(models.TextChoices):
    """What a mode did with one call. Each label completes "This call…"."""

    BUILT = "built", "went out as the policy built it"
    MARKED = "marked", "got cache markers"
    UNMARKED = "unmarked", "had its own cache markers, or nothing that would be read again"
    SIDE = "side", "was not known to be in the main thread"
    NO_SESSION = "no_session", "named no session"
    UNSUITED = "unsuited", "had a form that a policy cannot rebuild"
    UNBOUND = "unbound", "held thinking from a policy's requests, which the API was told to drop"
    INVALID = "invalid", "was rejected by the API in the bot's own form too"
    LATE = "late", "could not be built in time"
    FAILED = "failed", "could not be built, because of an error"
    OVER_BUDGET = "over_budget", "did not fit the policy's token budget"
    REJECTED = "rejected", "was rejected by the API in the form that the gateway gave it"


# After these, the request may hold a policy's messages or record.
FROM_POLICY = [Outcome.BUILT, Outcome.OVER_BUDGET]
# After these, the bot's own request went out.
FALLBACKS = [Outcome.LATE, Outcome.FAILED, Outcome.OVER_BUDGET, Outcome.REJECTED]


class Treatment(NamedTuple):
    """What one group of sessions gets."""

    mode: str = Mode.OBSERVE
    policy: Policy | None = None  # Only in `policy` mode, where None is the default policy.

    def __str__(self) -> str:
        return f"{self.mode} “{self.policy}”" if self.policy else str(self.mode)


class RolloutQuerySet(models.QuerySet["Rollout"]):
    def current(self) -> Self:
        return self.filter(ended_at=None).select_related("policy", "rest_policy")


class Rollout(models.Model):
    """An app's gateway mode for a time. A change ends one row and adds the next, so trials stay readable."""

    app = models.CharField(max_length=255, blank=True, db_index=True)
    mode = models.CharField(max_length=10, choices=Mode, default=Mode.OBSERVE)
    policy = models.ForeignKey(Policy, models.SET_NULL, null=True, blank=True, related_name="+")
    share = models.PositiveSmallIntegerField(
        default=ALL_SESSIONS,
        validators=[MinValueValidator(1), MaxValueValidator(ALL_SESSIONS)],
        help_text="The percentage of sessions that get the mode.",
    )
    rest_mode = models.CharField(
        max_length=10,
        choices=Mode,
        default=Mode.OBSERVE,
        help_text="What the other sessions get, and what all get after a rollback.",
    )
    rest_policy = models.ForeignKey(Policy, models.SET_NULL, null=True, blank=True, related_name="+")
    description = models.CharField(max_length=300, help_text="With its policies' names as they were then.")
    author = models.CharField(max_length=255, blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = RolloutQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["app"], condition=Q(ended_at=None), name="one_current_rollout")
        ]

    def __str__(self) -> str:
        return self.description

    @classmethod
    def of(cls, app: str) -> "Rollout":
        """It is unsaved if the app has never been given a mode."""
        return cls.objects.current().filter(app=app).first() or cls(app=app)

    @property
    def treatment(self) -> Treatment:
        return Treatment(self.mode, self.policy)

    @property
    def rest(self) -> Treatment:
        return Treatment(self.rest_mode, self.rest_policy)

    @property
    def is_trial(self) -> bool:
        return self.share < ALL_SESSIONS

    @property
    def can_roll_back(self) -> bool:
        return self.is_trial or self.treatment != self.rest

    def treats(self, user_id: str, session_id: str) -> bool:
        """Whether a session is in the share. A wider share keeps the sessions of a narrower one."""
        if not (self.is_trial and session_id):
            return not self.is_trial
        drawn = json.dumps([self.app, self.mode, self.policy_id, user_id, session_id]).encode()
        return int.from_bytes(blake2b(drawn, digest_size=8).digest()) % ALL_SESSIONS < self.share


class TrialMember(models.Model):
    """A conversation that began during a trial. Older ones have had both modes, and are not compared."""

    conversation = models.OneToOneField("conversations.Conversation", models.CASCADE, related_name="+")
    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="members")
    is_treated = models.BooleanField(help_text="Otherwise it is one of the rest.")

    def __str__(self) -> str:
        return f"Conversation {self.conversation_id} in trial {self.rollout_id}"
