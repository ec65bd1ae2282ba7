"""Faults between a server's acceptance of an alert and the record of it."""

import smtplib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import pytest
from celery.signals import worker_shutting_down
from django.db import OperationalError, connection

from costs import ledger
from costs.alerts import attempts, delivery, mail, outcomes, posting
from costs.models import Alert, Delivery, Endpoint
from tests.costs.books import at_once, charge, set_budget
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("clock")]


@pytest.fixture(autouse=True)
def budget(db, clock, settings):
    settings.ALERT_EMAILS = ["ops@example.com"]
    set_budget("1")


@pytest.fixture
def hook():
    with Receiver() as receiver:
        Endpoint.objects.create(channel="webhook", name="hook", url=receiver.url)
        yield receiver


def overspend(users):
    ledger.record([charge("2", f"user-{number}") for number in users])


def sweep():
    delivery.deliver()
    posting.post_due()


def sweep_for(clock, seconds):
    for _ in range(seconds // 5):
        clock.shift(5), sweep()


def die_after_sending():
    send = mail.send
    with mock.patch.object(mail, "send", lambda *given: sys.exit(send(*given))), pytest.raises(SystemExit):
        delivery.deliver()


def message_ids(mails):
    return [each["Message-ID"] for each in mails]


@contextmanager
def worker_without_a_database_after(arrived):
    """A worker sweeps. Once its message has arrived, its queries fail until the block is left."""
    has_failed, is_back = threading.Event(), threading.Event()

    def fail(execute, *arguments):
        if arrived and not is_back.is_set():
            has_failed.set()
            raise OperationalError("the server closed the connection")
        return execute(*arguments)

    def work(_):
        with connection.execute_wrapper(fail):
            sweep()

    with ThreadPoolExecutor() as pool:
        worker = pool.submit(at_once, 1, work)
        try:
            wait_until(has_failed.is_set)
            yield
        finally:
            is_back.set()
        worker.result()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("channel", ["smtp", "hook"])
def test_an_outage_of_the_database_repeats_nothing_though_another_worker_is_back_first(
    request, settings, clock, channel
):
    server = request.getfixturevalue(channel)
    arrived = server.messages if channel == "smtp" else server.posts
    settings.ALERT_EMAILS = settings.ALERT_EMAILS if channel == "smtp" else []
    overspend([0])
    with worker_without_a_database_after(arrived):
        clock.shift(timedelta(minutes=10))
        sweep_for(clock, 15)
    sweep_for(clock, 60)
    assert (len(arrived), Alert.objects.get().state) == (1, "sent")


@pytest.mark.django_db(transaction=True)
def test_a_worker_that_renews_an_overdue_lease_keeps_it(smtp, clock, settings):
    settings.LEASE_SECONDS, smtp.is_stalling = 0.1, True
    overspend([0])
    with ThreadPoolExecutor() as pool:
        pool.submit(at_once, 1, lambda _: delivery.deliver())
        try:
            wait_until(lambda: smtp.offers)
            for _ in range(2):
                clock.shift(60), attempts.release_abandoned()
                wait_until(Delivery.objects.filter(state="sending", is_overdue=False).exists)
        finally:
            smtp.is_stalling = False
    assert (Alert.objects.get().state, len(smtp.messages)) == ("sent", 1)


def test_a_worker_that_dies_after_sending_leaves_a_copy_with_the_same_message_id(smtp, clock):
    overspend([0]), die_after_sending()
    sweep_for(clock, 25)
    assert len(smtp.messages) == 1
    sweep_for(clock, 5)
    first, second = message_ids(smtp.messages)
    assert first == second


def test_a_worker_that_dies_one_statement_later_leaves_no_copy(smtp, clock, settings):
    settings.ALERT_EMAILS = ["a@example.com", "b@example.com"]
    smtp.answers_to_recipients = {"b@example.com": "450 Later"}
    overspend([0])
    with mock.patch.object(outcomes, "record", side_effect=SystemExit), pytest.raises(SystemExit):
        delivery.deliver()
    smtp.answers_to_recipients = {}
    sweep_for(clock, 60)
    assert (smtp.envelopes, Alert.objects.get().state) == ([["a@example.com"], ["b@example.com"]], "sent")


@pytest.mark.parametrize("fault", ["worker dies", "no answer"])
def test_the_copy_of_a_digest_holds_the_same_alerts_though_others_have_gathered(smtp, clock, fault):
    overspend(range(23)), sweep()
    clock.shift(25)
    smtp.drops_after_accepting = fault == "no answer"
    sweep() if smtp.drops_after_accepting else die_after_sending()
    smtp.drops_after_accepting = False
    clock.shift(1), overspend([23, 24]), sweep()
    clock.shift(30), sweep(), sweep_for(clock, 20)
    digests = sorted(smtp.messages[20:], key=lambda each: each["Subject"])
    assert [each["Subject"] for each in digests] == [f"[ctxadmin] {count} alerts" for count in (2, 3, 3)]
    assert digests[1]["Message-ID"] == digests[2]["Message-ID"]


def test_the_copy_of_a_single_mail_does_not_join_a_digest(smtp, clock):
    smtp.drops_after_accepting = True
    overspend([0]), sweep()
    smtp.drops_after_accepting = False
    overspend(range(1, 24)), sweep(), sweep_for(clock, 30)
    assert message_ids(smtp.messages).count(smtp.messages[0]["Message-ID"]) == 2
    assert smtp.messages[-1]["Subject"] == "[ctxadmin] 3 alerts"


def test_no_answer_is_awaited_between_the_acceptance_and_its_record(smtp, monkeypatch):
    answers, read = [], smtplib.SMTP.getreply
    monkeypatch.setattr(smtplib.SMTP, "getreply", lambda self: answers.append(read(self)) or answers[-1])
    overspend([0]), sweep()
    assert [code for code, _ in answers[-2:]] == [354, 250]


def test_a_worker_that_is_told_to_stop_begins_no_further_message(smtp, hook, monkeypatch):
    monkeypatch.setattr(attempts, "stopping", threading.Event())
    record = outcomes.record
    monkeypatch.setattr(
        outcomes, "record", lambda *done: (record(*done), worker_shutting_down.send("worker"))
    )
    overspend(range(3)), sweep()
    assert (len(smtp.messages), hook.posts) == (1, [])
    assert set(Delivery.objects.values_list("state", flat=True)) == {"sent", "pending"}
