import csv
import io
import re
from decimal import Decimal
from html import unescape

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from conversations.lab import candidates, runs
from conversations.lab.forms import RunForm
from conversations.lab.report import Report
from conversations.models import Conversation, LabRun, Policy
from tests.conversations.lab.chats import order_chat
from tests.support.chats import forgetful_chat, saved_chat
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

FORM = {"limit": 200, "strategies": ["last_turns", "hybrid"], "budgets": "1000"}


@pytest.fixture
def operator():
    return signed_in_as("operator")


def finished(*policies):
    run = runs.create(Conversation.objects.all(), policies or candidates.sweep(["last_turns"]))
    runs.finish(run)
    return run


def links(response, part):
    return [unescape(each) for each in re.findall(r'href="([^"]+)"', response.text) if part in each]


def test_an_empty_lab_gives_the_next_step(operator):
    assert "Import conversations" in operator.get("/lab/").text
    order_chat()
    assert links(operator.get("/lab/"), "/lab/new/")


def test_a_run_goes_from_the_form_through_progress_to_advice(operator, run_jobs):
    order_chat(app="shop"), order_chat(app="other")
    assert operator.get("/lab/new/?app=shop").context["matches"] == 1
    page = operator.post("/lab/new/", FORM | {"app": "shop"}, follow=True)
    run = LabRun.objects.get()
    assert (run.selection, run.author) == ("App: shop", "operator")
    assert "0 of 1 conversations replayed" in page.text
    assert "HX-Refresh" not in operator.get(f"/lab/runs/{run.pk}/progress/")
    run_jobs()
    assert operator.get(f"/lab/runs/{run.pk}/progress/")["HX-Refresh"] == "true"
    page = operator.get("/lab/")
    assert "Full history is the cheapest over this conversation" in page.text
    assert "What it cannot see" in page.text
    assert "data-plotly" in page.text


def test_a_run_is_cancelled_resumed_and_deleted(operator, run_jobs):
    order_chat()
    address = operator.post("/lab/new/", FORM).url
    assert "was cancelled after 0 of 1" in operator.post(f"{address}cancel/", follow=True).text
    assert operator.get(f"{address}results.csv").getvalue().count(b"\n") == 5
    operator.post(f"{address}resume/")
    run_jobs()
    assert operator.get(address).context["run"].state == "done"
    operator.post(f"{address}delete/")
    assert operator.get(address).status_code == 404


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"user": "nobody"}, "No conversation with a reply matches"),
        ({"since": "soon"}, "Enter a valid date"),
        ({"budgets": "lots"}, "Give whole numbers"),
        ({"budgets": " ".join(map(str, range(1000, 1032))), "uncached": "on"}, "; the limit is 64"),
        ({"limit": 5001}, "less than or equal to 5000"),
    ],
)
def test_a_form_that_cannot_run_says_why_and_starts_nothing(operator, wrong, reason):
    order_chat(3)
    assert reason in operator.post("/lab/new/", FORM | wrong).text
    assert not LabRun.objects.exists()


@pytest.mark.parametrize("typed", ["2000 4000", "2,000, 4,000", "4k; 2K", "2000,4000", "２０００、４０００"])
def test_budgets_are_read_as_people_type_them(typed):
    assert RunForm.base_fields["budgets"].clean(typed) == [2000, 4000]


@pytest.mark.parametrize("typed", ["2.000", "500,750", "-2000", "50", "9999999999999"])
def test_a_budget_in_doubt_is_refused(typed):
    with pytest.raises(ValidationError):
        RunForm.base_fields["budgets"].clean(typed)


def test_a_run_keeps_no_user_id_or_search_words(operator):
    order_chat(3, user_id="ada")
    operator.post("/lab/new/", FORM | {"user": "ada", "q": "48213"})
    assert LabRun.objects.get().selection == "A search · One user"


def test_a_miss_leads_to_the_turn_where_the_map_shows_the_fact_missing(operator):
    order_chat(30)
    window = finished().candidates.last()
    page = operator.get(window.get_absolute_url())
    [details], [link] = links(page, "/misses/"), links(page, "/context/")
    assert links(operator.get(details), "/context/") == [link]
    assert "My order number is <mark>48213</mark>." in operator.get(details).text
    assert "turn=30" in link
    shown = operator.get(link)
    assert shown.context["form"].cleaned_data["find"] == "48213"
    assert shown.context["form"].errors == {}


