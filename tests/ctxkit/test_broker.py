import socket

import pytest
from celery import Celery

from ctxkit import broker, jobs


@pytest.fixture
def publisher(monkeypatch):
    broker.publisher.flush(60)
    monkeypatch.setattr(broker, "publisher", broker.Publisher())
    return broker.publisher


def use_broker(monkeypatch, url, **options):
    app = Celery(broker=url, set_as_current=False, fixups=[])
    app.conf.broker_transport_options = {"max_retries": 0, **options}
    monkeypatch.setattr(broker, "current_app", app)
    return app


@pytest.mark.django_db
def test_a_broker_that_hangs_holds_no_caller_and_gathers_no_backlog(
    publisher, monkeypatch, caplog, django_capture_on_commit_callbacks
):
    def commit():
        with django_capture_on_commit_callbacks(execute=True):
            jobs.notify_worker(jobs.QUICK)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        use_broker(monkeypatch, f"redis://127.0.0.1:{listener.getsockname()[1]}/0", socket_timeout=60)
        commit()
        unanswered, _ = listener.accept()
        for _ in range(50):
            commit()
        assert "cannot be reached" not in caplog.text
    unanswered.close()
    publisher.flush(60)
    assert caplog.text.count("The queue cannot be reached") == 2


def test_each_distinct_message_reaches_its_queue(publisher, monkeypatch):
    app = use_broker(monkeypatch, "memory://")
    for name in ("one", "two"):
        publisher.publish(broker.Message("some.task", (name,), f"queue-{name}"))
    publisher.flush(60)
    with app.connection() as connection:
        found = [connection.default_channel.basic_get(f"queue-{name}") for name in ("one", "two")]
    assert [message.decode()[0] for message in found] == [["one"], ["two"]]
