"""Routes for spend and budgets."""

from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from ninja import Body, Path, Query, Router, Status

from costs import budgets, limits
from costs.models import Budget, ExcludedApp
from costs.reports import groups, spend
from costs.schemas import (
    BudgetCheckOut,
    BudgetIn,
    BudgetOut,
    BudgetStatusOut,
    DayOut,
    ExcludedApps,
    GroupOut,
    SpendOut,
    SpendQuery,
)
from ctxkit import locks, money, paging
from ctxkit.inputs import Identifier

router = Router(tags=["Costs"])


@router.get("/spend", response=SpendOut, exclude_unset=True)
def get_spend(request: HttpRequest, query: Query[SpendQuery]) -> SpendOut:
    """Spend by day, for the days with calls, and by group. The groups of all pages add up to the total."""
    with locks.snapshot():
        days = spend.by_day(query.selection)
        grouped = _page_of_groups(query, query.group_by) if query.group_by else {}
    return SpendOut(
        total_usd=money.exact(sum(day.cost_nanos for day in days)),
        calls=sum(day.calls for day in days),
        unpriced_calls=sum(day.unpriced_calls for day in days),
        time_zone=timezone.get_current_timezone_name(),
        days=[DayOut(date=day.key, cost_usd=money.exact(day.cost_nanos), **vars(day)) for day in days],
        **grouped,
    )


def _page_of_groups(query: SpendQuery, group_by: str) -> dict[str, Any]:
    skip, limit = paging.skipped(query.cursor), query.limit
    found = groups.ranked(query.selection, group_by, skip, limit and limit + 1)
    return {
        "groups": [
            GroupOut(key, money.exact(cost), calls, unpriced) for key, calls, unpriced, cost in found[:limit]
        ],
        "next": str(skip + limit) if limit and len(found) > limit else None,
    }


@router.get("/users/{any_text:user_id}/budget", response=BudgetCheckOut)
def get_user_budget(request: HttpRequest, user_id: Path[Identifier], app: str = "") -> BudgetCheckOut:
    """Ask before calling the model. An `app` that is left out of budgets is always allowed."""
    return BudgetCheckOut.of_user(user_id, budgets.check_user(user_id, app))


@router.put("/users/{any_text:user_id}/budget", response=BudgetCheckOut)
def put_user_budget(request: HttpRequest, user_id: Path[Identifier], body: Body[BudgetIn]) -> BudgetCheckOut:
    """Give this user a budget of their own. It replaces the default one whole."""
    limits.save(body.budget(Budget.Scope.USER, user_id))
    return get_user_budget(request, user_id)


@router.delete("/users/{any_text:user_id}/budget", response=BudgetCheckOut)
def delete_user_budget(request: HttpRequest, user_id: Path[Identifier]) -> BudgetCheckOut:
    """Put this user back under the default budget."""
    limits.remove(Budget(scope=Budget.Scope.USER, user_id=user_id))
    return get_user_budget(request, user_id)


@router.get("/budgets/default", response=BudgetOut)
def get_default_budget(request: HttpRequest) -> BudgetOut:
    """The budget that each user has, unless they have their own."""
    return BudgetOut.of(budgets.Budgets.load([]).default)


@router.put("/budgets/default", response=BudgetOut)
def put_default_budget(request: HttpRequest, body: Body[BudgetIn]) -> BudgetOut:
    limits.save(body.budget(Budget.Scope.DEFAULT))
    return get_default_budget(request)


@router.delete("/budgets/default", response={204: None})
def delete_default_budget(request: HttpRequest) -> Status[None]:
    limits.remove(Budget(scope=Budget.Scope.DEFAULT))
    return Status(204, None)


@router.get("/budgets/installation", response=BudgetStatusOut)
def get_installation_budget(request: HttpRequest) -> BudgetStatusOut:
    """The budget for all users together, and for ctxadmin's own calls."""
    return BudgetStatusOut.of_status(budgets.installation_status())


@router.put("/budgets/installation", response=BudgetStatusOut)
def put_installation_budget(request: HttpRequest, body: Body[BudgetIn]) -> BudgetStatusOut:
    limits.save(body.budget(Budget.Scope.INSTALLATION))
    return get_installation_budget(request)


@router.delete("/budgets/installation", response={204: None})
def delete_installation_budget(request: HttpRequest) -> Status[None]:
    limits.remove(Budget(scope=Budget.Scope.INSTALLATION))
    return Status(204, None)


@router.get("/budgets/excluded-apps", response=ExcludedApps)
def get_excluded_apps(request: HttpRequest) -> ExcludedApps:
    """The apps, such as staging, whose spend no budget counts."""
    return ExcludedApps(apps=sorted(ExcludedApp.objects.values_list("name", flat=True)))


@router.put("/budgets/excluded-apps", response=ExcludedApps)
def put_excluded_apps(request: HttpRequest, body: Body[ExcludedApps]) -> ExcludedApps:
    """Leave these apps, and no others, out of budgets."""
    limits.exclude_apps(body.apps)
    return get_excluded_apps(request)