def test_one_click_changes_what_bots_are_sent(operator, api):
    conversation = order_chat(30)
    window = finished().candidates.last()
    page = operator.post(f"/lab/candidates/{window.pk}/default/", follow=True)
    assert page.context["report"].default.candidate == window
    context = api.post(f"/conversations/{conversation.pk}/context", {}).json()
    assert len(context["request"]["messages"]) == 19


def test_the_share_to_keep_is_in_the_url(operator):
    order_chat(300)
    address = finished(*candidates.sweep(["last_turns"], turns=[1])).get_absolute_url()
    asked = {keep: operator.get(address, {"keep": keep}).context["advice"].row for keep in ("0", "100", "x")}
    assert [row.missed for row in asked.values()] == [1, 0, 0]


def test_the_csv_has_exact_figures_and_no_formula(operator):
    forgetful_chat(12)
    run = finished(Policy.objects.create(name="=1+1", strategy="last_turns"))
    text = operator.get(f"/lab/runs/{run.pk}/results.csv").getvalue().decode("utf-8-sig")
    rows = {row["strategy"]: row for row in csv.DictReader(io.StringIO(text))}
    assert rows["last_turns"]["candidate"] == "'=1+1 (last_turns at 10 turns)"
    assert Decimal(rows["full"]["cost_usd"]) * 10**9 == Report.of(run).full.cost_nanos
    assert Decimal(rows["full"]["recorded_calls_billed_usd"]) == Decimal("0.072")
    assert rows["full"]["facts_kept"] == ""


def test_the_real_bill_is_on_the_page(operator):
    forgetful_chat(12)
    assert (
        "than the $0.072 that you were billed for these calls"
        in operator.get(finished().get_absolute_url()).text
    )


def test_the_lab_leads_to_the_conversations_that_have_probes(operator):
    probed, _ = order_chat(3), order_chat(3)
    for question in ("What?", "Why?"):
        probed.probes.create(question=question, keywords="48213")
    assert links(operator.get(finished().get_absolute_url()), "/probes/") == [
        f"/conversations/{probed.pk}/probes/"
    ]


def test_names_stay_text(operator):
    order_chat(30, title="<i>title</i>")
    run = finished(Policy.objects.create(name="<i>policy</i>", strategy="last_turns"))
    window = run.candidates.last()
    for each in (run, window, window.results.get()):
        text = operator.get(each.get_absolute_url()).text
        assert "&lt;i&gt;policy" in text
        assert "<i>" not in text


@pytest.mark.parametrize(
    ("said", "fields", "words"),
    [
        (["a", "b"], {"model": "our-own"}, "has no price"),
        (
            [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Hi"}],
            {},
            "nothing to compare",
        ),
    ],
)
def test_a_run_with_no_cost_says_why(operator, said, fields, words):
    saved_chat(*said, **fields)
    run = finished()
    assert words in operator.get(run.get_absolute_url()).text
    assert operator.get(run.candidates.last().get_absolute_url()).status_code == 200


def test_deleting_a_conversation_takes_its_facts_out_of_the_run(operator):
    order_chat(30)
    run = finished()
    Conversation.objects.all().delete()
    assert "Nothing is left of this run" in operator.get(run.get_absolute_url()).text
    assert "48213" not in operator.get(run.candidates.last().get_absolute_url()).text


def test_more_conversations_and_candidates_take_no_more_queries(operator):
    def queries(run):
        with CaptureQueriesContext(connection) as made:
            operator.get(run.get_absolute_url())
            operator.get(run.candidates.last().get_absolute_url())
        return len(made)

    order_chat(12)
    small = finished()
    for _ in range(3):
        order_chat(12)
    large = finished(*candidates.sweep(["last_turns"], turns=[1, 2, 3]))
    queries(small)
    assert queries(large) == queries(small)


def test_a_viewer_reads_and_changes_nothing_and_finance_sees_no_facts():
    conversation = order_chat(30)
    run = finished()
    window, probes = run.candidates.last(), f"/conversations/{conversation.pk}/probes/"
    pages = [each.get_absolute_url() for each in (run, window, window.results.get())] + [probes]
    actions = [f"/lab/runs/{run.pk}/{action}/" for action in ("cancel", "resume", "delete")]
    actions += ["/lab/new/", f"/lab/candidates/{window.pk}/default/", f"{probes}add/", f"{probes}ask/"]
    viewer, finance = signed_in_as("viewer"), signed_in_as("finance")
    assert {viewer.get(page).status_code for page in pages} == {200}
    assert {viewer.post(action).status_code for action in actions} == {403}
    assert {finance.get(page).status_code for page in pages} == {403}
