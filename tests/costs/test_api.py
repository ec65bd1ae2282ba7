from urllib.parse import quote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from costs import ledger
from costs.models import Alert, Budget, Charge
from tests.costs.books import MODEL, charge, set_budget, spend

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]


def call(api, model=MODEL, **usage):
    response = {"id": f"msg_{model}", "model": model, "usage": {"input_tokens": 1, **usage}}
    return api.post("/calls", {"user_id": "ada", "response": response})


def picked(response, *names):
    return [response.json()[name] for name in names]


def test_a_call_is_priced_as_a_plain_decimal_and_charged_once(api):
    answers = [call(api, "claude-haiku-5-5") for _ in range(2)]
    assert [picked(each, "cost_usd", "duplicate") for each in answers] == [
        ["0.0000001", False],
        ["0.0000001", True],
    ]
    assert picked(api.get("/spend"), "total_usd", "calls") == ["0.0000001", 1]


def test_an_unknown_model_is_unpriced_and_counted_wherever_a_total_lacks_it(api):
    assert call(api, "house").json()["cost_usd"] is None
    assert picked(api.get("/spend"), "calls", "unpriced_calls") == [1, 1]
    assert api.get("/users/ada/budget").json()["unpriced_calls"] == 1


@pytest.mark.parametrize("tokens", [-1, 10**11, 1.5, "many", [1]])
def test_an_impossible_count_is_refused_by_name(api, tokens):
    response = call(api, output_tokens=tokens)
    assert (response.status_code // 100, "output_tokens" in response.text) == (4, True)
    assert not Charge.objects.exists()


def test_spend_is_given_for_the_days_with_calls_inside_inclusive_dates(api):
    spend("1", days_ago=3), spend("2", days_ago=1), spend("4"), spend("8", "bob")
    days = api.get("/spend", {"user_id": "ada", "from": "2026-12-19", "to": "2026-12-21"}).json()["days"]
    assert [(day["date"], day["cost_usd"], day["calls"], day["input_tokens"]) for day in days] == [
        ("2026-12-19", "1", 1, 10**6),
        ("2026-12-21", "2", 1, 2 * 10**6),
    ]
    assert api.get("/spend").json()["total_usd"] == "15"
    assert picked(api.get("/spend", {"user_id": "nobody"}), "total_usd", "days") == ["0", []]


@pytest.mark.parametrize("query", [{"from": "yesterday"}, {"from": "2026-12-02", "to": "2026-12-01"}])
def test_bad_dates_are_refused(api, query):
    response = api.get("/spend", query)
    assert (response.status_code // 100, "detail" in response.json()) == (4, True)


@pytest.mark.parametrize("path", ["/spend?app=%00", "/spend?model=%00", "/users/a%00/budget?app=%00"])
def test_a_nul_in_a_filter_is_no_error(api, path):
    assert api.get(path).status_code == 200


def test_a_user_with_no_budget_is_allowed(api):
    assert picked(api.get("/users/new/budget"), "allowed", "over_limit", "daily_usd") == [True, False, None]


@pytest.mark.parametrize("block", [False, True])
def test_a_budget_warns_or_blocks(api, block):
    put = api.put("/users/ada/budget", {"daily_usd": "1.50", "block": block})
    assert picked(put, "daily_usd", "thresholds", "over_limit") == ["1.5", [80, 100], False]
    spend("1.5")
    check = api.get("/users/ada/budget")
    assert picked(check, "spent_today_usd", "over_limit", "allowed") == ["1.5", True, not block]


def test_the_default_and_the_installations_budget_are_set_and_removed(api):
    spend("2"), spend("2", "bob", days_ago=1)
    api.put("/budgets/default", {"daily_usd": 1, "block": True})
    api.put("/users/ada/budget", {"daily_usd": None})
    assert picked(api.get("/users/ada/budget"), "scope", "allowed") == ["user", True]
    assert picked(api.delete("/users/ada/budget"), "scope", "allowed") == ["default", False]
    assert api.delete("/budgets/default").status_code == 204
    assert (
        api.put("/budgets/installation", {"monthly_usd": 4, "block": True}).json()["spent_month_usd"] == "4"
    )
    assert api.get("/users/new/budget").json()["reason"] == "The installation's monthly budget is spent."
    api.delete("/budgets/installation")
    assert (Budget.objects.count(), Alert.objects.count()) == (0, 2)


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"daily": "1"},
        {"daily_usd": "-1"},
        {"daily_usd": "NaN"},
        {"daily_usd": "1e30"},
        {"daily_usd": True},
        {"daily_usd": "1", "thresholds": [0]},
        {"daily_usd": "1", "thresholds": [0.8]},
        {"daily_usd": "1", "emails": ["nobody"]},
        {"daily_usd": "1", "emails": ["a@example.com\nBcc: b@example.com"]},
    ],
)
def test_a_bad_budget_is_refused_and_the_old_one_stays(api, body):
    set_budget("5", user_id="ada")
    assert api.put("/users/ada/budget", body).status_code == 422
    assert api.get("/users/ada/budget").json()["daily_usd"] == "5"


@pytest.mark.parametrize("user_id", ["team/7", "a b?c#d%2F", "顧客", "x/budget", "default", "界" * 255])
def test_any_user_id_fits_the_path(api, user_id):
    spend("2", user_id)
    answer = api.put(f"/users/{quote(user_id, safe='')}/budget", {"daily_usd": "1"})
    assert picked(answer, "user_id", "over_limit") == [user_id, True]


def test_the_budget_check_reads_no_charges_and_no_more_for_a_busy_month(api):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            api.get("/users/ada/budget", {"app": "shop"})
        return [query["sql"] for query in captured]

    set_budget("1", "9"), set_budget("9", scope="installation"), queries()
    quiet = queries()
    ledger.record([charge(user_id=user, days_ago=day) for user in ("ada", "bob") for day in range(20)])
    assert queries() == quiet
    assert "costs_charge" not in "".join(quiet)


def test_apps_are_left_out_and_put_back(api):
    set_budget("1"), spend("2", app="staging")
    for apps, over_limit in [(["test", "staging", "test"], False), ([], True)]:
        assert api.put("/budgets/excluded-apps", {"apps": apps}).json() == {"apps": sorted(set(apps))}
        assert api.get("/users/ada/budget").json()["over_limit"] == over_limit
