"""Delivery, one step at a time, to a real SMTP server. `test_drills` does it with real workers."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.urls import reverse

from costs import ledger, limits, tasks
from costs.alerts import addressing, delivery
from costs.models import Alert, Charge, Delivery
from tests.costs.books import MODEL, at_once, charge, set_budget, spend
from tests.support.chats import saved_chat
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]


@pytest.fixture(autouse=True)
def budget(db, clock, settings):
    settings.ALERT_EMAILS = ["ops@example.com"]
    settings.BASE_URL = "https://ctx.example.com"
    set_budget("1")


def body(message, kind="plain"):
    return message.get_body([kind]).get_content()


def overspend(users):
    ledger.record([charge("2", f"user-{number}") for number in users])


def test_the_mail_names_the_user_spend_limit_and_most_expensive_conversations_with_links_that_open(
    smtp, admin_client
):
    cheap, costly = (saved_chat("A private word").pk for _ in range(2))
    set_budget("2", user_id="ada", emails=["a@example.com", "b@example.com"], block=True)
    spend("0.5", conversation_id=cheap), spend("1.75", conversation_id=costly)
    tasks.deliver_alerts(), tasks.deliver_alerts()
    [message] = smtp.messages
    assert message["To"] == "a@example.com, b@example.com"
    assert message["Subject"] == "[ctxadmin] ada has reached 100% of the daily budget: $2.25 of $2.00"
    for text in (body(message), body(message, "html")):
        assert re.findall(r"\$[\d.]+\d", text)[-4:] == ["$2.25", "$2.00", "$1.75", "$0.50"]
        assert "Calls are blocked until the next day" in text
        assert "private" not in text
    paths = re.findall(r"https://ctx\.example\.com(\S+)", body(message))
    pages = [admin_client.get(path, follow=True) for path in paths]
    assert [page.wsgi_request.path for page in pages[:2]] == [
        f"/conversations/{pk}/" for pk in (costly, cheap)
    ]
    assert [page.status_code for page in pages] == [200] * 3


def test_the_installations_mail_lists_the_top_spenders(smtp):
    set_budget(), set_budget(monthly="3", scope="installation")
    spend("1"), spend("2", "bob")
    delivery.deliver()
    assert re.findall(r"- (\w+): (\S+)", body(smtp.messages[0])) == [("bob", "$2.00"), ("ada", "$1.00")]


@pytest.mark.parametrize(
    "user_id", ["a\r\nBcc: x@example.com", "<b>x</b>", "=?utf-8?q?=0A?=", "a\u2028b", "顧客" * 127, "x" * 255]
)
def test_a_user_id_stays_text_in_the_mail(smtp, user_id):
    spend("2", user_id)
    delivery.deliver()
    [message] = smtp.messages
    assert (message["To"], message["Bcc"]) == ("ops@example.com", None)
    assert message["Subject"].endswith("has reached 100% of the daily budget: $2.00 of $1.00")
    assert "<b>" not in body(message, "html")


def test_mail_outlives_a_long_outage_and_the_page_says_why_it_waits(smtp, clock, admin_client):
    smtp.stop()
    overspend(range(3))
    for _ in range(12):
        delivery.deliver()
        clock.shift(timedelta(hours=1))
    assert admin_client.get(reverse("costs:alerts")).context["undelivered_count"] == 3
    assert "did not take it" in admin_client.get(Alert.objects.last().get_absolute_url()).text
    delivery.deliver()
    smtp.start()
    clock.shift(10)
    delivery.deliver()
    assert len(smtp.messages) == Alert.objects.filter(state="sent", error="").count() == 3


@pytest.mark.parametrize(("answer", "state", "mails"), [("451 Later", "pending", 1), ("554 No", "failed", 0)])
def test_only_a_temporary_refusal_is_tried_again(smtp, clock, answer, state, mails):
    smtp.answer = answer
    spend("2")
    delivery.deliver()
    assert Alert.objects.filter(state=state, error__endswith=answer).exists()
    smtp.answer = "250 OK"
    clock.shift(10)
    delivery.deliver()
    assert len(smtp.messages) == mails


@pytest.mark.django_db(transaction=True)
def test_many_workers_mail_each_alert_once(smtp):
    overspend(range(12))
    at_once(4, lambda _: delivery.deliver())
    assert len(smtp.messages) == len({message["Subject"] for message in smtp.messages}) == 12


@pytest.mark.django_db(transaction=True)
def test_a_slow_server_does_not_cost_a_worker_its_lease(smtp, clock, settings):
    settings.LEASE_SECONDS = 0.1
    smtp.is_stalling = True
    spend("2")
    with ThreadPoolExecutor() as pool:
        pool.submit(at_once, 1, lambda _: delivery.deliver())
        wait_until(lambda: smtp.offers)
        clock.shift(timedelta(minutes=5))
        wait_until(lambda: not Delivery.due().exists())
        assert Delivery.objects.get().state == "sending"
        smtp.is_stalling = False
    assert (Alert.objects.get().state, len(smtp.messages)) == ("sent", 1)


@pytest.mark.django_db(transaction=True)
def test_a_stalled_server_ties_up_only_half_of_a_workers_threads(smtp, settings):
    settings.WORKER_THREADS, smtp.is_stalling = 2, True
    overspend(range(3))
    with ThreadPoolExecutor() as pool:
        pool.submit(at_once, 1, lambda _: delivery.deliver())
        wait_until(lambda: smtp.offers)
        delivery.deliver()
        offers, smtp.is_stalling = smtp.offers, False
    assert (offers, len(smtp.messages)) == (1, 3)


def test_erasing_a_user_takes_the_deliveries_of_their_alerts_too(smtp):
    smtp.answer = "451 Not now"
    spend("2"), spend("2", "bob"), delivery.deliver()
    ledger.anonymise("ada")
    assert [each.alert.user_id for each in Delivery.objects.all()] == ["bob"]


def test_mail_waits_while_its_folder_cannot_be_written(settings, tmp_path, clock):
    settings.EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    settings.EMAIL_FILE_PATH = tmp_path / "mail"
    settings.EMAIL_FILE_PATH.touch()
    spend("2"), delivery.deliver()
    assert Alert.objects.get().error.startswith("It could not be saved")
    settings.EMAIL_FILE_PATH.unlink()
    clock.shift(10), delivery.deliver()
    assert Alert.objects.get().state == "sent"


def test_past_twenty_a_minute_alerts_make_a_digest_for_each_set_of_recipients(smtp, clock):
    set_budget("1", user_id="user-99", emails=["other@example.com"])
    overspend(range(25)), delivery.deliver()
    assert len(smtp.messages) == 20
    clock.shift(10)
    overspend([25, 99]), delivery.deliver()
    clock.shift(15)
    delivery.deliver()
    digest, other = smtp.messages[20:]
    assert (digest["Subject"], other["To"]) == ("[ctxadmin] 6 alerts", "other@example.com")
    told = [*(message["Subject"] for message in smtp.messages[:20]), body(digest)]
    assert sorted(map(int, re.findall(r"user-(\d+) has", "".join(told)))) == list(range(26))
    clock.shift(60)
    overspend([26]), delivery.deliver()
    assert "user-26" in smtp.messages[-1]["Subject"]


def test_an_alert_with_no_recipient_says_so_and_is_resent_once_it_has_one(smtp, settings, admin_client):
    settings.ALERT_EMAILS = []
    spend("2"), delivery.deliver()
    alert = Alert.objects.get()
    assert "CTXADMIN_ALERT_EMAILS" in admin_client.get(alert.get_absolute_url()).text
    set_budget("1", emails=["new@example.com"])
    for _ in range(2):
        admin_client.post(reverse("costs:resend", args=[alert.pk])), delivery.deliver()
    assert [message["To"] for message in smtp.messages] == ["new@example.com"] * 2
    assert len({message["Message-ID"] for message in smtp.messages}) == 2


def test_a_test_mail_takes_the_same_path(smtp, admin_client):
    admin_client.post(reverse("costs:alerts"), {"recipients": "me@example.com"}), delivery.deliver()
    assert [(each["To"], each["Subject"]) for each in smtp.messages] == [
        ("me@example.com", "[ctxadmin] Test alert")
    ]


def test_sample_data_is_never_mailed(smtp):
    spend("2", is_sample=True), delivery.deliver()
    assert (smtp.messages, Alert.objects.get().error) == ([], addressing.SAMPLE)


def test_with_nothing_set_up_mail_is_saved_to_a_file(settings, tmp_path):
    settings.EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    settings.EMAIL_FILE_PATH, settings.ALERT_EMAILS = tmp_path, []
    overspend(range(3)), delivery.deliver()
    assert "".join(path.read_text() for path in tmp_path.iterdir()).count("Subject: [ctxadmin] user-") == 3


@pytest.mark.parametrize(("created_at", "mails"), [("2026-11-30T12:00:00Z", 0), ("2026-12-22T09:00:00Z", 2)])
def test_importing_last_months_history_sends_nothing(smtp, tmp_path, created_at, mails):
    set_budget("1", "2")
    reply = {"role": "assistant", "content": "Hi", "model": MODEL, "usage": {"input_tokens": 5 * 10**6}}
    messages = [each | {"created_at": created_at} for each in ({"role": "user", "content": "Hello"}, reply)]
    (file := tmp_path / "history.jsonl").write_text(json.dumps({"user_id": "ada", "messages": messages}))
    call_command("import_conversations", file), delivery.deliver()
    assert (Charge.objects.get().cost_nanos, len(smtp.messages)) == (5 * 10**9, mails)


def test_the_daily_digest_is_optional_and_comes_once_for_a_day_with_calls(smtp, settings, clock):
    spend("3", days_ago=1), spend("0.5", "bob", days_ago=1), spend(model="house", days_ago=1)
    spend("9", "sample", days_ago=1, is_sample=True)
    tasks.queue_daily_digest()
    assert not Alert.objects.exists()
    settings.DAILY_DIGEST = True
    for _ in range(4):
        tasks.queue_daily_digest(), delivery.deliver()
        clock.shift(timedelta(hours=10))
    [message] = smtp.messages
    assert message["Subject"] == "[ctxadmin] Spend on 2026-12-21: $3.50"
    assert re.findall(r"^- ([^\r\n]*)", body(message), re.MULTILINE) == [
        "ada: $3.00 of $1.00",
        "ada: $3.00, and 1 with no price",
        "bob: $0.50",
        f"{MODEL}: $3.50",
        "house: no price",
    ]


def test_a_silent_app_alerts_once_and_again_only_after_it_has_come_back(smtp, settings, clock):
    settings.SILENCE_MINUTES = 30

    def mails_after(minutes):
        clock.shift(timedelta(minutes=minutes))
        spend("0", app="busy"), spend("0", app="shop", purpose="summary")
        tasks.check_silence(), delivery.deliver()
        return len(smtp.messages)

    spend("0", app="shop"), spend("0", app="shop", days_ago=-0.4), spend("0", app="shop", days_ago=-9)
    assert [mails_after(minutes) for minutes in (29, 1, 60)] == [0, 1, 1]
    assert smtp.messages[0]["Subject"] == "[ctxadmin] The app shop has gone silent"
    spend("0", app="shop")
    assert [mails_after(minutes) for minutes in (1, 30)] == [1, 2]


@pytest.mark.parametrize(
    ("minutes", "call"),
    [(0, {}), (30, {"days_ago": 30}), (30, {"is_sample": True}), (30, {"app": "staging"})],
)
def test_no_silence_is_reported_unasked_or_for_history_samples_or_apps_left_out(
    settings, clock, minutes, call
):
    settings.SILENCE_MINUTES = minutes
    limits.exclude_apps(["staging"])
    spend("0", **call)
    clock.shift(timedelta(hours=1))
    tasks.check_silence()
    assert not Alert.objects.exists()


def test_the_clock_runs_delivery_and_both_checks(settings):
    scheduled = [tasks.deliver_alerts, tasks.check_silence, tasks.queue_daily_digest]
    assert {task.name for task in scheduled} <= settings.CELERY_BEAT_SCHEDULE.keys()
