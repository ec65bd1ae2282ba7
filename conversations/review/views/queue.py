"""The review queue's pages."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from conversations.analysis.flags import checking
from conversations.models import Conversation, Flag
from conversations.models.conversation import LARGE_FIELDS
from conversations.models.flags import FlagKind
from conversations.review import actions, queue, rates
from conversations.review.forms import GroupForm

CATCH_UP_SECONDS = 0.5
PAGE_SIZE = 50

may_read = permission_required("conversations.view_conversation", raise_exception=True)
may_review = permission_required(
    ["conversations.view_conversation", "conversations.change_flag"], raise_exception=True
)


@may_read
def index(request: Any) -> HttpResponse:
    checking.catch_up(CATCH_UP_SECONDS)
    form = queue.QueueForm(request.GET)
    flags = form.flags(request.user)
    groups = queue.groups(flags)
    ever = form.flags(request.user, of_all_time=True)
    context = {
        "form": form,
        "groups": groups[: queue.MOST_GROUPS],
        "has_more": len(groups) > queue.MOST_GROUPS,
        "has_older": form.since and ever.filter(created_at__lt=form.since).exists(),
        "unchecked": checking.count_due(),
    }
    if "group" in form.query and groups:
        context |= _chats(flags, request.GET.get("page"))
    return render(request, "review/queue.html", context)


def _chats(flags: QuerySet[Flag], number: str | None) -> dict[str, Any]:
    page = Paginator(queue.chats(flags), PAGE_SIZE).get_page(number)
    pks = [row["conversation"] for row in page]
    conversations = Conversation.objects.defer(*LARGE_FIELDS, "metadata").in_bulk(pks)
    latest_first = (
        flags.filter(conversation__in=pks)
        .select_related("assignee", "message")
        .order_by("-created_at", "-pk")
    )
    firsts = {flag.conversation_id: flag for flag in latest_first}
    rows = [
        (conversations[pk], firsts[pk], row["count"])
        for row in page
        if (pk := row["conversation"]) in firsts.keys() & conversations.keys()
    ]
    return {"page": page, "chats": rows}


@may_read
def next_chat(request: Any) -> HttpResponse:
    """Open the first conversation of the queue, or the one after or before a flag."""
    backwards = "before" in request.GET
    current = flag_named(request.GET.get("before") or request.GET.get("after"))
    return move(request, current, backwards=backwards)


def move(request: Any, current: Flag | None, *, backwards: bool = False) -> HttpResponse:
    form = queue.QueueForm(request.GET)
    if flag := queue.neighbour(form.flags(request.user), current, backwards=backwards):
        return redirect(flag.url_in(form.query))
    messages.info(request, "That was the last one." if current else "Nothing there is waiting for a review.")
    return redirect(reverse("review:queue", query={k: v for k, v in form.query.items() if k != "group"}))


def flag_named(pk: str | None) -> Flag | None:
    is_number = pk and pk.isascii() and pk.isdigit() and len(pk) < 19
    return Flag.objects.filter(pk=int(pk)).first() if pk and is_number else None


@may_review
@require_POST
def change_group(request: Any) -> HttpResponse:
    """Flags that came after the page was drawn are left as they are, and so are other people's."""
    chosen, form = queue.QueueForm(request.GET), GroupForm(request.POST)
    if form.is_valid() and "group" in chosen.query:
        flags = chosen.flags(request.user).filter(pk__lte=form.cleaned_data["newest_flag"], resolved_at=None)
        is_taking = form.cleaned_data["action"] == "take"
        others = flags.exclude(assignee=None).exclude(assignee=request.user)
        flags = flags.exclude(pk__in=others)
        request.audit_subjects = list(flags.values_list("conversation", flat=True).distinct())
        left = others.values("conversation").distinct().count()
        flags.update(assignee=request.user) if is_taking else actions.resolve(flags, request.user)
        done = f"{'Assigned to you' if is_taking else 'Resolved'}: {len(request.audit_subjects):,}."
        messages.success(request, done + (f" Left to their own reviewers: {left:,}." if left else ""))
    return redirect(reverse("review:queue", query={k: v for k, v in chosen.query.items() if k != "group"}))


@may_read
def show_rates(request: Any) -> HttpResponse:
    checking.catch_up(CATCH_UP_SECONDS)
    context = {
        "apps": rates.by_app(),
        "kinds": FlagKind,
        "days": rates.DAYS,
        "unchecked": checking.count_due(),
    }
    return render(request, "review/rates.html", context)
