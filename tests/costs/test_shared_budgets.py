"""Budgets for an app and for a tag's values."""

from datetime import timedelta
from urllib.parse import quote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from costs import budgets, ledger, limits
from costs.alerts import content, thresholds
from costs.models import Alert, Budget, PendingCheck, Spender
from costs.reports import shared_budgets
from ctxadmin.privacy import erasure
from tests.costs.books import MODEL, at_once, charge, set_budget, spend

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

ACME = {"tenant": "acme"}


def tenant_budget(value, *limit, **fields):
    return set_budget(
        *limit, scope="tag" if value else "tag_default", tag_key="tenant", tag_value=value, **fields
    )


def raised():
    thresholds.check_pending()
    return sorted((each.spender.name, each.period, each.threshold) for each in Alert.objects.all())


def test_an_apps_budget_counts_all_its_users_and_no_other_app():
    set_budget("3", scope="app", app="shop", block=True)
    spend("2", app="shop"), spend("9", app="blog")
    assert (budgets.check_user("bob", "shop").allowed, raised()) == (True, [])
    spend("1", "bob", app="shop", purpose="summary")
    assert [budgets.check_user("cy", app).allowed for app in ("shop", "blog", "")] == [False, True, True]
    assert raised() == [("shop", "day", 100)]


def test_each_value_has_the_default_to_itself_unless_it_has_its_own():
    tenant_budget("", "2", block=True), tenant_budget("big", "10", block=True)
    for value, dollars in {"acme": "2", "zeta": "1.7", "tiny": "1", "big": "5", "": "9"}.items():
        spend(dollars, tags={"tenant": value, "team": "acme"})
    blocked = [
        v for v in ("acme", "zeta", "big", "") if not budgets.check_user("x", "", [("tenant", v)]).allowed
    ]
    assert blocked == ["acme"]
    assert raised() == [("tenant:acme", "day", 100), ("tenant:zeta", "day", 80)]


def test_a_value_alerts_once_a_threshold_and_again_the_next_day(clock):
    tenant_budget("", "2", "5", thresholds=[100])
    for _ in range(2):
        spend("2", tags=ACME), spend("1", "bob", tags=ACME)
        clock.shift(timedelta(days=1))
    assert [period for _, period, _ in raised()] == ["day", "day", "month"]


@pytest.mark.parametrize("value", ["", "acme"])
def test_a_limit_set_below_the_spend_alerts_at_once_and_saving_it_again_does_not(value):
    spend("3", tags=ACME)
    tenant_budget(value, "2"), tenant_budget(value, "2")
    assert Alert.objects.get().spender == Spender.tag("tenant", "acme")


def test_removing_a_values_own_budget_puts_it_under_the_default():
    tenant_budget("", "1")
    own = tenant_budget("acme", "100")
    spend("3", tags=ACME)
    assert raised() == []
    limits.remove(own)
    assert raised() == [("tenant:acme", "day", 100)]


def test_an_app_that_is_left_out_is_held_to_its_own_budget_alone():
    limits.exclude_apps(["staging"])
    tenant_budget("", "1", block=True), set_budget("5", scope="app", app="staging", block=True)
    spend("3", app="staging", tags=ACME)
    assert (budgets.check_user("ada", "staging", ACME.items()).allowed, raised()) == (True, [])
    spend("2", app="staging")
    assert budgets.check_user("ada", "staging").reason == "The app's daily budget is spent."
    limits.exclude_apps([])
    assert raised() == [("staging", "day", 100), ("tenant:acme", "day", 100)]


def test_the_alert_names_the_tag_and_its_top_users_and_links_to_its_spend():
    tenant_budget("acme", "2", block=True, fallback_model=MODEL)
    spend("9", "outsider"), spend("2", tags=ACME)
    told = content.of_alert(Alert.objects.get())
    assert told.subject == "The tag tenant:acme has reached 100% of the daily budget: $2.00 of $2.00"
    assert f"Calls are sent to {MODEL} until the next day" in told.text
    assert [entry.label for entry in told.lists["Top spenders"]] == ["ada"]
    assert told.path.endswith("tag=tenant%3Aacme")


