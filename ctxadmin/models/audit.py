from typing import Any, Self

from django.db import models
from django.db.models import Count, Max, Min, Q
from django.utils import timezone
from django.utils.crypto import salted_hmac

ERASED_PREFIX = "erased:"
MAX_DETAIL_LENGTH = 255


def pseudonym(user_id: str) -> str:
    """A keyed hash that replaces an erased user's id in the log."""
    return ERASED_PREFIX + salted_hmac("ctxadmin.audit", user_id, algorithm="sha256").hexdigest()[:20]


class AuditQuerySet(models.QuerySet["AuditEntry"]):
    def about(self, user_id: str) -> Self:
        return self.filter(user_id__in=[user_id, pseudonym(user_id)])

    def readers(self) -> list[Any]:
        """Each actor who read, changed or exported these conversations, the most recent first."""
        exported = Q(action=AuditEntry.Action.EXPORTED)
        rows = self.filter(exported | Q(conversation_id__isnull=False)).values("actor")
        summed = rows.annotate(
            conversations=Count("conversation_id", distinct=True),
            exports=Count("created_at", distinct=True, filter=exported),
            first=Min("created_at"),
            last=Max("created_at"),
        )
        return list(summed.order_by("-last"))


class AuditEntry(models.Model):
    """Who did what to whose data. It holds no text from a conversation, and outlives its subject."""

    class Action(models.TextChoices):
        READ = "read"
        LISTED = "listed"
        CHANGED = "changed"
        EXPORTED = "exported"
        DELETED = "deleted"
        ERASED = "erased"

    created_at = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=255, help_text="An operator, an API key, a command or the schedule.")
    action = models.CharField(max_length=10, choices=Action)
    detail = models.CharField(max_length=MAX_DETAIL_LENGTH, help_text="The page, route or command.")
    user_id = models.CharField(max_length=255, blank=True, help_text="Whose data it was.")
    conversation_id = models.UUIDField(null=True, blank=True)

    objects = AuditQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "audit entries"
        default_permissions = ["view"]
        permissions = [("erase_user", "Can erase a user's data")]
        indexes = [
            models.Index(fields=["user_id", "id"], name="audit_of_user"),
            models.Index(fields=["actor", "id"], name="audit_by_actor"),
            models.Index(fields=["conversation_id", "created_at"], name="audit_of_conversation"),
        ]

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.detail}"

    @property
    def is_about_erased(self) -> bool:
        return self.user_id.startswith(ERASED_PREFIX)
