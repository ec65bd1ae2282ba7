"""Mails alerts. One is marked as sent only after the server has accepted it, and is tried until then."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from smtplib import SMTPDataError, SMTPRecipientsRefused

from django.conf import settings
from django.db.models import F, Min, QuerySet
from django.utils import timezone

from costs.alerts import details, mail
from costs.alerts.thresholds import schedule_delivery
from costs.models import Alert
from ctxkit import leases, locks

logger = logging.getLogger(__name__)

State = Alert.State

MAILS_A_MINUTE = 20
MAX_IN_DIGEST = 500
DIGEST_WAIT_SWEEPS = 2.5

SAMPLE = "Sample data is never mailed."
NOBODY = "It has no recipients. Name some in the budget, or set CTXADMIN_ALERT_EMAILS."


def deliver() -> None:
    """Mail all that is due, and stop early if the mail server is out of reach."""
    while Alert.objects.due().exists() and (alerts := _claim()):
        if not _send(alerts):
            return


def resend(alerts: QuerySet[Alert]) -> int:
    """Mail them again, to the recipients that their budgets have now."""
    done = list(alerts.exclude(state=State.SENDING).select_related("budget"))
    for alert in done:
        Alert.objects.filter(pk=alert.pk, state=alert.state).update(
            state=State.PENDING,
            due_at=timezone.now(),
            in_digest=False,
            error="",
            resends=F("resends") + 1,
            recipients=alert.budget.emails if alert.budget else alert.recipients,
        )
    schedule_delivery()
    return len(done)


def send_test(recipients: list[str]) -> Alert:
    """It takes the path of a real alert, so it also shows that a worker is running."""
    alert = Alert.objects.create(kind=Alert.Kind.TEST, recipients=recipients)
    schedule_delivery()
    return alert


def _claim() -> list[Alert]:
    """Lease the alerts of the next mail."""
    with locks.holding(locks.MAIL):
        now = timezone.now()
        due = Alert.objects.due().order_by("due_at", "pk")
        _settle_unmailable(due)
        _hold_overflow(due)
        first = due.first()
        if first is None:
            return []
        alerts = [first]
        if first.in_digest:
            alerts = list(due.filter(in_digest=True, recipients=first.recipients)[:MAX_IN_DIGEST])
        _rows(alerts).update(
            state=State.SENDING, due_at=leases.expiry(), tried_at=now, attempts=F("attempts") + 1
        )
    return alerts


def _settle_unmailable(due: QuerySet[Alert]) -> None:
    due.filter(is_sample=True).update(state=State.UNSENT, error=SAMPLE)
    if not mail.default_recipients():
        due.filter(recipients=[]).update(state=State.UNSENT, error=NOBODY)


def _hold_overflow(due: QuerySet[Alert]) -> None:
    """Past the minute's share, alerts join the digest that is gathering, or start one."""
    now = timezone.now()
    recent = Alert.objects.filter(tried_at__gt=now - timedelta(minutes=1), in_digest=False)
    if recent.filter(state__in=[State.SENDING, State.SENT]).count() >= MAILS_A_MINUTE:
        gathering = Alert.objects.filter(state=State.PENDING, in_digest=True)
        wait = timedelta(seconds=DIGEST_WAIT_SWEEPS * settings.SWEEP_SECONDS)
        leaves_at = gathering.aggregate(at=Min("due_at"))["at"] or now + wait
        due.filter(in_digest=False, state=State.PENDING).update(in_digest=True, due_at=leaves_at)


def _send(alerts: Sequence[Alert]) -> bool:
    """Try one mail, and say whether another is worth trying."""
    held = _rows(alerts).filter(state=State.SENDING)
    try:
        with leases.renewing(lambda: held.update(due_at=leases.expiry())):
            if len(alerts) == 1 and alerts[0].details is None:
                alerts[0].details = details.gather(alerts[0])
                held.update(details=alerts[0].details)
            mail.message(alerts).send()
    except SMTPRecipientsRefused as error:
        _refused(held, *min(error.recipients.values()))
    except SMTPDataError as error:
        _refused(held, error.smtp_code, error.smtp_error)
    except ValueError as error:  # An address that cannot be put in a header.
        held.update(state=State.FAILED, error=str(error))
    except OSError as error:  # Every other SMTP error is one, a wrong password included.
        logger.warning("Mail cannot be sent: %s", error)
        _postpone(held | Alert.objects.due(), f"The mail server did not take it: {error}")
        return False
    else:
        sent_to = mail.recipients(alerts[0])
        _rows(alerts).update(state=State.SENT, sent_at=timezone.now(), error="", recipients=sent_to)
    return True


def _refused(alerts: QuerySet[Alert], code: int, answer: bytes | str) -> None:
    text = answer.decode(errors="replace") if isinstance(answer, bytes) else answer
    reason = f"The mail server answered: {code} {text}"
    if code >= 500:
        alerts.update(state=State.FAILED, error=reason)
    else:
        _postpone(alerts, reason)


def _postpone(alerts: QuerySet[Alert], reason: str) -> None:
    alerts.update(
        state=State.PENDING, due_at=timezone.now() + timedelta(seconds=settings.RETRY_SECONDS), error=reason
    )


def _rows(alerts: Sequence[Alert]) -> QuerySet[Alert]:
    return Alert.objects.filter(pk__in=[alert.pk for alert in alerts])
