"""Decides what a call sends upstream, and where.

In the relay's process, on the event loop. Nothing here may block: read a `snapshot.Part`, and do database
work in a `threads.Pool`.

- `upstream_for` is called for every request, once its key is accepted.
- `prepare` is awaited for each `POST /v1/messages` that `admission` let through, with its choice of model.
  If it raises, or takes more than `TIMEOUT_SECONDS`, the bot's request goes out, and `Entry.fallback` is
  `failed` or `slow`. If the upstream answers a changed request with 400, 413 or 422, the bot's goes out
  next, and `Entry.fallback` is `rejected`. If it refuses that too, any `last_resort` follows.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from django.conf import settings
from django.db.models import Q

from conversations.context.betas import THINKING_BINDING
from conversations.models import Exchange, Policy, Rollout
from conversations.models.policy import NEW_DEFAULTS
from conversations.models.rollout import FROM_POLICY, Mode, Outcome, Treatment
from ctxadmin.gateway import marking, mending, recorder, reuse, samples, snapshot, splicing, threads
from ctxadmin.gateway.calls import Call, Json, Upstream, encode
from ctxadmin.gateway.keys import Key
from ctxadmin.gateway.labels import Labels
from ctxkit import caches

logger = logging.getLogger(__name__)

T = TypeVar("T")

LOOKUP_SECONDS = 1
TIMEOUT_SECONDS = settings.GATEWAY_POLICY_SECONDS + LOOKUP_SECONDS + 1


@dataclass(frozen=True)
class Prepared:
    body: bytes | None = None
    """Sent in place of the bot's. `calls.encode` makes one."""
    betas: Sequence[str] = ()
    """Added to the bot's own, when `body` is sent."""
    note: Json = field(default_factory=dict)
    """Comes back as `Entry.mode_note`. It must hold nothing that was said."""


class _Rewrite(NamedTuple):
    outcome: str = ""
    request: Json | None = None
    betas: Sequence[str] = ()


class _Rollouts(NamedTuple):
    current: dict[str, Rollout]
    have_had_policy: set[str]
    default_policy: Policy


def _read_rollouts() -> _Rollouts:
    caches.refresh()  # An erasure must reach the histories that this process holds, even while it is idle.
    with_policy = Rollout.objects.filter(Q(mode=Mode.POLICY) | Q(rest_mode=Mode.POLICY))
    return _Rollouts(
        {rollout.app: rollout for rollout in Rollout.objects.current()},
        set(with_policy.values_list("app", flat=True).distinct()),
        Policy.objects.filter(is_default=True).first() or Policy(**NEW_DEFAULTS),
    )


rollouts = snapshot.Part(_read_rollouts)
_reuse = reuse.Reuse()


def upstream_for(key: Key) -> Upstream | None:
    """None stands for ANTHROPIC_BASE_URL, with ANTHROPIC_API_KEY."""
    return samples.upstream() if key is samples.KEY else None


def policy_for(labels: Labels) -> Policy | None:
    """The app's policy, if it may build this session's requests."""
    known = rollouts.get()
    if not (labels.session_id and (rollout := known.current.get(labels.app))):
        return None
    mode, policy = rollout.treatment if rollout.treats(labels.user_id, labels.session_id) else rollout.rest
    return (policy or known.default_policy) if mode == Mode.POLICY else None


def last_resort(call: Call, prepared: Prepared) -> Prepared | None:
    """The bot's request may be refused in its turn, for thinking that a policy's requests brought about."""
    if prepared.note["outcome"] not in FROM_POLICY or not splicing.holds_bound_thinking(call.request):
        return None
    return Prepared(encode(splicing.dropping_stale_thinking(call.request)), [THINKING_BINDING])


