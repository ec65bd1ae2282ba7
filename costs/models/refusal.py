from django.db import models

from costs.models.budget import Budget, Period, Spender


class Refusal(models.Model):
    """Calls that a budget stopped, or sent to a cheaper model. Those alike in one minute share a row."""

    class Reason(models.TextChoices):
        SPENT = "spent", "Budget spent"
        FELL_BACK = "fell_back", "Sent to a cheaper model"
        UNPRICED = "unpriced", "Model has no price"
        TOO_FAST = "too_fast", "Too many calls"
        RESERVED = "reserved", "Budget reserved"
        TOO_BIG = "too_big", "Batch does not fit"
        UNCHECKED = "unchecked", "Budget not checked"

    class Route(models.TextChoices):
        GATEWAY = "gateway"
        ASSISTANT = "assistant"

    digest = models.BigIntegerField(unique=True, help_text="Of the minute, and all that the calls share.")
    created_at = models.DateTimeField(help_text="When the first of the calls came.")
    day = models.DateField()
    calls = models.PositiveIntegerField(default=1)
    route = models.CharField(max_length=10, choices=Route, default=Route.GATEWAY)
    user_id = models.CharField(max_length=255, blank=True)
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255, blank=True)
    reason = models.CharField(max_length=10, choices=Reason)

    # The budget as it was then, since it may be changed or removed.
    scope = models.CharField(max_length=12, choices=Budget.Scope, blank=True)
    tag_key = models.CharField(max_length=255, blank=True)
    tag_value = models.CharField(max_length=255, blank=True)
    period = models.CharField(max_length=5, choices=Period, blank=True)
    spent_nanos = models.BigIntegerField(null=True, blank=True)
    limit_nanos = models.BigIntegerField(null=True, blank=True)
    calls_per_minute = models.PositiveIntegerField(null=True, blank=True)
    fallback_model = models.CharField(max_length=255, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["day", "created_at"], name="refusal_newest"),
            models.Index(fields=["user_id", "day"], name="refusal_of_user"),
        ]

    def __str__(self) -> str:
        return f"{self.get_reason_display()}, {self.day}"

    @property
    def spender(self) -> Spender:
        """Whose budget it was."""
        match self.scope:
            case Budget.Scope.USER | Budget.Scope.DEFAULT:
                return Spender(self.user_id)
            case Budget.Scope.APP:
                return Spender(app=self.app)
        return Spender.tag(self.tag_key, self.tag_value)
