"""The conversation list, and archiving from it."""

from dataclasses import dataclass

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from conversations import search
from conversations.filters import ConversationFilter, Conversations, count_unchecked
from conversations.models import Conversation, Message
from conversations.models.conversation import COST_RANK, LARGE_FIELDS
from conversations.search.excerpts import excerpt, marked
from conversations.views.forms import ArchiveForm
from ctxkit.errors import Refused
from ctxkit.paging import Page

PAGE_SIZE = 50
DEFAULT_SORT = "-active"
# The name in the URL: the heading, and the column that it orders by.
SORTS = {
    "messages": ("Messages", "message_count"),
    "tokens": ("Tokens", "token_count"),
    "latency": ("Slowest", "slowest_ms"),
    "cost": ("Cost", "cost_rank"),
    "active": ("Last active", "last_updated"),
}
FOLDED_FILTERS = ["tag", "label", "since", "until", "stop", "slower", "archived"]


@dataclass(frozen=True)
class Row:
    conversation: Conversation
    query: str
    match: Message | None

    @property
    def url(self) -> str:
        if self.match is None:
            return self.conversation.get_absolute_url()
        if self.match.superseded:
            place = [self.conversation.pk, self.match.pk]
            return reverse("conversations:message", args=place, query={"q": self.query})
        return self.conversation.url_at(self.match.position, self.query)

    @property
    def title(self) -> str:
        return marked(str(self.conversation), self.query)

    @property
    def user(self) -> str:
        return marked(self.conversation.user_id, self.query)

    @property
    def excerpt(self) -> str:
        """The match, unless the title or the user already shows it."""
        if self.match:
            return excerpt(self.match.content, self.query)
        session = marked(f"Session {self.conversation.session_id or ''}", self.query)
        return session if "<mark>" in session else ""


@permission_required("conversations.view_conversation", raise_exception=True)
def index(request: HttpRequest) -> HttpResponse:
    filters = ConversationFilter(request.GET, Conversation.objects.defer(*LARGE_FIELDS, "metadata"))
    sort = request.GET.get("sort", "")
    if sort.removeprefix("-") not in SORTS:
        sort = DEFAULT_SORT
    conversations = _sorted(filters.unsearched, sort)
    query = filters.form.cleaned_data.get("q", "")
    try:
        page, problem = search.page(conversations, query, request.GET.get("cursor"), PAGE_SIZE), ""
    except Refused as refusal:
        page, problem = Page([], None), str(refusal)
    matches = search.first_matches(page.items, query) if query else {}
    context = {
        "form": filters.form,
        "folded": [filters.form[name] for name in FOLDED_FILTERS],
        "unfolded": any(filters.form[name].value() for name in FOLDED_FILTERS),
        "rows": [Row(conversation, query, matches.get(conversation.pk)) for conversation in page.items],
        "next": page.next,
        "sort": sort,
        "headings": {name: heading for name, (heading, _) in SORTS.items()},
        "problem": problem,
        "unchecked": count_unchecked(filters.form.cleaned_data.get("flag")),
        "has_data": bool(page.items) or Conversation.objects.exists(),
    }
    return render(request, "conversations/list.html", context)


@require_POST
@permission_required("conversations.change_conversation", raise_exception=True)
def archive(request: HttpRequest) -> HttpResponse:
    form = ArchiveForm(request.POST)
    if form.is_valid():
        chosen, restore = form.cleaned_data["ids"], form.cleaned_data["restore"]
        request.audit_subjects = [conversation.pk for conversation in chosen]  # type: ignore[attr-defined]
        count = chosen.update(is_archived=not restore)
        verb = "Restored" if restore else "Archived"
        messages.success(request, f"{verb} {count} conversation{pluralize(count)}.")
    else:
        messages.error(request, str(form.errors["ids"][0]))
    back = request.POST.get("next", "")
    is_ours = back.startswith("/") and url_has_allowed_host_and_scheme(back, allowed_hosts=None)
    return redirect(back if is_ours else reverse("conversations:list"))


def _sorted(conversations: Conversations, sort: str) -> Conversations:
    sign = "-" if sort.startswith("-") else ""
    _, column = SORTS[sort.removeprefix("-")]
    return conversations.annotate(cost_rank=COST_RANK).order_by(sign + column, sign + "id")
