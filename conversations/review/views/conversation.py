"""A conversation's Review tab: the transcript at a flag, beside what reviewers have made of it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import Case, Value, When
from django.db.models.functions import Coalesce
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from conversations.analysis.flags import checking
from conversations.models import Conversation, Flag
from conversations.models.agent import UNNAMED_AGENT
from conversations.review import actions, queue
from conversations.review.forms import ReviewForm
from conversations.review.views.queue import CATCH_UP_SECONDS, flag_named, may_read, may_review, move
from conversations.views.jinja import render_chat
from conversations.views.pages import TranscriptPage
from ctxkit.errors import Refused

MOST_FLAGS = 1000
MOST_LINKS = 8
MOST_LISTED = 100


@dataclass(frozen=True)
class FlagGroup:
    """A conversation's flags of one kind and subject, the oldest first."""

    flags: list[Flag]

    @property
    def headline(self) -> str:
        return queue.headline(self.flags[0].kind, self.flags[0].subject)

    @property
    def newest_pk(self) -> int:
        return max(flag.pk for flag in self.flags)

    @property
    def is_open(self) -> bool:
        return any(flag.resolved_at is None for flag in self.flags)

    @property
    def shown(self) -> list[Flag]:
        return self.flags[:MOST_LINKS]


@may_read
def show(request: Any, pk: UUID) -> HttpResponse:
    checking.catch_up(CATCH_UP_SECONDS, among=Conversation.objects.filter(pk=pk))
    return _page(request, get_object_or_404(Conversation, pk=pk))


def _page(request: Any, conversation: Conversation, form: ReviewForm | None = None) -> HttpResponse:
    rows = conversation.flags.select_related("message").defer("message__content", "message__content_blocks")
    side_agent = Coalesce("exchange__agent__name", Value(UNNAMED_AGENT))
    rows = rows.annotate(side_agent=Case(When(exchange__is_main=False, then=side_agent)))
    flags: list[Flag] = list(rows.order_by("created_at", "pk")[:MOST_FLAGS])
    still_open = [flag for flag in flags if not flag.resolved_at]
    current = _current(request, conversation) or next(iter(still_open or flags), None)
    by_group = defaultdict(list)
    for flag in flags:
        by_group[flag.kind, flag.subject].append(flag)
    assignee = next((flag.assignee_id for flag in still_open if flag.assignee_id), None)
    at = current.message.position if current and current.message else None
    page, place = TranscriptPage(conversation, at or 0), queue.QueueForm(request.GET)
    context = {
        "conversation": conversation,
        "current": current,
        "groups": [FlagGroup(each) for each in by_group.values()],
        "has_open": bool(still_open),
        "form": form or ReviewForm(conversation, initial={"assignee": assignee, "assignee_was": assignee}),
        "queue_query": place.query,
        "page": page,
        "chat": render_chat(
            "transcript.jinja",
            page=page,
            at=at,
            transcript_url=conversation.get_absolute_url(),
            may_pin=False,
            may_see_costs=request.user.has_perm("costs.view_charge"),
        ),
        "notes": conversation.notes.select_related("message").order_by("-pk")[:MOST_LISTED],
        "labels": conversation.review_labels.order_by("text")[:MOST_LISTED],
        "feedback": conversation.feedback.select_related("message").order_by("-pk")[:MOST_LISTED],
        "answers": conversation.answers.exclude(verdict="")
        .select_related("question")
        .order_by("-pk")[:MOST_LISTED],
    }
    return render(request, "review/conversation.html", context, status=422 if form else 200)


def _current(request: Any, conversation: Conversation) -> Flag | None:
    flag = flag_named(request.GET.get("flag"))
    return flag if flag and flag.conversation_id == conversation.pk else None


@may_review
@require_POST
def save(request: Any, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(Conversation, pk=pk)
    form, current = ReviewForm(conversation, request.POST), _current(request, conversation)
    if not form.is_valid():
        return _page(request, conversation, form)
    given, query = form.cleaned_data, queue.QueueForm(request.GET).query
    here = current.url_in(query) if current else reverse("review:conversation", args=[pk], query=query)
    _add_what_was_typed(request, conversation, given, current)
    try:
        _change_flags(request, conversation, given)
        if given["probe"]:
            actions.make_probe(get_object_or_404(conversation.flags, pk=given["probe"]))
            messages.success(request, "The probe is saved. This shows which strategies would keep the fact.")
            return redirect("lab:probes", pk)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return redirect(here.partition("#")[0])
    if current and query and given["action"] in ("resolve", "next", "previous"):
        return move(request, current, backwards=given["action"] == "previous")
    return redirect(here)


def _add_what_was_typed(request: Any, conversation: Conversation, given: Any, current: Flag | None) -> None:
    if given["note"]:
        message_id = current.message_id if current else None
        conversation.notes.create(text=given["note"], author=request.user.username, message_id=message_id)
    conversation.review_labels.filter(pk=given["unlabel"]).delete()
    actions.add_labels(conversation, given["labels"], request.user)


def _change_flags(request: Any, conversation: Conversation, given: Any) -> None:
    assignee = request.user if given["action"] == "take" else given["assignee"]
    if (assignee and assignee.pk) != given["assignee_was"]:
        actions.assign(conversation, assignee, was=given["assignee_was"])
    ticked = actions.like(conversation, given["flags"])
    if given["action"] in ("resolve", "reopen") and not given["flags"]:
        raise Refused("Tick at least one flag.")
    if given["action"] == "reopen":
        actions.reopen(ticked)
    elif given["action"] == "resolve" and not actions.resolve(ticked, request.user):
        earlier = ticked.values_list("resolved_by", flat=True).first()
        messages.info(request, f"{earlier} had resolved that one already. What you typed is saved.")
