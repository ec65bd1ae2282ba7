"""Turns a provider's claims into an account with roles."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, count
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import IntegrityError, transaction

from ctxadmin.access import audit, offboarding, roles
from ctxadmin.models import Identity
from ctxkit.errors import Refused

logger = logging.getLogger(__name__)

ACTOR = "single sign-on"
NAME_CLAIMS = ["preferred_username", "email", "name", "sub"]
MAX_NAME_LENGTH = 140  # Django takes 150, and a number may follow.

NO_GROUP = "You signed in, but none of your groups has access to ctxadmin. Ask an admin to add you to one."
NO_CLAIM = "You signed in, but the provider named no groups of yours, so you have no access. Tell an admin."
SWITCHED_OFF = "An admin has switched your account off."


def admit(claims: Mapping[str, Any]) -> User:
    """The person's account, with the roles that their groups give now. Without a role, none is made."""
    groups = groups_in(claims)
    granted = [role for role, names in settings.OIDC_GROUPS.items() if set(names) & set(groups or [])]
    user = _find(claims) or (_create(claims) if granted else None)
    if user:
        _update_roles(user, granted)
    if groups is None:
        logger.warning("The provider sent no %r claim, only %s.", settings.OIDC_GROUPS_CLAIM, sorted(claims))
    if not (user and granted):
        raise Refused(NO_CLAIM if groups is None else NO_GROUP)
    if not user.is_active:
        raise Refused(SWITCHED_OFF)
    return user


def groups_in(claims: Mapping[str, Any]) -> list[str] | None:
    """None if the claim is missing. Its name may be a path, such as `realm_access.roles`."""
    name = settings.OIDC_GROUPS_CLAIM
    value: Any = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if value is None:
        return None
    # Some providers send a single group bare, and some an object whose keys are the groups.
    return [str(each) for each in value] if isinstance(value, list | dict) else [str(value)]


def _find(claims: Mapping[str, Any]) -> User | None:
    return User.objects.filter(identity__issuer=claims["iss"], identity__subject=claims["sub"]).first()


def _create(claims: Mapping[str, Any]) -> User:
    """A name that is taken gets a number, so that nobody comes into another's account or audit trail."""
    given = next(str(claims[name]) for name in NAME_CLAIMS if claims.get(name))
    wanted = re.sub(r"[^\w.@+-]+", "-", User.normalize_username(given))[:MAX_NAME_LENGTH]
    names = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
    # Another request may take the name first, or be this same person's.
    while not (user := _find(claims)):
        name = next(name for name in names if not User.objects.filter(username__iexact=name).exists())
        with suppress(IntegrityError), transaction.atomic():
            new = User.objects.create_user(name)
            Identity.objects.create(user=new, issuer=claims["iss"], subject=claims["sub"])
    return user


@transaction.atomic
def _update_roles(user: User, granted: list[str]) -> None:
    if set(granted) != set(roles.roles_of(user)):
        roles.grant(user, granted)
        audit.record(ACTOR, audit.Action.CHANGED, f"Roles of {user}: {', '.join(granted) or 'none'}")
    if not granted:
        offboarding.end_sessions(user)
