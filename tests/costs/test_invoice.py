import io
from datetime import UTC, date, datetime

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from costs import repricing, tasks
from costs.invoice import comparison, console_export, gaps
from costs.invoice.billed import line_name
from costs.models import Charge, Discount, InvoiceDay
from costs.repricing_scope import Scope
from ctxkit.errors import Refused
from ctxkit.money import to_nanos
from tests.costs.books import MODEL, spend
from tests.support.claude import Answer
from tests.support.cost_report import ADMIN_KEY, FakeCostReport, cost, error
from tests.support.people import signed_in_as

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

HEADER = "usage_date_utc,model,workspace,api_key,usage_type,context_window,token_type,cost_usd"
CLEAN = f"""{HEADER}
2026-12-13,Claude Haiku 4.5,Default,shop,message,≤ 200k,input_no_cache,1200.50
2026-12-13,Claude Haiku 4.5,Default,shop,message,≤ 200k,output,0.25
2026-12-02,Claude Sonnet 4.6,Default,shop,message,≤ 200k,output,3.00
"""
SONNET = "claude-sonnet-4-6"


def december(day):
    return date(2026, 12, day)


@pytest.fixture
def report(settings):
    with FakeCostReport(december(22)) as server:
        settings.ANTHROPIC_ADMIN_KEY, settings.ANTHROPIC_BASE_URL = ADMIN_KEY, server.url
        yield server


def reconcile(*arguments):
    call_command("reconcile", *map(str, arguments), stdout=(output := io.StringIO()))
    return output.getvalue()


def read(text):
    return console_export.read(io.BytesIO(text.encode()))


def amounts(text):
    return {key: line.cost_nanos for key, line in read(text).lines.items()}


def items(api, query=""):
    found = api.get(f"/api/v1/reconciliation?{query}").json()["items"]
    return [(item["date"], item["model"], item["recorded_usd"], item["billed_usd"]) for item in found]


def test_the_report_is_read_page_by_page_in_cents(api, report):
    spend("2", days_ago=20, model=f"{MODEL}-20251001")
    report.costs[december(2)] = [cost("150.5", f"{MODEL}-20251001"), cost("49.5", f"{MODEL}-20251001")]
    report.costs[december(21)] = [cost("0.0123", SONNET), cost("300", cost_type="web_search")]
    assert "$5.00 billed, $2.00 recorded" in reconcile()
    assert len(report.queries) == 6
    reconcile()
    assert items(api) == [
        ("2026-12-02", MODEL, "2", "2"),
        ("2026-12-21", SONNET, "0", "0.000123"),
        ("2026-12-21", "web search", "0", "3"),
    ]
    assert items(api, "from=2026-12-03&limit=1") == [("2026-12-21", SONNET, "0", "0.000123")]
    assert Charge.objects.get().cost_nanos == to_nanos(2)


def test_the_first_reading_goes_back_to_the_first_call(report):
    spend(days_ago=100)
    reconcile()
    assert report.queries[0]["starting_at"] == ["2026-09-13T00:00:00Z"]
    report.queries.clear()
    reconcile()
    assert report.queries[0]["starting_at"] == ["2026-11-17T00:00:00Z"]


def test_chosen_days_are_read_with_both_ends(report):
    reconcile("--from", "2026-12-01", "--to", "2026-12-03")
    assert comparison.compare().days == [december(1), december(2), december(3)]


