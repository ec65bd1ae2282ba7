from datetime import date, timedelta

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from costs import ledger, rebuilding, repricing, totals
from costs.models import Alert, Charge, DailyTotal, Price
from ctxkit.errors import Refused
from tests.conftest import ApiClient
from tests.costs.books import MODEL, assert_balanced, at_once, charge, set_budget, spend
from tests.costs.conftest import NOW

pytestmark = pytest.mark.django_db

keys = st.sampled_from("abcdefgh")
users = st.sampled_from(["ada", "bob"])
models = st.sampled_from([MODEL, "house"])
labels = {
    "app": st.sampled_from(["", "shop"]),
    "agent": st.sampled_from(["main", "guardrail"]),
    "tags": st.dictionaries(st.sampled_from(["tenant", "email"]), st.sampled_from(["a", "b", ""])),
}
calls = st.fixed_dictionaries(
    {
        "key": keys,
        "user_id": users,
        "model": models,
        **labels,
        "purpose": st.sampled_from(["chat", "summary"]),
        "is_partial": st.booleans(),
        "created_at": st.sampled_from([NOW - timedelta(hours=hours) for hours in (0, 12, 13, 900)]),
        "usage": st.dictionaries(
            st.sampled_from(["output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]),
            st.integers(0, 10**6),
        ).map(lambda usage: {"input_tokens": 7, **usage}),
    }
)


def record(batch):
    known = set(Charge.objects.values_list("key", flat=True))
    for call, result in zip(batch, ledger.record([Charge(**call) for call in batch]), strict=True):
        assert result.duplicate == (call["key"] in known)
        known.add(call["key"])
    assert Charge.objects.count() == len(known)


def reprice(model, nanos):
    Price.objects.filter(model=model).delete()
    if nanos is not None:
        Price.objects.create(model=model, starts_on=date(2026, 12, 1), input_nanos=nanos, output_nanos=nanos)
    scope = repricing.Scope(date(2026, 1, 1), NOW.date())
    promised = repricing.compare(scope).total.new_nanos
    repricing.compare(scope, save=True)
    assert sum(DailyTotal.objects.values_list("cost_nanos", flat=True)) == promised


def move(user_id, changes):
    charges = list(Charge.objects.filter(user_id=user_id))
    for each in charges:
        vars(each).update(changes)
    ledger.amend(charges)


def delete(keys):
    ledger.remove(Charge.objects.filter(key__in=keys))


steps = st.one_of(
    st.tuples(st.just(record), st.lists(calls, min_size=1, max_size=5)),
    st.tuples(st.just(reprice), models, st.none() | st.integers(0, 10**10)),
    st.tuples(st.just(delete), st.lists(keys, min_size=1, max_size=3)),
    st.tuples(st.just(move), users, st.fixed_dictionaries({}, optional={"user_id": users, **labels})),
    st.tuples(st.just(ledger.anonymise_before), users, st.just(NOW.date())),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(calls, min_size=4, max_size=10), st.lists(steps, min_size=3, max_size=10))
def test_totals_equal_their_charges_under_repeats_late_calls_repricing_and_deletes(clock, first, then):
    with transaction.atomic():
        for step, *arguments in [(record, first), *then]:
            step(*arguments)
            assert_balanced()
        transaction.set_rollback(True)


def test_a_repeat_keeps_the_first_cost_even_after_a_new_price():
    spend("1", key="same")
    Price.objects.create(model=MODEL, input_nanos=1, output_nanos=1)
    assert spend("5", key="same").cost_nanos == DailyTotal.objects.get().cost_nanos == 10**9


def test_the_final_usage_replaces_that_of_a_broken_stream_and_not_the_other_way_round():
    spend("1", key="same", is_partial=True), spend("3", key="same"), spend("2", key="same", is_partial=True)
    assert list(Charge.objects.values_list("cost_nanos", "is_partial")) == [(3 * 10**9, False)]
    assert_balanced()


@pytest.mark.parametrize("order", [1, -1])
def test_a_later_report_is_known_through_an_alias(order):
    for report in [charge(key="span"), charge(key="msg_1", alias="span")][::order]:
        ledger.record([report])
    assert DailyTotal.objects.get().calls == 1


def test_a_call_too_expensive_to_be_true_is_refused_and_overflows_no_total():
    Price.objects.create(model=MODEL, input_nanos=10**18, output_nanos=0)
    with pytest.raises(Refused, match="Check its usage and the price"):
        spend("100")
    assert not Charge.objects.exists()


def test_repricing_touches_only_its_days_and_model(clock, monkeypatch):
    monkeypatch.setattr(ledger, "BATCH", 2)
    for days_ago in range(5):
        spend(days_ago=days_ago), spend(days_ago=days_ago, model="house")
    for model in (MODEL, "house"):
        Price.objects.create(model=model, starts_on=date.min, input_nanos=2 * 10**9, output_nanos=0)
    today = timezone.localdate()
    repricing.compare(repricing.Scope(today - timedelta(days=3), today - timedelta(days=1), MODEL), save=True)
    costs = DailyTotal.objects.order_by("model", "day").values_list("cost_nanos", flat=True)
    assert [cost // 10**9 for cost in costs] == [1, 2, 2, 2, 1, 0, 0, 0, 0, 0]


@pytest.mark.django_db(transaction=True)
def test_a_charge_whose_totals_fail_is_not_kept(monkeypatch):
    monkeypatch.setattr(totals, "update", lambda added: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        spend()
    assert not Charge.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_one_call_sent_many_times_at_once_is_charged_once(api_key):
    body = {"user_id": "ada", "response": {"id": "msg_1", "model": MODEL, "usage": {"input_tokens": 5}}}
    answers = at_once(
        8, lambda _: ApiClient(headers={"Authorization": f"Bearer {api_key}"}).post("/calls", body)
    )
    assert sorted(answer.json()["duplicate"] for answer in answers) == [False] + [True] * 7
    assert DailyTotal.objects.get().calls == 1


@pytest.mark.django_db(transaction=True)
def test_a_new_users_parallel_calls_lose_no_spend_and_alert_once_for_each_threshold(clock):
    set_budget("20"), set_budget("40", scope="installation")
    at_once(8, lambda _: [spend() for _ in range(5)])
    assert_balanced()
    raised = Alert.objects.order_by("pk").values_list("user_id", "threshold", "spent_nanos")
    assert [(*alert, spent // 10**9) for *alert, spent in raised] == [
        ("ada", 80, 16),
        ("ada", 100, 20),
        ("", 80, 32),
        ("", 100, 40),
    ]


@pytest.mark.django_db(transaction=True)
def test_recording_repricing_deleting_and_rebuilding_at_once_keep_the_totals(clock):
    ledger.record([charge(key=str(number), days_ago=number % 3) for number in range(60)])
    Price.objects.create(model=MODEL, starts_on=date.min, input_nanos=3, output_nanos=0)
    work = [
        lambda: [spend(days_ago=number % 3) for number in range(10)],
        lambda: repricing.compare(repricing.Scope(date.min, date.max), save=True),
        lambda: [delete([str(number)]) for number in range(10)],
        lambda: [rebuilding.rebuild(day) for day in rebuilding.days()],
    ]
    assert not any(at_once(4, lambda number: work[number]())[-1])
    assert list(Charge.objects.values_list("cost_nanos", flat=True)) == [3] * 60
    assert_balanced()