@pytest.mark.django_db(transaction=True)
@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time.")
def test_users_who_cross_a_shared_limit_together_raise_one_alert():
    tenant_budget("", "8", thresholds=[100]), set_budget("8", scope="app", app="shop", thresholds=[100])
    at_once(8, lambda number: spend("1", f"user-{number}", app="shop", tags=ACME))
    assert raised() == [("shop", "day", 100), ("tenant:acme", "day", 100)]
    assert not PendingCheck.objects.exists()


def test_recording_reads_no_budget_of_another_tenant_and_no_more_for_more_tenants():
    def queries(tenants):
        with CaptureQueriesContext(connection) as captured:
            ledger.record([charge(tags={"tenant": f"t{number}"}) for number in range(tenants)])
        return len(captured)

    tenant_budget("", "100"), tenant_budget("other", "1")
    assert queries(2) == queries(20)
    assert budgets.Budgets.load(["ada"]).holding(Spender.tag("tenant", "other")) is None


def test_erasure_takes_the_alerts_of_a_tag_that_nobody_else_has_and_keeps_its_budget():
    set_budget("1", scope="tag_default", tag_key="email"), tenant_budget("acme", "1")
    spend("2", tags={"email": "ada@example.com", **ACME}), spend("1", "bob", tags=ACME)
    erasure.erase("ada", actor="test", how="test")
    assert raised() == [("tenant:acme", "day", 100)]
    assert Budget.objects.count() == 2


@pytest.mark.parametrize("path", ["/budgets/apps/shop", "/budgets/tags/tenant/acme"])
def test_a_budget_is_put_read_and_deleted(api, path):
    spend("2", app="shop", tags=ACME)
    put = api.put(path, {"daily_usd": "1.50", "block": True}).json()
    assert put == api.get(path).json()
    assert [put[name] for name in ("daily_usd", "spent_today_usd", "over_limit", "allowed")] == [
        "1.5",
        "2",
        True,
        False,
    ]
    assert api.get("/users/bob/budget").json()["allowed"]
    assert not api.get("/users/bob/budget?app=shop&tag=team:x&tag=tenant:acme").json()["allowed"]
    assert api.delete(path).status_code == 204
    assert api.get(path).json()["scope"] is None


def test_a_star_sets_the_default_and_null_exempts_one_value_from_it(api):
    spend("2", tags=ACME)
    assert (
        api.put("/budgets/tags/tenant/*", {"monthly_usd": 1, "block": True}).json()["scope"] == "tag_default"
    )
    check = api.get("/users/ada/budget?tag=tenant:acme").json()
    assert check["reason"] == "The tenant's monthly budget is spent."
    assert [(each["tag_value"], each["spent_month_usd"]) for each in check["others"]] == [("acme", "2")]
    assert api.put("/budgets/tags/tenant/acme", {"daily_usd": None}).json()["allowed"]


@pytest.mark.parametrize(
    ("key", "value"), [("url", "https://a.b/c:d"), ("k8s.io/team", "a/b"), ("a:b", "顧客")]
)
def test_any_tag_fits_the_path_and_the_query(api, key, value):
    spend("2", tags={key: value})
    path = f"/budgets/tags/{quote(key, safe='')}/{quote(value, safe='')}"
    put = api.put(path, {"daily_usd": 1, "block": True}, RAW_URI=f"/api/v1{path}").json()
    assert (put["tag_key"], put["tag_value"]) == (key, value)
    assert not api.get("/users/bob/budget", {"tag": f"{key}:{value}"}).json()["allowed"]


def test_the_check_takes_every_tag_that_a_call_can_have(api):
    tenant_budget("acme", "0", block=True)
    given = [*(f"key{number}:value" for number in range(40)), "bare", "empty:", "\x00:" * 900, "tenant:acme"]
    assert api.get("/users/ada/budget", {"tag": given}).json()["allowed"] is False


