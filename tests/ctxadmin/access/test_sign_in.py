from datetime import timedelta

import pytest
import time_machine
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from ctxadmin.access.accounts import create_first_operator
from tests.support.people import signed_in_as

PASSWORD = "long enough and rare"


@pytest.fixture(autouse=True)
def first_operator(db, settings):
    settings.ADMIN_PASSWORD = PASSWORD
    create_first_operator()


def sign_in(password, username="admin", path="/accounts/login/", client=None, **extra):
    return (client or Client()).post(path, {"username": username, "password": password}, **extra)


def mistype(times, **extra):
    return [sign_in("mistyped", **extra).status_code for _ in range(times)]


def test_a_later_start_leaves_the_password_alone(settings):
    settings.ADMIN_PASSWORD = "another"
    assert create_first_operator() is None
    assert sign_in(PASSWORD).status_code == 302


@pytest.mark.parametrize("path", ["/accounts/login/", "/admin/login/"])
def test_five_failures_lock_a_name_out_for_a_quarter_of_an_hour(path):
    assert mistype(5, path=path) == [200, 200, 200, 200, 429]
    locked = sign_in(PASSWORD)
    assert (locked.status_code, locked["Retry-After"]) == (429, "900")
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert sign_in(PASSWORD).status_code == 302


def test_failures_from_one_address_do_not_lock_out_another():
    mistype(5, REMOTE_ADDR="192.0.2.1")
    assert sign_in(PASSWORD, REMOTE_ADDR="192.0.2.2").status_code == 302


def test_a_forwarded_address_counts_only_behind_the_proxy_and_only_its_last_entry(settings):
    mistype(5, headers={"X-Forwarded-For": "192.0.2.1"})
    assert sign_in(PASSWORD, headers={"X-Forwarded-For": "192.0.2.2"}).status_code == 429
    settings.BEHIND_PROXY = True
    mistype(5, headers={"X-Forwarded-For": "192.0.2.8, 192.0.2.3"})
    assert sign_in(PASSWORD, headers={"X-Forwarded-For": "192.0.2.9, 192.0.2.3"}).status_code == 429
    assert sign_in(PASSWORD, headers={"X-Forwarded-For": "192.0.2.4"}).status_code == 302


@pytest.mark.parametrize("username", ["a" * 5000, "nul\x00name", ""], ids=["long", "NUL", "blank"])
def test_an_odd_name_gets_the_form_again(username):
    assert sign_in("mistyped", username).status_code == 200


def test_anyone_can_change_their_own_password(client):
    sign_in(PASSWORD, client=client)
    form = {
        "old_password": PASSWORD,
        "new_password1": "rarer still, this",
        "new_password2": "rarer still, this",
    }
    assert client.post("/accounts/password/", form).status_code == 302
    assert client.get("/keys/").status_code == 200
    assert sign_in("rarer still, this").status_code == 302


def test_an_admin_adds_a_person_changes_their_role_and_takes_their_access_away(admin_client, client):
    form = {"username": "analyst", "password1": PASSWORD, "password2": PASSWORD, "role": "finance"}
    admin_client.post("/people/", form)
    sign_in(PASSWORD, "analyst", client=client)
    assert client.get("/conversations/").status_code == 403

    address = f"/people/{User.objects.get(username='analyst').pk}/"
    admin_client.post(address, {"role": "viewer"})
    assert client.get("/conversations/").status_code == 200
    admin_client.post(address, {"role": ""})
    assert client.get("/conversations/").status_code == 302
    assert sign_in(PASSWORD, "analyst").status_code == 200


def test_an_admin_cannot_give_up_their_own_role(admin_client, admin_user):
    admin_client.post(f"/people/{admin_user.pk}/", {"role": "viewer"})
    admin_user.refresh_from_db()
    assert admin_user.is_superuser


def test_an_operator_cannot_promote_themselves():
    operator = signed_in_as("operator")
    address = f"/people/{User.objects.get(username='operator').pk}/"
    assert operator.post(address, {"role": "admin"}).status_code == 403
