import hashlib
import secrets
from datetime import timedelta
from typing import Self

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.http import urlsafe_base64_encode

from ctxkit.errors import Refused

MAX_NAME_LENGTH = 100


class ApiKey(models.Model):
    """A bearer key. The secret is shown once; it is random, so a plain hash of it is safe to keep."""

    PREFIX = "ctx_"

    class Scope(models.TextChoices):
        FULL = "full", "Full"
        RECORD = "record", "Record only"
        GATEWAY = "gateway", "Gateway"
        METRICS = "metrics", "Metrics only"

    name = models.CharField(max_length=MAX_NAME_LENGTH)
    scope = models.CharField(max_length=10, choices=Scope, default=Scope.FULL)
    hint = models.CharField(max_length=12, editable=False, help_text="How the key begins.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, editable=False, related_name="api_keys")
    created_by_name = models.CharField(
        "made by",
        max_length=150,
        blank=True,
        editable=False,
        help_text="It outlives the account. Empty if a command made the key, or its maker is unknown.",
    )
    last_used_at = models.DateTimeField(null=True, editable=False)
    first_charge_id = models.BigIntegerField(
        null=True, editable=False, help_text="Of the first answered call that was sent with it."
    )
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def issue(
        cls, name: str, scope: str = Scope.FULL, created_by: User | None = None, *, nonce: str = ""
    ) -> tuple[Self, str]:
        """Make a key, and return it with its secret. The same `nonce` and arguments give the same key."""
        if not 0 < len(name.strip()) <= MAX_NAME_LENGTH:
            raise Refused(
                f"A key's name takes 1 to {MAX_NAME_LENGTH} characters; this one has {len(name.strip())}."
            )
        seed = f"{nonce or secrets.token_urlsafe(32)}:{created_by and created_by.pk}:{scope}:{name}"
        secret = cls.PREFIX + urlsafe_base64_encode(salted_hmac("API key", seed, algorithm="sha256").digest())
        key, _ = cls.objects.get_or_create(
            digest=cls.hash(secret),
            defaults={
                "name": name.strip(),
                "scope": scope,
                "hint": secret[:10],
                "created_by": created_by,
                "created_by_name": created_by.get_username() if created_by else "",
            },
        )
        return key, secret

    @classmethod
    def find(cls, secret: str) -> Self | None:
        """The key with this secret. Every API request asks, and the ORM takes four times as long as SQL."""
        columns = "id, name, scope, hint, last_used_at, first_charge_id, revoked_at"
        found = cls.objects.raw(
            f"SELECT {columns} FROM ctxadmin_apikey WHERE digest = %s", [cls.hash(secret)]
        )
        return next(iter(found), None)

    @staticmethod
    def hash(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()

    @property
    def may_read(self) -> bool:
        return self.scope == self.Scope.FULL

    @property
    def maker(self) -> str:
        return self.created_by.get_username() if self.created_by else self.created_by_name

    @property
    def is_orphaned(self) -> bool:
        """Whether it still works, though its maker was deleted, switched off or may no longer make keys."""
        if self.revoked_at or not self.created_by_name:
            return False
        return not (self.created_by and self.created_by.has_perm("ctxadmin.add_apikey"))

    def record_use(self) -> None:
        """Update `last_used_at`, at most once a minute, so that few requests write it."""
        now = timezone.now()
        if self.last_used_at is None or now - self.last_used_at > timedelta(minutes=1):
            ApiKey.objects.filter(pk=self.pk).update(last_used_at=now)

    def record_call(self, charge_id: int | None) -> None:
        """Only the key's first call writes anything."""
        if charge_id and self.first_charge_id is None:
            ApiKey.objects.filter(pk=self.pk, first_charge_id=None).update(first_charge_id=charge_id)

    def revoke(self) -> None:
        ApiKey.objects.filter(pk=self.pk, revoked_at=None).update(revoked_at=timezone.now())
