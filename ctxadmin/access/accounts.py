"""The first operator, and the last."""

import secrets

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User

FIRST_USERNAME = "admin"


def is_last_local_admin(person: User) -> bool:
    """Whether nobody else could manage people while the single sign-on provider is down."""
    return list(User.objects.filter(is_superuser=True, is_active=True, identity=None)[:2]) == [person]


def create_first_operator() -> str | None:
    """Make `admin` if there is no superuser with a local account, and return its password."""
    if User.objects.filter(is_superuser=True, identity=None).exists():
        return None
    password: str = settings.ADMIN_PASSWORD or secrets.token_hex(10)
    defaults = {"password": make_password(password), "is_staff": True, "is_superuser": True}
    _, created = User.objects.get_or_create(username=FIRST_USERNAME, defaults=defaults)
    return password if created else None
