"""Work that waits for a model which does not answer can be cancelled, and frees its worker."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from conversations.models import MemoryItem, ProbeAnswer, Summary
from costs.models import Charge
from ctxkit import cancelling, jobs
from ctxkit.models import Job
from tests.support.chats import order_chat
from tests.support.claude import usual
from tests.support.people import signed_in_as
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

RUNS = {  # How each is started, the page that shows it, and where that page's button posts to.
    "probe": ("{chat}probes/ask/", "{chat}probes/", "{chat}probes/cancel/"),
    "summary": ("{chat}summary/roll/", "{chat}summary/", "{chat}summary/cancel/"),
    "memory": ("{chat}memory/extract/", "{chat}summary/", "{chat}memory/cancel/"),
    "bulk": (
        "/conversations/summarise/start/",
        "/conversations/summarise/progress/?jobs={job}",
        "/conversations/summarise/cancel/?jobs={job}",
    ),
}


def work():
    try:
        return jobs.run_next(jobs.SLOW)
    finally:
        connection.close()


@pytest.mark.parametrize("kind", RUNS)
def test_a_cancelled_run_stops_waiting_and_a_late_answer_is_only_charged(claude, monkeypatch, kind):
    monkeypatch.setattr(cancelling, "CHECK_SECONDS", 0.05)
    operator, chat, answering = signed_in_as("operator"), order_chat(), threading.Event()
    chat.probes.create(question="Which order?", keywords="48213")
    Job.objects.all().delete()
    claude.answers.append(lambda request: answering.wait(60) and usual(request))
    operator.post(RUNS[kind][0].format(chat=chat.get_absolute_url()), {"ids": [chat.pk]})
    job = Job.objects.get()
    _, page, cancel = (url.format(chat=chat.get_absolute_url(), job=job.pk) for url in RUNS[kind])

    with ThreadPoolExecutor(1) as worker:
        working = worker.submit(work)
        try:
            wait_until(lambda: claude.requests)
            assert f'action="{cancel}"' in operator.get(page).text
            operator.post(cancel)
            assert working.result(timeout=30) == job
            assert not Charge.objects.exists()
        finally:
            answering.set()

    wait_until(Charge.objects.exists)
    assert (Job.objects.get(pk=job.pk).state, len(claude.requests)) == (Job.State.CANCELLED, 1)
    assert not any(model.objects.exists() for model in (ProbeAnswer, Summary, MemoryItem))
