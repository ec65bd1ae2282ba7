"""What calls hold of their budgets, from when they are let through until their charges are in the totals.

A reservation is open while its call runs, and holds an estimate. It is settled when the call ends, and then
holds the cost until the call's charge exists. One that its gateway stops renewing lapses.
"""

import hashlib
import json
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection
from django.utils import timezone

from costs import budgets
from costs.models import Period, Reservation, Spender
from ctxkit import locks, slices, upserts

KEPT_SECONDS = 3600
BATCH_SECONDS = 25 * 3600  # A batch ends within a day.
RECENT_CALLS = 50

_COLUMNS = ["call", "counter", "kind", "started", "expires", "estimate_nanos", "nanos"]
_COLUMNS += ["is_settled", "charge_key", "is_held"]
_HELD = "FROM costs_reservation AS held WHERE counter = %s AND is_held"


class Standing(NamedTuple):
    """A spender's spend, with that of calls which have ended and are not yet recorded."""

    today: int
    month: int
    reserved: int


class Settlement(NamedTuple):
    """How a call ended. With no `nanos`, it was not billed."""

    call: int
    nanos: int | None
    charge_key: str = ""


def locked() -> AbstractContextManager[None]:
    """A transaction in which no other gateway reserves. It holds up no recording on PostgreSQL."""
    return locks.holding(locks.RESERVATIONS)


def digest(*names: str) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(names).encode(), digest_size=8).digest(), signed=True)


def standing(spender: Spender, now: float) -> Standing:
    """One statement reads one moment, so a call that is being recorded counts exactly once."""
    today, counter = timezone.localdate(), digest(*spender)
    totals, parameters = budgets.counted_sql([spender], *Period.MONTH.around(today))
    [sums] = _query(
        f"SELECT SUM(CASE WHEN day = %s THEN cost_nanos END), SUM(cost_nanos), "
        f"(SELECT SUM(nanos) {_HELD} AND is_settled AND NOT EXISTS "
        f"(SELECT 1 FROM costs_charge WHERE costs_charge.key = held.charge_key)), "
        f"(SELECT SUM(nanos) {_HELD} AND NOT is_settled AND expires > %s) {totals}",
        [str(today), counter, counter, now, *parameters],
    )
    spent_today, spent_month, unrecorded, reserved = (int(each or 0) for each in sums)
    return Standing(spent_today + unrecorded, spent_month + unrecorded, reserved)


def overrun(kind: int) -> int | None:
    """The most by which a recent call of this kind cost more than its estimate. None if none has ended."""
    [(most,)] = _query(
        "SELECT MAX(excess) FROM (SELECT nanos - estimate_nanos AS excess FROM costs_reservation "
        f"WHERE kind = %s AND is_settled = %s ORDER BY started DESC LIMIT {RECENT_CALLS}) AS recent",
        [kind, True],
    )
    return None if most is None else max(0, int(most))


def first_running(kind: int, now: float) -> float | None:
    """When the oldest running call of this kind started."""
    [(started,)] = _query(
        "SELECT MIN(started) FROM costs_reservation "
        "WHERE kind = %s AND is_settled = %s AND is_held AND expires > %s",
        [kind, False, now],
    )
    return None if started is None else float(started)


def next_turn(counter: int, calls_per_minute: int, now: float) -> float | None:
    """When a rate limit next lets a call through. None if it does now."""
    filling = _query(
        "SELECT started FROM costs_reservation WHERE counter = %s AND started > %s "
        "ORDER BY started DESC LIMIT 1 OFFSET %s",
        [counter, now - 60, calls_per_minute - 1],
    )
    return filling[0][0] + 60 if filling else None


def reserve(call: int, estimates: Mapping[Spender, int], kind: int, now: float, *, margin: int = 0) -> None:
    lapses = now + settings.LEASE_SECONDS
    _insert(
        [
            (call, digest(*spender), kind, now, lapses, estimate, estimate + margin, False, "", True)
            for spender, estimate in estimates.items()
        ]
    )


def count_toward_rates(call: int, counters: Iterable[int], now: float) -> None:
    _insert([(call, counter, 0, now, now, 0, 0, False, "", False) for counter in counters])


def renew(calls: Collection[int], seconds: float) -> None:
    if calls:
        running = Reservation.objects.filter(call__in=calls, is_held=True, is_settled=False)
        running.update(expires=time.time() + seconds)


def settle(settlements: Iterable[Settlement], *, is_recorded: bool = False) -> None:
    rows = [
        (nanos or 0, nanos is not None, key, nanos is not None and not is_recorded, time.time(), call)
        for call, nanos, key in settlements
    ]
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(
                "UPDATE costs_reservation SET nanos = %s, is_settled = %s, charge_key = %s, is_held = %s, "
                "expires = %s WHERE call = %s AND is_held",
                rows,
            )


def hold_for_batches(batch_ids: Mapping[int, str]) -> None:
    """A batch is charged when its results are read, so its call's estimate is held until then."""
    for call, batch_id in batch_ids.items():
        held = Reservation.objects.filter(call=call, is_held=True)
        held.update(charge_key=batch_id, expires=time.time() + BATCH_SECONDS)


def release_batches(batch_ids: Collection[str]) -> None:
    if batch_ids:
        held = Reservation.objects.filter(is_held=True, charge_key__in=batch_ids)
        held.update(is_held=False, expires=time.time())


def delete_old() -> None:
    slices.delete(Reservation.objects.filter(expires__lt=time.time() - KEPT_SECONDS))


def _insert(rows: list[tuple[object, ...]]) -> None:
    upserts.run([upserts.Upsert(Reservation, _COLUMNS, rows)])


def _query(sql: str, parameters: list[Any]) -> list[tuple[Any, ...]]:
    """Every call under a blocking budget runs these, and the ORM takes longer to build one than to run it."""
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())
