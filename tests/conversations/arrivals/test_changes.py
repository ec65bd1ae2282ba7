from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from conversations.arrivals import changes
from conversations.arrivals.tally import hour_of
from conversations.models import Arrival
from tests.support.people import signed_in_as

pytestmark = pytest.mark.django_db

WEDNESDAY = datetime(2026, 12, 16, tzinfo=UTC)


def office(at):
    return 50 if at.weekday() < 5 and 9 <= at.hour < 18 else 0


def record(until, days, **kinds):
    hours = [until - timedelta(hours=back) for back in range(1, 24 * days)]
    Arrival.objects.bulk_create(
        Arrival(app="shop", hour=hour_of(at), route="calls", kind=kind, count=count, last_at=at)
        for kind, count_at in kinds.items()
        for at in hours
        if (count := count_at(at))
    )


def test_nights_and_weekends_are_no_silence():
    record(WEDNESDAY + timedelta(days=7), 21, calls=office)
    moments = [WEDNESDAY + timedelta(hours=hours) for hours in range(0, 7 * 24, 5)]
    assert [now for now in moments if changes.find(now) != ([], [])] == []


@pytest.mark.parametrize("days", [3, 11])
def test_an_app_that_stops_in_its_working_hours_is_silent_after_one_whole_hour(days):
    noon = WEDNESDAY + timedelta(hours=12)
    record(noon, days, calls=office)
    assert changes.find(noon + timedelta(minutes=59)) == ([], [])
    [silence], _ = changes.find(noon + timedelta(hours=2))
    assert (silence.app, silence.expected) == ("shop", 100)
    assert changes.find(noon + timedelta(days=5)) == ([], [])


@pytest.mark.parametrize(("days", "hourly"), [(11, 1), (1, 500)], ids=["few calls", "a day's trial"])
def test_too_little_is_no_evidence_of_silence(days, hourly):
    record(WEDNESDAY, days, calls=lambda at: hourly)
    assert changes.find(WEDNESDAY + timedelta(hours=12)) == ([], [])


@pytest.mark.parametrize(
    ("hourly", "unnamed", "is_told"),
    [
        (50, lambda at: 40 if at >= WEDNESDAY - timedelta(hours=2) else 1, True),
        (50, lambda at: 40, False),
        (50, lambda at: 50 if at.hour == 23 else 0, False),
        (1, lambda at: int(at >= WEDNESDAY - timedelta(hours=2)), False),
    ],
    ids=["starts", "always did", "a nightly job", "few calls"],
)
def test_only_a_new_loss_of_labels_is_told(hourly, unnamed, is_told):
    record(WEDNESDAY, 5, calls=lambda at: hourly, no_user=unnamed)
    _, lost = changes.find(WEDNESDAY)
    assert [(each.label, each.share) for each in lost] == [("user", 0.8)] * is_told


def test_the_overview_tells_of_both_and_leads_to_the_app():
    record(
        WEDNESDAY, 5, calls=lambda at: 50, no_session=lambda at: 50 * (at >= WEDNESDAY - timedelta(hours=1))
    )
    with time_machine.travel(WEDNESDAY + timedelta(hours=2)):
        page = signed_in_as("viewer").get("/").text
    assert "has fallen silent" in page
    assert "100% of its latest calls name no session" in page
    assert "/apps/shop/#arrived" in page
