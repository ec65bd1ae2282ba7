"""The first operator."""

import secrets

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User

FIRST_USERNAME = "admin"


def create_first_operator() -> str | None:
    """Make `admin` if there is no superuser yet, and return its password."""
    if User.objects.filter(is_superuser=True).exists():
        return None
    password: str = settings.ADMIN_PASSWORD or secrets.token_hex(10)
    defaults = {"password": make_password(password), "is_staff": True, "is_superuser": True}
    _, created = User.objects.get_or_create(username=FIRST_USERNAME, defaults=defaults)
    return password if created else None
