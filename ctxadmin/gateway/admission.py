"""Decides whether a call may go out.

In the relay's process, on the event loop. Nothing here may block: read a `snapshot.Part`, and do database
work in a `threads.Pool`.

- `admit` is awaited for a message or a new batch, if it `is_needed`, before `modes`. It gives
  an `Admission`, or raises `errors.Refusal(402 or 429, message, headers)`. If it raises anything else, or
  takes more than `TIMEOUT_SECONDS`, the call goes out unreserved, or gets a 503 where
  CTXADMIN_GATEWAY_ON_FAILURE is `refuse`.
- `ended` is called once for each call that was given a reservation, however it ended, after the bot has the
  last byte. It may run before or after `recorded`, and never runs if the process is killed.

In whichever process empties the spool, where the ORM may be used (`recorder.record_now` is one way):

- `recorded` is called after the charges of some calls are committed, those of a killed process too. It is
  called again for the same calls after a crash, or if it raises a database error.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db.models import Q

from conversations.recording.calls import RecordedCall
from costs.enforcement import reservations
from costs.enforcement.decisions import Decision, PlannedCall, Reason, Requests
from costs.models import Budget, ExcludedApp, Spender
from ctxadmin.gateway import estimates, faults, modes, reserving, snapshot
from ctxadmin.gateway.calls import Call, parse
from ctxadmin.gateway.entries import Entry
from ctxadmin.gateway.errors import Refusal
from ctxadmin.gateway.labels import Labels, requests_in
from ctxadmin.gateway.replies import Reply
from ctxadmin.gateway.routes import Route
from ctxadmin.gateway.spent import SpentBudgets
from ctxkit.inputs import MAX_ID_LENGTH

TIMEOUT_SECONDS = settings.GATEWAY_BUDGET_WAIT_SECONDS + 3 * reserving.SLOW_SECONDS
MAX_BATCH_USERS = 1000  # Each one's spend is read while other calls wait for their turn.


@dataclass(frozen=True)
class Admission:
    model: str = ""
    """Asked for in place of the bot's."""
    reservation: str = ""
    """Comes back as `Entry.reservation`."""


@dataclass(frozen=True)
class Enforced:
    """Who has a budget that blocks, or limits calls a minute. No other call waits for the database."""

    spenders: frozenset[Spender]
    every_user: bool
    excluded_apps: frozenset[str] = frozenset()

    def covers(self, spenders: list[Spender]) -> bool:
        defaults = (Spender.tag(spender.tag_key, "") for spender in spenders if spender.tag_key)
        return self.every_user or not self.spenders.isdisjoint([*spenders, *defaults])

    def covers_user(self, labels: Labels) -> bool:
        return labels.app not in self.excluded_apps and self.covers([Spender(labels.user_id)])


def read_enforced() -> Enforced:
    acting = Budget.objects.filter(Q(block=True) | Q(calls_per_minute__isnull=False))
    rows = list(acting.values_list("scope", *Spender._fields))
    named = frozenset(Spender(*names) for scope, *names in rows if scope != Budget.Scope.DEFAULT)
    excluded = frozenset(ExcludedApp.objects.values_list("name", flat=True))
    return Enforced(named, every_user=len(named) < len(rows), excluded_apps=excluded)


_enforced = snapshot.Part(read_enforced)
_queue = reserving.Queue()
_spent = SpentBudgets()


def is_needed(call: Call) -> bool:
    labels, enforced = call.labels, _enforced.get()
    spenders = Spender.of_call(labels.user_id, labels.app, labels.tags.items())
    return enforced.covers(spenders) or any(map(enforced.covers_user, _batch_labels(call)))


async def admit(call: Call) -> Admission:
    labels, is_batch = call.labels, call.route is Route.NEW_BATCH
    requests = estimates.of_call(call, modes.policy_for(labels))
    planned = PlannedCall(
        labels.user_id, labels.app, labels.tags, requests, is_batch, _shares(call, requests)
    )
    try:
        decision = await _queue.decide(planned)
    except reserving.Unavailable:
        decision = _without_database(planned)
    else:
        _spent.note(planned, decision)
    if decision.is_refusal:
        raise _refusal(planned, decision)
    return Admission(model=decision.model, reservation=str(planned.id))


def ended(admission: Admission, reply: Reply) -> None:
    """`reply.message` has the model and the usage. It is None if nothing is known to have been billed."""
    _queue.end(int(admission.reservation), reply)


def recorded(calls: Sequence[tuple[Entry, RecordedCall | None]]) -> None:
    """An entry has None if it made no call, as a new batch does."""
    settlements, new_batches, read_batches = [], {}, set()
    for entry, call in calls:
        if entry.route is Route.BATCH_RESULTS and not entry.error:
            read_batches.add(entry.path.split("/")[-2])
        elif entry.reservation and (batch_id := _new_batch_id(entry)):
            new_batches[int(entry.reservation)] = batch_id
        elif entry.reservation:
            nanos = call.charge.cost_nanos if call and call.charge else None
            settlements.append(reservations.Settlement(int(entry.reservation), nanos))
    if settlements or new_batches or read_batches:
        with reservations.locked():
            reservations.settle(settlements, is_recorded=True)
            reservations.hold_for_batches(new_batches)
            reservations.release_batches(read_batches)


def _without_database(call: PlannedCall) -> Decision:
    """A budget that was last seen spent stays so. Of the others nothing is known."""
    decision = _spent.recall(call)
    if decision is None:
        if settings.GATEWAY_REFUSES_ON_FAILURE:
            _queue.log_later(call, Decision(Reason.UNCHECKED))
        faults.pass_or_refuse(faults.Fault.UNCHECKED, "The budgets could not be checked.")
        decision = Decision()
    else:
        _queue.log_later(call, decision)
    if not decision.is_refusal:
        _queue.pass_undecided(call)
    return decision


def _batch_labels(call: Call) -> list[Labels]:
    return call.labels.of_requests(requests_in(call.request)) if call.route is Route.NEW_BATCH else []


def _shares(call: Call, requests: Requests) -> Mapping[str, Requests] | None:
    """For a batch of several users, the requests of each whose budget can refuse it."""
    each_labels, shares = _batch_labels(call), defaultdict(list)
    if all(labels is call.labels for labels in each_labels):
        return None
    for labels, request in zip(each_labels, requests, strict=True):
        if _enforced.get().covers_user(labels):
            shares[labels.user_id].append(request)
    if len(shares) > MAX_BATCH_USERS:
        message = f"The batch has {len(shares):,} users under budgets; the limit is {MAX_BATCH_USERS:,}."
        raise Refusal(400, f"{message} Send it in parts.")
    return dict(shares)


def _refusal(call: PlannedCall, decision: Decision) -> Refusal:
    """The SDKs retry a 429 after `retry-after`, so only what will soon pass is one."""
    message = decision.message
    if call.shares and decision.status and (user_id := decision.status.spender.user_id):
        message += f" The user is {user_id}."
    if decision.retry_seconds:
        return Refusal(429, message, {"retry-after": str(decision.retry_seconds)})
    is_invalid = decision.reason == Reason.UNPRICED and not decision.model
    return Refusal(400 if is_invalid else 402, message, {"x-should-retry": "false"})


def _new_batch_id(entry: Entry) -> str:
    batch_id = parse(entry.response).get("id") if entry.route is Route.NEW_BATCH else None
    return batch_id[:MAX_ID_LENGTH] if isinstance(batch_id, str) else ""
