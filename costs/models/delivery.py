from typing import NamedTuple, Self

from django.db import models

from ctxkit.leases import Leased


class Delivery(Leased):
    """One alert on its way to one address or channel. Each is leased, retried and settled on its own."""

    class Channel(models.TextChoices):
        EMAIL = "email", "E-mail"
        SLACK = "slack"
        WEBHOOK = "webhook"

    class State(models.TextChoices):
        PENDING = "pending", "Waiting"
        SENDING = "sending"
        SENT = "sent"
        FAILED = "failed", "Refused"
        UNCONFIRMED = "unconfirmed"

    WAITING, WORKING = State.PENDING, State.SENDING

    alert = models.ForeignKey("costs.Alert", models.CASCADE, related_name="deliveries", db_index=False)
    channel = models.CharField(max_length=10, choices=Channel, default=Channel.EMAIL)
    endpoint = models.ForeignKey(
        "costs.Endpoint", models.SET_NULL, null=True, blank=True, related_name="deliveries"
    )
    address = models.TextField(help_text="An e-mail address, or the name of the endpoint.")
    state = models.CharField(max_length=12, choices=State, default=State.PENDING)
    in_digest = models.BooleanField(default=False)
    tried_at = models.DateTimeField(null=True, blank=True, db_index=True)
    sent_at = models.DateTimeField(null=True, blank=True)
    unconfirmed_copies = models.PositiveSmallIntegerField(
        default=0, help_text="Attempts that may have arrived: the server did not answer, or the worker died."
    )
    is_overdue = models.BooleanField(default=False, help_text="Its worker has missed a renewal of the lease.")
    error = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [
            models.UniqueConstraint(fields=["alert", "channel", "address"], name="one_delivery_an_address")
        ]
        indexes = [models.Index(fields=["state", "due_at"], name="delivery_next")]

    def __str__(self) -> str:
        return self.address

    @classmethod
    def due(cls) -> models.QuerySet[Self]:
        """Those of a dead worker are due only once `costs.alerts.attempts` has released them."""
        return super().due().filter(state=cls.WAITING)

    @property
    def is_waiting(self) -> bool:
        return self.state in (self.WAITING, self.WORKING)


class Outcome(NamedTuple):
    """What one attempt came to. `PENDING` means that another may succeed."""

    state: Delivery.State
    error: str = ""
    is_channel_down: bool = False
    """The cause has nothing to do with this message, so the others that are due would fare the same."""
    wait_seconds: float = 0
    """The least time that the server asks to be left alone for."""
