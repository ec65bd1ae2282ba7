"""Keeps each model family's token factor in step with the calls that were recorded."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from celery import shared_task
from django.utils import timezone

from conversations.context import family
from conversations.context.calibration import LARGE_TOKENS, billed_ratio, factor_of
from conversations.models import Exchange, TokenFactor
from ctxkit import jobs
from ctxkit.models import Job

CALLS_SEEN = 5000  # The newest, of all models.
CALLS_READ = 200  # Of one family.
CALLS_USED = 30
LEAST_CHANGE = 0.025  # Any change moves every cut, and so costs each conversation its prompt cache.


@shared_task
def calibrate_tokens() -> None:
    calibrate.enqueue("all")


@jobs.work("calibrate")
def calibrate(job: Job) -> None:
    """Learn the factor of each family that has not been learnt today."""
    today = timezone.localdate()
    known = TokenFactor.objects.in_bulk(field_name="family")
    for name, ids in _large_calls().items():
        old = known.get(name)
        if old and old.learnt_on >= today:
            continue
        ratios = list(islice(_ratios(ids[:CALLS_READ]), CALLS_USED))
        if factor := factor_of(ratios):
            if old and abs(factor - old.factor) < LEAST_CHANGE:
                factor = old.factor
            TokenFactor.objects.update_or_create(
                family=name, defaults={"factor": factor, "calls": len(ratios), "learnt_on": today}
            )


def _large_calls() -> dict[str, list[int]]:
    """The ids of whole, real calls, newest first, by family."""
    by_family = defaultdict(list)
    whole = Exchange.objects.filter(
        details__isnull=True
    )  # Elsewhere the model saw more or less than we have.
    newest = whole.select_related("charge").only("charge").order_by("-pk")[:CALLS_SEEN]
    for exchange in newest:
        charge = exchange.charge
        if charge and charge.prompt_tokens >= LARGE_TOKENS and not (charge.is_partial or charge.is_sample):
            by_family[family(charge.model)].append(exchange.pk)
    return by_family


def _ratios(ids: list[int]) -> Iterator[float]:
    for exchange in (
        Exchange.objects.filter(pk__in=ids).select_related("charge", "conversation").order_by("-pk")
    ):
        if exchange.charge and (ratio := billed_ratio(exchange.request(), exchange.charge.prompt_tokens)):
            yield ratio
