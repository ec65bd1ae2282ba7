from datetime import date

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from costs.models import Discount, Price
from costs.pricing import PriceList
from ctxkit.money import to_nanos
from tests.costs.books import MODEL, spend

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

URL = "/costs/prices/upload/"
FILE = f"model,starts_on,input,output,cache_read\n{MODEL},2026-12-01,0.80,4,\nHouse,,2,6,0.125\n"


def preview(client, text):
    return client.post(URL, {"file": SimpleUploadedFile("prices.csv", text.encode())})


def confirm(client, page, **fields):
    return client.post(
        URL, {"text": page.context["text"], "prices": page.context["preview"].fingerprint, **fields}
    )


def stored():
    rows = Price.objects.order_by("model").values_list(
        "model", "starts_on", "input_nanos", "cache_read_nanos"
    )
    return list(rows)


@pytest.mark.parametrize("text", [FILE, "Rates\n" + FILE.replace(",", ";").replace(".", ",").upper()])
def test_prices_are_saved_only_after_their_preview(admin_client, text):
    spend(days_ago=1)
    page = preview(admin_client, text)
    assert "$1.00 →</span> $0.80" in page.text
    assert stored() == []
    saved = confirm(admin_client, page)
    assert stored() == [
        (MODEL, date(2026, 12, 1), to_nanos("0.8"), None),
        ("house", date(2026, 12, 22), to_nanos(2), to_nanos("0.125")),
    ]
    assert admin_client.get(saved.url).context["comparison"].total.new_nanos == to_nanos("0.8")


@pytest.mark.parametrize("name", ["Claude Haiku 4.5", "haiku 4.5"])
def test_a_price_under_a_display_name_holds_for_the_models_calls(admin_client, name):
    confirm(admin_client, preview(admin_client, f"Model,Input,Output\n{name},$0.50 / MTok,$2 / MTok"))
    assert spend("1").cost_nanos == to_nanos("0.5")


def test_the_preview_names_models_that_may_be_misspelt(admin_client):
    spend(model="house")
    rows = "house,1,2\nhouse (flex),1,2\nclaude-opus-4-6,1,2\nclaude-sonet-4-6,1,2"
    assert "spelling of claude-sonet-4-6: no" in preview(admin_client, f"model,input,output\n{rows}").text


def test_the_download_uploads_again_as_no_change(admin_client):
    rates = {"input_nanos": to_nanos("1.125"), "output_nanos": to_nanos(5), "web_search_nanos": 0}
    Price.objects.create(model="house", ends_on="2027-01-02", long_prompt_tokens=200_000, **rates)
    page = preview(admin_client, admin_client.get("/costs/prices.csv").getvalue().decode())
    assert "You have all of these prices already." in page.text


def test_a_row_replaces_the_price_of_its_day_and_keeps_columns_that_it_lacks(admin_client):
    Price.objects.create(model="house", input_nanos=to_nanos(1), output_nanos=1, cache_read_nanos=7)
    page = preview(admin_client, "model,input,output,colour\nhouse,3,9,red")
    assert "Replaces yours" in page.text
    assert "This column is not read: colour." in page.text
    confirm(admin_client, page)
    assert stored() == [("house", date(2026, 12, 22), to_nanos(3), 7)]


def test_every_bad_row_is_named_and_none_is_saved(admin_client):
    page = preview(admin_client, FILE + "a,soon,1,1,\nb,,-1,1,\n,,1,1,\nc,,1,,\nhouse,,3,3,\n")
    assert [each.split(":")[0] for each in page.context["preview"].problems] == [
        f"Line {n}" for n in range(4, 9)
    ]
    assert (page.status_code, confirm(admin_client, page).status_code, stored()) == (400, 400, [])


def test_a_price_for_one_token_must_be_confirmed(admin_client):
    page = preview(admin_client, "model,input,output\nhouse,3e-06,0.000015")
    assert "If this is for one token, enter 3." in page.text
    assert (confirm(admin_client, page).status_code, stored()) == (400, [])
    confirm(admin_client, page, confirmed="on")
    assert len(stored()) == 1


def test_a_stale_preview_is_not_saved(admin_client):
    page = preview(admin_client, FILE)
    Discount.objects.create(basis_points=1)
    assert "changed since that preview" in confirm(admin_client, page).text
    assert stored() == []


def test_many_prices_offer_one_repricing(admin_client):
    spend(days_ago=3, model="m11")
    rows = "".join(f"m{number},2026-12-01,1,2\n" for number in range(12))
    saved = confirm(admin_client, preview(admin_client, f"model,from,input,output\n{rows}"))
    assert admin_client.get(saved.url).context["comparison"].total.changed == 1


def test_a_file_past_the_limit_is_refused(admin_client):
    assert "from 1 to 1,000" in preview(admin_client, "model,input,output\n" + "m,1,1\n" * 1001).text


@pytest.mark.parametrize("typed", ["12.5", "12,5 %"])
def test_a_discount_comes_off_new_calls_and_offers_to_reprice_old_ones(admin_client, typed):
    old = spend("8", days_ago=1)
    saved = admin_client.post("/costs/prices/discounts/new/", {"percent": typed, "starts_on": "2026-12-01"})
    assert (old.cost_nanos, spend("8").cost_nanos) == (to_nanos(8), to_nanos(7))
    assert admin_client.get(saved.url).context["comparison"].total.changed == 1
    assert "List price less 12.5%" in admin_client.get("/costs/prices/").text


@pytest.mark.parametrize(
    "wrong",
    [
        {"percent": "100"},
        {"percent": "-1"},
        {"percent": ""},
        {"model": "gpt-4o"},
        {"ends_on": "2026-01-01"},
        {"starts_on": "2026-11-01"},
    ],
)
def test_an_impossible_discount_is_refused(admin_client, wrong):
    Discount.objects.create(basis_points=1, starts_on="2026-11-01")
    page = admin_client.post(
        "/costs/prices/discounts/new/", {"percent": "5", "starts_on": "2026-12-01"} | wrong
    )
    assert page.context["form"].errors
    assert Discount.objects.count() == 1


def test_a_discount_covers_only_anthropics_list_prices_on_its_days():
    Discount.objects.create(basis_points=5000, starts_on="2026-12-01", ends_on="2026-12-22")
    Discount.objects.create(basis_points=0, starts_on="2026-11-01", model="claude-opus-4-6")
    Price.objects.create(model="claude-sonnet-4-6", input_nanos=to_nanos(2), output_nanos=1)
    expected = {
        f"{MODEL}-20251001": 0.5,
        "claude-opus-4-6": 5,
        "claude-sonnet-4-6": 2,
        "gpt-4o": 2.5,
        f"{MODEL}@20251001": 1,
    }
    assert {model: PriceList.load().rates(model, timezone.now()).input for model in expected} == expected
    assert [spend(days_ago=days).cost_nanos for days in (22, -1)] == [to_nanos(1)] * 2
