"""Puts an anomaly into words, with its cause and a link.

The words go to mailboxes and chat channels, so they quote no prompt and name no user. The link opens for
everyone who may see costs.
"""

from collections import Counter
from datetime import date, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from conversations.analysis import profiling
from conversations.analysis.findings import Finding, cache_findings
from costs import change
from costs.change import wording
from costs.models.charge import MAIN_AGENT
from costs.reports import performance
from costs.reports.selection import Selection
from ctxadmin.monitoring.rules import DAY, WEEK, Anomaly, Traffic
from ctxkit import money
from ctxkit.templatetags.kit import percent

LEAST_EXPLAINED = 1 / 3  # Of the extra cost, for a kind of cache miss to be named as its cause.
ANALYSIS_SECONDS = 10  # For the newest calls, which may be the ones that show it.


class Explanation(NamedTuple):
    """What `Alert.anomaly` holds."""

    title: str
    evidence: str
    cause: str
    path: str
    figures: dict[str, Any]
    """For webhooks."""


def spike(app: str, anomaly: Anomaly, traffic: Traffic) -> Explanation:
    day, cost, usual = anomaly.day, anomaly.reading.cost, round(anomaly.usual)
    like = traffic.like(day, lambda reading: reading.cost) if traffic.is_known(day) else day - DAY
    found = change.compare(Selection(day, day, app=app), Selection(like, like, app=app))
    profiling.catch_up(found.both, seconds=ANALYSIS_SECONDS)
    if not traffic.is_known(day):
        usually = "It is new, and has at least doubled the spend of all apps together."
    elif traffic.before(day, WEEK, 1):
        usually = f"A usual {day:%A} costs {money.display(usual)}."
    else:
        usually = f"The dearest day of its first week had cost {money.display(usual)}."
    return Explanation(
        f"Spend spike in {_name(app)}: {money.display(cost)}",
        f"{_name(app, 'The')} spent {money.display(cost)} {_when(anomaly)}. {usually}",
        f"Against {like:%b} {like.day}: {change.sentence(found)}",
        found.url,
        {
            "spent_usd": money.exact(cost),
            "usual_usd": money.exact(usual),
            "effect": max(found.effects, key=lambda effect: found.effects[effect]).value,
        },
    )


def cache_fall(app: str, anomaly: Anomaly, traffic: Traffic) -> Explanation:
    day, hits, usual = anomaly.day, 1 - anomaly.value, 1 - anomaly.usual
    cause, path = _cause_of_misses(app, anomaly) or _unknown_cause(app, day, traffic)
    return Explanation(
        f"Cache hits fell to {percent(hits)} in {_name(app)}",
        f"{_name(app, 'The')} read {percent(hits)} of its prompt tokens from the cache {_when(anomaly)}, "
        f"against a usual {percent(usual)}. That cost about {money.display(anomaly.extra_cost)} more.",
        cause,
        path,
        _rates("hit_rate", hits, usual) | {"extra_usd": money.exact(anomaly.extra_cost)},
    )


def error_rise(app: str, anomaly: Anomaly, traffic: Traffic) -> Explanation:
    reading, days = anomaly.reading, _days(app, anomaly)
    return Explanation(
        f"Errors rose to {percent(anomaly.value)} in {_name(app)}",
        f"{reading.errors:,} of the {reading.attempts:,} calls in {_name(app)} failed {_when(anomaly)}, "
        f"against a usual {anomaly.usual:.1%}.",
        _cause_of_errors(days),
        performance.url(days.between(anomaly.day - 2 * WEEK, anomaly.day)),
        _rates("error_rate", anomaly.value, anomaly.usual)
        | {"errors": reading.errors, "calls": reading.attempts},
    )


def _cause_of_misses(app: str, anomaly: Anomaly) -> tuple[str, str] | None:
    """The cause whose waste grew most, and its page. The dearest may be one that the app has always had."""
    days = _days(app, anomaly)
    recent = days.between(anomaly.day - DAY, anomaly.day)
    profiling.catch_up(recent, seconds=ANALYSIS_SECONDS)
    week = days.between(recent.first - WEEK, recent.first - DAY)
    usual = Counter({_key(each): each.wasted_nanos // 7 for each in cache_findings(week, with_expected=True)})

    def growth(finding: Finding) -> int:
        return finding.wasted_nanos - usual[_key(finding)] * len(days.days)

    findings = [each for each in cache_findings(days, with_expected=True) if not each.is_sample]
    main = max(findings, key=growth, default=None)
    if main is None or growth(main) < LEAST_EXPLAINED * anomaly.extra_cost:
        return None
    place = "" if main.agent == MAIN_AGENT else f" in the agent {main.agent}"
    since = ""
    if not usual[_key(main)]:
        same = (each for each in cache_findings(recent, with_expected=True) if _key(each) == _key(main))
        since = f", since {wording.moment(next(same, main).first_seen)}"
    return f"{main.wording.title}{place}{since}. {main.wording.cure}", main.url


def _unknown_cause(app: str, day: date, traffic: Traffic) -> tuple[str, str]:
    like = traffic.like(day, lambda reading: reading.cost)
    found = change.compare(Selection(day, day, app=app), Selection(like, like, app=app))
    cause = (
        "The stored requests show no cause. Calls that come without their request cannot be compared, and "
        "new kinds of call may have less to share."
    )
    caching = change.Effect.CACHING
    if found.effects[caching] > 0 and (agent := found.behind(caching)[0].agent) != MAIN_AGENT:
        cause += f" The largest loss is in the agent {agent}."
    return cause, found.url


def _cause_of_errors(days: Selection) -> str:
    """The model and status whose failures most exceed the week before's."""
    week = days.between(days.first - WEEK, days.first - DAY)
    before, now = (performance.grouped(each, "model", samples=False) for each in (week, days))
    excess = Counter[tuple[str, int]]()
    for key, figures in now.items():
        for status, count in figures.statuses.items():
            usual = before[key].statuses[status] / before[key].calls if key in before else 0
            excess[key[0], status] = round(count - usual * figures.calls)
    if not (excess := +excess):
        return "The failures have no cause in common."
    parts = [
        f"{percent(count / excess.total())} {'are ' * (at == 0)}{performance.status_name(status)}"
        + (f" on {model}" if model else "")
        for at, ((model, status), count) in enumerate(excess.most_common(3))
    ]
    return f"Of the extra failures, {', '.join(parts)}."


def _days(app: str, anomaly: Anomaly) -> Selection:
    """The last hour may have begun yesterday."""
    first = timezone.localdate(timezone.now() - timedelta(hours=1)) if anomaly.is_hour else anomaly.day
    return Selection(min(first, anomaly.day), anomaly.day, app=app)


def _key(finding: Finding) -> tuple[int, str]:
    return finding.series, finding.cause


def _rates(name: str, value: float, usual: float) -> dict[str, Any]:
    return {name: round(value, 4), f"usual_{name}": round(usual, 4)}


def _when(anomaly: Anomaly) -> str:
    now, day = timezone.localtime(), f"{anomaly.day:%A, %b} {anomaly.day.day}"
    clock = f"{now:%H:%M} ({timezone.get_current_timezone_name()})"
    if anomaly.is_hour:
        return f"in the hour to {clock} on {day}"
    return f"by {clock} on {day}" if anomaly.day == now.date() else f"on {day}"


def _name(app: str, article: str = "the") -> str:
    return app or f"{article} app with no name"
