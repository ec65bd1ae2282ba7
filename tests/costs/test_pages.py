import csv
import html
import io
import re
import uuid
from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from conversations.models import Conversation
from costs import ledger, repricing
from costs.models import Alert, Budget, Charge, ExcludedApp, Price
from tests.costs.books import charge, set_budget, spend
from tests.support.people import signed_in_as

pytestmark = pytest.mark.usefixtures("db", "clock")

LISTS = ["index", "users", "calls", "budgets", "alerts", "prices", "reprice"]
AWKWARD_IDS = ["team/ada", "a/../b", "..", "100%2F?#", "山田 太郎", "<b>x</b>", "two\nlines", "ada/"]


def follow(client, response, text):
    """Open the first link whose text begins so."""
    pattern = rf'<a [^>]*?href="([^"]+)"[^>]*>(?:<svg.*?</svg>)?{re.escape(text)}'
    url = html.unescape(re.search(pattern, response.text)[1])
    return client.get(response.request["PATH_INFO"] + url if url.startswith("?") else url, follow=True)


def rows_of(response):
    return list(csv.DictReader(io.StringIO(b"".join(response.streaming_content).decode("utf-8-sig"))))


@pytest.mark.parametrize("name", [*LISTS, "new_price", "default_budget", "installation_budget"])
def test_every_page_opens_empty_and_full(admin_client, name):
    assert admin_client.get(reverse(f"costs:{name}")).status_code == 200
    set_budget(daily=1, monthly=1)
    set_budget(daily=0, scope="installation", block=True)
    set_budget(user_id="bo")
    spend("2", conversation_id=uuid.uuid4())
    spend(user_id="bo", model="in-house", app="shop", purpose="summary", is_partial=True)
    assert admin_client.get(reverse(f"costs:{name}")).status_code == 200


@pytest.mark.parametrize("name", LISTS)
def test_a_page_makes_as_many_queries_for_many_users_as_for_few(admin_client, name):
    def queries(users):
        for number in users:
            set_budget(daily=1, user_id=f"u{number}")
            spend("2", f"u{number}", conversation_id=uuid.uuid4(), app=f"app{number}")
            spend("2", f"u{number}", model=f"unknown{number}")
        with CaptureQueriesContext(connection) as made:
            admin_client.get(reverse(f"costs:{name}"))
        return len(made)

    assert queries(range(1)) == queries(range(1, 9))


def test_the_costs_page_reads_no_charges(admin_client):
    spend()
    with CaptureQueriesContext(connection) as made:
        assert "$1.00" in admin_client.get("/costs/").text
    assert not [query for query in made if "costs_charge" in query["sql"]]


def test_from_yesterdays_overspender_to_the_conversation(admin_client):
    conversation = Conversation.objects.create(user_id="ada", title="A long night")
    set_budget(daily=5)
    spend("6", days_ago=1, conversation_id=conversation.pk)
    spend("1", "bo", days_ago=1)
    page = admin_client.get(reverse("costs:budgets"))
    assert [near.user_id for near in page.context["near_limit"]["Yesterday"]] == ["ada"]
    page = follow(admin_client, page, "ada")
    assert page.context["total"].cost_nanos == 6 * 10**9
    assert follow(admin_client, page, "A long night").context["conversation"] == conversation


def test_from_unpriced_calls_to_a_corrected_week(admin_client, run_jobs):
    for days_ago in (0, 6):
        spend(model="House-1", days_ago=days_ago)
    page = follow(admin_client, admin_client.get("/costs/"), "Fix the prices")
    form = follow(admin_client, page, "Add its price").context["form"]
    filled = {name: form[name].value() or "" for name in form.fields} | {"input_nanos": 3, "output_nanos": 9}
    preview = admin_client.post(reverse("costs:new_price"), filled, follow=True)
    comparison = preview.context["comparison"]
    assert (comparison.total.old_unpriced, comparison.total.new_nanos) == (2, 6 * 10**9)
    assert Charge.objects.filter(cost_nanos=None).count() == 2

    started = admin_client.post(preview.context["scope"].url, {"prices": comparison.prices})
    run_jobs()
    assert "Repriced 2 calls" in admin_client.get(started.url).text
    total = admin_client.get("/costs/").context["total"]
    assert (total.cost_nanos, total.unpriced_calls) == (6 * 10**9, 0)


def test_a_large_preview_runs_in_the_background_and_changes_nothing(admin_client, run_jobs, monkeypatch):
    monkeypatch.setattr(repricing, "PREVIEW_AT_ONCE", 0)
    stored = spend(model="house")
    Price.objects.create(model="house", input_nanos=10**9, output_nanos=10**9)
    assert "Work out the new totals" in admin_client.get(reverse("costs:reprice")).text
    started = admin_client.post(reverse("costs:reprice"))
    run_jobs()
    assert "Reprice 1 call<" in admin_client.get(started.url).text
    stored.refresh_from_db()
    assert stored.cost_nanos is None