def test_a_429_is_waited_out(api, report):
    report.costs[december(21)] = [cost("100", MODEL)]
    report.answers += [None, error(429, retry_after="0.01"), error(529, retry_after="0.01")]
    reconcile()
    assert report.queries[1] == report.queries[2] == report.queries[3]
    assert items(api) == [("2026-12-21", MODEL, "0", "1")]


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ([error(429, "Slow down", retry_after="86400")], "429: Slow down. Try again in 86,400 seconds"),
        ([error(429, retry_after="0.001")] * 6, "answered 429"),
        ([error(403)], "must be an admin key"),
        ([error(302, location="/elsewhere")], "answered 302"),
        ([Answer({"hello": 1})], "not a cost report"),
        ([Answer({"data": [], "has_more": True, "next_page": None})], "do not come to an end"),
        ([Answer({"data": [], "has_more": True, "next_page": "2026-12-01"})] * 2, "do not come to an end"),
        *(
            (
                [Answer({"data": [{"starting_at": "2026-12-01T00:00:00Z", "results": [each]}]})],
                "in US dollars",
            )
            for each in (cost("NaN"), cost("1e30"), cost("1") | {"currency": "EUR"})
        ),
    ],
)
def test_a_report_that_fails_halfway_stores_nothing(report, answers, cause):
    report.answers += [None, *answers]
    with pytest.raises(CommandError, match=cause):
        reconcile()
    assert not InvoiceDay.objects.exists()


def test_without_a_key_nothing_is_asked(report, settings, run_jobs):
    settings.ANTHROPIC_ADMIN_KEY = ""
    with pytest.raises(CommandError, match="Set ANTHROPIC_ADMIN_KEY"):
        reconcile()
    tasks.read_invoice()
    run_jobs()
    assert report.queries == []


def test_the_page_has_a_worker_read_the_report(report, run_jobs):
    finance = signed_in_as("finance")
    report.costs[december(21)] = [cost("4200", MODEL)]
    assert "Waiting for a worker" in finance.post("/costs/invoice/refresh/", follow=True).text
    run_jobs()
    page = finance.get("/costs/invoice/").text
    assert "$42.00" in page
    assert ADMIN_KEY not in page


