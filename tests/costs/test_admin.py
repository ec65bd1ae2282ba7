import json

import pytest
from django.apps import apps
from django.contrib import admin
from django.urls import reverse

from costs import limits
from costs.models import Alert, Budget, Charge, DailySpend, DailyTotal, ExcludedApp, Price, WeeklySpend
from tests.costs.books import MODEL, assert_balanced, set_budget, spend

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

PRICE = {"model": MODEL, "starts_on": "2026-12-01", "long_input_percent": 200, "long_output_percent": 150}


def url(row, action):
    arguments = [] if isinstance(row, type) else [row.pk]
    return reverse(f"admin:costs_{row._meta.model_name}_{action}", args=arguments)


def edit(client, charge, **changes):
    form = {
        "user_id": charge.user_id,
        "agent": charge.agent,
        "tags": json.dumps(charge.tags),
        "purpose": charge.purpose,
        "model": charge.model,
        "created_at_0": f"{charge.created_at:%Y-%m-%d}",
        "created_at_1": f"{charge.created_at:%H:%M:%S}",
        "usage": json.dumps(charge.usage),
    }
    return client.post(url(charge, "change"), form | changes)


def act(client, model, action):
    chosen = list(model.objects.values_list("pk", flat=True))
    return client.post(
        url(model, "changelist"), {"action": action, "_selected_action": chosen, "post": "yes"}
    )


@pytest.mark.parametrize(
    "model", list(filter(admin.site.is_registered, apps.get_app_config("costs").get_models()))
)
def test_every_model_is_listed_searched_and_opened(admin_client, model):
    set_budget("1", user_id="ada")
    spend("2", app="ada", tags={"name": "ada"})
    limits.exclude_apps(["ada"])
    Alert.objects.earliest("pk").deliveries.create(address="ada@example.com")
    Price.objects.create(model="ada", input_nanos=1, output_nanos=1)
    found = [admin_client.get(url(model, "changelist"), {"q": q}).context["cl"] for q in ("ada", "nobody")]
    assert [each.result_count for each in found] == [1, 0]
    assert admin_client.get(url(model.objects.get(), "change")).status_code == 200


@pytest.mark.parametrize("query", [{"model": "house"}, {"cost_nanos__isempty": 1}, {"app": "shop"}])
def test_charges_are_filtered(admin_client, query):
    spend()
    wanted = spend(model="house", app="shop")
    assert list(admin_client.get(url(Charge, "changelist"), query).context["cl"].result_list) == [wanted]


def test_a_charge_moved_to_another_user_keeps_its_cost_and_time(admin_client, clock):
    clock.shift(0.25)
    charge = spend("2")
    Price.objects.create(model=MODEL, input_nanos=1, output_nanos=1)
    assert edit(admin_client, charge, user_id="bob").status_code == 302
    assert list(DailySpend.objects.values_list("user_id", "cost_nanos")) == [("bob", 2 * 10**9)]
    assert Charge.objects.get().created_at == charge.created_at


def test_a_corrected_model_and_date_are_priced_and_totalled(admin_client):
    edit(admin_client, spend("2", model="typo"), model="claude-opus-4-6", created_at_0="2026-12-20")
    total = DailyTotal.objects.get()
    assert (str(total.day), total.cost_nanos, total.unpriced_calls) == ("2026-12-20", 10 * 10**9, 0)
    assert_balanced()


@pytest.mark.parametrize("usage", ['{"input_tokens": -1}', "[1]", '{"a": 1}', "{", ""])
def test_bad_usage_is_refused_and_changes_nothing(admin_client, usage):
    assert edit(admin_client, spend("2"), usage=usage).context["errors"]
    assert Charge.objects.get().cost_nanos == 2 * 10**9


def test_deleted_charges_leave_the_totals(admin_client):
    first, *_ = spend("1"), spend("2"), spend("4", "bob")
    admin_client.post(url(first, "delete"), {"post": "yes"})
    assert DailyTotal.objects.get().cost_nanos == 6 * 10**9
    act(admin_client, Charge, "delete_selected")
    assert (Charge.objects.count(), DailySpend.objects.count(), DailyTotal.objects.count()) == (0, 0, 0)


@pytest.mark.parametrize("model", [DailySpend, DailyTotal, WeeklySpend, Alert])
@pytest.mark.parametrize("action", ["change", "delete"])
def test_totals_and_alerts_cannot_be_changed_by_hand(admin_client, model, action):
    set_budget("1")
    spend()
    assert admin_client.post(url(model.objects.get(), action), {"post": "yes"}).status_code == 403


def test_a_budget_added_lowered_or_deleted_here_alerts(admin_client):
    set_budget("1", user_id="bob", thresholds=[])
    spend("4"), spend("4", "bob")
    admin_client.post(url(Budget, "add"), {"scope": "default", "daily_nanos": "5", "thresholds": "80, 100"})
    default = Budget.objects.get(scope="default")
    admin_client.post(url(default, "change"), {"daily_nanos": "3", "thresholds": "80, 100"})
    admin_client.post(url(Budget.objects.get(user_id="bob"), "delete"), {"post": "yes"})
    raised = Alert.objects.order_by("pk").values_list("user_id", "threshold")
    assert list(raised) == [("ada", 80), ("ada", 100), ("bob", 100)]


@pytest.mark.parametrize(
    ("scope", "user_id", "complaint"),
    [("default", "", "exists already"), ("user", "", "needs a user id"), ("installation", "a", "take none")],
)
def test_a_budget_that_cannot_be_is_explained(admin_client, scope, user_id, complaint):
    set_budget("1")
    assert (
        complaint
        in admin_client.post(
            url(Budget, "add"), {"daily_nanos": "1", "scope": scope, "user_id": user_id}
        ).text
    )


def test_an_app_that_counts_again_alerts(admin_client):
    admin_client.post(url(ExcludedApp, "add"), {"name": "staging"})
    set_budget("1")
    spend("2", app="staging")
    assert not Alert.objects.exists()
    act(admin_client, ExcludedApp, "delete_selected")
    assert Alert.objects.get().threshold == 100


def test_a_price_is_confirmed_then_saved_and_leads_to_repricing(admin_client):
    spend()
    asked = admin_client.post(url(Price, "add"), PRICE | {"input_nanos": "0.000003", "output_nanos": "15"})
    assert "If this is for one token, enter 3." in asked.text
    saved = admin_client.post(
        url(Price, "add"), PRICE | {"input_nanos": "3", "output_nanos": "15"}, follow=True
    )
    assert f'href="{reverse("costs:reprice")}?from=2026-12-01' in saved.text
    assert (Price.objects.get().input_nanos, Charge.objects.get().cost_nanos) == (3 * 10**9, 10**9)


def test_alerts_are_acknowledged_and_mailed_again(admin_client):
    set_budget("1", emails=["ops@example.com"])
    spend()
    Alert.objects.update(state="sent")
    act(admin_client, Alert, "acknowledge")
    act(admin_client, Alert, "resend")
    assert list(Alert.objects.values_list("acknowledged_by", "state")) == [("admin", "pending")]
