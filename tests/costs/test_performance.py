import math
from datetime import date
from importlib import import_module
from random import Random

import pytest
from django.apps import apps
from django.core.management import call_command

from conversations.deletion import delete_conversations
from conversations.models import Conversation, Exchange
from conversations.recording import editing
from costs import ledger, rebuilding, totals
from costs.models import Charge, FailedCall, PerformanceTotal, UtcTotal
from costs.reports import performance
from costs.reports.selection import Selection
from tests.costs.books import MODEL, charge, spend
from tests.support.claude import message

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

WEEK = Selection(date(2026, 12, 16), date(2026, 12, 23))
OVERLOADED = {"type": "overloaded_error", "message": "Overloaded"}


def whole():
    return performance.added(performance.grouped(WEEK, "day").values())


@pytest.fixture
def call(api):
    def call(**fields):
        request = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}
        outcome = {} if "error" in fields else {"response": message(model=MODEL)}
        body = {"user_id": "ada", "session_id": "s", "app": "shop", "request": request, **outcome, **fields}
        response = api.post("/api/v1/calls", body)
        assert response.status_code < 300, response.text

    return call


@pytest.mark.parametrize("seed", range(3))
def test_percentiles_are_within_a_tenth_of_the_true_ones(seed):
    random = Random(seed)
    times = sorted(round(random.lognormvariate(7, 1)) + 1 for _ in range(300))
    ledger.record(
        [charge(latency_ms=time, days_ago=random.randrange(3), app=random.choice("ab")) for time in times]
    )
    for percent in (50, 95):
        true = times[math.ceil(3 * percent) - 1]
        assert whole().latency.percentile(percent) == pytest.approx(true, rel=0.1)


def test_the_route_gives_each_day_of_each_app(api, call):
    for _ in range(3):
        call(latency_ms=1000, first_token_ms=200.4)
    call(error=OVERLOADED, latency_ms=5)
    call(app="faq", session_id="t", request=None)
    shop = {"calls": 4, "errors": 1, "timed_calls": 3, "latency_p50_ms": 1000, "first_token_p95_ms": 200}
    faq = {"calls": 1, "errors": 0, "timed_calls": 0, "latency_p50_ms": None, "first_token_p95_ms": None}
    items = api.get("/api/v1/performance?group_by=app").json()["items"]
    assert {item["key"]: {name: item[name] for name in shop} for item in items} == {"shop": shop, "faq": faq}


def test_a_repeated_report_counts_once_and_may_bring_the_time(call):
    response = message(model=MODEL)
    call(response=response)
    for _ in range(2):
        call(response=response, latency_ms=700)
        call(error={"status": 429}, key="attempt-1")
    assert (whole().calls, whole().latency.count, whole().causes) == (2, 1, [("Rate limited (429)", 1)])


def test_a_stream_that_failed_after_it_was_billed_is_one_call_with_no_time(call):
    call(response=message(model=MODEL), error=OVERLOADED, partial=True, latency_ms=40)
    assert (whole().calls, whole().latency.count, whole().causes) == (1, 0, [("Overloaded (529)", 1)])


def test_failures_outlive_their_transcript_and_are_not_counted_again(call):
    call(error=OVERLOADED, key="attempt-1")
    delete_conversations(Conversation.objects.all())
    assert whole().errors == 1
    call(error=OVERLOADED, key="attempt-1")
    assert whole().errors == 1


def test_failures_follow_their_conversation_to_another_app_and_go_with_their_call(call):
    call(error=OVERLOADED)
    conversation = Conversation.objects.get()
    conversation.app = "faq"
    editing.relabel(conversation, ["app"])
    assert list(performance.errors_by_day(WEEK)) == [("faq", date(2026, 12, 22))]
    editing.delete_calls(Exchange.objects.all())
    totals.merge_shards()
    assert not PerformanceTotal.objects.exists()