@pytest.mark.parametrize("rate", ["0.000003", "3000000", "0"])
def test_an_absurd_price_is_not_saved_until_it_is_confirmed(admin_client, rate):
    price = {"model": "house", "starts_on": "2026-12-01", "input_nanos": rate, "output_nanos": "15"}
    price |= {"long_input_percent": 200, "long_output_percent": 150}
    assert 'name="confirmed"' in admin_client.post(reverse("costs:new_price"), price).text
    assert not Price.objects.exists()
    admin_client.post(reverse("costs:new_price"), price | {"confirmed": "on"})
    assert Price.objects.get().input_nanos == Decimal(rate) * 10**9


@pytest.mark.parametrize("user_id", AWKWARD_IDS)
def test_any_user_id_has_a_page_and_a_budget(admin_client, user_id):
    spend("2", user_id)
    url = reverse("costs:user", args=[user_id])
    assert url.count("/") == 4
    assert "/../" not in url
    page = admin_client.get(url)
    assert (page.context["user_id"], page.context["total"].calls) == (user_id, 1)
    assert "<b>x" not in page.text
    admin_client.post(reverse("costs:user_budget", args=[user_id]), {"daily_nanos": "1", "thresholds": "100"})
    assert Budget.objects.get().user_id == user_id
    assert "<b>x" not in admin_client.get(Alert.objects.get().get_absolute_url()).text


def test_finance_sees_no_title_and_no_link_to_a_transcript():
    conversation = Conversation.objects.create(user_id="ada", title="A private matter")
    stored = spend(conversation_id=conversation.pk)
    finance, viewer = signed_in_as("finance"), signed_in_as("viewer")
    for url in [reverse("costs:user", args=["ada"]), reverse("costs:calls"), stored.get_absolute_url()]:
        assert "A private matter" in viewer.get(url).text
        page = finance.get(url).text
        assert "A private matter" not in page
        assert "/conversations/" not in page


def test_a_deleted_conversation_keeps_its_cost_and_loses_its_link(admin_client):
    gone = uuid.uuid4()
    spend(conversation_id=gone)
    page = admin_client.get(reverse("costs:user", args=["ada"])).text
    assert "(deleted)" in page
    assert f"/conversations/{gone}" not in page


def test_a_viewer_changes_nothing():
    set_budget(daily=1)
    spend("2")
    viewer, pk = signed_in_as("viewer"), Alert.objects.get().pk
    urls = [
        reverse(f"costs:{name}")
        for name in ["alerts", "default_budget", "exclude_apps", "new_price", "reprice"]
    ]
    urls += [reverse(f"costs:{name}", args=[pk]) for name in ["acknowledge", "acknowledge_through", "resend"]]
    assert {viewer.post(url, {"delete": ""}).status_code for url in urls} == {403}


def test_a_charge_shows_its_arithmetic(admin_client):
    usage = {"input_tokens": 1234, "output_tokens": 10, "service_tier": "batch"}
    page = admin_client.get(spend(usage=usage).get_absolute_url()).text
    for shown in ["1,234", "× $1.00", "× 0.5", "$0.000617", "$0.000025", "$0.000642"]:
        assert shown in page


def test_one_filter_drives_the_figures_and_the_export(admin_client):
    spend("1", app="shop")
    spend("2", app="")
    spend("4", app="", days_ago=3)
    page = admin_client.get("/costs/?from=2026-12-21&to=2026-12-22&app=(none)")
    assert page.context["total"].cost_nanos == 2 * 10**9
    assert page.context["figure"]["data"][0]["y"] == [None, 2]
    assert [row["cost_usd"] for row in rows_of(follow(admin_client, page, "CSV"))] == ["2"]


@pytest.mark.parametrize("name", ["export", "export_calls"])
def test_an_export_holds_no_formula_and_no_made_up_zero(admin_client, name):
    spend("0.000001", "=1+1", app="@app")
    spend(user_id="山田", model="-model")
    first, second = sorted(
        rows_of(admin_client.get(reverse(f"costs:{name}"))), key=lambda row: row["user_id"]
    )
    assert (first["user_id"], first["app"], first["cost_usd"]) == ("'=1+1", "'@app", "0.000001")
    assert (second["user_id"], second["model"], second["cost_usd"]) == ("山田", "'-model", "")


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("from=2026-12-22&to=2026-12-01", "wrong way round"),
        ("from=2020-01-01", "at most 366"),
        ("to=0001-01-01", "greater than or equal"),
        ("from=soon", "valid date"),
        ("cursor=nonsense", "cursor"),
    ],
)
def test_a_bad_filter_is_explained(admin_client, query, complaint):
    response = admin_client.get(f"/costs/calls/?{query}")
    assert response.status_code == 400
    assert complaint in response.text


def test_an_empty_range_leads_to_the_latest_calls(admin_client):
    spend(days_ago=400)
    page = follow(admin_client, admin_client.get("/costs/"), "Show the 30 days")
    assert page.context["total"].calls == 1


