"""Every write to charges. Each one changes the totals and raises its alerts in the same transaction."""

import copy
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from typing import Any, NamedTuple

from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from costs import totals
from costs.alerts import erasure, thresholds
from costs.models import Budget, Charge, Purpose, Refusal
from costs.models.charge import MAIN_AGENT, OWN_AGENT_PREFIX
from costs.pricing import Bill, PriceList, Unpriced
from costs.signals import charges_changed
from costs.usage import Usage
from ctxkit import bulk, locks, money
from ctxkit.errors import Refused
from ctxkit.tags import made_anonymous

ANONYMOUS_PREFIX = "erased-"
BATCH = 500
YEARS = range(1970, 9000)
MAX_NANOS = money.to_nanos(1_000_000)  # Far below what would overflow a day's 64-bit total.
_UNSUMMED = ["usage", "lines"]


class Recorded(NamedTuple):
    charge: Charge
    duplicate: bool


def locked(*user_ids: str) -> AbstractContextManager[None]:
    """A transaction in which nobody else writes for these users. With none, nobody else writes at all.

    Take it before any row lock, and name every user in the outermost call, or two writers could deadlock.
    """
    return locks.holding_users(user_ids) if user_ids else locks.holding_installation()


@contextmanager
def locked_owners(rows: QuerySet[Any], *user_ids: str) -> Iterator[None]:
    """`locked` for these users and those in the rows' `user_id`, which can change until it is locked."""
    owners = rows.values_list("user_id", flat=True)
    wanted = {*user_ids, *owners.all()}
    while True:
        with locks.holding_users(wanted):
            if locks.is_only_writer() or wanted >= (current := set(owners.all())):
                yield
                return
        wanted |= current


def record(charges: Sequence[Charge]) -> list[Recorded]:
    """Price and save unsaved charges. A key that is known already gives the stored charge."""
    if not charges:
        return []
    prices = PriceList.load()
    for charge in charges:
        price(charge, prices)
    try:
        return _record(charges, prices)
    except IntegrityError:
        if connection.in_atomic_block:
            raise
        return _record(charges, prices)  # Another user's report of the same call has just been committed.


def insert(charges: Sequence[Charge]) -> None:
    """Save new, priced charges with their totals and alerts. The caller holds their users' locks."""
    if not charges:
        return
    with locked(*{charge.user_id for charge in charges}):
        _label(charges)
        bulk.insert(charges)
        totals.update(added=charges)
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
    charge.is_priority = usage.service_tier == "priority"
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
    rows = Charge.objects.filter(pk__in=[charge.pk for charge in charges])
    with locked_owners(rows, *(charge.user_id for charge in charges)):
        before = list(rows.defer(*_UNSUMMED))
        still_stored = {charge.pk for charge in before}
        after = list({charge.pk: charge for charge in charges if charge.pk in still_stored}.values())
        _label(after)
        columns = [field.name for field in Charge._meta.fields if not field.primary_key]
        Charge.objects.bulk_create(after, update_conflicts=True, unique_fields=["id"], update_fields=columns)
        totals.update(added=after, removed=before)
        thresholds.check_charges(after)
        _send_charges_changed([*before, *after])


def remove(charges: QuerySet[Charge]) -> None:
    while ids := list(charges.order_by().values_list("pk", flat=True)[:BATCH]):
        rows = Charge.objects.filter(pk__in=ids)
        with locked_owners(rows):
            if batch := list(rows.defer(*_UNSUMMED)):
                rows.delete()
                totals.update(removed=batch)
                _send_charges_changed(batch)
        locks.pause()


def anonymise(user_id: str, anonymous: str = "") -> str:
    """Keep a user's spend under an anonymous id, and delete all else that names them.

    A caller that does this in a transaction first calls `anonymise_before` outside it, and passes its id.
    """
    anonymous = anonymous or anonymise_before(user_id, date.max)
    with locked(user_id, anonymous):
        _anonymise(user_id, anonymous, date.max)  # Any that arrived meanwhile.
        totals.delete_user(user_id)
        erasure.forget(user_id, anonymous)
        Budget.objects.filter(scope=Budget.Scope.USER, user_id=user_id).delete()
        Refusal.objects.filter(user_id=user_id).delete()
    return anonymous


def anonymise_before(user_id: str, day: date) -> str:
    """It goes in slices. Tags can be personal, so only those whose keys are in `KEPT_TAGS` stay."""
    anonymous = ANONYMOUS_PREFIX + secrets.token_hex(6)
    _anonymise(user_id, anonymous, day)
    return anonymous


def _record(charges: Sequence[Charge], prices: PriceList) -> list[Recorded]:
    with locked(*{charge.user_id for charge in charges}):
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


def _label(charges: Sequence[Charge]) -> None:
    for charge in charges:
        charge.tag_set = totals.tag_set(charge.user_id, charge.tags)
        if charge.purpose != Purpose.CHAT and charge.agent == MAIN_AGENT:
            charge.agent = OWN_AGENT_PREFIX + charge.purpose


def _anonymise(user_id: str, anonymous: str, day: date) -> None:
    theirs = Charge.objects.filter(user_id=user_id, day__lt=day).defer(*_UNSUMMED)
    had_tags = False
    while True:
        with locked(user_id, anonymous):
            if not (before := list(theirs[:BATCH])):
                break
            after, by_tags = [copy.copy(charge) for charge in before], defaultdict(list)
            for charge in after:
                charge.user_id = anonymous
                charge.tags = made_anonymous(charge.tags, user_id)
                by_tags[totals.tag_set(anonymous, charge.tags)].append(charge)
            for tag_set, alike in by_tags.items():
                Charge.objects.filter(pk__in=[charge.pk for charge in alike]).update(
                    user_id=anonymous, conversation_id=None, tags=alike[0].tags, tag_set=tag_set
                )
            totals.update(added=after, removed=before)
        had_tags = had_tags or any(charge.tags for charge in before)
        locks.pause()
    if had_tags:
        # Until its shards are merged, a tag's total is there to be read though it adds up to nothing.
        transaction.on_commit(totals.merge_shards, robust=True)


def _complete(stored: Charge, usage: dict[str, object], prices: PriceList) -> None:
    """The final usage of a call replaces what a broken stream had reported."""
    stored.usage, stored.is_partial = usage, False
    price(stored, prices)
    amend([stored])


def _send_charges_changed(charges: Sequence[Charge]) -> None:
    if conversation_ids := {charge.conversation_id for charge in charges if charge.conversation_id}:
        charges_changed.send(
            Charge, conversation_ids=conversation_ids, charge_ids={charge.pk for charge in charges}
        )
