from datetime import timedelta

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from costs import budgets, limits
from costs.forms.budgets import BudgetForm, ExcludedAppsForm, SpenderForm
from costs.models import Budget, Period, Spender, TagTotal
from costs.reports import shared_budgets, users
from costs.views.shared import require
from ctxkit import tags
from ctxkit.audit_notes import set_audit_note
from ctxkit.inputs import MAX_ID_LENGTH

PAGE_SIZE = 50


@permission_required("costs.view_budget", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    today = timezone.localdate()
    own = Budget.objects.filter(scope=Budget.Scope.USER).order_by("user_id")
    context = {
        "default": budgets.Budgets.load([]).default,
        "installation": budgets.installation_status(),
        "own": Paginator(own, PAGE_SIZE).get_page(request.GET.get("page")),
        "near_limit": {
            "Today": users.near_or_over(today),
            "Yesterday": users.near_or_over(today - timedelta(days=1)),
            "This month": users.near_or_over(today, Period.MONTH),
        },
        "shared": Paginator(shared_budgets.listed(), PAGE_SIZE).get_page(request.GET.get("shared")),
        "tag_defaults": Budget.objects.filter(scope=Budget.Scope.TAG_DEFAULT).order_by("tag_key"),
        "tag_keys": tags.keys_in_use(TagTotal.objects.all()),
        "apps_form": ExcludedAppsForm(),
    }
    return render(request, "costs/budgets.html", context)


@permission_required("costs.change_budget", raise_exception=True)
def choose_user(request: HttpRequest) -> HttpResponse:
    if 0 < len(user_id := request.GET.get("user", "").strip()) <= MAX_ID_LENGTH:
        return redirect("costs:user_budget", user_id)
    messages.error(request, f"A user id has 1 to {MAX_ID_LENGTH} characters; that one has {len(user_id)}.")
    return redirect("costs:budgets")


@permission_required("costs.change_budget", raise_exception=True)
def choose_shared(request: HttpRequest) -> HttpResponse:
    if budget := SpenderForm(request.GET).budget:
        return redirect(budget)
    messages.error(request, f"Name an app, or a tag's key. Each has 1 to {MAX_ID_LENGTH} characters.")
    return redirect("costs:budgets")


@permission_required("costs.change_budget", raise_exception=True)
def edit(request: HttpRequest, scope: str, **names: str) -> HttpResponse:
    if any(len(name) > MAX_ID_LENGTH for name in names.values()):
        raise Http404
    budget = limits.draft(scope, Spender(**names))
    if "delete" in request.POST:
        require(request, "costs.delete_budget")
        limits.remove(budget)
        set_audit_note(request, "Removed the budget")
        messages.success(request, f"Removed: {budget}.")
        return redirect("costs:budgets")
    form = BudgetForm(request.POST or None, instance=budget)
    if form.is_valid():
        limits.save(form.instance)
        messages.success(request, f"Saved: {budget}.")
        return redirect("costs:budgets")
    is_unseen = bool(budget.app or budget.tag_key) and not shared_budgets.has_calls(budget)
    return render(request, "costs/budget.html", {"form": form, "budget": budget, "is_unseen": is_unseen})


@require_POST
@permission_required("costs.change_excludedapp", raise_exception=True)
def exclude_apps(request: HttpRequest) -> HttpResponse:
    form = ExcludedAppsForm(request.POST)
    if form.is_valid():
        limits.exclude_apps(form.names)
        messages.success(request, "Saved which apps are left out of budgets.")
    for errors in form.errors.values():
        messages.error(request, str(errors[0]))
    return redirect("costs:budgets")
