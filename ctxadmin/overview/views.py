"""The overview page: what needs attention, today's spend, and users near their budgets."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from conversations.filters import flagged as with_flag
from conversations.lab.advice import advise
from conversations.lab.report import Report
from conversations.models import Conversation, Exchange, LabRun
from conversations.models.conversation import LARGE_FIELDS, NEWEST_FIRST
from costs import budgets
from costs.models import Alert, DailyTotal, Period
from costs.reports import charts, spend, users
from costs.reports.selection import Selection
from ctxadmin.demo import chats, loading
from ctxadmin.overview import attention

DAYS = 30
ROWS = 8
ROWS_BY_FLAG = {"forgot": 4, "near_window": 2, "failed": 2}


@dataclass(frozen=True)
class FlaggedConversation:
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
    context["attention"] = attention.items(request)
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
        "installation": budgets.installation_status(),
        "near_limit": sorted(near_limit, key=lambda near: not near.limit_use.is_reached)[:ROWS],
        "more_near_limit": len(near_limit) > ROWS,
        "unseen_alerts": Alert.objects.open().count(),
    }


def _conversations() -> dict[str, Any]:
    shown = Conversation.objects.filter(is_archived=False).defer(*LARGE_FIELDS, "metadata")
    flagged: list[FlaggedConversation] = []
    for flag, most in ROWS_BY_FLAG.items():
        matching = with_flag(shown, flag).exclude(pk__in=[each.conversation.pk for each in flagged])
        flagged += [FlaggedConversation(flag, each) for each in matching.order_by(*NEWEST_FIRST)[:most]]
    example = loading.samples().filter(session_id=chats.FORGOT_EXAMPLE).first()
    run = LabRun.objects.order_by("pk").last()
    return {
        "flagged": flagged,
        "example": example and example.exchanges.first_miss(),
        "run": run,
        "advice": advise(Report.of(run)) if run and run.state == LabRun.State.DONE else None,
    }
