"""Routes for spend and budgets."""

from typing import Any
from urllib.parse import unquote

from django.http import HttpRequest
from django.utils import timezone
from ninja import Body, Path, Query, Router, Status

from costs import budgets, limits
from costs.models import Budget, ExcludedApp, Spender
from costs.reports import groups, spend
from costs.schemas import (
    BudgetCheckOut,
    BudgetIn,
    BudgetOut,
    BudgetStatusOut,
    CallLabels,
    DayOut,
    ExcludedApps,
    GroupOut,
    SharedBudgetOut,
    SpendOut,
    SpendQuery,
)
from ctxkit import locks, money, paging, tags
from ctxkit.errors import Refused
from ctxkit.inputs import MAX_ID_LENGTH, Identifier, clean_text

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
def get_user_budget(
    request: HttpRequest, user_id: Path[Identifier], query: Query[CallLabels]
) -> BudgetCheckOut:
    """Ask before calling the model. An `app` that is left out of budgets is held only to its own."""
    check = budgets.check_user(user_id, query.app, tags.readings(query.tag))
    return BudgetCheckOut.of_user(user_id, check)


@router.put("/users/{any_text:user_id}/budget", response=BudgetCheckOut)
def put_user_budget(request: HttpRequest, user_id: Path[Identifier], body: Body[BudgetIn]) -> BudgetCheckOut:
    """Give this user a budget of their own. It replaces the default one whole."""
    _save(body.budget(Budget.Scope.USER, Spender(user_id)))
    return BudgetCheckOut.of_user(user_id, budgets.check_user(user_id))


@router.delete("/users/{any_text:user_id}/budget", response=BudgetCheckOut)
def delete_user_budget(request: HttpRequest, user_id: Path[Identifier]) -> BudgetCheckOut:
    """Put this user back under the default budget."""
    limits.remove(Budget(scope=Budget.Scope.USER, user_id=user_id))
    return BudgetCheckOut.of_user(user_id, budgets.check_user(user_id))


@router.get("/budgets/default", response=BudgetOut)
def get_default_budget(request: HttpRequest) -> BudgetOut:
    """The budget that each user has, unless they have their own."""
    return BudgetOut.of(budgets.Budgets.load([]).default)


@router.put("/budgets/default", response=BudgetOut)
def put_default_budget(request: HttpRequest, body: Body[BudgetIn]) -> BudgetOut:
    _save(body.budget(Budget.Scope.DEFAULT))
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
    _save(body.budget(Budget.Scope.INSTALLATION))
    return get_installation_budget(request)


@router.delete("/budgets/installation", response={204: None})
def delete_installation_budget(request: HttpRequest) -> Status[None]:
    limits.remove(Budget(scope=Budget.Scope.INSTALLATION))
    return Status(204, None)


@router.get("/budgets/apps/{any_text:app}", response=SharedBudgetOut)
def get_app_budget(request: HttpRequest, app: Path[Identifier]) -> SharedBudgetOut:
    """The budget for all of one app's calls."""
    return SharedBudgetOut.of_shared(budgets.status_of(Spender(app=app)))


@router.put("/budgets/apps/{any_text:app}", response=SharedBudgetOut)
def put_app_budget(request: HttpRequest, app: Path[Identifier], body: Body[BudgetIn]) -> SharedBudgetOut:
    _save(body.budget(Budget.Scope.APP, Spender(app=app)))
    return get_app_budget(request, app)


@router.delete("/budgets/apps/{any_text:app}", response={204: None})
def delete_app_budget(request: HttpRequest, app: Path[Identifier]) -> Status[None]:
    limits.remove(Budget(scope=Budget.Scope.APP, app=app))
    return Status(204, None)


@router.get("/budgets/tags/{key}/{any_text:value}", response=SharedBudgetOut)
def get_tag_budget(request: HttpRequest, key: Path[Identifier], value: Path[Identifier]) -> SharedBudgetOut:
    """The budget for the calls with this tag: its own, or else its key's default."""
    tag = limits.named(Budget.Scope.TAG, _tag(request, key, value)).spender
    return SharedBudgetOut.of_shared(budgets.status_of(tag))


@router.put("/budgets/tags/{key}/{any_text:value}", response=SharedBudgetOut)
def put_tag_budget(
    request: HttpRequest, key: Path[Identifier], value: Path[Identifier], body: Body[BudgetIn]
) -> SharedBudgetOut:
    """The value `*` sets the default: what each value of the key has, unless it has a budget of its own."""
    _save(body.budget(Budget.Scope.TAG, _tag(request, key, value)))
    return get_tag_budget(request, key, value)


@router.delete("/budgets/tags/{key}/{any_text:value}", response={204: None})
def delete_tag_budget(request: HttpRequest, key: Path[Identifier], value: Path[Identifier]) -> Status[None]:
    limits.remove(limits.named(Budget.Scope.TAG, _tag(request, key, value)))
    return Status(204, None)


@router.get("/budgets/excluded-apps", response=ExcludedApps)
def get_excluded_apps(request: HttpRequest) -> ExcludedApps:
    """The apps, such as staging, whose spend counts toward no budget but their own."""
    return ExcludedApps(apps=sorted(ExcludedApp.objects.values_list("name", flat=True)))


@router.put("/budgets/excluded-apps", response=ExcludedApps)
def put_excluded_apps(request: HttpRequest, body: Body[ExcludedApps]) -> ExcludedApps:
    """Leave these apps, and no others, out of budgets."""
    limits.exclude_apps(body.apps)
    return get_excluded_apps(request)


def _save(budget: Budget) -> None:
    if fault := limits.fault_of_fallback(budget):
        raise Refused(fault, status=422)
    if not budget.is_exemption or budget.scope == Budget.Scope.USER or limits.replaced_default(budget):
        limits.save(budget)
    elif budget.scope in (Budget.Scope.DEFAULT, Budget.Scope.INSTALLATION):
        limits.remove(budget)  # Programs written for 0.1.0 lift these limits by setting them to null.
    else:
        raise Refused("This budget has no limit. Give one, or remove the budget with DELETE.", status=422)


def _tag(request: HttpRequest, key: str, value: str) -> Spender:
    """Routes match the decoded path, in which a slash of the key's looks like the one after it."""
    if sent := request.META.get("RAW_URI", "").partition("?")[0].partition("/budgets/tags/")[2]:
        key, value = (clean_text(unquote(part)) for part in sent.partition("/")[::2])
    if not (0 < len(key) <= MAX_ID_LENGTH and value):
        raise Refused(f"Name a tag's key and value, each of 1 to {MAX_ID_LENGTH} characters.", status=422)
    return Spender.tag(key, value)
