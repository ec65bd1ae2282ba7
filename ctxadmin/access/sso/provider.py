"""The exchange with the provider. Authlib does the protocol: discovery, state, nonce, PKCE and the ID token.

It is imported when someone signs in, so that other servers do not carry it.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingStateError
from authlib.integrations.django_client import DjangoOAuth2App, OAuth
from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from joserfc.errors import JoseError
from requests import ConnectionError, RequestException, Timeout

from ctxadmin.access.sso import accounts
from ctxkit.errors import Refused

logger = logging.getLogger(__name__)

SCOPES = ["openid", "profile", "email"]
# After a timeout nobody waits for the provider, or those who do could hold every thread that serves pages.
SILENT_KEY, SILENT_SECONDS = "oidc-provider-is-silent", 15

UNREACHABLE = "The sign-in provider cannot be reached. Try again later, or use a local account."
EXPIRED = "That sign-in was already used, has expired, or began in another browser. Try again."
DECLINED = "The sign-in was cancelled, or the provider does not let you use ctxadmin."
FAULTY = "The sign-in provider's answer was not accepted. The server's log has the cause."


def begin(request: HttpRequest) -> HttpResponse:
    """A redirect to the provider's sign-in page."""
    with _client() as client:
        # Some providers give groups only to this scope, and others refuse a scope that they do not know.
        has_groups_scope = "groups" in client.load_server_metadata().get("scopes_supported", [])
        scope = settings.OIDC_SCOPES or " ".join([*SCOPES, "groups"] if has_groups_scope else SCOPES)
        return client.authorize_redirect(request, settings.BASE_URL + reverse("sso_callback"), scope=scope)


def finish(request: HttpRequest) -> dict[str, Any]:
    """The verified claims about the person whom the provider has sent back."""
    if request.GET.get("error") == "access_denied":
        raise Refused(DECLINED)
    with _client() as client:
        token = client.authorize_access_token(request)
        claims = dict(token["userinfo"])
        is_complete = accounts.groups_in(claims) is not None and accounts.NAME_CLAIMS[0] in claims
        if is_complete or "userinfo_endpoint" not in client.load_server_metadata():
            return claims
        return dict(client.userinfo(token=token)) | claims


@contextmanager
def _client() -> Iterator[DjangoOAuth2App]:
    """A new one each time, so the provider's keys and addresses are never stale."""
    if cache.get(SILENT_KEY):
        raise Refused(UNREACHABLE)
    try:
        yield OAuth().register(
            "oidc",
            client_id=settings.OIDC_CLIENT_ID,
            client_secret=settings.OIDC_CLIENT_SECRET or None,
            server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256", "default_timeout": settings.OIDC_TIMEOUT_SECONDS},
        )
    except MismatchingStateError:
        raise Refused(EXPIRED) from None
    # Authlib raises the last three for an answer that lacks a field, or is not what OpenID Connect says.
    except (AuthlibBaseError, JoseError, RequestException, KeyError, RuntimeError, ValueError) as error:
        logger.warning("Single sign-on failed: %s: %r", type(error).__name__, str(error))
        if isinstance(error, Timeout):
            cache.set(SILENT_KEY, True, SILENT_SECONDS)
        raise Refused(UNREACHABLE if isinstance(error, ConnectionError | Timeout) else FAULTY) from None