def test_days_are_utc_whatever_the_installations_zone(api, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    for hour, dollars in ((1, "1"), (23, "2")):
        spend(dollars, created_at=datetime(2026, 12, 13, hour, tzinfo=UTC))
    read(f"{HEADER}\n2026-12-13,Claude Haiku 4.5,,,,,,3.00").save()
    assert items(api) == [("2026-12-13", MODEL, "3", "3")]


def test_only_what_anthropic_bills_on_days_that_were_read_is_compared(api):
    for model in (MODEL, "gpt-4o", f"us.anthropic.{MODEL}-20251001-v1:0", f"{MODEL}@20251001"):
        spend("0.1", days_ago=9, model=model, app=model)
    spend(days_ago=9, is_sample=True)
    spend(days_ago=1)
    spend(days_ago=9, usage={"input_tokens": 0, "server_tool_use": {"web_search_requests": 5}})
    read(f"{HEADER}\n2026-12-13,Claude Haiku 4.5,,,,,,0.10\n2026-12-13,--,,,web_search,,,0.05").save()
    assert items(api) == [("2026-12-13", MODEL, "0.1", "0.1"), ("2026-12-13", "web search", "0.05", "0.05")]
    assert len(comparison.compare().elsewhere) == 3
    assert (len(items(api, f"app={MODEL}")), items(api, "app=gpt-4o")) == (1, [])


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("Claude Sonnet 4.6", ["claude-sonnet-4-6", "anthropic/claude-sonnet-4-6[1m]", "Sonnet 4.6"]),
        ("Claude Opus 4", ["claude-opus-4-20250514", "claude-opus-4-0"]),
        ("Claude Haiku 3.5", ["claude-3-5-haiku-20241022", "Claude 3.5 Haiku", "claude-3-5-haiku-latest"]),
        ("Claude Sonnet 3.5 2024-10-22", ["claude-3-5-sonnet-20241022"]),
        ("CLAUDE FABLE 5.2 (fast)", ["claude-fable-5-2"]),
    ],
)
def test_a_display_name_meets_its_ids(name, ids):
    assert set(map(line_name, ids)) == {line_name(name)}
    assert line_name(name) != line_name("claude-opus-4-1")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Costs, December\n\n" + CLEAN + ",,,,,,,\nTotal,,,,,,,1203.75\n",
        CLEAN.replace(",", ";").replace("1200.50", "1.200,50").replace("0.25", "0,25").replace("3.00", "3"),
        CLEAN.replace(",", "\t").replace("1200.50", "$1,200.50"),
        CLEAN.replace("2026-12-13", "13/12/2026").replace("2026-12-02", "02/12/2026"),
        CLEAN.replace("2026-12-13", "12/13/26").replace("2026-12-02", "12/2/26"),
        CLEAN.replace("2026-12-13", "2026-12-13T00:00:00Z").replace("2026-12-02", '"Dec 2, 2026"'),
        CLEAN + "2026-12-13,Total,,,,,,1200.75\n2026-12-02,,,,,,Subtotal,3.00\n# Saved by finance\n",
        "workspace,usage_date_utc,model,cost,currency\n#growth,2026-12-13,Claude Haiku 4.5,1200.75,USD\n"
        "Total,2026-12-02,Claude Sonnet 4.6,3,usd\nTotal,,,1203.75,",
        CLEAN.replace("usage_date_utc", "Usage Date (UTC)").replace("cost_usd", "Cost (USD)"),
    ],
)
def test_a_file_that_a_spreadsheet_saved_again_reads_the_same(text):
    assert amounts(text) == {(december(13), MODEL): to_nanos("1200.75"), (december(2), SONNET): to_nanos(3)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}\n01/12/2026,x,,,,,,1", "Line 2: .* day first or month first"),
        (f'{HEADER}\n2026-12-01,x,,,,,,"1,234"', "Line 2: .* decimals or thousands"),
        (CLEAN.replace("0.25", "a lot"), "Line 3: .* not a number"),
        (CLEAN.replace("0.25", "€0.25"), "Line 3: .* not a number"),
        (CLEAN.replace("0.25", "0,25"), "Line 3 has 9 cells"),
        (CLEAN.replace("0.25", ""), "Line 3 has no cost"),
        (CLEAN.replace("0.25", "1e20"), "over the limit"),
        (CLEAN.replace("2026-12-02", ""), "Line 4 has no date"),
        (CLEAN.replace("2026-12-02", "0226-12-02"), "year 226"),
        (CLEAN.replace("shop", '"shop', 1), "not valid CSV"),
        (CLEAN.replace("cost_usd", "usage_output_tokens"), "no column cost_usd.* Cost page"),
        (HEADER, "no rows"),
        ("date,model,cost (€)\n2026-12-01,x,1", "Line 1: .* not in US dollars"),
        ("date,model,cost,Currency\n2026-12-01,x,1,EUR", "Line 2: the currency 'EUR'"),
        ("\n", "is empty"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refused, match=cause):
        read(text)


def test_a_file_replaces_its_own_days_and_no_others(api, tmp_path):
    read(f"{HEADER}\n2026-12-02,Claude Opus 4.6,,,,,,9\n2026-12-05,Claude Opus 4.6,,,,,,7").save()
    (path := tmp_path / "costs.csv").write_text(CLEAN)
    assert "never saw" in reconcile(path)
    assert [billed for *_, billed in items(api)] == ["3", "7", "1200.75"]
    with pytest.raises(CommandError, match="differ in 3 places"):
        reconcile(path, "--check")


def reasons(*rows):
    """Each row is a day and its billed dollars, with any other columns."""
    header = "usage_date_utc,cost_usd,model,api_key,list_price_usd,cost_type"
    lines = [f"2026-12-{day},{dollars},{rest[0] if rest else MODEL}" for day, dollars, *rest in rows]
    read("\n".join([header, *lines])).save()
    return [[reason.kind for reason in gap.reasons] for gap in gaps.between(date.min, date.max)]


@pytest.fixture
def recorded(clock):
    """$100 on each of 10, 11 and 12 December."""
    for days_ago in (12, 11, 10):
        spend("100", days_ago=days_ago)


