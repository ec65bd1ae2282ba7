"""The overview's items for cache misses that are costing money now."""

from collections.abc import Iterator

from django.db.models import Sum
from django.http import HttpRequest
from django.utils import timezone

from conversations.analysis import findings
from costs.models.charge import MAIN_AGENT
from costs.reports.selection import Selection
from ctxkit import money
from ctxkit.attention import AttentionItem
from ctxkit.templatetags.kit import truncatechars

DAYS = 30
RECENT_DAYS = 2
LEAST_NANOS = money.to_nanos("0.10")
LEAST_SHARE = 0.1  # Of the app's recent spend.
BAD_SHARE = 0.3
MOST_SHOWN = 2


def cache_breaks(request: HttpRequest) -> Iterator[AttentionItem]:
    """Those that began lately come first, since something has just gone wrong there."""
    recent = Selection.last_days(RECENT_DAYS)
    costly = [
        (finding, nanos)
        for finding in findings.cache_findings(Selection.last_days(DAYS))
        if finding.is_curable
        and (nanos := sum(finding.nanos_by_day[day] for day in recent.days)) >= LEAST_NANOS
    ]
    if not costly:
        return
    spent = dict(recent.totals().values_list("app").annotate(Sum("cost_nanos")))
    large = [
        (each, nanos, share)
        for each, nanos in costly
        if (share := nanos / int(spent.get(each.app) or nanos)) >= LEAST_SHARE
    ]
    large = sorted(large, key=lambda each: -each[1])[: 2 * MOST_SHOWN]
    for finding, nanos, share in sorted(large, key=lambda each: not each[0].is_new)[:MOST_SHOWN]:
        name = truncatechars(finding.app or "An app with no name", 60)
        name += "" if finding.agent == MAIN_AGENT else f" ({truncatechars(finding.agent, 40)})"
        lost = f"About {money.display(nanos)} since yesterday, or {min(share, 1):.0%} of its spend."
        began = timezone.localtime(finding.first_seen)
        since = f"Since {began:%a %b} {began.day}, {began:%H:%M}, when {finding.wording.began}"
        yield AttentionItem(
            f"{name} is losing money to cache misses",
            f"{since if finding.is_new else finding.wording.title}. {lost}",
            "See the evidence and the cure",
            finding.url,
            "bad" if finding.is_new and share >= BAD_SHARE else "warn",
        )
