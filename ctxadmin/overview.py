"""The first page: what today costs, and who and what needs a look."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from conversations.lab.advice import advise
from conversations.lab.report import Report
from conversations.models import Conversation, Exchange, LabRun
from conversations.models.conversation import NEWEST_FIRST
from conversations.views.filters import FLAGS
from costs.models import Alert, DailyTotal, Period
from costs.reports import charts, spend, users
from costs.reports.selection import Selection
from ctxadmin.demo import chats, loading

DAYS = 30
ROWS = 8
WORRIES = {
    "forgot": 4,
    "near_window": 2,
    "failed": 2,
}  # A flag, and how many conversations with it are listed.


@dataclass(frozen=True)
class Worry:
    flag: str
    conversation: Conversation

    @property
    def miss(self) -> Exchange | None:
        return self.conversation.exchanges.first_miss() if self.flag == "forgot" else None


def index(request: HttpRequest) -> HttpResponse:
    context: dict[str, Any] = {"has_data": Conversation.objects.exists() or DailyTotal.objects.exists()}
    if request.user.has_perm("costs.view_charge"):
        context |= _money()
    if request.user.has_perm("conversations.view_conversation"):
        context |= _conversations()
    return render(request, "overview.html", context)


def _money() -> dict[str, Any]:
    month, today = Selection.last_days(DAYS), timezone.localdate()
    yesterday = today - timedelta(days=1)
    near_limit = [
        *users.near_or_over(today),
        *users.near_or_over(yesterday),
        *users.near_or_over(today, Period.MONTH),
    ]
    return {
        "date": today,
        "today": spend.total(month.between(today, today)),
        "yesterday": spend.total(month.between(yesterday, yesterday)),
        "today_url": month.between(today, today).url,
        "yesterday_url": month.between(yesterday, yesterday).url,
        "month": spend.total(month),
        "projection": spend.projection(month),
        "figure": charts.daily(month),
        "near_limit": sorted(near_limit, key=lambda near: not near.limit_use.is_reached)[:ROWS],
        "more_near_limit": len(near_limit) > ROWS,
        "unseen_alerts": Alert.objects.filter(acknowledged_at=None)
        .exclude(kind__in=["test", "daily"])
        .count(),
    }


def _conversations() -> dict[str, Any]:
    shown = Conversation.objects.filter(is_archived=False).defer("system_prompt", "tools", "metadata")
    worries: list[Worry] = []
    for flag, most in WORRIES.items():
        flagged = shown.filter(FLAGS[flag][1]).exclude(pk__in=[each.conversation.pk for each in worries])
        worries += [Worry(flag, each) for each in flagged.order_by(*NEWEST_FIRST)[:most]]
    story = loading.samples().filter(session_id=chats.STORY).first()
    run = LabRun.objects.order_by("pk").last()
    return {
        "worries": worries,
        "story": story and story.exchanges.first_miss(),
        "run": run,
        "advice": advise(Report.of(run)) if run and run.state == LabRun.State.DONE else None,
    }
