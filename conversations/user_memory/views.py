"""A user's page: what is remembered of them across conversations, and from where."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from conversations import claude
from conversations.corrections import corrections_of, with_corrected_text
from conversations.models import MemoryItem
from conversations.summaries import editing
from conversations.summaries.forms import MemoryForm
from conversations.summaries.memory import extraction
from conversations.summaries.views.tab import READ, without_secrets
from conversations.user_memory import listing, unread
from conversations.user_memory.scope import conversations_of, is_one_person
from ctxkit.models import Job

ITEMS_A_PAGE = 100
REPLACED_SHOWN = 50


@permission_required(READ, raise_exception=True)
def index(request: HttpRequest, user_id: str) -> HttpResponse:
    return _page(request, user_id)


@permission_required([READ, "conversations.add_memoryitem"], raise_exception=True)
@require_POST
def read(request: HttpRequest, user_id: str) -> HttpResponse:
    unread.queue(unread.of_user(user_id))
    return redirect("user_memory:index", user_id)


@permission_required([READ, "conversations.change_memoryitem"], raise_exception=True)
def edit(request: HttpRequest, user_id: str, item: int) -> HttpResponse:
    edited = _item(request, user_id, item)
    if request.method != "POST":
        with_corrected_text([edited], corrections_of(edited.conversation))
        form = MemoryForm(initial={"kind": edited.kind, "text": edited.corrected_text, "seen": edited.etag})
        return _page(request, user_id, editing=edited, item_form=form)
    form = MemoryForm(request.POST)
    if not form.is_valid():
        return _page(request, user_id, 400, editing=edited, item_form=form)
    draft = form.cleaned_data | {"text": without_secrets(request, form.cleaned_data["text"])}
    try:
        editing.edit_item(edited, author=request.user.get_username(), **draft)
    except editing.Conflict:
        form = MemoryForm(initial=draft | {"seen": edited.etag})
        return _page(request, user_id, 409, editing=edited, item_form=form, item_conflict=True)
    messages.success(request, "Corrected. The next context has it.")
    return redirect("user_memory:index", user_id)


@permission_required([READ, "conversations.delete_memoryitem"], raise_exception=True)
@require_POST
def delete(request: HttpRequest, user_id: str, item: int) -> HttpResponse:
    removed = _item(request, user_id, item)
    try:
        editing.delete_item(removed, seen=request.POST.get("seen", ""))
    except editing.Conflict:
        messages.warning(
            request, f"Not removed: {removed.edited_by or 'somebody'} changed that item meanwhile."
        )
        return _page(request, user_id, 409)
    messages.success(request, "Removed. No other conversation will be told it.")
    return redirect("user_memory:index", user_id)


def _item(request: HttpRequest, user_id: str, pk: int) -> MemoryItem:
    item = get_object_or_404(MemoryItem, conversation__user_id=user_id, pk=pk)
    request.audit_subjects = [item.conversation_id]  # type: ignore[attr-defined]
    return item


def _page(request: HttpRequest, user_id: str, status: int = 200, **extra: Any) -> HttpResponse:
    statements = listing.statements_of(user_id)
    page = Paginator([each for each in statements if each.holds_at(None)], ITEMS_A_PAGE)
    shown = page.get_page(request.GET.get("page"))
    current = listing.rows(list(shown))
    replaced = listing.rows([each for each in statements if each.is_outdated][:REPLACED_SHOWN])
    latest = conversations_of(user_id).select_related("policy").order_by("-last_updated").first()
    context = {
        "user_id": user_id,
        "is_one_person": is_one_person(user_id),
        "latest": latest,
        "is_on": latest and latest.context_settings().user_memory,
        "uses_claude": latest and claude.available(latest),
        "page": shown,
        "current": sorted(current, key=lambda row: (row.item.conversation.app, row.item.by_kind())),
        "editing_is_shown": any(row.item == extra.get("editing") for row in current),
        "replaced": replaced,
        "most_replaced": REPLACED_SHOWN,
        **_reading(user_id),
        **extra,
    }
    return render(request, "user_memory/index.html", context, status=status)


def _reading(user_id: str) -> dict[str, Any]:
    waiting = unread.of_user(user_id)
    subjects = [str(pk) for pk in waiting.values_list("pk", flat=True)[: unread.READ_AT_ONCE]]
    theirs = Job.objects.filter(kind=extraction.extract.kind, subject__in=subjects).order_by("pk")
    newest = theirs.last()
    return {
        "unread": waiting.count(),
        "read_at_once": len(subjects),
        "being_read": theirs.filter(state__in=Job.ACTIVE).count(),
        "failure": newest.error if newest and newest.state == Job.State.FAILED else "",
    }