def test_the_check_names_the_fallback_unless_another_budget_refuses(api):
    set_budget("0", block=True, fallback_model=MODEL), tenant_budget("acme", "0", block=True)
    answers = [api.get(f"/users/ada/budget{query}").json() for query in ("", "?tag=tenant:acme")]
    assert [(each["allowed"], each["use_model"]) for each in answers] == [(False, MODEL), (False, None)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"daily_usd": None}, "no limit"),
        ({"daily_usd": 1, "fallback_model": MODEL}, "blocks at it"),
        ({"daily_usd": 1, "block": True, "fallback_model": "claude-hiaku"}, "has no price"),
        ({"calls_per_minute": 0}, "calls_per_minute"),
    ],
)
@pytest.mark.parametrize(
    "path", ["/budgets/apps/shop", "/budgets/tags/tenant/acme", "/budgets/tags/tenant/*"]
)
def test_a_budget_that_could_not_work_is_refused(api, path, body, cause):
    answer = api.put(path, body)
    assert (answer.status_code, cause in answer.text, Budget.objects.count()) == (422, True, 0)


@pytest.mark.parametrize("path", ["/budgets/default", "/budgets/installation"])
def test_null_limits_lift_a_budget_for_everyone_and_leave_no_empty_one(api, path):
    api.put(path, {"daily_usd": 1})
    assert api.put(path, {"daily_usd": None}).json()["daily_usd"] is None
    assert not Budget.objects.exists()


@pytest.mark.parametrize(
    "path", ["default", "installation", "users/ada", "apps/shop", "tags/tenant", "tags/tenant/acme"]
)
def test_the_form_saves_no_budget_without_a_limit(admin_client, path):
    url = f"/costs/budgets/{path}/"
    assert "needs a limit" in admin_client.post(url, {"thresholds": "80", "block": "on"}).text
    assert not Budget.objects.exists()
    admin_client.post(url, {"exempt": "on"})
    assert Budget.objects.exists() == (path in ("users/ada", "tags/tenant/acme"))
    assert admin_client.post(url, {"calls_per_minute": "5"}).status_code == 302
    assert Budget.objects.get().get_absolute_url() == url


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ({"app": " a/.. "}, Spender(app="a/..")),
        ({"key": "tenant"}, Spender.tag("tenant", "")),
        ({"key": "tenant", "value": "*"}, Spender.tag("tenant", "")),
        ({"key": "tenant: acme"}, Spender.tag("tenant", "acme")),
        ({"key": "a/b", "value": "<c>/d"}, Spender.tag("a/b", "<c>/d")),
    ],
)
def test_a_typed_name_leads_to_its_form_which_warns_that_no_call_had_it(admin_client, typed, named):
    page = admin_client.get("/costs/budgets/choose/", typed, follow=True)
    assert (page.context["budget"].spender, "No call has had" in page.text) == (named, True)


def test_the_list_has_every_own_budget_and_every_value_near_the_default():
    tenant_budget("", "10"), tenant_budget("idle", "1")
    ledger.record([charge("20", tags={"tenant": f"old{number}"}, days_ago=1) for number in range(15)])
    spend("9", tags=ACME)
    names = [row.status.spender.tag_value for row in shared_budgets.listed()]
    assert (names[0], names[-1], len(names)) == ("acme", "idle", 2 + shared_budgets.TOP_SPENDERS)


def test_the_overview_shows_the_installations_budget_and_warns_of_shared_ones(admin_client):
    set_budget(monthly="100", scope="installation", block=True), tenant_budget("", "5", block=True)
    spend("6", tags=ACME)
    page = " ".join(admin_client.get("/").text.split())
    assert "$6.00 of $100.00" in page
    assert "The tag tenant:acme has spent its daily budget" in page
    assert "The installation has" not in page
    spend("79")
    assert "The installation has used 85% of its monthly budget" in admin_client.get("/").text


@pytest.mark.parametrize("path", ["/costs/", "/costs/users/ada/"])
def test_a_past_day_is_not_shown_as_blocked_by_todays_budget(admin_client, path):
    days = [spend("2", days_ago=days_ago).day for days_ago in (0, 1)]
    set_budget("1", block=True)
    assert ["Blocked" in admin_client.get(path, {"from": day, "to": day}).text for day in days] == [
        True,
        False,
    ]
    assert admin_client.get("/costs/budgets/").text.count(">Blocked<") == 1
