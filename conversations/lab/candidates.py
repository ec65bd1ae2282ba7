"""What a run compares. A candidate is a policy, saved or not."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from django.db import transaction
from django.template.defaultfilters import pluralize

from conversations.context import STRATEGIES
from conversations.lab.server_edits import DEFAULT_TRIGGERS
from conversations.models import LabCandidate, Policy
from ctxkit.errors import Refused

FULL = "full"

_LIFETIMES = {"5m": "five-minute cache", "1h": "one-hour cache", "auto": "cache by pauses"}
_FIELDS = [field.name for field in Policy._meta.fields if field.name not in ("id", "name", "is_default")]


def settings_of(policy: Policy) -> dict[str, Any]:
    """Its fields with the strategy's defaults filled in, so that two which act alike compare equal."""
    fields = {name: getattr(policy, name) for name in _FIELDS}
    strategy = STRATEGIES[policy.strategy]
    fields["token_budget"] = policy.token_budget or strategy.token_budget
    fields["cache_ttl"] = policy.cache_ttl or strategy.cache_ttl
    if not policy.max_messages:
        fields["max_turns"] = policy.max_turns or strategy.max_turns
    return fields


def describe(policy: Policy) -> str:
    name = "full history" if policy.strategy == FULL else f"{policy.strategy} at {size_of(policy)}"
    if not policy.cache:
        return f"{name}, uncached"
    is_usual = policy.cache_ttl in ("", STRATEGIES[policy.strategy].cache_ttl)
    return name if is_usual else f"{name}, {_LIFETIMES[policy.cache_ttl]}"


def size_of(policy: Policy) -> str:
    if policy.strategy == FULL:
        return "everything"
    settings = settings_of(policy)
    limits = {"turn": settings["max_turns"], "message": settings["max_messages"]}
    if STRATEGIES[policy.strategy].token_budget:
        limits = {}
    limits["token"] = settings["token_budget"]
    return " and ".join(f"{size:,} {unit}{pluralize(size)}" for unit, size in limits.items() if size)


def variant(base: Policy, strategy: str, **changes: Any) -> Policy:
    """A strategy at its own defaults, with cache markers, that summarises as `base` does."""
    sizes = {"token_budget": None, "max_turns": None, "max_messages": None, "cache_ttl": ""}
    policy = Policy(**settings_of(base) | sizes | {"strategy": strategy, "cache": True} | changes)
    policy.name = describe(policy)
    return policy


def sweep(
    strategies: Iterable[str],
    budgets: Sequence[int] = (),
    turns: Sequence[int] = (),
    uncached: bool = False,
    one_hour: bool = False,
) -> list[Policy]:
    """Each strategy at each budget or, where it counts turns, at each number of turns."""
    base = Policy.objects.default()
    cachings: list[dict[str, Any]] = [{}, *[{"cache": False}] * uncached, *[{"cache_ttl": "1h"}] * one_hour]
    return [
        variant(base, strategy, **caching, **size)
        for strategy in strategies
        for size in sizes(strategy, budgets, turns) or [{}]
        for caching in cachings
    ]


def of_the_api(kinds: Iterable[str], budgets: Sequence[int] = ()) -> list[LabCandidate]:
    """Each of the API's own edits, set off at each budget or else at the API's default."""
    base = Policy.objects.default()
    return [
        LabCandidate(
            name=f"{LabCandidate.ServerEdit(kind).label} at {budget:,} tokens (estimate)",
            settings=settings_of(variant(base, FULL, token_budget=budget, user_memory=False)),
            server_edit=kind,
        )
        for kind in kinds
        for budget in budgets or [DEFAULT_TRIGGERS[kind]]
    ]


def for_run(policies: Iterable[Policy]) -> list[LabCandidate]:
    """Full history, the default policy and then `policies`, each once."""
    default = Policy.objects.default()
    candidates: list[LabCandidate] = []
    for policy in [variant(default, FULL), default, *policies]:
        settings = settings_of(policy)
        if all(settings != candidate.settings for candidate in candidates):
            name = f"{policy.name} ({describe(policy)})" if policy.pk else describe(policy)
            candidates.append(LabCandidate(name=name, settings=settings))
    return candidates


@transaction.atomic
def make_default(candidate: LabCandidate) -> Policy:
    policy = saved(candidate)
    policy.make_default()
    return policy


def saved(candidate: LabCandidate) -> Policy:
    if candidate.server_edit:
        raise Refused(
            "That is a feature of the API, which a bot turns on in its own requests. No policy does."
        )
    return saved_like(candidate.policy)


@transaction.atomic
def saved_like(unsaved: Policy) -> Policy:
    """The policy that has these settings, or a new one. No policy is overwritten."""
    policies = list(Policy.objects.select_for_update().order_by("-is_default", "pk"))
    wanted = settings_of(unsaved)
    policy = next((each for each in policies if settings_of(each) == wanted), unsaved)
    if not policy.pk:
        policy.name = _free_name(describe(policy), {each.name for each in policies})
        policy.save()
    return policy


def sizes(
    strategy: str, budgets: Sequence[int | None], turns: Sequence[int | None]
) -> list[dict[str, int | None]]:
    """The budgets or the numbers of turns, whichever the strategy goes by."""
    if strategy == FULL:
        return []
    if STRATEGIES[strategy].token_budget:
        return [{"token_budget": budget} for budget in budgets]
    return [{"max_turns": number} for number in turns]


def _free_name(wanted: str, taken: set[str]) -> str:
    numbered = (f"{wanted} ({number})" for number in count(2))
    return next(name for name in numbered if name not in taken) if wanted in taken else wanted
