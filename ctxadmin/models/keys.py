import hashlib
import secrets
from typing import Self

from django.db import models


class ApiKey(models.Model):
    """A bearer key. The secret is shown once; it is random, so a plain hash of it is safe to keep."""

    class Scope(models.TextChoices):
        FULL = "full", "Full"
        RECORD = "record", "Record only"

    name = models.CharField(max_length=100)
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
        secret = f"ctx_{secrets.token_urlsafe(32)}"
        return cls.objects.create(name=name, scope=scope, hint=secret[:10], digest=cls.hash(secret)), secret

    @staticmethod
    def hash(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()
