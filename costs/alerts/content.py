"""What an alert says, as a subject, as text and as HTML."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from costs.alerts import details
from costs.models import Alert, Period
from costs.reports.selection import Selection
from ctxkit.money import display

_HEADINGS = {
    "over": "Over their daily limit",
    "users": "Top spenders",
    "conversations": "Most expensive conversations",
    "models": "By model",
}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Entry(NamedTuple):
    label: str
    amount: str
    path: str


@dataclass(frozen=True)
class Content:
    subject: str
    paragraphs: list[str]
    path: str
    lists: dict[str, list[Entry]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self._render("costs/mail/alert.txt")

    @property
    def html(self) -> str:
        return self._render("costs/mail/alert.html")

    def _render(self, template: str) -> str:
        return render_to_string(template, {"content": self, "base_url": settings.BASE_URL})


def one_line(text: str) -> str:
    """Users' text, unable to start a line of its own or to pass for an encoded header."""
    return _CONTROLS.sub(" ", text).replace("=?", "= ?")


def subject(alert: Alert) -> str:
    if alert.anomaly:
        return one_line(alert.anomaly["title"])
    match alert.kind:
        case Alert.Kind.SILENCE:
            return f"{_bot(alert)} has gone silent"
        case Alert.Kind.DAILY:
            return f"Spend on {alert.starts_on}: {display(alert.spent_nanos)}"
        case Alert.Kind.TEST:
            return "Test alert"
    limit = (
        f"{Period(alert.period).label} budget: {display(alert.spent_nanos)} of {display(alert.limit_nanos)}"
    )
    return f"{_spender(alert)} has reached {alert.threshold}% of the {limit}"


def identity(alerts: Sequence[Alert]) -> str:
    """The same on every try, so a receiver can drop the copy that follows a crash just after sending."""
    parts = [(alert.pk, alert.created_at.timestamp(), alert.resends) for alert in alerts]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def of_alerts(alerts: Sequence[Alert]) -> Content:
    """Several alerts make a digest. A single one keeps its lists, so that every attempt says the same."""
    if len(alerts) > 1:
        return of_digest(alerts)
    [alert] = alerts
    if alert.details is None:
        alert.details = details.gather(alert)
        Alert.objects.filter(pk=alert.pk).update(details=alert.details)
    return of_alert(alert)


def of_alert(alert: Alert) -> Content:
    selection = details.selection_of(alert)
    found = details.gather(alert) if alert.details is None else alert.details
    lists = {
        heading: [_entry(row, selection) for row in found[name]]
        for name, heading in _HEADINGS.items()
        if found.get(name)
    }
    path = reverse("costs:alerts") if alert.kind == Alert.Kind.TEST else selection.url
    return Content(
        subject(alert), _paragraphs(alert), alert.anomaly["path"] if alert.anomaly else path, lists
    )


def of_digest(alerts: Sequence[Alert]) -> Content:
    entries = [Entry(subject(alert), "", alert.get_absolute_url()) for alert in alerts]
    opening = "More alerts were raised than are sent one by one, so these come together."
    return Content(f"{len(alerts):,} alerts", [opening], reverse("costs:alerts"), {"Alerts": entries})


def _paragraphs(alert: Alert) -> list[str]:
    if alert.anomaly:
        return [one_line(alert.anomaly[part]) for part in ("evidence", "cause")]
    zone = timezone.get_current_timezone_name()
    match alert.kind:
        case Alert.Kind.SILENCE:
            return [
                f"{_bot(alert)} has had no successful call recorded since "
                f"{timezone.localtime(alert.last_call_at):%Y-%m-%d %H:%M} ({zone}).",
                "The bot may be down, its calls may be failing, or its reports may not reach ctxadmin.",
            ]
        case Alert.Kind.DAILY:
            return [f"Calls on {alert.starts_on} ({zone}) cost {display(alert.spent_nanos)}."]
        case Alert.Kind.TEST:
            return ["This is a test. Alerts from ctxadmin arrive here."]
    when = f"on {alert.starts_on}" if alert.period == Period.DAY else f"in {alert.starts_on:%B %Y}"
    return [
        f"{_spender(alert)} had spent {display(alert.spent_nanos)} {when} ({zone}) when this alert was "
        f"raised. The {Period(alert.period).label} limit is {display(alert.limit_nanos)}.",
        _consequence(alert),
    ]


def _consequence(alert: Alert) -> str:
    if not alert.blocks:
        return "This budget only warns: calls are still allowed."
    stopped = f"sent to {one_line(alert.fallback_model)}" if alert.fallback_model else "blocked"
    if alert.spent_nanos < alert.limit_nanos:
        return f"Calls will be {stopped} at the limit."
    return f"Calls are {stopped} until the next {alert.period} begins, or the limit is raised."


def _entry(row: dict[str, Any], selection: Selection) -> Entry:
    amount = "no price" if row["nanos"] is None else display(row["nanos"])
    if "limit_nanos" in row:
        amount += f" of {display(row['limit_nanos'])}"
    if row.get("unpriced_calls") and row["nanos"] is not None:
        amount += f", and {row['unpriced_calls']:,} with no price"
    if "model" in row:
        return Entry(one_line(row["model"]), amount, replace(selection, model=row["model"]).url)
    label, path = one_line(row["user_id"]), replace(selection, user_id=row["user_id"]).url
    if "conversation_id" in row:
        label += f", {row['calls']:,} call{'s' if row['calls'] > 1 else ''}"
        if conversation_id := row["conversation_id"]:
            path = reverse(
                "costs:conversation",
                args=[conversation_id],
                query={"from": selection.first, "to": selection.last},
            )
        label += f" in {conversation_id[:8] if conversation_id else 'no conversation'}"
    return Entry(label, amount, path)


def _spender(alert: Alert) -> str:
    return one_line(str(alert.spender))


def _bot(alert: Alert) -> str:
    return f"The app {one_line(alert.app)}" if alert.app else "The bot"
