"""From a change to a price, by the link that is offered, to the right cost for every call that it touched."""

import html
import re
from datetime import date

import pytest
from django.db import connection
from django.urls import reverse

from costs import ledger, repricing
from costs.models import Charge, Price
from ctxkit.models import Job
from tests.costs.books import MODEL, assert_balanced, charge, spend

pytestmark = pytest.mark.usefixtures("db", "clock")

OPUS = "claude-opus-4-6"  # Five dollars for a million input tokens.
FIELDS = {"model": MODEL, "starts_on": "2026-12-01", "ends_on": "2026-12-05", "input_nanos": 3}
FIELDS |= {"output_nanos": 9, "long_input_percent": 200, "long_output_percent": 150}


@pytest.fixture
def price(db):
    return Price.objects.create(
        model=MODEL,
        starts_on=date(2026, 12, 1),
        ends_on=date(2026, 12, 5),
        input_nanos=3 * 10**9,
        output_nanos=9 * 10**9,
    )


@pytest.fixture(params=["page", "admin"])
def change(request, admin_client, run_jobs, price):
    """Change the price, or with no changes delete it, and confirm the repricing that is offered."""

    def run(**changes):
        data = FIELDS | changes if changes else {"delete": "", "post": "yes"}
        if request.param == "page":
            preview = admin_client.post(reverse("costs:price", args=[price.pk]), data, follow=True)
        else:
            url = reverse(f"admin:costs_price_{'change' if changes else 'delete'}", args=[price.pk])
            [link] = re.findall(r'href="([^"]+)">Preview', admin_client.post(url, data, follow=True).text)
            preview = admin_client.get(html.unescape(link))
        action = html.unescape(re.search(r'method="post" action="([^"]+/reprice/[^"]+)"', preview.text)[1])
        started = admin_client.post(action, {"prices": preview.context["comparison"].prices})
        run_jobs()
        assert "Repriced" in admin_client.get(started.url).text
        assert_balanced()

    return run


def on(day, **fields):
    return spend(days_ago=22 - day, **fields)


def dollars():
    return [each.cost_nanos and each.cost_nanos / 10**9 for each in Charge.objects.order_by("pk")]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("2026-12-10", "2026-12-15", [1, 1, 3, 1]),
        ("2026-12-04", "2026-12-15", [1, 3, 3, 1]),
        ("2026-12-01", "2026-12-03", [3, 1, 1, 1]),
        ("2027-01-01", "", [1, 1, 1, 1]),
        ("2026-12-10", "", [1, 1, 3, 3]),
        ("0001-01-01", "9999-12-31", [3, 3, 3, 3]),
    ],
)
def test_moving_a_prices_dates_reprices_both_ranges(change, first, last, expected):
    on(2), on(5), on(12), on(23)
    change(starts_on=first, ends_on=last)
    assert dollars() == expected


def test_renaming_a_prices_model_reprices_both_models(change):
    on(2), on(2, model=OPUS), on(2, model=f"{MODEL}-20251001")
    change(model=OPUS)
    assert dollars() == [1, 3, 1]


def test_deleting_a_price_reprices_its_calls(change):
    on(2), on(12)
    change()
    assert dollars() == [1, 1]


def test_deleting_several_prices_in_the_admin_makes_one_offer_for_them_all(admin_client, price):
    other = Price.objects.create(model=OPUS, starts_on=date(2026, 12, 10), input_nanos=1, output_nanos=1)
    on(2), on(12), on(12, model=OPUS)
    chosen = {"action": "delete_selected", "_selected_action": [price.pk, other.pk], "post": "yes"}
    page = admin_client.post(reverse("admin:costs_price_changelist"), chosen, follow=True)
    assert re.findall(r"Preview repricing (\d+)", page.text) == ["2"]


@pytest.mark.parametrize("name", ["gpt-4o", "gpt-4o-2024-08-06", "gpt-4o (flex)"])
def test_a_price_touches_its_models_calls_under_any_spelling_or_tier(name):
    on(2, model="openai/gpt-4o-2024-08-06"), on(2, model="gpt-4o-mini")
    scope = repricing.Scope.touched_by(Price(model=name, starts_on=date(2026, 12, 1)))
    assert [each.model for each in scope.charges()] == ["openai/gpt-4o-2024-08-06"]


def test_calls_between_the_ranges_and_of_other_models_keep_their_cost(change):
    earlier = [
        Price.objects.create(model=name, starts_on=date(2026, 11, 1), input_nanos=7 * 10**9, output_nanos=0)
        for name in (MODEL, OPUS)
    ]
    on(2), on(7), on(12), on(2, model=OPUS)
    Price.objects.filter(pk__in=[each.pk for each in earlier]).delete()
    change(starts_on="2026-12-10", ends_on="2026-12-15")
    assert dollars() == [1, 7, 3, 7]


def test_calls_that_used_the_model_as_their_advisor_are_repriced_too(change):
    advice = {"type": "advisor_message", "model": MODEL, "input_tokens": 10**6, "output_tokens": 0}
    on(2), on(2, model=OPUS, usage={"input_tokens": 10**6, "output_tokens": 0, "iterations": [advice]})
    assert dollars() == [3, 8]
    change(starts_on="2026-12-10", ends_on="")
    assert dollars() == [1, 6]


@pytest.mark.parametrize(
    "also", ["x", "2026-12-09,2026-12-01,m", "2026-13-01,2026-12-01,m", "2026-12-01,2026-12-02"]
)
def test_a_malformed_range_is_refused(admin_client, also):
    page = admin_client.get(reverse("costs:reprice"), {"also": also})
    assert (page.status_code, "comparison" in page.context) == (400, False)


def test_a_repricing_is_not_merged_into_one_that_began_with_other_prices(admin_client, price):
    on(2)
    url = reverse("costs:reprice")
    for rate in (4, 5):
        Price.objects.update(input_nanos=rate * 10**9)
        prices = admin_client.get(url).context["comparison"].prices
        page = admin_client.post(url, {"prices": prices}, follow=True)
    assert "Another repricing is running" in page.text


def test_a_repricing_that_the_first_release_queued_finishes(run_jobs, price):
    on(2), price.delete()
    arguments = {"first": "2026-12-01", "last": "2026-12-22", "model": "", "only_unpriced": False}
    Job.objects.create(kind="reprice", subject="charges", queue="slow", arguments=arguments)
    run_jobs()
    assert dollars() == [1]


@pytest.mark.django_db(transaction=True)
def test_repricing_commits_a_few_calls_at_a_time(monkeypatch, price):
    monkeypatch.setattr(repricing, "BATCH", 2)
    ledger.record([charge(days_ago=20) for _ in range(5)]), price.delete()
    committed = []

    def note(done, total):
        committed.append((dollars().count(1), connection.in_atomic_block))

    repricing.compare(repricing.Scope(date.min, date.max), save=True, progress=note)
    assert (committed, dollars()) == ([(0, False), (2, False), (4, False)], [1] * 5)
