"""When a person loses access, end their sessions and offer their API keys for revoking."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models.signals import post_delete, pre_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone

from ctxadmin.models import ApiKey


@receiver(post_delete, sender=User)
def end_sessions(instance: User, **signal: Any) -> None:
    current = Session.objects.filter(expire_date__gt=timezone.now())
    theirs = [each.pk for each in current if each.get_decoded().get(SESSION_KEY) == str(instance.pk)]
    Session.objects.filter(pk__in=theirs).delete()


@receiver(pre_save, sender=User)
def end_sessions_if_switched(instance: User, **signal: Any) -> None:
    """Switching on counts too, for an account that SQL or an earlier version switched off."""
    if User.objects.filter(pk=instance.pk, is_active=not instance.is_active).exists():
        end_sessions(instance)


def offering_orphaned_keys(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """If the view takes away the access of people who made keys, go on to the page that revokes those."""

    @wraps(view)
    def respond(request: HttpRequest, *arguments: Any, **parameters: Any) -> HttpResponseBase:
        if request.method != "POST":
            return view(request, *arguments, **parameters)
        before = _orphaned_keys()
        response = view(request, *arguments, **parameters)
        if response.has_header("Location") and (keys := sorted(_orphaned_keys() - before)):
            return redirect(reverse("revoke_keys", query={"keys": keys, "next": response["Location"]}))
        return response

    return respond


def _orphaned_keys() -> set[int]:
    return {key.pk for key in ApiKey.objects.select_related("created_by") if key.is_orphaned}
