"""Takes an erased user out of alerts, and out of the mail that was saved to files."""

import quopri
from pathlib import Path

from django.conf import settings
from django.db.models import Exists, OuterRef

from costs.alerts.content import one_line
from costs.alerts.outcomes import lock_alerts
from costs.models import Alert, Tag

_LISTING_USERS = [Alert.Kind.INSTALLATION, Alert.Kind.APP, Alert.Kind.TAG, Alert.Kind.SPIKE, Alert.Kind.DAILY]


def forget(user_id: str, anonymous: str) -> None:
    own = Alert.objects.filter(kind=Alert.Kind.USER, user_id=user_id).values_list("pk", flat=True)
    Alert.objects.filter(pk__in=lock_alerts(list(own))).delete()
    for alert in Alert.objects.filter(kind__in=_LISTING_USERS):
        lists = (alert.details or {}).values()
        mentions = [row for rows in lists for row in rows if row.get("user_id") == user_id]
        for row in mentions:
            row.update(user_id=anonymous, conversation_id=None)
        if mentions:
            alert.save(update_fields=["details"])
    _delete_saved_mail(user_id)
    _forget_unused_tags()


def _forget_unused_tags() -> None:
    """A tag can be personal, so its alerts go with the last call that had it."""
    in_use = Exists(Tag.objects.filter(key=OuterRef("tag_key"), value=OuterRef("tag_value")))
    alerts = list(Alert.objects.filter(~in_use, kind=Alert.Kind.TAG))
    Alert.objects.filter(pk__in=lock_alerts([alert.pk for alert in alerts])).delete()
    for tag in {alert.spender.name for alert in alerts}:
        _delete_saved_mail(tag)


def _delete_saved_mail(naming: str) -> None:
    name = one_line(naming).encode()
    for path in Path(settings.EMAIL_FILE_PATH).glob("*.log"):
        saved = path.read_bytes()
        if name in saved or name in quopri.decodestring(saved):
            path.unlink(missing_ok=True)
