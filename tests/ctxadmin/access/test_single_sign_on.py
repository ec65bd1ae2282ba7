"""Single sign-on at a real provider. `tests/browser` has the same way through a browser."""

import socket
from datetime import timedelta

import httpx2
import pytest
import time_machine
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.core.cache import cache
from django.core.checks import run_checks
from django.test import Client
from django.utils import timezone

from ctxadmin.access import roles
from ctxadmin.access.accounts import create_first_operator
from ctxadmin.access.sso import accounts
from ctxadmin.models import ApiKey, AuditEntry
from tests.support.ports import free_port
from tests.support.provider import Provider

pytestmark = pytest.mark.django_db

SITE = "http://127.0.0.1"  # Django's test client stands in for it, so nothing is sent there.
GROUPS = {"admin": ["platform"], "operator": ["leads"], "viewer": ["support"], "finance": ["money", "cfo"]}


@pytest.fixture(scope="module")
def running_provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider"), SITE) as provider:
        yield provider


@pytest.fixture(autouse=True)
def provider(running_provider, settings):
    settings.BASE_URL, settings.OIDC_ISSUER, settings.OIDC_GROUPS = SITE, running_provider.url, GROUPS
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = Provider.client_id, Provider.client_secret
    settings.OIDC_TIMEOUT_SECONDS = 60
    running_provider.knows(ada={"preferred_username": "ada", "groups": ["support"]})
    yield running_provider
    cache.clear()


def way_back(client, person="ada", **query):
    """Sign in at the provider, and return the address that it sends the browser back to."""
    with httpx2.Client(trust_env=False, timeout=60) as browser:
        form = browser.send(browser.get(client.get("/accounts/sso/", query)["Location"]).next_request)
        resumed = browser.send(browser.post(form.url, data={"person": person}).next_request)
    return resumed.headers["Location"].removeprefix(SITE)


def sign_in(person="ada", **query):
    client = Client()
    client.page = client.get(way_back(client, person, **query), follow=True)
    return client


def is_signed_in(client):
    return get_user(client).is_authenticated


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        (["platform"], ["admin"]),
        (["other", "leads"], ["operator"]),
        (["cfo", "support"], ["viewer", "finance"]),
        ("money", ["finance"]),
        ({"support": {"org": "1"}}, ["viewer"]),
    ],
)
def test_groups_give_roles_and_the_person_lands_where_they_were_going(provider, groups, expected):
    provider.knows(ada={"email": "ada@example.com", "groups": groups})
    client = sign_in(next="/costs/alerts/?show=open")
    user = get_user(client)
    assert (user.username, roles.roles_of(user)) == ("ada@example.com", expected)
    assert client.page.redirect_chain == [("/costs/alerts/?show=open", 302)]
    assert (client.get("/people/").status_code == 200) == (expected == ["admin"])
    assert "holds no password" in client.get("/accounts/password/").text


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"groups": []}, "none of your groups"),
        ({"groups": ["admin", "Support", "support-alumni"]}, "none of your groups"),
        ({"groups": "not-support"}, "none of your groups"),
        ({}, "named no groups"),
    ],
)
def test_nobody_has_access_by_default(provider, claims, reason):
    provider.knows(ada=claims)
    client = sign_in()
    assert reason in client.page.text
    assert (is_signed_in(client), User.objects.count()) == (False, 0)


def test_a_public_client_with_a_nested_claim(provider, settings):
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = "public", ""
    settings.OIDC_GROUPS_CLAIM = "realm_access.roles"
    provider.knows(ada={"groups": ["platform"], "realm_access": {"roles": ["leads"]}})
    assert roles.roles_of(get_user(sign_in())) == ["operator"]


def test_a_claim_may_have_dots_in_its_name(settings):
    settings.OIDC_GROUPS_CLAIM = "https://example.com/groups"
    assert accounts.groups_in({"https://example.com/groups": ["a", 7]}) == ["a", "7"]


