from django.db import models
from django.db.models import Q


class Reservation(models.Model):
    """What one call through the gateway holds of one budget, until its charge is in the totals.

    It names users, apps and tags only by digests. Times are seconds since the epoch.
    """

    call = models.BigIntegerField(help_text="A random number, which the rows of one call share.")
    counter = models.BigIntegerField(help_text="A digest of the spender, or of a user under a rate limit.")
    kind = models.BigIntegerField(help_text="A digest of the app and the model.")
    started = models.FloatField()
    expires = models.FloatField(help_text="Its gateway puts this off for as long as the call runs.")
    estimate_nanos = models.BigIntegerField(help_text="The most that the request shows it could cost.")
    nanos = models.BigIntegerField(help_text="What it holds. Once it is settled, what the call cost.")
    is_settled = models.BooleanField(default=False)
    charge_key = models.CharField(max_length=255, blank=True, help_text="Or the id of its batch.")
    is_held = models.BooleanField(default=True, help_text="False once it is known to count no longer.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "counter"], name="one_reservation_a_counter")]
        indexes = [
            models.Index(fields=["counter"], condition=Q(is_held=True), name="reservation_held"),
            models.Index(fields=["counter", "started"], name="reservation_of_counter"),
            models.Index(fields=["expires"], name="reservation_oldest"),
            models.Index(fields=["kind", "is_settled", "started"], name="reservation_of_kind"),
        ]

    def __str__(self) -> str:
        return f"Reservation of call {self.call}"
