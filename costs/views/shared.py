"""Helpers shared by the cost pages."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import TypeVar
from uuid import UUID

from django.conf import settings
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.utils.module_loading import import_string

from costs.forms.filters import FilterForm
from ctxkit.errors import Refused

Form = TypeVar("Form", bound=FilterForm)


def filtered_by(
    form_class: type[Form],
) -> Callable[[Callable[[HttpRequest, Form], HttpResponseBase]], Callable[..., HttpResponseBase]]:
    """Hand the view a valid filter, or show what is wrong with it."""

    def decorate(view: Callable[[HttpRequest, Form], HttpResponseBase]) -> Callable[..., HttpResponseBase]:
        @permission_required("costs.view_charge", raise_exception=True)
        @wraps(view)
        def respond(request: HttpRequest, user_id: str = "") -> HttpResponseBase:
            query = request.GET.copy()
            if user_id:
                query["user"] = user_id
            form = form_class(query)
            if form.is_valid():
                try:
                    return view(request, form)
                except Refused as error:
                    form.add_error(None, str(error))
            return render(request, "costs/bad_filter.html", {"form": form}, status=400)

        return respond

    return decorate


filtered = filtered_by(FilterForm)


def require(request: HttpRequest, permission: str) -> None:
    if not request.user.has_perm(permission):
        raise PermissionDenied


def titles(request: HttpRequest, conversation_ids: Iterable[UUID | None]) -> dict[UUID, str] | None:
    """None for someone who may not read conversations."""
    if not request.user.has_perm("conversations.view_conversation"):
        return None
    found: dict[UUID, str] = import_string(settings.CONVERSATION_TITLES)(set(filter(None, conversation_ids)))
    return found
