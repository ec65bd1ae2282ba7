"""Alerts for what is far from usual, from the ledger to the mailbox. `tests/benchmarks` has more bots."""

import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
import time_machine
from django.utils import timezone
from standardwebhooks import Webhook

from costs import failures, ledger
from costs.alerts import delivery, posting
from costs.invoice.billed import Bill
from costs.models import Alert, Endpoint, ExcludedApp, FailedCall, InvoiceDay
from ctxadmin.monitoring import anomalies
from ctxkit.money import to_nanos
from tests.benchmarks import anomalies as simulated
from tests.costs.books import MODEL, charge
from tests.support import cache_bots
from tests.support.people import signed_in_as
from tests.support.receiver import Receiver
from tests.support.server import Installation
from tests.support.waiting import wait_until

NOW = datetime(2026, 12, 22, 12, tzinfo=UTC)  # A Tuesday.
CACHED = {"input_tokens": 100_000, "cache_read_input_tokens": 900_000, "output_tokens": 0}
UNCACHED = {"input_tokens": 1_000_000, "output_tokens": 0}


@pytest.fixture
def clock(db, settings):
    settings.BASE_URL, settings.ALERT_EMAILS = "https://ctx.example.com", ["ops@example.com"]
    with time_machine.travel(NOW, tick=False) as traveller:
        yield traveller


def spend(dollars_by_days_ago, app="shop", **fields):
    """Each day's spend, as calls of one dollar."""
    ledger.record(
        [
            charge("1", app=app, days_ago=days_ago, **fields)
            for days_ago, dollars in dollars_by_days_ago.items()
            for _ in range(dollars)
        ]
    )


def calls(count, usage, ago, app="shop"):
    ledger.record([charge(app=app, usage=usage, created_at=timezone.now() - ago) for _ in range(count)])


def fail(count, status, ago, app="shop"):
    at = timezone.now() - ago
    with ledger.locked():
        failures.add(
            [
                FailedCall(key=uuid4().hex, app=app, model=MODEL, status=status, created_at=at)
                for _ in range(count)
            ]
        )


def bill(dollars_by_days_ago):
    found = Bill(InvoiceDay.Source.REPORT)
    for days_ago, dollars in dollars_by_days_ago.items():
        found.add(timezone.now().date() - timedelta(days=days_ago), MODEL, to_nanos(dollars))
    found.save()


def check(kind=None):
    """The alerts that a check raises. A second one must raise none."""
    before = set(Alert.objects.all())
    anomalies.check()
    count = Alert.objects.count()
    anomalies.check()
    assert Alert.objects.count() == count
    return [
        alert for alert in Alert.objects.order_by("pk") if alert not in before and kind in (None, alert.kind)
    ]


def assert_link_opens(alert):
    assert signed_in_as("finance").get(alert.anomaly["path"]).status_code == 200


def test_a_spike_is_sent_once_with_its_cause_and_is_on_the_overview_until_acknowledged(clock, smtp, api):
    spend(dict.fromkeys(range(1, 16), 5)), spend({0: 5}), spend({0: 25}, user_id="heavy-user")
    spend(dict.fromkeys(range(16), 5), app="steady")
    with Receiver() as hook:
        endpoint = Endpoint.objects.create(name="Pager", channel="webhook", url=hook.url)
        [alert] = check()
        delivery.deliver(), posting.post_due()
    [mail], [post] = smtp.messages, hook.posts
    text = mail.get_body(["plain"]).get_content()
    assert mail["Subject"] == "[ctxadmin] Spend spike in shop: $30.00"
    assert "shop spent $30.00 by 12:00 (UTC) on Tuesday, Dec 22. A usual Tuesday costs $5.00." in text
    assert "Against Dec 8: Up $25.00, all of it more calls in shop" in text
    assert "heavy-user: $25.00" in text
    data = Webhook(endpoint.secret).verify(post.body, post.headers)["data"]
    assert (data["app"], data["spent_usd"], data["usual_usd"]) == ("shop", "30", "5")

    finance = signed_in_as("finance")
    paths = re.findall(r"https://ctx\.example\.com(\S+)", text)
    assert {finance.get(path, follow=True).status_code for path in paths} == {200}
    assert "Spend spike in shop" in finance.get("/").text
    finance.post(f"{alert.get_absolute_url()}acknowledge/")
    assert "Spend spike in shop" not in finance.get("/").text


