"""System checks for settings that would otherwise fail only later, in a worker."""

from decimal import Decimal, InvalidOperation
from email.utils import parseaddr
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.checks import Error, register
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

LOOPBACK = ("127.0.0.1", "::1", "localhost")


@register()
def alert_emails(**arguments: Any) -> list[Error]:
    hint = "Separate addresses with commas, as in ops@example.com,finance@example.com."
    return [
        Error(
            f"CTXADMIN_ALERT_EMAILS holds {address!r}, which is no e-mail address.", hint, id="ctxadmin.E001"
        )
        for address in settings.ALERT_EMAILS
        if not _is_address(address)
    ]


@register()
def own_daily_cap(**arguments: Any) -> list[Error]:
    if _is_amount(settings.OWN_DAILY_CAP_USD):
        return []
    message = f"CTXADMIN_OWN_DAILY_CAP_USD is {settings.OWN_DAILY_CAP_USD!r}, which is no amount."
    return [Error(message, "Give dollars as a plain number, such as 5 or 0.50.", id="ctxadmin.E002")]


@register()
def semantic_extra(**arguments: Any) -> list[Error]:
    if not settings.EMBEDDING_MODEL or all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        return []
    message = "CTXADMIN_EMBEDDING_MODEL is set, but the packages that run the model are missing."
    return [Error(message, "Install ctxadmin with its `semantic` extra.", id="ctxadmin.E010")]


@register()
def single_sign_on(**arguments: Any) -> list[Error]:
    if not (settings.OIDC_ISSUER or settings.OIDC_CLIENT_ID):
        return []
    issuer = urlsplit(settings.OIDC_ISSUER)
    needs = {
        "CTXADMIN_OIDC_ISSUER": settings.OIDC_ISSUER,
        "an issuer that begins with https://": issuer.scheme != "http" or issuer.hostname in LOOPBACK,
        "CTXADMIN_OIDC_CLIENT_ID": settings.OIDC_CLIENT_ID,
        "CTXADMIN_BASE_URL, to which the provider sends people back": settings.BASE_URL_IS_SET,
        "the groups of some role, such as CTXADMIN_OIDC_VIEWER_GROUPS": any(settings.OIDC_GROUPS.values()),
        "openid among CTXADMIN_OIDC_SCOPES": "openid" in (settings.OIDC_SCOPES or "openid").split(),
    }
    return [
        Error(f"Single sign-on needs {need}.", id="ctxadmin.E020") for need, met in needs.items() if not met
    ]


def _is_address(text: str) -> bool:
    try:
        validate_email(parseaddr(text)[1] if text.endswith(">") else text)
    except ValidationError:
        return False
    return True


def _is_amount(text: str) -> bool:
    try:
        return Decimal(text).is_finite() and Decimal(text) >= 0
    except InvalidOperation:
        return False
