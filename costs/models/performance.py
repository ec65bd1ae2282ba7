"""How long calls took and how many failed, as daily histograms. `costs.totals` keeps them."""

import math
from collections.abc import Iterator

from django.db import models
from django.db.models import Q

from costs.models.charge import Charge, Purpose
from costs.models.spend import Sharded

BUCKET_RATIO = 1.1  # Of a bucket's longest time to its shortest. Buckets are stored, so it must never change.
NO_STATUS = 0


class Measure(models.IntegerChoices):
    LATENCY = 1
    FIRST_TOKEN = 2
    FAILED = 3, "Failed, with no charge"
    FAILED_CHARGED = 4, "Failed, with a charge"


class FailedCall(models.Model):
    """A call that failed with nothing to bill. It names no user, and outlives its transcript.

    Only `costs.failures` writes it.
    """

    key = models.CharField(max_length=64, unique=True, help_text="A hash that knows a repeat.")
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255, blank=True)
    status = models.PositiveSmallIntegerField(default=NO_STATUS, help_text="0: it had no HTTP status.")
    created_at = models.DateTimeField()
    day = models.DateField(db_index=True, editable=False, help_text="The day whose totals hold it.")
    is_sample = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Failed call at {self.created_at:%Y-%m-%d %H:%M:%S}"


class PerformanceTotal(Sharded):
    """One day's calls of an app and a model that took about the same time, or failed with the same status."""

    KEY = ["measure", "bucket", "app", "model", "is_sample", "labels_digest"]
    SUMS = ["calls", "milliseconds"]

    measure = models.SmallIntegerField(choices=Measure)
    bucket = models.SmallIntegerField(help_text="A range of times, or for failures an HTTP status.")
    app = models.CharField(max_length=255, blank=True)
    model = models.CharField(max_length=255, blank=True)
    is_sample = models.BooleanField(default=False)
    labels_digest = models.BigIntegerField(default=0, editable=False)
    milliseconds = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["day", "labels_digest", "measure", "bucket", "shard"], name="one_performance_total"
            )
        ]
        indexes = [models.Index(fields=["shard"], condition=Q(shard__gt=0), name="performance_unmerged")]

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"


def measurements(call: Charge | FailedCall) -> Iterator[tuple[int, int, int]]:
    """The measure, bucket and milliseconds of each count that a call adds. A failure's times say nothing."""
    if isinstance(call, FailedCall):
        yield Measure.FAILED.value, call.status, 0
    elif call.purpose != Purpose.CHAT:
        return
    elif call.error_status is not None:
        yield Measure.FAILED_CHARGED.value, call.error_status, 0
    else:
        if call.latency_ms:
            yield Measure.LATENCY.value, bucket_of(call.latency_ms), call.latency_ms
        if call.first_token_ms:
            yield Measure.FIRST_TOKEN.value, bucket_of(call.first_token_ms), call.first_token_ms


def bucket_of(milliseconds: int) -> int:
    return int(math.log(milliseconds, BUCKET_RATIO))
