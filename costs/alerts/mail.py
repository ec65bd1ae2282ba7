"""Turns alerts into one e-mail, says who gets it, and sends it."""

from collections.abc import Collection, Sequence
from email.utils import parseaddr

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMultiAlternatives, get_connection
from django.core.mail.backends.smtp import EmailBackend as SmtpBackend
from django.utils.encoding import punycode

from costs.alerts import content, smtp
from costs.models import Alert, Delivery
from costs.models.delivery import Outcome


def is_saved_to_files() -> bool:
    return bool(settings.EMAIL_BACKEND == "django.core.mail.backends.filebased.EmailBackend")


def default_recipients() -> list[str]:
    """A file needs no address, so a first trial gets its mail with nothing set up."""
    return list(settings.ALERT_EMAILS) or ([settings.DEFAULT_FROM_EMAIL] if is_saved_to_files() else [])


def recipients(alert: Alert) -> list[str]:
    return sorted(set(alert.recipients or default_recipients()))


def send(addresses: Collection[str], alerts: Sequence[Alert]) -> dict[str, Outcome]:
    """Send these as one e-mail, and return the outcome for each address."""
    results = smtp.malformed(addresses)
    to = sorted(address for address in addresses if address not in results)
    return results | _hand_over(_message(alerts, to)) if to else results


def _hand_over(message: EmailMultiAlternatives) -> dict[str, Outcome]:
    try:
        if isinstance(get_connection(), SmtpBackend):
            return smtp.send(message)
        message.send()
    except (OSError, ImproperlyConfigured) as error:  # The folder for saved mail is full, or not writable.
        unsaved = Outcome(Delivery.State.PENDING, f"It could not be saved: {error}", is_channel_down=True)
        return dict.fromkeys(message.to, unsaved)
    return dict.fromkeys(message.to, Outcome(Delivery.State.SENT))


def _message(alerts: Sequence[Alert], to: list[str]) -> EmailMultiAlternatives:
    parts = content.of_alerts(alerts)
    mail = EmailMultiAlternatives(
        f"[ctxadmin] {parts.subject}",
        parts.text,
        to=to,
        headers={"Message-ID": _message_id(alerts), "Auto-Submitted": "auto-generated"},
    )
    mail.attach_alternative(parts.html, "text/html")
    return mail


def _message_id(alerts: Sequence[Alert]) -> str:
    domain = punycode(parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2])
    return f"<{content.identity(alerts)}@{domain}>"