@pytest.mark.usefixtures("recorded")
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(10, "100.30"), (11, "99.99")], []),
        ([(10, 137), (11, 100)], [["unseen"]]),
        ([(10, 85), (11, 85), (12, 100)], [["discount"], ["discount"]]),
        ([(10, 85, f"{MODEL},,100"), (11, 100)], [["discount"]]),
        ([(10, 110), (11, 110)], [["price"], ["price"]]),
        ([(10, 63), (11, 100)], [["overstated"]]),
        ([(10, 100), (11, 63)], [["export_ends"]]),
        ([(10, 70), (11, 130)], [["other_day"], ["other_day"]]),
        ([(10, 70), (10, 30, SONNET), (11, 100)], [["other_model"], ["other_model"]]),
        ([(10, 100), (12, 100)], [["other_account"]]),
        ([(10, 100), (10, 4, "--,,,code_execution")], [["not_recorded"]]),
    ],
)
def test_a_gap_gets_its_likely_reason(rows, expected):
    assert reasons(*rows) == expected


@pytest.mark.usefixtures("recorded")
def test_the_record_explains_what_it_knows_to_be_missing():
    spend(days_ago=12, model="claude-sonnet-9")
    spend("0", days_ago=11, is_partial=True)
    spend(days_ago=10, usage={"input_tokens": 7_000_000, "service_tier": "priority"})
    spend("9")
    rows = [(10, 100), (10, 5, "Claude Sonnet 9"), (11, 103), (12, 100), (22, 1)]
    assert reasons(*rows) == [["unpriced"], ["partial"], ["priority"], ["day_not_over"]]
    assert [gap.is_settled for gap in gaps.between(december(12), december(22))] == [True, False]


@pytest.mark.usefixtures("recorded")
def test_the_key_that_was_never_seen_is_named():
    reasons((10, 100, f"{MODEL},shop"), (10, 37, f"{MODEL},notebook"))
    assert "key notebook was billed the difference" in gaps.between(december(10), december(10))[0].sentence


@pytest.mark.usefixtures("recorded")
def test_setting_the_discount_and_repricing_closes_the_gap():
    reasons((10, 85), (11, 85), (12, 85))
    assert "percent=15&starts_on=2026-12-10" in gaps.between(date.min, date.max)[0].reasons[0].url
    Discount.objects.create(basis_points=1500, starts_on=december(10))
    repricing.compare(Scope(december(1), december(22)), save=True)
    assert gaps.between(date.min, date.max) == []


@pytest.mark.usefixtures("recorded")
@pytest.mark.parametrize(("billed", "kind"), [("1.48", "discount"), ("1.40", "overstated")])
def test_a_small_row_has_the_discount_of_the_others_if_it_fits_to_the_cent(billed, kind):
    spend("1.643", days_ago=13)
    assert reasons((9, billed), (10, 90), (11, 90), (12, 100)) == [[kind], ["discount"], ["discount"]]


@pytest.mark.usefixtures("recorded")
def test_a_discount_that_another_model_lacks_is_offered_for_one_model():
    spend("1", days_ago=12, model=SONNET)
    reasons((10, 85), (10, 3, SONNET), (11, 85), (12, 85))
    assert gaps.between(date.min, date.max)[0].reasons[0].url.endswith(f"&model={MODEL}")


def test_an_upload_is_shown_exported_and_removed():
    finance = signed_in_as("finance")

    def upload(text):
        return finance.post(
            "/costs/invoice/upload/", {"file": SimpleUploadedFile("a.csv", text.encode())}, follow=True
        )

    assert "No bill has been read yet" in finance.get("/costs/invoice/").text
    assert "Line 3 has no cost. Nothing was stored." in upload(CLEAN.replace("0.25", "")).text
    page = upload(CLEAN.replace("Claude Sonnet 4.6", "=<b>1")).text
    assert "$1,203.75" in page
    assert "=&lt;b&gt;1" in page
    assert "2026-12-02,'=<b>1,0,3,3,0," in finance.get("/costs/invoice.csv").getvalue().decode()
    finance.post("/costs/invoice/forget/", {"from": "2026-12-01", "to": "2026-12-12"})
    assert comparison.compare().days == [december(13)]
