"""Every write to charges. Each one changes the totals and raises its alerts in the same transaction."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from costs import totals
from costs.alerts import erasure, thresholds
from costs.models import Budget, Charge, DailySpend
from costs.pricing import Bill, PriceList, Unpriced
from costs.signals import charges_changed
from costs.usage import Usage
from ctxkit import bulk, locks, money
from ctxkit.errors import Refused

ANONYMOUS_PREFIX = "erased-"
BATCH = 500
YEARS = range(1970, 9000)
MAX_NANOS = money.to_nanos(1_000_000)  # Far below what would overflow a day's 64-bit total.


class Recorded(NamedTuple):
    charge: Charge
    duplicate: bool


def locked(*user_ids: str) -> AbstractContextManager[None]:
    """One writer at a time, so that each sees the whole spend and no crossing of a threshold goes unseen.

    A transaction that also locks rows of its own takes this first, or two of them could deadlock.
    """
    return locks.holding_installation()


def record(charges: Sequence[Charge]) -> list[Recorded]:
    """Price and save unsaved charges. A key that is known already gives the stored charge."""
    if not charges:
        return []
    prices = PriceList.load()
    for charge in charges:
        price(charge, prices)
    with locked():
        known = stored(charges)
        results = []
        for charge in charges:
            results.append(Recorded(known.get(charge.key, charge), duplicate=charge.key in known))
            known.setdefault(charge.key, charge)
        insert([result.charge for result in results if not result.duplicate])
        for charge in charges:
            if known[charge.key].is_partial and not charge.is_partial:
                _complete(known[charge.key], charge.usage, prices)
    return results


def insert(charges: Sequence[Charge]) -> None:
    """Save new, priced charges with their totals and alerts. The caller holds their users' locks."""
    if charges:
        bulk.insert(charges)
        totals.add(charges)
        thresholds.check_charges(charges)


def stored(charges: Sequence[Charge]) -> dict[str, Charge]:
    """The charges that are recorded already, under their own key or through an alias."""
    keys = {charge.key for charge in charges}
    found = Charge.objects.in_bulk(
        keys | {charge.alias for charge in charges if charge.alias}, field_name="key"
    )
    known = {
        charge.key: twin for charge in charges if (twin := found.get(charge.key) or found.get(charge.alias))
    }
    unknown = sorted(keys - known.keys())
    for start in range(0, len(unknown), BATCH):
        aliased = Charge.objects.filter(alias__gt="", alias__in=unknown[start : start + BATCH])
        known |= {twin.alias: twin for twin in aliased}
    return known


def price(charge: Charge, prices: PriceList) -> None:
    """Fill in all that follows from the charge's model, usage and time. Nothing is saved."""
    if charge.created_at.year not in YEARS:
        raise Refused(f"A call cannot have been made in the year {charge.created_at.year}.")
    usage = Usage.read(charge.usage)
    try:
        bill = prices.bill(charge.model, usage, charge.created_at)
        charge.cost_nanos = bill.nanos
    except Unpriced:
        bill, charge.cost_nanos = Bill(), None
    if (largest := max(bill.nanos, bill.saved_nanos)) > MAX_NANOS:
        raise Refused(
            f"This call comes to {money.display(largest)}; the limit is {money.display(MAX_NANOS)}. "
            f"Check its usage and the price of {charge.model}."
        )
    tokens = usage.billed_tokens()
    charge.day = timezone.localdate(charge.created_at)
    charge.lines = bill.lines
    charge.input_tokens = tokens.input
    charge.output_tokens = tokens.output
    charge.cache_read_tokens = tokens.cache_read
    charge.cache_write_tokens = tokens.cache_write_5m + tokens.cache_write_1h
    charge.input_nanos = bill.nanos_for("input")
    charge.output_nanos = bill.nanos_for("output")
    charge.cache_read_nanos = bill.nanos_for("cache_read")
    charge.cache_write_nanos = bill.nanos_for("cache_write_5m", "cache_write_1h")
    charge.search_nanos = bill.nanos_for("web_search")
    charge.saved_nanos = bill.saved_nanos


def amend(charges: Sequence[Charge]) -> None:
    """Save changes to stored charges, as they are: call `price` first for a new cost."""
    if not charges:
        return
    with locked():
        before = list(Charge.objects.filter(pk__in=[charge.pk for charge in charges]))
        still_stored = {charge.pk for charge in before}
        after = [charge for charge in charges if charge.pk in still_stored]
        columns = [field.name for field in Charge._meta.fields if not field.primary_key]
        Charge.objects.bulk_create(after, update_conflicts=True, unique_fields=["id"], update_fields=columns)
        totals.add(after)
        totals.subtract(before)
        thresholds.check_charges(after)
        _send_charges_changed([*before, *after])


def remove(charges: QuerySet[Charge]) -> None:
    while True:
        with locked():
            batch = list(charges.order_by()[:BATCH])
            if not batch:
                return
            Charge.objects.filter(pk__in=[charge.pk for charge in batch]).delete()
            totals.subtract(batch)
            _send_charges_changed(batch)


def anonymise(user_id: str) -> str:
    """Keep a user's spend under a new anonymous id, and delete all else that names them."""
    with locked():
        anonymous = anonymise_before(user_id, date.max)
        erasure.forget(user_id, anonymous)
        Budget.objects.filter(scope=Budget.Scope.USER, user_id=user_id).delete()
    return anonymous


def anonymise_before(user_id: str, day: date) -> str:
    anonymous = ANONYMOUS_PREFIX + secrets.token_hex(6)
    with locked():
        Charge.objects.filter(user_id=user_id, day__lt=day).update(user_id=anonymous, conversation_id=None)
        DailySpend.objects.filter(user_id=user_id, day__lt=day).update(user_id=anonymous)
        totals.recount_weeks([user_id, anonymous])
    return anonymous


def _complete(stored: Charge, usage: dict[str, object], prices: PriceList) -> None:
    """The final usage of a call replaces what a broken stream had reported."""
    stored.usage, stored.is_partial = usage, False
    price(stored, prices)
    amend([stored])


def _send_charges_changed(charges: Sequence[Charge]) -> None:
    if conversation_ids := {charge.conversation_id for charge in charges if charge.conversation_id}:
        charges_changed.send(Charge, conversation_ids=conversation_ids)
