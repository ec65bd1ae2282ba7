"""Turns alerts into one e-mail, and says who gets it."""

import hashlib
from collections.abc import Sequence
from email.utils import parseaddr

from django.conf import settings
from django.core.mail import EmailMultiAlternatives
from django.utils.encoding import punycode

from costs.alerts import content
from costs.models import Alert


def is_saved_to_files() -> bool:
    return bool(settings.EMAIL_BACKEND == "django.core.mail.backends.filebased.EmailBackend")


def default_recipients() -> list[str]:
    """A file needs no address, so a first trial gets its mail with nothing set up."""
    return list(settings.ALERT_EMAILS) or ([settings.DEFAULT_FROM_EMAIL] if is_saved_to_files() else [])


def recipients(alert: Alert) -> list[str]:
    return sorted(set(alert.recipients or default_recipients()))


def message(alerts: Sequence[Alert]) -> EmailMultiAlternatives:
    """Several alerts, which share their recipients, make a digest."""
    parts = content.of_alert(alerts[0]) if len(alerts) == 1 else content.of_digest(alerts)
    mail = EmailMultiAlternatives(
        f"[ctxadmin] {parts.subject}",
        parts.text,
        to=recipients(alerts[0]),
        headers={"Message-ID": _message_id(alerts), "Auto-Submitted": "auto-generated"},
    )
    mail.attach_alternative(parts.html, "text/html")
    return mail


def _message_id(alerts: Sequence[Alert]) -> str:
    """The same on every try, so a mailbox can drop the copy that follows a crash just after sending."""
    identity = [(alert.pk, alert.created_at.timestamp(), alert.resends) for alert in alerts]
    domain = punycode(parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2])
    return f"<{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}@{domain}>"
