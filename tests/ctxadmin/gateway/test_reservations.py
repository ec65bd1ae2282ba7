"""What recording the spool does to reservations, whether or not their gateway lived to settle them."""

import time

import pytest

from costs.enforcement import reservations
from costs.models import Spender
from ctxadmin.gateway import journal, recorder
from ctxadmin.gateway.routes import Route
from tests.ctxadmin.gateway.test_spool import WHOLE, new_batch, read_results, succeeded

ANN, ESTIMATE = Spender("ann"), 10**9


@pytest.fixture(autouse=True)
def reserved(db):
    reservations.reserve(7, {ANN: ESTIMATE}, 1, time.time())


def standing(seconds_later=0):
    recorder.record_waiting()
    return reservations.standing(ANN, time.time() + seconds_later)


def test_a_recorded_call_gives_up_its_reservation_and_a_late_settlement_changes_nothing(spooled):
    spooled(reservation="7")
    assert standing() == (WHOLE, WHOLE, 0)
    reservations.settle([reservations.Settlement(7, WHOLE, "another key")])
    assert standing() == (WHOLE, WHOLE, 0)


def test_a_batch_keeps_its_reservation_until_its_results_are_charged(spooled):
    new_batch(spooled, ["ann"], reservation="7")
    assert standing(seconds_later=24 * 3600) == (0, 0, ESTIMATE)
    read_results(spooled, [succeeded()])
    assert standing() == (WHOLE // 2, WHOLE // 2, 0)


def test_a_batch_that_was_not_made_holds_nothing(spooled):
    spooled({"requests": []}, {"type": "error"}, route=Route.NEW_BATCH, reservation="7")
    assert standing() == (0, 0, 0)


def test_a_call_that_was_never_sent_is_settled_as_failed():
    unsent = journal.Journal()
    unsent.finish({"status": 503})
    assert unsent.reply().error == {"status": 503}