def test_an_erased_user_is_taken_out_of_a_spike(clock, smtp, api, run_jobs):
    spend(dict.fromkeys(range(1, 16), 5)), spend({0: 25}, user_id="heavy-user")
    check(), delivery.deliver()
    assert "heavy-user" in str(Alert.objects.values().get())
    api.post("/users/heavy-user/erase", {}), run_jobs()
    assert "heavy-user" not in str(Alert.objects.values().get())


def test_a_lasting_spike_alerts_again_only_after_a_usual_day_or_when_it_doubles(clock):
    spend(dict.fromkeys(range(1, 30), 4))
    raised = []
    for dollars in (12, 12, 30, 4, 15):
        spend({0: dollars})
        raised.append(len(check()))
        clock.shift(timedelta(days=1))
    assert raised == [1, 0, 1, 0, 1]


def test_a_busy_weekday_is_usual_and_the_same_spend_on_another_is_not(clock):
    spend({days_ago: 30 if days_ago % 7 == 0 else 3 for days_ago in range(23)})
    assert check() == []
    clock.shift(timedelta(days=1))
    spend({0: 30})
    assert [alert.kind for alert in check()] == ["spike"]


def test_what_is_tiny_old_sample_left_out_or_switched_off_raises_nothing(clock, settings):
    usual = dict.fromkeys(range(1, 16), 1)
    ledger.record(
        [charge("0.01", app="tiny", days_ago=days_ago) for days_ago in usual] + [charge("4", app="tiny")]
    )
    spend(usual | {2: 40}, app="imported")
    spend(usual | {0: 40}, app="sample", is_sample=True)
    ExcludedApp.objects.create(name="staging"), spend(usual | {0: 40}, app="staging")
    fail(30, 529, timedelta(), app="staging"), fail(9, 529, timedelta(), app="tiny")
    assert check() == []
    settings.ANOMALY_ALERTS, settings.ANOMALY_LEAST_USD = False, 1
    assert check() == []
    settings.ANOMALY_ALERTS = True
    assert [alert.app for alert in check()] == ["tiny"]


def test_a_new_app_alerts_only_if_it_doubles_the_spend_of_all(clock):
    spend(dict.fromkeys(range(16), 10)), spend({0: 8}, app="new")
    assert check() == []
    spend({0: 22}, app="new")
    [alert] = check()
    assert (alert.app, "It is new" in alert.anomaly["evidence"]) == ("new", True)
    assert_link_opens(alert)


def test_a_fall_in_cache_hits_is_told_within_the_hour_and_says_what_cannot_be_known(clock):
    for days_ago in range(6):
        calls(200 if days_ago else 100, CACHED, timedelta(days=days_ago, hours=3))
    calls(20, UNCACHED, timedelta(minutes=10))
    [alert] = check()
    assert alert.anomaly["title"] == "Cache hits fell to 0% in shop"
    assert "in the hour to 12:00 (UTC) on Tuesday, Dec 22, against a usual 90%" in alert.anomaly["evidence"]
    assert alert.anomaly["figures"]["extra_usd"] == "16.2"  # 20 calls at $1.00 that would have cost $0.19.
    assert "without their request" in alert.anomaly["cause"]
    assert_link_opens(alert)
    clock.shift(timedelta(days=1))
    calls(100, UNCACHED, timedelta(minutes=10))
    assert check("cache") == []


def test_a_broken_cache_is_told_with_the_new_cause_and_its_cure_and_is_one_item_on_the_overview(
    clock, settings
):
    settings.ANOMALY_LEAST_USD = 0  # So that few calls are enough.
    chats = cache_bots.made_up_chats(6, turns=(4, 5))
    for days_ago in range(8, -1, -1):
        bot = cache_bots.Bot(
            "shop", "plain" if days_ago else "shuffled tools", start=NOW - timedelta(days=days_ago, hours=3)
        )
        made = bot.calls(chats if days_ago else chats + chats[:1])
        cache_bots.record([call | {"session_id": f"{call['session_id']}-{days_ago}"} for call in made])
    spike, fall = check()
    assert spike.anomaly["figures"]["effect"] == "caching"
    assert "when its tools began to swap places" in spike.anomaly["cause"]
    assert re.match(
        r"The tools come in another order on each call, since Tuesday 09:0\d\. Sort", fall.anomaly["cause"]
    )
    assert fall.anomaly["path"].startswith("/costs/cache/")
    assert_link_opens(fall)
    overview = signed_in_as("finance").get("/").text
    assert ("Cache hits fell" in overview, "Spend spike" in overview) == (True, False)
    assert "losing money" not in overview
    Alert.objects.acknowledge("finance")
    assert "shop is losing money" in signed_in_as("finance").get("/").text