def test_paging_reaches_every_call_and_user(admin_client):
    ledger.record([charge(user_id=f"u{number}") for number in range(60)])
    assert len(follow(admin_client, admin_client.get("/costs/calls/"), "Older").context["calls"]) == 10
    assert len(follow(admin_client, admin_client.get("/costs/users/"), "Next").context["map"].rows) == 10
    assert len(admin_client.get("/costs/users/?q=U5").context["map"].rows) == 11


def test_a_budget_is_typed_in_dollars_and_can_be_removed(admin_client):
    url = reverse("costs:default_budget")
    typed = {"daily_nanos": "$1,200.50", "thresholds": "100%, 50", "emails": "a@example.com; b@example.com"}
    admin_client.post(url, typed)
    budget = Budget.objects.get()
    assert (budget.daily_nanos, budget.thresholds, len(budget.emails)) == (1200_500_000_000, [50, 100], 2)
    assert 'value="1200.5"' in admin_client.get(reverse("costs:user_budget", args=["ada"])).text
    assert admin_client.post(url, {"daily_nanos": "2,50"}).context["form"].errors
    admin_client.post(url, {"delete": ""})
    assert not Budget.objects.exists()


def test_apps_are_left_out_and_put_back(admin_client):
    spend(app="staging")
    admin_client.post(reverse("costs:exclude_apps"), {"apps": ["staging"], "other": "load test"})
    assert set(ExcludedApp.objects.values_list("name", flat=True)) == {"staging", "load test"}
    admin_client.post(reverse("costs:exclude_apps"))
    assert not ExcludedApp.objects.exists()


def test_acknowledging_all_spares_an_alert_raised_since_the_page_was_shown(admin_client, clock):
    set_budget(daily=1)
    spend("2")
    seen = Alert.objects.get()
    clock.shift(timedelta(minutes=1))
    spend("2", "bo")
    admin_client.post(reverse("costs:acknowledge_through", args=[seen.pk]))
    assert dict(Alert.objects.values_list("user_id", "acknowledged_by")) == {"ada": "admin", "bo": ""}


def test_a_conversations_calls_are_sorted_by_cost_however_old(admin_client, monkeypatch):
    monkeypatch.setattr("costs.views.calls.PAGE_SIZE", 2)
    pk = uuid.uuid4()
    costs = [spend(dollars, days_ago=90, conversation_id=pk) for dollars in ("1", "3", "2")]
    unpriced = spend(model="house", days_ago=91, conversation_id=pk)
    query = {"conversation": pk, "sort": "cost"}
    first = admin_client.get("/costs/calls/", query).context
    second = admin_client.get("/costs/calls/", query | {"cursor": first["next"]}).context
    assert [*first["calls"], *second["calls"]] == [costs[1], costs[2], costs[0], unpriced]
    assert admin_client.get("/costs/calls/?sort=cost").status_code == 400


@pytest.mark.parametrize(
    ("dollars", "unit", "numbers"),
    [
        (["1234", "12.4", "1.26", "0.004"], "dollars", ["1.2k", "12", "1.3", ".004"]),
        (["0.42", "0.005"], "cents", ["42", ".50"]),
    ],
)
def test_a_month_of_the_heat_map_gives_numbers(admin_client, dollars, unit, numbers):
    for days_ago, amount in enumerate(reversed(dollars)):
        spend(amount, days_ago=days_ago)
    page = admin_client.get("/costs/").text
    assert re.findall(r'class="shade-\d"[^>]*><span>(.*?)</span>', page) == numbers
    assert f"in {unit}" in page


def test_a_model_is_one_series_under_its_dated_and_undated_name(admin_client, api):
    plain, dated = "claude-haiku-4-5", "claude-haiku-4-5-20251001"
    spend("1", model=plain)
    spend("2", model=dated)
    page = admin_client.get("/costs/").context
    assert [trace["name"] for trace in page["figure"]["data"]] == [plain]
    assert [(sums.key, sums.calls) for sums in page["breakdowns"]["model"]] == [(plain, 2)]
    assert len(admin_client.get("/costs/groups/?group_by=model").context["figure"]["data"]) == 1
    assert len(admin_client.get("/costs/calls/", {"model": plain}).context["calls"]) == 2
    assert [group["key"] for group in api.get("/api/v1/spend?group_by=model").json()["groups"]] == [plain]
    assert [api.get(f"/api/v1/spend?model={name}").json()["total_usd"] for name in (plain, dated)] == [
        "3",
        "2",
    ]


@pytest.mark.parametrize("name", ["change", "change_users", "performance", "statement", "groups", "calls"])
def test_an_empty_page_tells_no_calls_yet_from_none_on_its_days(admin_client, name):
    assert "Connect a bot" in admin_client.get(reverse(f"costs:{name}")).text
    spend(days_ago=200)
    page = admin_client.get(reverse(f"costs:{name}")).text
    assert ("Connect a bot" in page, "<p>Try " in page) == (False, True)
