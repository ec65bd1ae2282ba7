"""This process's queue of calls that wait for a decision, and of reservations that wait to be settled.

One transaction at a time takes all that has gathered, so a burst of calls costs little more than one.
"""

import asyncio
import logging
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from django.conf import settings
from django.utils import timezone

from conversations.formats.providers.anthropic import billed_model, billed_usage
from costs.enforcement import deciding, refusals, reservations
from costs.enforcement.decisions import Decision, PlannedCall
from costs.pricing import PriceList
from ctxadmin.db import timeouts
from ctxadmin.errors import is_outage
from ctxadmin.gateway import threads
from ctxadmin.gateway.replies import Reply
from ctxkit.errors import Refused
from ctxkit.inputs import MAX_ID_LENGTH, clean_text

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.05
RETRY_SECONDS = 1.0
SLOW_SECONDS = 5.0
AT_ONCE = 500
MAX_UNWRITTEN = 50_000


class Unavailable(Exception):
    """The database gave no decision."""


@dataclass(eq=False)
class _Waiter:
    call: PlannedCall
    deadline: float
    answer: asyncio.Future[Decision]
    has_left: bool = False


@dataclass(frozen=True)
class _Ended:
    call: PlannedCall
    is_reserved: bool
    is_billed: bool = False
    key: str = ""
    model: str = ""
    usage: dict[str, object] = field(default_factory=dict)


class Queue:
    def __init__(self) -> None:
        self._waiting: list[_Waiter] = []
        self._running: dict[int, tuple[PlannedCall, bool]] = {}
        self._ended: deque[_Ended] = deque()
        self._refused: deque[tuple[PlannedCall, Decision]] = deque()
        self._arrival = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None
        self._round_started: float | None = None
        self._renewed = 0.0
        self._is_down = False

    async def decide(self, call: PlannedCall) -> Decision:
        """Raises `Unavailable`. Follow each decision that is no refusal with `end`."""
        if self._is_down:
            raise Unavailable("The database has not answered since it last failed.")
        loop = asyncio.get_running_loop()
        waiter = _Waiter(call, time.monotonic() + settings.GATEWAY_BUDGET_WAIT_SECONDS, loop.create_future())
        self._waiting.append(waiter)
        self._arrival.set()
        self._wake()
        try:
            while not waiter.answer.done():
                busy = time.monotonic() - (self._round_started or time.monotonic())
                if busy >= SLOW_SECONDS:
                    raise Unavailable(f"The database has not answered for {busy:.0f} s.")
                await asyncio.wait([waiter.answer], timeout=SLOW_SECONDS - busy)
            decision = waiter.answer.result()
        finally:
            waiter.has_left = True
            self._waiting.remove(waiter)
        if not decision.is_refusal:
            self._running[call.id] = call, True
        return decision

    def pass_undecided(self, call: PlannedCall) -> None:
        """Follow it with `end`. The call's cost then counts as soon as the database is back."""
        self._running[call.id] = call, False

    def log_later(self, call: PlannedCall, decision: Decision) -> None:
        """For a decision that was made while the database was away."""
        if len(self._refused) < MAX_UNWRITTEN:
            self._refused.append((call, decision))
            self._wake()

    def end(self, call_id: int, reply: Reply) -> None:
        call, is_reserved = self._running.pop(call_id)
        if len(self._ended) < MAX_UNWRITTEN:  # Past that, spend counts once it is recorded.
            self._ended.append(_read(call, is_reserved, reply))
            self._wake()

    def _wake(self) -> None:
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())

    async def _work(self) -> None:
        failures = 0
        while self._waiting or self._running or self._ended or self._refused or self._is_down:
            # A new call starts a round at once. All else can wait a moment, and share the next one.
            with suppress(TimeoutError):
                async with asyncio.timeout(min(POLL_SECONDS * (1 + failures), RETRY_SECONDS)):
                    await self._arrival.wait()
            self._arrival.clear()
            failures = 0 if await self._round() else failures + 1
            self._is_down = failures > 0

    async def _round(self) -> bool:
        """False if the database is out of reach."""
        now = time.monotonic()
        waiters = [waiter for waiter in self._waiting if not waiter.answer.done()]
        ended, refused = list(islice(self._ended, AT_ONCE)), list(islice(self._refused, AT_ONCE))
        renewals = list(self._running) if now - self._renewed > settings.LEASE_SECONDS / 4 else []
        if not (waiters or ended or refused or renewals or self._is_down):
            return True
        self._round_started = now
        try:
            decisions = await threads.budgets.run(partial(_transact, waiters, ended, refused, renewals))
        except Exception as error:
            for waiter in waiters:
                if not waiter.has_left:
                    waiter.answer.set_exception(Unavailable(type(error).__name__))
            if is_outage(error):
                return False
            logger.exception("Reservations could not be made or settled.")
        else:
            self._renewed = now if renewals else self._renewed
            for waiter, decision in decisions.items():
                waiter.answer.set_result(decision)
        finally:
            self._round_started = None
        for written, queue in ((ended, self._ended), (refused, self._refused)):
            for _ in written:
                queue.popleft()
        return True


def _transact(
    waiters: list[_Waiter],
    ended: list[_Ended],
    refused: list[tuple[PlannedCall, Decision]],
    renewals: list[int],
) -> dict[_Waiter, Decision]:
    unreserved = [each.call for each in ended if each.is_billed and not each.is_reserved]
    with timeouts.limit(SLOW_SECONDS), reservations.locked():
        this_round = deciding.Round([*(waiter.call for waiter in waiters), *unreserved])
        for call in unreserved:
            this_round.reserve_afterward(call)
        reservations.renew(renewals, settings.LEASE_SECONDS)
        batches = [each.call.id for each in ended if each.call.is_batch and each.is_billed]
        reservations.renew(batches, reservations.BATCH_SECONDS)
        reservations.settle(
            _settlement(each, this_round.prices) for each in ended if each.call.id not in batches
        )
        decisions = {
            waiter: decision
            for waiter in waiters
            if not waiter.has_left
            and (decision := this_round.admit(waiter.call, may_wait=time.monotonic() < waiter.deadline))
        }
        refusals.log([*refused, *((waiter.call, decision) for waiter, decision in decisions.items())])
    return decisions


def _read(call: PlannedCall, is_reserved: bool, reply: Reply) -> _Ended:
    """Only what prices the call is kept, and nothing that was said."""
    message = reply.message
    if message is None:
        return _Ended(call, is_reserved, is_billed=call.is_batch and not reply.error)
    model = billed_model(call.model, str(message.get("model") or ""))
    usage = billed_usage(
        message["usage"],
        model,
        message.get("content"),
        message.get("stop_reason"),
        message.get("stop_details"),
    )
    return _Ended(call, is_reserved, True, clean_text(str(message.get("id"))[:MAX_ID_LENGTH]), model, usage)


def _settlement(ended: _Ended, prices: PriceList) -> reservations.Settlement:
    nanos = None
    if ended.is_billed:
        with suppress(Refused, ValueError):
            nanos = prices.cost_of(ended.model, ended.usage, timezone.now())
    return reservations.Settlement(ended.call.id, nanos, ended.key)
