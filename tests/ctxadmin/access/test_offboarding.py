import re
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session

from ctxadmin.access import roles
from ctxadmin.models import ApiKey
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

UNTICKED_ACTIVE = {"username": "operator", "date_joined_0": "2026-01-01", "date_joined_1": "09:00"}
SWITCHING_OFF = {
    "People page": lambda pk: (f"/people/{pk}/", {"role": ""}),
    "admin form": lambda pk: (f"/admin/auth/user/{pk}/change/", UNTICKED_ACTIVE),
}
DELETING = {
    "deleted": lambda pk: (f"/admin/auth/user/{pk}/delete/", {"post": "yes"}),
    "deleted in bulk": lambda pk: (
        "/admin/auth/user/",
        {"action": "delete_selected", "_selected_action": pk, "post": "yes"},
    ),
}
DEMOTING = {
    "made a viewer": lambda pk: (f"/people/{pk}/", {"role": "viewer"}),
    "group deleted": lambda pk: (
        f"/admin/auth/group/{Group.objects.get(name='operator').pk}/delete/",
        {"post": "yes"},
    ),
}


def ways(table):
    return pytest.mark.parametrize("way", table.values(), ids=table)


def operator():
    return User.objects.get(username="operator")


def make_keys(client):
    client.post("/keys/new/", {"name": "laptop", "scope": "full"})
    client.post("/connect/", {"name": "support-bot", "scope": "record"})


def working_keys():
    return set(ApiKey.objects.filter(revoked_at=None).values_list("name", flat=True))


@ways(SWITCHING_OFF)
def test_sessions_do_not_come_back_when_an_account_is_switched_on_again(admin_client, way):
    browsers = [signed_in_as("operator"), signed_in_as("operator")]

    admin_client.post(*way(operator().pk))
    assert (operator().is_active, Session.objects.count()) == (False, 1)
    admin_client.post(f"/people/{operator().pk}/", {"role": "operator"})

    assert [browser.get("/keys/").status_code for browser in [*browsers, admin_client]] == [302, 302, 200]


def test_nor_do_those_of_an_account_that_an_earlier_version_switched_off():
    browser = signed_in_as("operator")
    User.objects.update(is_active=False)
    roles.assign(operator(), "operator")
    assert browser.get("/keys/").status_code == 302


@ways(DELETING)
def test_a_deleted_account_leaves_no_session(admin_client, way):
    signed_in_as("operator")
    admin_client.post(*way(operator().pk))
    assert Session.objects.get().pk == admin_client.session.session_key


@ways(SWITCHING_OFF | DELETING | DEMOTING)
def test_the_keys_of_someone_who_loses_access_are_offered_for_revoking(admin_client, way):
    make_keys(signed_in_as("operator"))
    admin_client.post("/keys/new/", {"name": "the admin's", "scope": "full"})
    ApiKey.issue("from the command line")
    path, form = way(operator().pk)

    page = admin_client.post(path, form, follow=True)
    ticked = dict(re.findall(r'name="keys" value="(\d+)" aria-label="Revoke (.+?)" checked', page.text))
    assert sorted(ticked.values()) == ["laptop", "support-bot"]
    assert page.text.count("<td>operator</td>") == 2

    laptop = ApiKey.objects.get(name="laptop").pk
    done = admin_client.post("/keys/revoke/", {"keys": laptop, "next": page.context["next"]})
    assert path.startswith(done.url)
    assert working_keys() == {"support-bot", "the admin's", "from the command line"}
    assert admin_client.get("/keys/").text.count("Lost access") == 1


def test_a_change_that_leaves_someone_able_to_make_keys_offers_nothing_and_ends_no_session(admin_client):
    make_keys(browser := signed_in_as("operator"))
    assert admin_client.post(f"/people/{operator().pk}/", {"role": "admin"}).url == "/people/"
    assert browser.get("/people/").status_code == 200


@pytest.mark.parametrize("elsewhere", ["https://example.com/", "//example.com/", "javascript:alert(1)"])
def test_the_offer_leads_back_only_to_this_site(admin_client, elsewhere):
    assert admin_client.post("/keys/revoke/", {"next": elsewhere}).url == "/keys/"


def test_the_makers_of_earlier_keys_are_found_in_the_audit_log(time_machine):
    time_machine.move_to("2026-01-01", tick=False)
    make_keys(signed_in_as("operator"))
    time_machine.shift(60)
    ApiKey.issue("from the command line")
    ApiKey.objects.update(created_by=None, created_by_name="")

    import_module("ctxadmin.migrations.0004_find_key_makers").find_makers(apps, None)

    assert [key.created_by for key in ApiKey.objects.order_by("pk")] == [operator(), operator(), None]
