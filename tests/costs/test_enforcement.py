"""Deciding on calls before they are made: reservations, fallbacks, rate limits and the log of refusals."""

import csv
from datetime import timedelta

import pytest

from costs import limits, tasks
from costs.enforcement import deciding, refusals, reservations
from costs.enforcement.decisions import Decision, PlannedCall, Reason
from costs.enforcement.reservations import Settlement
from costs.models import Refusal, Reservation
from ctxadmin.models import AuditEntry
from ctxadmin.privacy import erasure, retention
from ctxkit.money import to_nanos
from tests.costs.books import MODEL, at_once, set_budget, spend
from tests.support.people import signed_in_as

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

DEAR = "claude-opus-4-6"
SCOPES = {
    "user": {"user_id": "ada"},
    "default": {},
    "installation": {"scope": "installation"},
    "app": {"scope": "app", "app": "shop"},
    "tag": {"scope": "tag", "tag_key": "tenant", "tag_value": "acme"},
    "tag_default": {"scope": "tag_default", "tag_key": "tenant"},
}
LABELS = {"app": "shop", "tags": {"tenant": "acme"}}


def planned(user_id="ada", model=MODEL, requests=1, **fields):
    """On the cheap model, each request costs a dollar at most."""
    usage = {"input_tokens": 10**6, "output_tokens": 0}
    return PlannedCall(
        user_id, **LABELS | fields, requests=[(model, usage)] * requests, is_batch=requests > 1
    )


def admit(*calls, may_wait=False):
    with reservations.locked():
        this_round = deciding.Round(calls)
        decisions = [this_round.admit(call, may_wait=may_wait) for call in calls]
        refusals.log((call, each) for call, each in zip(calls, decisions, strict=True) if each)
    return decisions


def reasons(*calls, **options):
    return [(each.reason or "go") if each else "wait" for each in admit(*calls, **options)]


def end(call, dollars, key="msg_1"):
    reservations.settle([Settlement(call.id, None if dollars is None else to_nanos(dollars), key)])


@pytest.mark.parametrize("scope", SCOPES)
def test_reservations_and_then_spend_hold_a_budget_of_any_scope(scope):
    set_budget("2.5", block=True, **SCOPES[scope])
    assert reasons(planned(), planned()) + reasons(planned(), planned()) == ["go", "go", "go", "reserved"]
    spend("2.5", **LABELS)
    assert reasons(planned()) == ["spent"]
    assert {each.scope for each in Refusal.objects.all()} == {scope}


def test_a_budget_that_only_warns_reserves_nothing():
    set_budget("0")
    assert (reasons(planned(model="house")), Reservation.objects.count()) == (["go"], 0)


def test_an_app_that_is_left_out_is_held_to_its_own_budget_alone():
    limits.exclude_apps(["shop"])
    set_budget("0", block=True, calls_per_minute=1), set_budget("2", block=True, **SCOPES["app"])
    assert reasons(planned(), planned(), planned()) == ["go", "go", "reserved"]


def test_a_call_that_only_reservations_hold_back_waits_until_they_settle():
    set_budget("1", block=True)
    admit(first := planned())
    assert reasons(planned(), may_wait=True) == ["wait"]
    end(first, "0.1")
    assert reasons(planned(), may_wait=True) == ["go"]


def test_an_ended_call_counts_once_before_and_after_its_charge_is_recorded():
    set_budget("2", block=True)
    admit(call := planned())
    end(call, "1.5")
    spent = lambda: reservations.standing(call.spenders[0], call.started)  # noqa: E731
    assert spent() == (to_nanos("1.5"), to_nanos("1.5"), 0)
    spend("1.5", key="msg_1")
    assert spent() == (to_nanos("1.5"), to_nanos("1.5"), 0)


def test_a_failed_call_gives_its_reservation_back():
    set_budget("1", block=True)
    admit(call := planned())
    end(call, None)
    assert reasons(planned()) == ["go"]


