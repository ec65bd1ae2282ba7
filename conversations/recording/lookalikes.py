"""Charges that may be one call's, and share no id. They are only reported: two calls can be alike."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from conversations.recording.match.repeats import SAME_CALL_WITHIN
from costs.models import Charge, Purpose

AT_ONCE = 500

_USAGE = ("output_tokens", "input_tokens", "cache_read_tokens", "cache_write_tokens", "model")
_KIND_OF_KEY = re.compile(r"(?:span:langsmith:|[a-z]+[_:]|chatcmpl-)?")


class ChargeSummary(NamedTuple):
    pk: int
    kind: str  # Of its key. Two keys of one kind name two calls.
    at: datetime
    usage: tuple[int | str, ...]


def read(charges: QuerySet[Charge], most: int | None = None) -> list[ChargeSummary]:
    """An embedding has too few counts to tell it by."""
    real = charges.filter(purpose=Purpose.CHAT, is_sample=False, output_tokens__gt=0)
    return [
        ChargeSummary(pk, _KIND_OF_KEY.findall(key)[0], at, tuple(usage))
        for pk, key, at, *usage in real.values_list("pk", "key", "created_at", *_USAGE)[:most]
    ]


def among(charges: Sequence[ChargeSummary], *, ignoring: Container[int] = ()) -> dict[int, int]:
    """By id, each of these that has a lookalike, and that one. None stands in two pairs."""
    if not charges:
        return {}
    times = [charge.at for charge in charges]
    period = min(times) - SAME_CALL_WITHIN, max(times) + SAME_CALL_WITHIN
    nearby = Charge.objects.filter(
        day__range=[timezone.localdate(time) for time in period],  # For the index.
        created_at__range=period,
        output_tokens__in={charge.usage[0] for charge in charges},
        input_tokens__in={charge.usage[1] for charge in charges},
    )
    if len(kinds := {charge.kind for charge in charges}) == 1 and all(kinds):
        nearby = nearby.exclude(key__startswith=kinds.pop())
    alike = defaultdict(list)
    for other in read(nearby):
        if other.pk not in ignoring:
            alike[other.usage].append(other)
    pairs: dict[int, int] = {}
    paired: set[int] = set()
    for charge in charges:
        others = (each for each in alike[charge.usage] if each.kind != charge.kind and each.pk not in paired)
        twin = next((each for each in others if abs(each.at - charge.at) <= SAME_CALL_WITHIN), None)
        if twin and charge.pk not in paired:
            pairs[charge.pk] = twin.pk
            paired |= {charge.pk, twin.pk}
    return pairs
