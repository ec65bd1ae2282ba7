from django.db import models


class Purpose(models.TextChoices):
    """Why a call was made. All but `CHAT` are ctxadmin's own calls."""

    CHAT = "chat"
    SUMMARY = "summary"
    MEMORY = "memory"
    PROBE = "probe"
    TRIAL = "trial"


class Charge(models.Model):
    """One model call. It outlives the transcript that it belongs to."""

    key = models.CharField(
        max_length=255, unique=True, help_text="The response id, or a key from its source."
    )
    user_id = models.CharField(max_length=255)
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255)
    purpose = models.CharField(max_length=10, choices=Purpose, default=Purpose.CHAT)
    conversation_id = models.UUIDField(null=True, blank=True, db_index=True)
    created_at = models.DateTimeField()
    usage = models.JSONField()
    input_tokens = models.BigIntegerField(
        default=0, help_text="Neither read from the cache nor written to it."
    )
    output_tokens = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    cost_nanos = models.BigIntegerField(
        null=True, blank=True, help_text="Empty while the model has no price."
    )
    is_partial = models.BooleanField(default=False, help_text="The stream broke off before its final usage.")
    is_sample = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.key
