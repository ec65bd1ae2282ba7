from datetime import UTC, date, datetime, timedelta

import pytest
from django.core.management import CommandError, call_command

from costs import ledger
from costs.models import Alert, Charge, DailySpend, DailyTotal, Tag, TaggedSpend, TagTotal, WeeklySpend
from tests.costs.books import assert_balanced, charge, set_budget, spend

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]

DAMAGE = {
    "a changed sum": lambda: DailySpend.objects.filter(user_id="bob").update(cache_read_tokens=7),
    "a missing total": lambda: DailyTotal.objects.all().delete(),
    "a total with no charges": lambda: DailyTotal.objects.create(day=date(2020, 1, 1), calls=1),
    "a missing week": lambda: WeeklySpend.objects.filter(user_id="ada").delete(),
    "a week with no charges": lambda: WeeklySpend.objects.create(day=date(2020, 1, 6), user_id="x", calls=1),
    "a charge deleted in SQL": lambda: Charge.objects.filter(user_id="bob").delete(),
    "a charge repriced in SQL": lambda: Charge.objects.update(cost_nanos=5),
    "a charge given another agent in SQL": lambda: Charge.objects.update(agent="title"),
    "a charge given other tags in SQL": lambda: Charge.objects.update(tags={"tenant": "other"}),
    "a changed tag total": lambda: TagTotal.objects.update(calls=9),
    "missing tagged spend": lambda: TaggedSpend.objects.all().delete(),
    "a changed tag": lambda: Tag.objects.update(value="other"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_found_by_the_check_and_mended_by_the_rebuild(damage, capsys):
    spend(), spend("2", "bob", days_ago=1, tags={"tenant": "acme"}), spend(model="unknown")
    call_command("rebuild_totals", "--check")
    assert "right on all 2 days" in capsys.readouterr().out
    DAMAGE[damage]()
    for _ in range(2):  # The check mends nothing.
        with pytest.raises(CommandError, match="without --check"):
            call_command("rebuild_totals", "--check")
    assert "wrong totals: " in capsys.readouterr().out
    call_command("rebuild_totals")
    assert_balanced()


@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [
        ("Asia/Tokyo", datetime(2026, 3, 7, tzinfo=UTC), [15, 24, 24, 9]),
        ("America/New_York", datetime(2026, 3, 7, tzinfo=UTC), [5, 24, 23, 20]),
        ("America/New_York", datetime(2026, 10, 31, tzinfo=UTC), [4, 24, 25, 19]),
        ("America/Havana", datetime(2026, 3, 7, tzinfo=UTC), [5, 24, 23, 20]),  # That day has no midnight.
        ("America/Havana", datetime(2026, 10, 31, tzinfo=UTC), [4, 24, 25, 19]),  # And that one has two.
    ],
)
def test_a_new_time_zone_moves_charges_to_its_calendar_days(settings, zone, start, hours):
    ledger.record([charge(created_at=start + timedelta(hours=hour)) for hour in range(72)])
    settings.TIME_ZONE = zone
    with pytest.raises(CommandError, match=zone):
        call_command("rebuild_totals", "--check")
    call_command("rebuild_totals")
    assert list(DailyTotal.objects.order_by("day").values_list("calls", flat=True)) == hours
    assert_balanced()
    call_command("rebuild_totals", "--check")


def test_a_day_that_the_new_zone_puts_over_budget_alerts(settings):
    set_budget("3", thresholds=[100])
    spend("2"), spend("2", days_ago=0.75)
    assert not Alert.objects.exists()
    settings.TIME_ZONE = "Asia/Tokyo"
    call_command("rebuild_totals")
    assert Alert.objects.get().spent_nanos == 4 * 10**9
