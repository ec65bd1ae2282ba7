"""What a budget counts, and when it raises an alert."""

from datetime import UTC, datetime, timedelta

import pytest

from costs import budgets, ledger, limits, repricing
from costs.models import Alert, Price
from tests.costs.books import charge, set_budget, spend
from tests.costs.conftest import NOW

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]


def raised():
    return list(Alert.objects.order_by("pk").values_list("user_id", "period", "threshold"))


def test_each_threshold_alerts_once_from_the_moment_it_is_reached():
    set_budget("10")
    counts = [
        (spend(dollars), Alert.objects.count())[1] for dollars in ("7.999999", "0.000001", "1", "1", "5")
    ]
    assert counts == [0, 1, 1, 2, 2]


def test_a_jump_past_several_thresholds_alerts_for_the_highest_alone():
    set_budget("10", thresholds=[50, 80, 100, 200])
    spend("11"), spend("1")
    assert raised() == [("ada", "day", 100)]


def test_users_days_and_periods_each_have_their_own_alerts(clock):
    set_budget("1", "2", thresholds=[100])
    spend(), spend(user_id="bob")
    clock.shift(timedelta(days=1))
    spend()
    assert raised() == [("ada", "day", 100), ("bob", "day", 100), ("ada", "day", 100), ("ada", "month", 100)]


def test_a_users_own_budget_replaces_the_default():
    set_budget("1", block=True), set_budget(monthly="100", user_id="ada")
    spend("5"), spend("5", "bob")
    assert [budgets.check_user(user).allowed for user in ("ada", "bob")] == [True, False]
    assert raised() == [("bob", "day", 100)]


def test_lowering_a_limit_below_todays_spend_alerts_and_saving_it_again_does_not():
    set_budget("10")
    spend("3")
    set_budget("2"), set_budget("2")
    assert raised() == [("ada", "day", 100)]


@pytest.mark.parametrize("period", ["daily", "monthly"])
@pytest.mark.parametrize("whose", [{}, {"user_id": "ada"}, {"scope": "installation"}])
def test_a_limit_that_is_reached_raised_and_reached_again_alerts_once_for_each_limit(period, whose):
    def set_limit(dollars):
        set_budget(**{period: dollars}, **whose)

    set_limit("10"), spend("8"), spend("2")
    set_limit("20"), spend("6"), spend("4"), spend("1")
    set_limit("10"), set_limit("20"), set_limit("5")
    alerts = Alert.objects.order_by("pk")
    told = [(alert.limit_nanos // 10**9, alert.threshold) for alert in alerts]
    assert told == [(10, 80), (10, 100), (20, 80), (20, 100), (5, 100)]


def test_a_threshold_that_was_jumped_alerts_only_under_a_raised_limit():
    set_budget("1")
    spend("2")
    set_budget("10")
    spend("6")
    assert raised() == [("ada", "day", 100), ("ada", "day", 80)]


def test_a_limit_of_zero_blocks_before_any_call_and_alerts_after_one():
    set_budget("0", block=True)
    assert (budgets.check_user("ada").allowed, raised()) == (False, [])
    spend("0.000001")
    assert raised() == [("ada", "day", 100)]


@pytest.mark.parametrize("purpose", ["summary", "memory", "probe", "trial"])
def test_ctxadmins_own_calls_count_toward_the_installation_and_never_the_user(purpose):
    set_budget("1"), set_budget("1", scope="installation")
    spend("2", purpose=purpose)
    check = budgets.check_user("ada")
    assert (check.user.today.spent, check.installation.today.spent) == (0, 2 * 10**9)
    assert raised() == [("", "day", 100)]


def test_an_app_that_is_left_out_counts_nowhere_and_is_never_blocked():
    set_budget("1", block=True), set_budget("3", scope="installation", block=True)
    limits.exclude_apps(["staging"])
    spend("5", app="staging")
    assert (budgets.check_user("ada").allowed, raised()) == (True, [])
    spend("1", app="shop")
    assert [budgets.check_user("ada", app).allowed for app in ("shop", "staging")] == [False, True]


def test_sample_data_does_not_count_toward_the_installation():
    set_budget("1", scope="installation", block=True)
    spend("5", is_sample=True)
    assert (budgets.check_user("bob").allowed, raised()) == (True, [])


def test_history_raises_nothing():
    set_budget("1", "5"), set_budget("1", "5", scope="installation")
    ledger.record([charge("9", days_ago=days_ago) for days_ago in range(22, 52)])
    set_budget("0.5", "4")
    assert raised() == []


def test_an_earlier_day_of_this_month_counts_toward_the_month_alone():
    set_budget("1", "5")
    spend("9", days_ago=3)
    assert raised() == [("ada", "month", 100)]


def test_a_call_reported_just_after_midnight_still_alerts_for_its_day(clock):
    set_budget("1")
    clock.move_to(datetime(2026, 12, 23, 0, 1, tzinfo=UTC))
    spend("2", created_at=datetime(2026, 12, 22, 23, 59, tzinfo=UTC))
    assert str(Alert.objects.get().starts_on) == "2026-12-22"


def test_repricing_today_over_the_limit_alerts():
    set_budget("1")
    day = spend("2", model="house").day
    Price.objects.create(model="house", input_nanos=10**9, output_nanos=0)
    repricing.compare(repricing.Scope(day, day), save=True)
    assert raised() == [("ada", "day", 100)]


@pytest.mark.parametrize(
    ("zone", "midnight", "hours"),
    [
        ("Asia/Tokyo", datetime(2026, 12, 22, 15, tzinfo=UTC), 24),
        ("America/New_York", datetime(2026, 3, 8, 5, tzinfo=UTC), 23),
        ("America/New_York", datetime(2026, 11, 1, 4, tzinfo=UTC), 25),
    ],
)
def test_a_block_lasts_until_midnight_in_the_configured_zone(settings, clock, zone, midnight, hours):
    settings.TIME_ZONE = zone
    set_budget("1", block=True)
    clock.shift(midnight - NOW)
    spend()
    clock.shift(timedelta(hours=hours, seconds=-1))
    assert not budgets.check_user("ada").allowed
    clock.shift(1)
    assert budgets.check_user("ada").allowed
