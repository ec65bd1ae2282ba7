"""The overview's items for cache misses that are costing money now."""

import heapq
from collections.abc import Iterator
from operator import itemgetter

from django.db.models import Sum
from django.http import HttpRequest
from django.utils import timezone

from conversations.analysis import findings
from costs.alerts.attention import shown_anomalies
from costs.models import Alert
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
MOST_WEIGHED = 6
MOST_SHOWN = 2


def cache_breaks(request: HttpRequest) -> Iterator[AttentionItem]:
    """Each app's dearest cause. Those that began lately come first, since something has just gone wrong."""
    recent = Selection.last_days(RECENT_DAYS)
    curable = (each for each in findings.cache_findings(Selection.last_days(DAYS)) if each.is_curable)
    losses = sorted(
        ((sum(each.nanos_by_day[day] for day in recent.days), each) for each in curable), key=itemgetter(0)
    )
    if not (dearest := {each.app: (nanos, each) for nanos, each in losses if nanos >= LEAST_NANOS}):
        return
    for app in shown_anomalies().filter(kind=Alert.Kind.CACHE).values_list("app", flat=True):
        dearest.pop(app, None)  # Its alert is on the overview already.
    spent = dict(recent.totals().values_list("app").annotate(Sum("cost_nanos")))
    shares = ((nanos, nanos / int(spent.get(app) or nanos), each) for app, (nanos, each) in dearest.items())
    large = heapq.nlargest(
        MOST_WEIGHED, (each for each in shares if each[1] >= LEAST_SHARE), key=itemgetter(0)
    )
    for nanos, share, finding in sorted(large, key=lambda each: not each[2].is_new)[:MOST_SHOWN]:
        name = truncatechars(finding.app or "An app with no name", 60)
        name += "" if finding.agent == MAIN_AGENT else f" ({truncatechars(finding.agent, 40)})"
        lost = f"About {money.display(nanos)} since yesterday, or {min(share, 1):.0%} of its spend."
        began = timezone.localtime(finding.first_seen)
        since = f"Since {began:%a %b} {began.day}, {began:%H:%M}, when {finding.wording.began}"
        yield AttentionItem(
            f"{name} is losing money to cache misses",
            f"{since if finding.is_new else finding.wording.title}. {lost}",
            "See why",
            finding.url,
            "bad" if finding.is_new and share >= BAD_SHARE else "warn",
        )
