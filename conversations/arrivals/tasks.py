from celery import shared_task
from django.utils import timezone

from conversations.arrivals.changes import HISTORY
from conversations.arrivals.reports import DAY
from conversations.arrivals.tally import hour_of
from conversations.models import Arrival
from ctxkit import slices


@shared_task
def prune_arrivals() -> None:
    hour = hour_of(timezone.now())
    slices.delete(Arrival.objects.filter(hour__lt=hour - HISTORY))
    Arrival.objects.filter(hour__lt=hour - DAY).exclude(names="").update(names="")
