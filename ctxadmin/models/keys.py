import hashlib
import secrets
from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from ctxkit.errors import Refused

MAX_NAME_LENGTH = 100


class ApiKey(models.Model):
    """A bearer key. The secret is shown once; it is random, so a plain hash of it is safe to keep."""

    class Scope(models.TextChoices):
        FULL = "full", "Full"
        RECORD = "record", "Record only"

    name = models.CharField(max_length=MAX_NAME_LENGTH)
    scope = models.CharField(max_length=10, choices=Scope, default=Scope.FULL)
    hint = models.CharField(max_length=12, editable=False, help_text="How the key begins.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def issue(cls, name: str, scope: str = Scope.FULL) -> tuple[Self, str]:
        """Make a key, and return it with its secret."""
        if not 0 < len(name.strip()) <= MAX_NAME_LENGTH:
            raise Refused(
                f"A key's name takes 1 to {MAX_NAME_LENGTH} characters; this one has {len(name.strip())}."
            )
        secret = f"ctx_{secrets.token_urlsafe(32)}"
        return cls.objects.create(
            name=name.strip(), scope=scope, hint=secret[:10], digest=cls.hash(secret)
        ), secret

    @staticmethod
    def hash(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()

    @property
    def may_read(self) -> bool:
        return self.scope == self.Scope.FULL

    def record_use(self) -> None:
        """Update `last_used_at`, at most once a minute, so that few requests write it."""
        now = timezone.now()
        if self.last_used_at is None or now - self.last_used_at > timedelta(minutes=1):
            ApiKey.objects.filter(pk=self.pk).update(last_used_at=now)

    def revoke(self) -> None:
        ApiKey.objects.filter(pk=self.pk, revoked_at=None).update(revoked_at=timezone.now())
