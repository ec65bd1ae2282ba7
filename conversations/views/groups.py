"""The conversation list's matches, grouped by a tag."""

from django import forms
from django.contrib.auth.decorators import permission_required
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse

from conversations import groups
from conversations.filters import ConversationFilter
from conversations.models import ConversationTag
from ctxkit import money, tags
from ctxkit.inputs import MAX_ID_LENGTH
from ctxkit.spreadsheet import csv_response

PAGE_SIZE = 50
ALWAYS_SHOWN = ["app", "tag", "since", "until"]  # The list's other filters show once they are set.


class GroupForm(forms.Form):
    key = forms.CharField(
        label="Group by the tag",
        required=False,
        strip=False,
        max_length=MAX_ID_LENGTH,
        widget=forms.TextInput({"list": "tag-keys"}),
    )
    page = forms.IntegerField(required=False, min_value=1, max_value=10**6)


@permission_required("conversations.view_conversation", raise_exception=True)
def index(request: HttpRequest, as_csv: bool = False) -> HttpResponseBase:
    filters, form = ConversationFilter(request.GET), GroupForm(request.GET)
    keys = tags.keys_in_use(ConversationTag.objects.all())
    context = {"filters": filters.form, "form": form, "keys": keys, "always_shown": ALWAYS_SHOWN}
    if not (filters.is_valid() and form.is_valid()):
        return render(request, "conversations/groups.html", context, status=400)
    key, page = form.cleaned_data["key"] or next(iter(keys), ""), form.cleaned_data["page"] or 1
    if as_csv:
        heading = [tags.GROUP_PREFIX + key, "conversations", "messages", "unpriced_calls", "cost_usd"]
        rows = ([*cells, money.to_cell(cost)] for *cells, cost in groups.by_tag(filters.qs, key))
        return csv_response("conversation-groups.csv", [heading, *rows])
    found = groups.by_tag(filters.qs, key, (page - 1) * PAGE_SIZE, PAGE_SIZE + 1) if key else []
    context |= {
        "form": GroupForm({"key": key}),
        "key": key,
        "rows": [(group, _list_url(request, key, group.key)) for group in found[:PAGE_SIZE]],
        "page": page,
        "has_next": len(found) > PAGE_SIZE,
    }
    return render(request, "conversations/groups.html", context)


def _list_url(request: HttpRequest, key: str, value: str) -> str | None:
    query = request.GET.copy()
    query.pop("key", None)
    query.pop("page", None)
    query.appendlist("tag", f"{key}:{value}")
    return reverse("conversations:list", query=query) if value else None