@pytest.mark.parametrize("has_times_on_charges", [True, False])
def test_an_export_brings_its_times_and_failures_back(call, tmp_path, has_times_on_charges):
    call(latency_ms=900)
    call(error=OVERLOADED)
    if not has_times_on_charges:
        Charge.objects.update(latency_ms=None)
    call_command("export_conversations", path := tmp_path / "all.jsonl")
    editing.delete_calls(Exchange.objects.all())
    delete_conversations(Conversation.objects.all())
    ledger.remove(Charge.objects.all())
    PerformanceTotal.objects.all().delete()
    for _ in range(2):
        call_command("import_conversations", path)
    assert (whole().calls, whole().errors, whole().latency.count, whole().latency.median) == (2, 1, 1, 900)


def test_own_calls_are_left_out():
    spend(purpose="summary", latency_ms=9000)
    assert performance.grouped(WEEK, "day") == {}


def test_a_failure_under_the_undated_name_joins_the_dated_model(call):
    call(response=message(model=f"{MODEL}-20251001"))
    call(error=OVERLOADED)
    assert {key: each.error_rate for key, each in performance.grouped(WEEK, "model").items()} == {
        (MODEL,): 0.5
    }


def test_a_new_time_zone_moves_failures_and_times_and_leaves_utc_days(call, settings):
    call(latency_ms=900)
    call(error=OVERLOADED)
    settings.TIME_ZONE = "Pacific/Auckland"
    for day in rebuilding.days():
        rebuilding.rebuild(day)
    [(key, moved)] = performance.grouped(WEEK, "day").items()
    assert (key, moved.calls, moved.errors, moved.latency.median) == ((date(2026, 12, 23),), 2, 1, 900)
    assert list(UtcTotal.objects.values_list("day", "calls")) == [(date(2026, 12, 22), 1)]
    assert not any(map(rebuilding.check, rebuilding.days()))


@pytest.mark.parametrize("table", [PerformanceTotal, UtcTotal])
def test_damaged_totals_are_found_and_rebuilt(table):
    spend(latency_ms=900)
    table.objects.all().delete()
    assert rebuilding.rebuild(date(2026, 12, 22)).wrong_totals == 1
    assert table.objects.get().calls == 1


def test_the_migrations_count_stored_calls_as_recording_does(call):
    call(
        latency_ms=900,
        first_token_ms=100,
        response=message(usage={"input_tokens": 5, "service_tier": "priority"}),
    )
    call(error=OVERLOADED)
    call(error={"status": 500}, key="attempt-1")
    call(response=message(model=MODEL), error="Connection lost", partial=True)
    totals.merge_shards()
    tables = [PerformanceTotal, UtcTotal, FailedCall, Charge]

    def stored():
        return [sorted(repr(row[1:]) for row in table.objects.values_list()) for table in tables]

    before = stored()
    for table in tables[:3]:
        table.objects.all().delete()
    Charge.objects.update(latency_ms=None, first_token_ms=None, error_status=None, is_priority=False)
    for name in (
        "costs.migrations.0009_fill_utc_totals",
        "conversations.migrations.0016_fill_performance_totals",
    ):
        for operation in import_module(name).Migration.operations:
            operation.code(apps, None)
    assert stored() == before


def test_the_page_shows_times_and_causes_without_reading_calls(
    admin_client, call, django_assert_max_num_queries
):
    call(latency_ms=1500, app="<i>shop")
    call(error=OVERLOADED, app="<i>shop")
    with django_assert_max_num_queries(25) as queries:
        page = admin_client.get("/costs/performance/").text
    assert all(text in page for text in ("1.5 s", "50.0%", "Overloaded (529)", "&lt;i&gt;shop"))
    assert not [each for each in queries if "costs_charge" in each["sql"] or "_exchange" in each["sql"]]


def test_a_filter_that_the_totals_lack_is_refused(admin_client):
    assert admin_client.get("/costs/performance/?agent=main").status_code == 400


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("page", ["performance/", "invoice/", "invoice.csv", "change/"])
def test_pages_that_nest_snapshots_open_outside_a_transaction(admin_client, page):
    assert admin_client.get(f"/costs/{page}").status_code == 200
