"""Takes an erased user out of alerts, and out of the mail that was saved to files."""

import quopri
from pathlib import Path

from django.conf import settings

from costs.alerts.content import one_line
from costs.alerts.outcomes import lock_alerts
from costs.models import Alert


def forget(user_id: str, anonymous: str) -> None:
    own = Alert.objects.filter(kind=Alert.Kind.USER, user_id=user_id).values_list("pk", flat=True)
    Alert.objects.filter(pk__in=lock_alerts(list(own))).delete()
    for alert in Alert.objects.filter(kind__in=[Alert.Kind.INSTALLATION, Alert.Kind.DAILY]):
        lists = (alert.details or {}).values()
        mentions = [row for rows in lists for row in rows if row.get("user_id") == user_id]
        for row in mentions:
            row.update(user_id=anonymous, conversation_id=None)
        if mentions:
            alert.save(update_fields=["details"])
    _delete_saved_mail(user_id)


def _delete_saved_mail(user_id: str) -> None:
    name = one_line(user_id).encode()
    for path in Path(settings.EMAIL_FILE_PATH).glob("*.log"):
        saved = path.read_bytes()
        if name in saved or name in quopri.decodestring(saved):
            path.unlink(missing_ok=True)