async def prepare(call: Call) -> Prepared:
    labels = call.labels
    if (rollout := rollouts.get().current.get(labels.app)) is None:
        return Prepared()
    is_treated = rollout.treats(labels.user_id, labels.session_id)
    treatment = rollout.treatment if is_treated else rollout.rest
    rewrite = await _rewrite(call, treatment)
    if rewrite.outcome != Outcome.BUILT and await _may_hold_stale_thinking(call, rewrite):
        unbound = splicing.dropping_stale_thinking(rewrite.request or call.request)
        outcome = rewrite.outcome if treatment.mode == Mode.POLICY else Outcome.UNBOUND
        rewrite = _Rewrite(outcome, unbound, [THINKING_BINDING])
    note = {
        "outcome": rewrite.outcome,
        "trial": rollout.pk if rollout.is_trial and labels.session_id else None,
        "is_treated": is_treated,
        "follows_policy": treatment.mode == Mode.POLICY,
        "policy": treatment.policy and treatment.policy.pk,
    }
    return Prepared(encode(rewrite.request) if rewrite.request else None, rewrite.betas, note)


async def _rewrite(call: Call, treatment: Treatment) -> _Rewrite:
    if treatment.mode == Mode.OBSERVE:
        return _Rewrite()
    if treatment.mode == Mode.CACHE:
        marked = _with_markers(call)
        return _Rewrite(Outcome.MARKED if marked else Outcome.UNMARKED, marked)
    if not call.labels.session_id:
        return _Rewrite(Outcome.NO_SESSION, _with_markers(call))
    if not mending.can_rebuild(call.request):
        return _Rewrite(Outcome.UNSUITED, _with_markers(call))
    if rollouts.is_stale:  # The database is down, and no bot should wait for it.
        return _Rewrite(Outcome.FAILED)
    policy_id = treatment.policy.pk if treatment.policy else None
    seconds = settings.GATEWAY_POLICY_SECONDS
    try:
        mended = await _once_recorded(call, partial(mending.mend, call, policy_id), seconds)
    except mending.NotMended as reason:
        return _unmended(call, reason)
    except TimeoutError:
        return _Rewrite(Outcome.LATE)
    except Exception:
        logger.exception("A policy could not build a call's request, so the bot's own goes out.")
        return _Rewrite(Outcome.FAILED)
    return _Rewrite(Outcome.BUILT, mended.request, mended.betas)


def _unmended(call: Call, reason: mending.NotMended) -> _Rewrite:
    marked = _with_markers(call)
    if not reason.record:
        return _Rewrite(reason.outcome, marked)
    request = splicing.with_record(marked or call.request, reason.record)
    if splicing.holds_bound_thinking(request):
        return _Rewrite(reason.outcome, splicing.dropping_stale_thinking(request), [THINKING_BINDING])
    return _Rewrite(reason.outcome, request)


def _with_markers(call: Call) -> Json | None:
    labels, request = call.labels, call.request
    if marking.has_markers(request):
        return None
    session = labels.app, labels.user_id, labels.session_id, labels.agent
    reusable = _reuse.reusable(session, request, is_one_chat=bool(labels.session_id))
    return marking.with_markers(request, reusable)


async def _may_hold_stale_thinking(call: Call, rewrite: _Rewrite) -> bool:
    """Thinking that a policy's request brought about is refused in the bot's, as after a rollback."""
    labels = call.labels
    is_possible = labels.session_id and labels.app in rollouts.get().have_had_policy
    if not (is_possible and splicing.holds_bound_thinking(call.request)):
        return False
    if rewrite.outcome in (Outcome.LATE, Outcome.FAILED) or rollouts.is_stale:
        return True
    built = Exchange.objects.filter(
        conversation__user_id=labels.user_id,
        conversation__session_id=labels.session_id,
        gateway_outcome__in=FROM_POLICY,
    )
    try:
        return await _once_recorded(call, built.exists, LOOKUP_SECONDS)
    except Exception:
        logger.exception("A session's earlier calls could not be read.")
        return True


async def _once_recorded(call: Call, work: Callable[[], T], seconds: float) -> T:
    """Do database work after the user's calls that wait in the spool have been recorded."""

    def run() -> T:
        recorder.record_now(call.labels.user_id)
        return work()

    async with asyncio.timeout(seconds):
        return await threads.policies.run(run)
