"""Erasing a user whose id is the value of a tag."""

from io import StringIO
from urllib.parse import quote

import pytest
from django.core.management import call_command
from django.urls import reverse

from costs.models import Budget
from ctxadmin.models import AuditEntry
from tests.costs.books import assert_balanced
from tests.support.claude import message
from tests.support.stored import tables_holding

pytestmark = pytest.mark.django_db

USER = "zqcustomer"


def call(api, user_id, **tags):
    response = message()
    request = {"model": response["model"], "messages": [{"role": "user", "content": "Hello"}]}
    body = {"user_id": user_id, "request": request, "response": response, "tags": tags}
    assert api.post("/calls", body).status_code == 200


def put_budget(api, key, value):
    assert api.put(f"/budgets/tags/{key}/{quote(value, safe='')}", {"daily_usd": "0.001"}).status_code == 200


def erase(api, user_id=USER):
    return api.post(f"/users/{quote(user_id, safe='')}/erase")


@pytest.mark.parametrize(
    "user_id", [USER, f"{USER}/a%2F b)", USER + "/é" * 120], ids=["plain", "odd", "long"]
)
def test_a_tag_that_only_they_have_is_in_no_table_though_its_key_is_kept(
    api, admin_client, settings, user_id
):
    settings.KEPT_TAGS = ["tenant", "plan"]
    put_budget(api, "tenant", user_id), put_budget(api, "plan", "pro")
    page = reverse("costs:tag_budget", args=["old/team", user_id])
    (
        admin_client.post(page, {"daily_nanos": "1", "thresholds": "100"}),
        admin_client.post(page, {"delete": ""}),
    )
    admin_client.get("/")  # This shows the messages that name the budget.
    call(api, user_id, tenant=user_id, plan="pro")
    assert tables_holding(USER) >= {"costs_budget", "costs_alert", "costs_tagtotal", "ctxadmin_auditentry"}

    assert erase(api, user_id).json()["tag_budgets"] == 1
    assert_balanced()
    assert tables_holding(USER) == set()
    assert [budget.spender.name for budget in Budget.objects.all()] == ["plan:pro"]
    assert api.get("/spend?tag=plan:pro").json()["calls"] == 1
    changes = AuditEntry.objects.about(user_id).filter(action="changed").order_by("pk")
    assert [entry.detail for entry in changes] == [
        "PUT /api/v1/budgets/tags/tenant/*",
        "POST /costs/budgets/tags/old%2Fteam/*",
        "Removed the budget (POST /costs/budgets/tags/old%2Fteam/*)",
    ]


def test_an_id_that_is_left_only_in_the_path_of_a_removed_budget_can_be_erased(api):
    put_budget(api, "tenant", USER), api.delete(f"/budgets/tags/tenant/{USER}")
    assert [erase(api).status_code for _ in range(2)] == [200, 404]
    assert tables_holding(USER) == set()


def test_a_tenant_with_the_same_id_keeps_its_spend_and_budget_and_the_operator_is_told(api, admin_client):
    put_budget(api, "tenant", "42")
    call(api, "42", tenant="42"), call(api, "7", tenant="42")
    call_command("erase_user", "42", stdout=StringIO(), stderr=(warnings := StringIO()))
    for text in (warnings.getvalue(), admin_client.get("/privacy/?user=42").text):
        assert "as the value of a tag (tenant)" in text
    assert erase(api, "42").json()["shared_tag_keys"] == ["tenant"]
    assert api.get("/budgets/tags/tenant/42").json()["spent_today_usd"] == "0.006"
    assert AuditEntry.objects.filter(detail__endswith="/tenant/42").exists()


def test_a_key_that_holds_user_ids_loses_theirs_on_other_users_calls_even_if_it_is_named_later(api, settings):
    put_budget(api, "customer", USER)
    call(api, USER), call(api, "back-office", customer=USER, plan="pro")
    erase(api)
    assert tables_holding(USER) >= {"costs_charge", "conversations_conversationtag"}
    settings.USER_TAGS = ["customer"]
    assert erase(api).json()["tagged_calls"] == 1
    assert tables_holding(USER) == set()
    assert api.get("/spend?tag=plan:pro&user_id=back-office").json()["total_usd"] == "0.006"
    assert_balanced()
