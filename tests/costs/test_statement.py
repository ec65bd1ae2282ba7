"""The monthly statement."""

import csv
import random
import re
from decimal import Decimal

import pytest

from costs import ledger
from costs.reports.statement import CENT, to_cents
from tests.costs.books import charge, spend

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]


def download(client, **query):
    text = client.get("/costs/statement.csv", query).getvalue().decode("utf-8-sig")
    return list(csv.DictReader(text.splitlines()))


def test_rounded_amounts_add_up_and_none_moves_by_a_cent_or_more():
    generator = random.Random(1)
    for _ in range(300):
        nanos = [
            generator.choice([0, CENT, generator.randrange(3 * CENT)]) for _ in range(generator.randrange(9))
        ]
        cents = to_cents(nanos)
        assert abs(sum(cents) * CENT - sum(nanos)) <= CENT // 2
        assert all(abs(rounded * CENT - exact) < CENT for rounded, exact in zip(cents, nanos, strict=True))


def test_the_page_and_the_file_add_up_to_the_months_spend(admin_client, api):
    ledger.record([charge("1.004", tags={"tenant": f"t{number}", "team": "x"}) for number in range(5)])
    spend("7"), spend("0.5", tags={"tenant": ""}), spend("3", days_ago=22, tags={"tenant": "t0"})
    total = Decimal(api.get("/spend?from=2026-12-01&to=2026-12-31").json()["total_usd"])
    rows = download(admin_client)
    assert [row["tag:tenant"] for row in rows] == ["t0", "t1", "t2", "t3", "t4", ""]
    assert sum(Decimal(row["cost_usd"]) for row in rows) == total == Decimal("12.52")
    assert sum(Decimal(row["amount_usd"]) for row in rows) == total
    page = admin_client.get("/costs/statement/").text
    *amounts, shown_total = map(Decimal, re.findall(r"\$([\d.]+)</td>\s*</tr>", page))
    assert (len(amounts), sum(amounts), shown_total) == (6, total, total)
    assert "$3.00" in page


def test_a_month_ends_at_midnight_in_the_configured_zone(admin_client, settings, clock):
    settings.TIME_ZONE = "Asia/Tokyo"
    clock.move_to("2026-11-30T15:00:00+00:00")
    spend("2")
    assert [len(download(admin_client, month=month)) for month in ("2026-11", "December 2026")] == [0, 1]


def test_unknown_cost_is_not_zero_and_sample_data_is_named(admin_client):
    spend(model="house", tags={"tenant": "=cmd()"}), spend("2", is_sample=True)
    row = download(admin_client)[0]
    assert list(row.values()) == ["2026-12", "'=cmd()", "1", "1", "", ""]
    page = admin_client.get("/costs/statement/").text
    assert "1 call had no price" in page
    assert "$2.00 of this is sample data" in page


def test_without_a_tag_it_is_by_app(admin_client):
    spend(app="shop", tags={"tenant": "acme"})
    assert download(admin_client, tag="")[0]["app"] == "shop"


def test_it_says_when_erasure_has_moved_spend_out_of_a_tag(admin_client):
    spend(tags={"tenant": "acme"}), spend(user_id="bob", tags={"tenant": "acme"})
    assert "made anonymous" not in admin_client.get("/costs/statement/").text
    ledger.anonymise("ada")
    assert "made anonymous" in admin_client.get("/costs/statement/").text


@pytest.mark.parametrize("path", ["/costs/statement/", "/costs/statement.csv"])
@pytest.mark.parametrize("query", [{"month": "2026-13"}, {"month": "0001-01"}, {"tag": "x" * 256}])
def test_a_bad_filter_is_explained(admin_client, path, query):
    answer = admin_client.get(path, query)
    assert (answer.status_code, list(answer.context["form"].errors)) == (400, list(query))
