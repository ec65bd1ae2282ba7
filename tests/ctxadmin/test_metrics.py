from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from ctxadmin.models import ApiKey
from tests.conftest import ApiClient
from tests.costs.books import MODEL, set_budget, spend
from tests.support.server import ROOT

pytestmark = pytest.mark.django_db


def scrape(client):
    response = client.get("/metrics")
    assert response["Content-Type"].startswith("text/plain; version=0.0.4")
    return {
        (
            sample.name.removeprefix("ctxadmin_"),
            *(value for _, value in sorted(sample.labels.items())),
        ): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def with_key(scope):
    return ApiClient(headers={"Authorization": f"Bearer {ApiKey.issue(scope, scope)[1]}"})


def test_the_figures_are_those_of_the_ledger_without_samples_or_users(api):
    app = 'shop "eu"\n\\'
    set_budget("8", scope="installation"), set_budget("1", user_id="ada")
    (
        spend("2", app=app, latency_ms=1200),
        spend("0.5", app=app, days_ago=40, model=f"{MODEL}-20251001"),
        spend("7", app=app, is_sample=True),
    )
    spend("1", app="old", model="no-such-model", days_ago=3)
    failure = {"user_id": "ada", "app": "old", "request": {"model": MODEL, "messages": []}}
    assert api.post("/calls", failure | {"error": {"status": 529, "message": "Overloaded"}}).status_code < 300
    found = scrape(api)
    expected = {
        ("spend_usd", app, MODEL): 2.5,
        ("calls", app, MODEL): 2,
        ("tokens", app, "input", MODEL): 2_500_000,
        ("spend_today_usd", app): 2,
        ("spend_today_usd", "old"): 0,
        ("unpriced_calls", "old", "no-such-model"): 1,
        ("failed_calls", "old", MODEL, "529"): 1,
        ("latency_today_seconds", app, "95"): 1.2,
        ("budget_used_ratio", "", "day", "installation"): 0.25,
        ("open_alerts", "user"): 1,
        ("open_alerts", "spike"): 0,
        ("services_alive", "quick"): 0,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert not any("ada" in key for key in found)


def test_a_metrics_key_reads_them_and_nothing_else_and_no_lesser_key_does():
    scraper = with_key("metrics")
    assert scrape(scraper)
    refused = [scraper.get("/conversations"), scraper.get("/users/ada/budget"), scraper.post("/calls", {})]
    refused += [with_key(scope).get("/metrics") for scope in ("record", "gateway")]
    assert [response.status_code for response in refused] == [403] * 5
    assert ApiClient().get("/metrics").status_code == 401


def test_a_scrape_reads_no_call(api, django_assert_max_num_queries):
    for number in range(20):
        spend(app=f"app-{number}", created_at=timezone.now() - timedelta(hours=number))
    with django_assert_max_num_queries(30) as queries:
        scrape(api)
    assert not any('"costs_charge"' in query["sql"] for query in queries)


def test_the_manual_names_every_metric(api):
    names = [family.name for family in text_string_to_metric_families(api.get("/metrics").text)]
    manual = (ROOT / "docs" / "alerts.md").read_text()
    assert names
    assert [name for name in names if f"`{name.removeprefix('ctxadmin_')}`" not in manual] == []