def test_roles_follow_the_groups_and_sessions_end_with_the_last(provider):
    provider.knows(ada={"preferred_username": "ada", "groups": ["platform"]})
    first = sign_in()
    key, _ = ApiKey.issue("bot", created_by=get_user(first))
    provider.knows(ada={"preferred_username": "renamed", "groups": ["support"]})
    sign_in()
    assert (first.get("/people/").status_code, first.get("/admin/").status_code) == (403, 302)
    assert ApiKey.objects.get(pk=key.pk).is_orphaned
    provider.knows(ada={"groups": []})
    assert (is_signed_in(sign_in()), is_signed_in(first)) == (False, False)
    provider.knows(ada={"groups": ["money"]})
    assert is_signed_in(sign_in())
    changes = AuditEntry.objects.filter(actor=accounts.ACTOR).order_by("pk").values_list("detail", flat=True)
    assert list(changes) == [f"Roles of ada: {role}" for role in ("admin", "viewer", "none", "finance")]


@pytest.mark.parametrize(
    ("name", "username"), [("Admin", "Admin-2"), ("command line", "command-line"), ("x" * 300, "x" * 140)]
)
def test_a_name_never_leads_into_another_account(provider, admin_user, name, username):
    provider.knows(ada={"preferred_username": name, "email": admin_user.email, "groups": ["support"]})
    user = get_user(sign_in())
    assert (user.username, user.is_superuser) == (username, False)


def test_someone_who_is_switched_off_stays_out_whatever_their_groups(provider, admin_client):
    ada = sign_in()
    switch = f"/people/{get_user(ada).pk}/switch/"
    admin_client.post(switch)
    assert not is_signed_in(ada)
    provider.knows(ada={"groups": ["platform"]})
    assert "switched your account off" in sign_in().page.text
    admin_client.post(switch, {"on": ""})
    assert is_signed_in(sign_in())


def test_a_local_admin_is_always_left(provider, admin_user):
    provider.knows(ada={"groups": ["platform"]})
    ada = sign_in()
    assert "stays an admin" in ada.post(f"/people/{admin_user.pk}/", {"role": ""}, follow=True).text
    assert roles.roles_of(User.objects.get(pk=admin_user.pk, is_active=True)) == ["admin"]
    admin_user.delete()
    assert create_first_operator()


def test_a_session_ends_so_that_a_removed_group_stops_counting():
    client = sign_in()
    for hours, status in [(11, 200), (13, 302)]:
        with time_machine.travel(timezone.now() + timedelta(hours=hours)):
            assert client.get("/costs/alerts/").status_code == status
            client.session.save()


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out():
    client, other = Client(), Client()
    callback = way_back(client)
    assert "another browser" in other.get(callback, follow=True).text
    client.get(callback)
    assert (is_signed_in(client), is_signed_in(other)) == (True, False)
    client.logout()
    assert "already used" in client.get(callback, follow=True).text


def test_signing_in_leads_to_no_other_site():
    client = Client()
    assert client.get(way_back(client, next="https://elsewhere.example/"))["Location"] == "/"


def test_cancelling_at_the_provider_is_said_plainly():
    assert "was cancelled" in sign_in("").page.text


def test_a_wrong_secret_is_named_in_the_log(settings, caplog):
    settings.OIDC_CLIENT_SECRET = "another"
    assert "was not accepted" in sign_in().page.text
    assert "invalid_client" in caplog.text


def test_an_id_token_that_has_expired_is_refused(settings, caplog):
    client = Client()
    callback = way_back(client)
    session = client.session
    next(value for name, value in session.items() if name.startswith("_state_"))["exp"] += 86_400
    session.modified = True
    session.save()
    with time_machine.travel(timezone.now() + timedelta(hours=2)):
        assert "was not accepted" in client.get(callback, follow=True).text
    assert "expired" in caplog.text


def test_a_provider_that_is_down_or_silent_is_said_to_be(settings, client, caplog):
    settings.OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    assert "cannot be reached" in client.get("/accounts/sso/", follow=True).text
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings.OIDC_ISSUER, settings.OIDC_TIMEOUT_SECONDS = (
            f"http://127.0.0.1:{silent.getsockname()[1]}",
            0.1,
        )
        for _ in range(3):
            assert "cannot be reached" in client.get("/accounts/sso/", follow=True).text
    assert caplog.text.count("Timeout:") == 1


def test_settings_that_could_not_work_fail_the_checks(settings):
    settings.BASE_URL_IS_SET = True
    assert run_checks() == []
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID = "http://id.example.com", ""
    settings.OIDC_GROUPS, settings.OIDC_SCOPES, settings.BASE_URL_IS_SET = {"admin": []}, "email", False
    assert [problem.id for problem in run_checks()] == ["ctxadmin.E020"] * 5