def test_a_reservation_lapses_unless_its_gateway_renews_it(clock, settings):
    set_budget("1", block=True)
    admit(call := planned())
    clock.shift(settings.LEASE_SECONDS - 1)
    reservations.renew([call.id], settings.LEASE_SECONDS)
    clock.shift(2)
    assert reasons(planned()) == ["reserved"]
    clock.shift(settings.LEASE_SECONDS)
    assert reasons(planned()) == ["go"]


def test_the_first_call_goes_alone_and_what_it_overran_is_reserved_for_the_next():
    set_budget("10", block=True)
    first = planned()
    assert reasons(first, planned(), may_wait=True) == ["go", "wait"]
    end(first, "4")
    assert reasons(planned(), planned(), planned(), may_wait=True) == ["go", "go", "wait"]


def test_a_slow_first_call_holds_the_others_only_briefly_and_never_under_an_ample_budget(clock):
    set_budget("10", block=True), set_budget("1000", user_id="rich", block=True)
    assert reasons(planned(), planned("rich"), planned(), may_wait=True) == ["go", "go", "wait"]
    clock.shift(deciding.FIRST_CALL_SECONDS)
    assert reasons(planned(), planned(), may_wait=True) == ["go", "go"]


@pytest.mark.django_db(transaction=True)
def test_writers_that_reserve_at_once_see_each_others_reservations():
    set_budget("3", block=True)
    assert at_once(8, lambda number: reasons(planned())).count(["go"]) == 3


def test_an_unpriced_model_is_refused_with_its_name():
    set_budget("10", block=True)
    [decision] = admit(planned(model="house"))
    assert decision.message.startswith("house has no price")


def test_a_spent_budget_falls_back_unless_the_model_is_as_cheap_or_another_budget_refuses():
    set_budget("1", block=True, fallback_model="claude-sonnet-4-6")
    set_budget("0", block=True, scope="app", app="closed")
    assert admit(planned(model=DEAR)) == [Decision()]
    spend("1")
    decisions = admit(
        planned(model=DEAR), planned(model="house"), planned(), planned(model=DEAR, app="closed")
    )
    assert [(each.reason, each.model) for each in decisions] == [
        ("fell_back", "claude-sonnet-4-6"),
        ("fell_back", "claude-sonnet-4-6"),
        (None, ""),
        ("spent", ""),
    ]


def test_a_call_that_fell_back_reserves_the_cheaper_cost_of_other_budgets():
    set_budget("0", block=True, fallback_model=MODEL), set_budget("2", block=True, scope="installation")
    assert reasons(*(planned(model=DEAR) for _ in range(3))) == ["fell_back", "fell_back", "reserved"]


def test_each_user_has_so_many_calls_in_any_minute_and_refused_ones_do_not_count(clock):
    set_budget(calls_per_minute=2, **SCOPES["app"])
    admit(planned())
    clock.shift(20)
    assert reasons(planned(), planned(), planned("bob"), planned(app="blog")) == [
        "go",
        "too_fast",
        "go",
        "go",
    ]
    assert admit(planned())[0].retry_seconds == 40
    clock.shift(40)
    assert reasons(planned(), planned()) == ["go", "too_fast"]


def test_a_batch_must_fit_and_holds_its_estimate_until_its_results_are_read(clock):
    set_budget("5", block=True, fallback_model=MODEL)
    batch = planned(requests=4)
    assert reasons(planned(requests=6), batch) == ["too_big", "go"]
    reservations.hold_for_batches({batch.id: "msgbatch_1"})
    clock.shift(timedelta(hours=5))
    tasks.settle_totals()
    assert reasons(planned(requests=2)) == ["too_big"]
    reservations.release_batches(["msgbatch_1"])
    assert reasons(planned(requests=2)) == ["go"]
    spend("5")
    assert reasons(planned(model=DEAR, requests=2)) == ["spent"]