def test_a_job_that_runs_uncached_and_fails_at_this_hour_every_day_is_usual(clock):
    for days_ago in range(6):
        calls(100 * bool(days_ago), CACHED, timedelta(days=days_ago, hours=3))
        (
            calls(20, UNCACHED, timedelta(days=days_ago, minutes=10)),
            fail(10, 429, timedelta(days=days_ago, minutes=10)),
        )
    assert check() == []


def test_a_rise_in_errors_names_the_status_that_is_new(clock):
    for days_ago in range(6):
        (
            calls(100, {"input_tokens": 10}, timedelta(days=days_ago, hours=3)),
            fail(2, 400, timedelta(days=days_ago, hours=3)),
        )
    assert check() == []
    fail(20, 529, timedelta(minutes=5))
    [alert] = check()
    assert alert.anomaly["title"] == "Errors rose to 18% in shop"
    assert alert.anomaly["evidence"].startswith("22 of the 122 calls in shop failed by 12:00")
    assert alert.anomaly["cause"] == f"Of the extra failures, 100% are Overloaded (529) on {MODEL}."
    assert_link_opens(alert)


def test_an_invoice_gap_is_told_once_however_long_it_lasts_and_again_when_it_widens(clock):
    spend(dict.fromkeys(range(7), 20))
    bill(
        {6: 90, 5: 20, 4: 20, 3: 20, 2: 20, 1: 22, 0: 1}
    )  # Recording began on the first, and today is not over.
    assert check() == []
    raised = []
    for billed in (26, 26, 26, 60):
        clock.shift(timedelta(days=1))
        spend({0: 20}), bill({1: billed})
        raised.append(check())
    [first], [], [], [second] = raised
    assert first.anomaly["title"] == "Invoice gap: $48.00 billed, $40.00 recorded"
    assert "Traffic that ctxadmin never saw" in first.anomaly["cause"]
    assert second.anomaly["figures"] == {
        "from": "2026-12-25",
        "to": "2026-12-25",
        "billed_usd": "60",
        "recorded_usd": "20",
    }
    assert_link_opens(first)


def test_an_amount_that_was_billed_on_the_next_day_is_no_gap(clock):
    spend(dict.fromkeys(range(5), 20)), bill({3: 10, 2: 30, 1: 20})
    assert check() == []


@pytest.mark.services
def test_a_running_installation_finds_a_spike_and_posts_it_through_an_outage(tmp_path):
    with Installation(tmp_path, CTXADMIN_SWEEP_SECONDS="0.2") as site, Receiver() as slack:
        form = {"name": "#alerts", "channel": "slack", "url": slack.url, "kinds": "spike"}
        assert site.operator.post("/costs/alerts/channels/new/", data=form).status_code == 302
        slack.answers.append(503)
        for days_ago in range(9, -1, -1):
            response = {
                "id": f"msg_{days_ago}",
                "model": MODEL,
                "usage": {"input_tokens": 10 ** (6 + (not days_ago))},
            }
            at = (timezone.now() - timedelta(days=days_ago)).isoformat()
            call = {"user_id": "ada", "app": "shop", "created_at": at, "response": response}
            site.api.post("/api/v1/calls", json=call).raise_for_status()
        wait_until(lambda: site.rows("SELECT state FROM costs_alert") == [("sent",)], what="the alert")
    assert [post.json["attachments"][0]["title"] for post in slack.posts] == [
        "Spend spike in shop: $10.00"
    ] * 2


@pytest.mark.parametrize("name", ["closed at weekends", "a nightly job"])
def test_ten_ordinary_weeks_of_a_simulated_bot_raise_nothing(name):
    rows = simulated.simulate(simulated.BOTS[name], seed=1)
    assert simulated.alerts(rows, simulated.RULES, range(2, simulated.DAYS * 24, 7)) == {}


@pytest.mark.parametrize("name", ["Calls × 5 for a day", "Hits halve for two days", "A tenth fail for good"])
def test_an_event_planted_in_a_simulated_bot_raises_one_alert(name):
    assert len(simulated.planted(simulated.BOTS["office hours"], simulated.EVENTS[name], [1])) == 1
