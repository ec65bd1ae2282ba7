from collections.abc import Callable
from functools import wraps

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView, redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from ctxadmin.access.sso import accounts
from ctxkit.errors import Refused

View = Callable[[HttpRequest], HttpResponse]

NEXT = "sso_next"


def step(view: View) -> View:
    """A step that fails leads back to the sign-in page, with the reason."""

    @login_not_required
    @require_GET
    @never_cache
    @wraps(view)
    def respond(request: HttpRequest) -> HttpResponse:
        if not settings.OIDC_ISSUER:
            raise Http404
        try:
            return view(request)
        except Refused as error:
            messages.error(request, str(error))
            return redirect_to_login(request.session.get(NEXT, reverse("overview")))

    return respond


@step
def start(request: HttpRequest) -> HttpResponse:
    from ctxadmin.access.sso import provider

    request.session[NEXT] = LoginView(request=request).get_success_url()
    return provider.begin(request)


@step
def callback(request: HttpRequest) -> HttpResponse:
    from ctxadmin.access.sso import provider

    user = accounts.admit(provider.finish(request))
    destination = request.session.pop(NEXT, reverse("overview"))
    auth.login(request, user, "django.contrib.auth.backends.ModelBackend")
    # A moment, not a length, which would start again whenever the session is saved.
    request.session.set_expiry(settings.OIDC_SESSION)
    return redirect(destination)
