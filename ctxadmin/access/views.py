"""Pages for signing in, people, their passwords and API keys."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.decorators import permission_required
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from ctxadmin.access import accounts, roles
from ctxadmin.access.forms import KeyForm, KeysForm, PersonForm, RoleForm
from ctxadmin.access.offboarding import offering_orphaned_keys
from ctxadmin.models import ApiKey


class SignInView(LoginView):
    """It asks nothing of the single sign-on provider, so local accounts work while that is down."""

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        context = super().get_context_data(**given)
        if settings.OIDC_ISSUER:
            # The provider sends people back to this host, so their session must begin on it.
            url = settings.BASE_URL + reverse("sso", query={"next": self.get_success_url()})
            context |= {"provider": settings.OIDC_NAME, "provider_url": url}
        return context


def change_password(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    form = PasswordChangeForm(request.user, request.POST or None)
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    if not form.is_valid():
        return render(request, "access/password.html", {"form": form})
    update_session_auth_hash(request, form.save())
    messages.success(request, "Your password is changed, and your other sessions are signed out.")
    return redirect("overview")


@permission_required("auth.change_user", raise_exception=True)
def people(request: HttpRequest) -> HttpResponse:
    form = PersonForm(request.POST or None)
    if form.is_valid():
        person = form.save()
        roles.assign(person, form.cleaned_data["role"])
        messages.success(request, f"{person} can now sign in.")
        return redirect("people")
    everyone = User.objects.select_related("identity").prefetch_related("groups")
    context = {
        "form": form,
        "rows": [(each, roles.roles_of(each)) for each in everyone.order_by("-is_active", "username")],
        "roles": roles.ROLES,
        "described_roles": [(name, role, settings.OIDC_GROUPS[name]) for name, role in roles.ROLES.items()],
        "has_sso": bool(settings.OIDC_ISSUER),
    }
    return render(request, "access/people.html", context)


@permission_required("auth.change_user", raise_exception=True)
@require_POST
@offering_orphaned_keys
def change_role(request: HttpRequest, pk: int) -> HttpResponse:
    person = get_object_or_404(User, pk=pk)
    form = RoleForm(request.POST)
    if person == request.user:
        messages.error(request, "Only another admin can change your role, so that one admin is always left.")
    elif not form.is_valid():
        messages.error(request, "There is no such role.")
    elif hasattr(person, "identity"):
        messages.error(request, f"{person} has the roles that their groups at the provider give them.")
    elif form.cleaned_data["role"] != roles.ADMIN and accounts.is_last_local_admin(person):
        messages.error(request, f"{person} stays an admin: no other can sign in when the provider is down.")
    else:
        roles.assign(person, role := form.cleaned_data["role"])
        messages.success(request, f"{person} now has {f'the {role} role' if role else 'no access'}.")
    return redirect("people")


@permission_required("auth.change_user", raise_exception=True)
@require_POST
@offering_orphaned_keys
def switch_person(request: HttpRequest, pk: int) -> HttpResponse:
    """Someone who uses single sign-on stays switched off, whatever their groups are."""
    person = get_object_or_404(User.objects.exclude(identity=None), pk=pk)
    if person == request.user:
        messages.error(request, "Only another admin can switch you off.")
    else:
        person.is_active = "on" in request.POST
        person.save(update_fields=["is_active"])
        messages.success(request, f"{person} is switched {'on' if person.is_active else 'off'}.")
    return redirect("people")


@permission_required("ctxadmin.view_apikey", raise_exception=True)
def keys(request: HttpRequest) -> HttpResponse:
    return _keys_page(request, KeyForm())


@permission_required("ctxadmin.add_apikey", raise_exception=True)
@require_POST
@never_cache
def create_key(request: HttpRequest) -> HttpResponse:
    form = KeyForm(request.POST)
    if not form.is_valid():
        return _keys_page(request, form)
    _, secret = form.issue(request)
    return _keys_page(request, KeyForm(), secret)


@permission_required("ctxadmin.change_apikey", raise_exception=True)
@require_POST
def revoke_key(request: HttpRequest, pk: int) -> HttpResponse:
    key = get_object_or_404(ApiKey, pk=pk)
    key.revoke()
    messages.success(request, f"The key {key} no longer works.")
    return redirect("keys")


@permission_required("ctxadmin.change_apikey", raise_exception=True)
def revoke_keys(request: HttpRequest) -> HttpResponse:
    """A GET offers the keys that its query names, and a POST revokes those that were left ticked."""
    form = KeysForm(request.POST if request.method == "POST" else request.GET)
    if not form.is_valid():
        messages.error(request, "One of those keys no longer exists, so nothing was revoked.")
        return redirect("keys")
    chosen = [key for key in form.cleaned_data["keys"] if not key.revoked_at]
    if request.method == "POST":
        for key in chosen:
            key.revoke()
        messages.success(request, f"{len(chosen)} key{pluralize(len(chosen), ' was,s were')} revoked.")
    elif chosen:
        return render(request, "access/revoke_keys.html", {"keys": chosen, "next": form.cleaned_data["next"]})
    return redirect(form.cleaned_data["next"])


def _keys_page(request: HttpRequest, form: KeyForm, secret: str = "") -> HttpResponse:
    listed = ApiKey.objects.select_related("created_by").order_by(
        F("revoked_at").desc(nulls_first=True), "-pk"
    )
    return render(request, "access/keys.html", {"keys": listed, "form": form, "secret": secret})
