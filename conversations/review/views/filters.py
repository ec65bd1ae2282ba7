"""Saving the filters of the list and of the queue."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.db.models import Q
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from conversations.models import SavedFilter
from conversations.review.forms import SavedFilterForm

MOST_OF_A_PERSON = 50


@permission_required("conversations.add_savedfilter", raise_exception=True)
@require_POST
def save(request: Any) -> HttpResponse:
    """A name that its owner has used before gets the new filters."""
    form, own = SavedFilterForm(request.POST), SavedFilter.objects.filter(owner=request.user)
    if not form.is_valid():
        for name, errors in form.errors.items():
            messages.error(request, f"The filter was not saved. {form[name].label}: {errors[0]}")
        return redirect("conversations:list")
    given, query = form.cleaned_data, QueryDict(form.cleaned_data["query"])
    kept = QueryDict(mutable=True)
    for name in query.keys() - {"cursor", "page"}:
        kept.setlist(name, list(filter(None, query.getlist(name))))
    same = {"owner": request.user, "page": given["page"], "name": given["name"]}
    saved = SavedFilter(**same, query="&".join(sorted(kept.urlencode().split("&"))))
    if own.exclude(**same).count() >= MOST_OF_A_PERSON:
        messages.error(request, f"You can save {MOST_OF_A_PERSON} filters. Delete one first.")
    else:
        own.update_or_create(**same, defaults={"query": saved.query, "is_shared": given["is_shared"]})
        messages.success(request, f"Saved “{saved}” for {'everyone' if given['is_shared'] else 'you'}.")
    return redirect(saved)


@permission_required("conversations.delete_savedfilter", raise_exception=True)
@require_POST
def delete(request: Any, filter_pk: int) -> HttpResponse:
    """An administrator can delete another's shared filter, whose owner may have left."""
    allowed = (
        Q(owner=request.user) | Q(is_shared=True) if request.user.is_superuser else Q(owner=request.user)
    )
    saved = get_object_or_404(SavedFilter.objects.filter(allowed), pk=filter_pk)
    saved.delete()
    return redirect(saved.page)
