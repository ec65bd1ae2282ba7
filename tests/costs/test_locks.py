"""Writers in real threads, each with a connection of its own."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from django.db import connection, transaction

from costs import ledger, tasks, totals
from costs.alerts import thresholds
from costs.models import Alert, Charge, DailyTotal, PendingCheck, TagTotal
from costs.pricing import PriceList
from tests.conftest import ApiClient
from tests.costs.books import assert_balanced, at_once, charge, set_budget, spend
from tests.support.stored import tables_holding

pytestmark = pytest.mark.django_db(transaction=True)
on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer")


@contextmanager
def uncommitted(*user_ids, work=lambda: None):
    """Another thread does `work` under these users' locks, and commits when the block ends."""
    done, finish = Event(), Event()

    def hold():
        try:
            with ledger.locked(*user_ids):
                work()
                done.set()
                finish.wait(30)
        finally:
            done.set()
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(hold)
        done.wait()
        try:
            yield
        finally:
            finish.set()
        holder.result()


@pytest.fixture
def impatient(settings):
    settings.LOCK_TIMEOUT_SECONDS = 0.05


@pytest.mark.parametrize("held", [["ada"], ["bob", "ada"], []])
def test_a_call_that_cannot_get_its_lock_is_told_to_retry(api_key, impatient, held):
    api = ApiClient(headers={"Authorization": f"Bearer {api_key}"}, raise_request_exception=False)
    call = {"user_id": "ada", "response": {"id": "msg_1", "model": "house", "usage": {"input_tokens": 1}}}
    api.get("/spend")  # The key's first use is a write too.
    with uncommitted(*held):
        response = api.post("/calls", call)
    assert (response.status_code, response["Retry-After"], Charge.objects.count()) == (503, "5", 0)
    assert api.post("/calls", call).json()["duplicate"] is False


def test_users_that_are_held_already_cost_no_query(django_assert_num_queries):
    for outer in (["ada", "bob"], []):
        with ledger.locked(*outer), django_assert_num_queries(0), ledger.locked("bob"):
            pass


def test_a_batch_of_fifty_takes_as_few_queries_as_one_call(django_assert_max_num_queries):
    charges = [charge(user_id=f"user-{n}", tags={"tenant": f"t{n}"}) for n in range(50)]
    for each in charges:
        ledger.price(each, PriceList())
    most = 4 if connection.vendor == "postgresql" else 9
    with ledger.locked(*(each.user_id for each in charges)), django_assert_max_num_queries(most):
        ledger.insert(charges)
    assert_balanced()


def test_a_callback_after_the_commit_can_write(impatient):
    with ledger.locked("ada"):
        transaction.on_commit(spend)
    assert_balanced()
    assert Charge.objects.count() == 1


@on_postgresql
def test_twenty_thousand_users_fit_in_one_transaction():
    with ledger.locked(*map(str, range(20_000))), connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()")
        assert cursor.fetchone()[0] <= 1026


@on_postgresql
def test_another_user_commits_to_the_same_totals_while_the_first_has_not(impatient):
    set_budget("1", scope="installation")
    with uncommitted("ada", work=lambda: spend("2", tags={"tenant": "acme"})):
        spend("3", "bob", tags={"tenant": "acme"})
        assert TagTotal.objects.get().cost_nanos == 3 * 10**9
    tasks.settle_totals()
    assert DailyTotal.objects.get().cost_nanos == TagTotal.objects.get().cost_nanos == 5 * 10**9
    assert Alert.objects.get().threshold == 100


@on_postgresql
def test_a_shared_limit_that_two_writers_reach_only_together_alerts_once():
    set_budget("4", scope="installation", thresholds=[100])
    with uncommitted("ada", work=lambda: spend("2")):
        spend("2", "bob")
        thresholds.check_pending()
    assert (Alert.objects.count(), PendingCheck.objects.count()) == (0, 1)
    at_once(3, lambda _: tasks.settle_totals())
    assert (Alert.objects.get().spent_nanos, PendingCheck.objects.count()) == (4 * 10**9, 0)


@on_postgresql
def test_an_erased_tag_is_left_in_no_shard():
    with uncommitted("bob"):
        spend(tags={"email": "ada@example.com"})
    ledger.anonymise("ada")
    assert tables_holding("ada@example.com") == set()


def test_one_call_reported_for_several_users_at_once_is_charged_once():
    results = at_once(6, lambda number: ledger.record([charge(user_id=f"u{number}", key="same")])[0])
    assert sorted(result.duplicate for result in results) == [False] + [True] * 5
    assert_balanced()


def test_overlapping_batches_moves_and_merges_neither_deadlock_nor_lose_spend(clock):
    users = [f"user-{number}" for number in range(8)]
    set_budget("5", thresholds=[100]), set_budget("100", scope="installation", thresholds=[100])

    def write(number):
        chance = random.Random(number)
        for _ in range(6):
            batch = [
                charge(user_id=user_id, app=chance.choice("ab"), tags={"tenant": chance.choice("xyz")})
                for user_id in chance.sample(users, 4)
            ]
            moved, *_ = (result.charge for result in ledger.record(batch))
            moved.user_id, moved.tags = chance.choice(users), {"feature": "search"}
            ledger.amend([moved])
            if number == 0:
                totals.merge_shards()

    at_once(6, write)
    tasks.settle_totals()
    assert Charge.objects.count() == 144
    assert_balanced()
    assert sorted(Alert.objects.values_list("user_id", flat=True)) == ["", *users]
