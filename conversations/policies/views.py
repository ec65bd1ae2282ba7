from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import PermissionDenied
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from conversations import claude
from conversations.context import STRATEGIES
from conversations.models import Conversation, Policy, TokenFactor
from conversations.models.policy import NEW_DEFAULTS
from conversations.modes import rollouts
from conversations.policies.forms import AssignForm, PolicyForm
from ctxkit.errors import Refused


@permission_required("conversations.view_policy", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    Policy.objects.default()
    policies = Policy.objects.annotate(assigned=Count("conversation")).order_by("-is_default", "name")
    rows = [(policy, STRATEGIES[policy.strategy]) for policy in policies]
    context = {"rows": rows, "strategies": STRATEGIES, "factors": TokenFactor.objects.order_by("family")}
    models = (
        sorted({policy.effective_summary_model for policy in policies}) if settings.ANTHROPIC_API_KEY else []
    )
    context["missing_prices"] = list(filter(None, map(claude.missing_price, models)))
    return render(request, "policies/index.html", context)


@permission_required("conversations.change_policy", raise_exception=True)
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    Policy.objects.default()  # So that a new policy cannot take its name first.
    policy = None if pk is None else get_object_or_404(Policy, pk=pk)
    form = PolicyForm(request.POST or None, instance=policy, initial=None if policy else NEW_DEFAULTS)
    if form.is_valid():
        messages.success(request, f"Saved “{form.save()}”. It applies from the next context on.")
        return redirect("policies:index")
    return render(request, "policies/edit.html", {"form": form, "policy": policy})


@require_POST
@permission_required("conversations.change_policy", raise_exception=True)
def make_default(request: HttpRequest, pk: int) -> HttpResponse:
    policy = get_object_or_404(Policy, pk=pk)
    policy.make_default()
    messages.success(request, f"“{policy}” is now the default policy.")
    return redirect("policies:index")


@require_POST
@permission_required("conversations.delete_policy", raise_exception=True)
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    policy = get_object_or_404(Policy, pk=pk)
    if policy.is_default:
        messages.error(request, "Make another policy the default before you delete this one.")
    elif apps := rollouts.apps_using(policy):
        messages.error(request, f"The gateway uses this policy for {', '.join(apps)}. Change that first.")
    else:
        policy.delete()
        messages.success(request, f"Deleted “{policy}”. Its conversations now follow the default.")
    return redirect("policies:index")


@require_POST
@permission_required("conversations.change_conversation", raise_exception=True)
def assign(request: HttpRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    form = AssignForm(request.POST, may_add=True)
    if form.wants_a_row and not request.user.has_perm("conversations.change_policy"):
        raise PermissionDenied
    try:
        if not form.is_valid():
            raise Refused("That policy no longer exists.")
        form.save(conversation)
    except Refused as refusal:
        messages.error(request, str(refusal))
    else:
        messages.success(request, f"This conversation now follows “{conversation.effective_policy}”.")
    return redirect(reverse("contextmap:index", args=[pk], query=form.query))
