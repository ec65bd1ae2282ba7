from datetime import timedelta

import time_machine
from django.utils import timezone

from costs.models import Alert
from ctxadmin import tasks
from ctxadmin.models import Heartbeat
from ctxkit.models import Job


def test_a_worker_that_stops_responding_is_reported_with_what_stops_and_later_forgotten(admin_client):
    Heartbeat.record("quick-1@here", "quick")
    Heartbeat.record("slow-2@here", "slow")
    tasks.tick()
    assert "is not responding" not in admin_client.get("/status/").text

    with time_machine.travel(timezone.now() + timedelta(minutes=1)):
        Heartbeat.record("slow-2@here", "slow")
        tasks.tick()
        page = admin_client.get("/status/").text
    assert page.count("is not responding") == 1
    assert "no alert is sent" in page

    with time_machine.travel(timezone.now() + timedelta(hours=1)):
        tasks.tick()
    assert [heartbeat.name for heartbeat in Heartbeat.objects.all()] == ["beat"]


def test_pending_and_failed_jobs_and_failing_mail_are_shown_with_their_reasons(admin_client):
    Job.objects.create(kind="summarise", subject="1", queue="slow")
    Job.objects.create(kind="import", subject="2", queue="slow", state="failed", error="<b>No room</b>")
    Job.objects.create(kind="import", subject="3", queue="slow", state="done")
    Alert.objects.create(kind="test").deliveries.create(tried_at=timezone.now(), error="Connection refused")
    page = admin_client.get("/status/")
    assert [page.context[name] for name in ("pending_count", "failed_count")] == [1, 1]
    assert page.context["mail"].waiting == 1
    assert "&lt;b&gt;No room" in page.text
    assert "Connection refused" in page.text


def test_the_brokers_password_is_not_shown(admin_client, settings):
    settings.CELERY_BROKER_URL = "redis://:hunter2@127.0.0.1:6379/0"
    page = admin_client.get("/status/").text
    assert "127.0.0.1:6379" in page
    assert "hunter2" not in page