def test_each_user_of_a_batch_holds_their_own_part_and_the_app_holds_all():
    def shared(**counts):
        shares = {user_id: planned(requests=count).requests for user_id, count in counts.items()}
        return planned("unknown", requests=sum(counts.values()), shares=shares)

    set_budget("3", block=True, scope="default")
    set_budget("7", block=True, **SCOPES["app"])
    assert reasons(shared(ada=1, bo=4), shared(ada=2, bo=3)) == ["too_big", "go"]
    assert reasons(planned("bo"), shared(cy=2, di=1), planned("ada")) == ["reserved", "too_big", "go"]
    too_big = Refusal.objects.filter(reason="too_big").values_list("user_id", "scope")
    assert sorted(too_big) == [("bo", "default"), ("unknown", "app")]


def test_old_reservations_and_refusals_are_deleted(clock):
    set_budget("1", block=True)
    admit(planned(), planned())
    for wait, left in [
        (timedelta(minutes=59), (1, 1)),
        (timedelta(days=90), (0, 1)),
        (timedelta(days=1), (0, 0)),
    ]:
        clock.shift(wait)
        tasks.settle_totals()
        assert (Reservation.objects.count(), Refusal.objects.count()) == left


@pytest.fixture
def refused(clock):
    set_budget("1", block=True, **SCOPES["tag"])
    spend("1.5", "bob", **LABELS)
    admit(planned("=ada"), planned("=ada"), planned("bob")), admit(planned("=ada"))
    clock.shift(60)
    admit(planned("=ada"))


def test_the_page_says_who_was_refused_when_and_why(refused):
    page = signed_in_as("finance").get("/costs/refusals/", {"user": "=ada"})
    assert [(each.calls, each.created_at.minute) for each, *_ in page.context["rows"]] == [(1, 1), (3, 0)]
    assert "$1.50 of $1.00 that day, under the budget of tenant:acme." in page.text
    assert "/costs/budgets/tags/tenant/acme/" in page.text


def test_the_overview_and_the_users_page_lead_to_it(refused, admin_client):
    assert "5 calls were refused today" in admin_client.get("/").text
    assert "1 call in these days" in admin_client.get("/costs/users/bob/").text


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_is_explained_to_the_bot_and_on_the_page(admin_client, reason):
    set_budget("0", block=True, calls_per_minute=3)
    call = planned()
    decision = Decision(reason, None if reason == Reason.UNCHECKED else admit(call)[0].status, "house")
    refusals.log([(call, decision)])
    [(_, explanation, _)] = admin_client.get("/costs/refusals/", {"reason": reason}).context["rows"]
    assert "None" not in explanation + decision.message


def test_the_download_is_safe_in_a_spreadsheet_and_is_audited(refused, admin_client):
    text = admin_client.get("/costs/refusals.csv").getvalue().decode("utf-8-sig")
    rows = [(row["user_id"], row["calls"], row["spent_usd"]) for row in csv.DictReader(text.splitlines())]
    assert sorted(rows) == [("'=ada", "1", "1.5"), ("'=ada", "3", "1.5"), ("bob", "1", "1.5")]
    assert AuditEntry.objects.filter(action="exported").exists()


@pytest.mark.parametrize(
    "query", [{"from": "soon"}, {"reason": "x"}, {"cursor": "x"}, {"from": "2027-01-02", "to": "2027-01-01"}]
)
def test_a_bad_filter_is_explained(admin_client, query):
    assert admin_client.get("/costs/refusals/", query).status_code == 400


def test_a_user_who_was_only_ever_refused_can_be_erased(refused):
    assert erasure.erase("=ada", actor="test", how="test").refusals == 4
    assert list(Refusal.objects.values_list("user_id", flat=True)) == ["bob"]


def test_retention_deletes_refusals(refused, clock):
    clock.shift(timedelta(days=3))
    for days, left in [(3, 3), (2, 0)]:
        retention.apply(days)
        assert Refusal.objects.count() == left
