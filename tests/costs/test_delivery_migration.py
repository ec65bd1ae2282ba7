import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from costs.alerts import delivery
from costs.models import Alert, Delivery

RELEASED = ("costs", "0001_initial")


@pytest.mark.django_db(transaction=True)
def test_released_alerts_keep_their_history_and_those_left_waiting_are_sent_once(smtp, settings):
    settings.ALERT_EMAILS = ["ops@example.com"]
    alerts = MigrationLoader(connection).project_state(RELEASED).apps.get_model("costs", "Alert").objects
    call_command("migrate", *RELEASED, verbosity=0)
    try:
        sent_at, both = timezone.now(), ["a@example.com", "b@example.com"]
        alerts.create(kind="test", state="sent", recipients=both, attempts=2, sent_at=sent_at)
        alerts.create(kind="test", state="failed", attempts=1, error="554 No")
        alerts.create(kind="test", state="pending", attempts=9, error="Connection refused")
        alerts.create(kind="test", state="sending", recipients=["c@example.com"], attempts=1)
    finally:
        call_command("migrate", verbosity=0)
    assert list(Delivery.objects.order_by("pk").values_list("address", "state", "attempts", "sent_at")) == [
        ("a@example.com", "sent", 2, sent_at),
        ("b@example.com", "sent", 2, sent_at),
        ("ops@example.com", "failed", 1, None),
    ]
    delivery.deliver(), delivery.deliver()
    assert smtp.envelopes == [["ops@example.com"], ["c@example.com"]]
    states = Alert.objects.order_by("pk").values_list("state", "error")
    assert list(states) == [("sent", ""), ("failed", "554 No"), ("sent", ""), ("sent", "")]
