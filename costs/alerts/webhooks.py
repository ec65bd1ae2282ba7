"""Posts an alert as JSON, signed as https://www.standardwebhooks.com describes."""

import json
from collections.abc import Sequence
from typing import Any

from django.conf import settings
from django.utils import timezone

from costs.alerts import content
from costs.models import Alert, Delivery, Endpoint
from costs.models.delivery import Outcome
from ctxkit.money import exact

State = Delivery.State

GONE = 410
BUSY = (429, 502, 503, 504)
MAX_RETRY_AFTER_SECONDS = 3600


def send(endpoint: Endpoint, alerts: Sequence[Alert]) -> Outcome:
    import httpx2
    from standardwebhooks import Webhook

    from ctxkit import http_deadline

    [alert] = alerts
    body, now = json.dumps(event(alert)), timezone.now()
    event_id = f"msg_{content.identity(alerts)}"
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "ctxadmin",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(endpoint.secret).sign(event_id, now, body),
    }
    try:
        # The answer's body is never read: it could be endless, and is not ours to show.
        with (
            http_deadline.within(settings.CHANNEL_TIMEOUT_SECONDS),
            httpx2.Client(event_hooks=http_deadline.event_hooks(), timeout=None) as client,
            client.stream("POST", endpoint.url, content=body, headers=headers) as response,
        ):
            return _outcome(response.status_code, response.headers.get("Retry-After", ""))
    except httpx2.TimeoutException:
        reason = f"{endpoint.host} did not answer within {settings.CHANNEL_TIMEOUT_SECONDS:g} s."
    except httpx2.ProtocolError:
        reason = f"{endpoint.host} hung up, or does not speak HTTP."
    except httpx2.TransportError as error:
        reason = f"{endpoint.host} could not be reached: {error}"
    return Outcome(State.PENDING, reason, is_channel_down=True)


def event(alert: Alert) -> dict[str, Any]:
    message = content.of_alerts([alert])
    return {
        "type": f"alert.{alert.kind}",
        "timestamp": alert.created_at.isoformat(),
        "data": {
            "id": alert.pk,
            "subject": message.subject,
            "text": " ".join(message.paragraphs),
            "url": settings.BASE_URL + message.path,
            "alert_url": settings.BASE_URL + alert.get_absolute_url(),
            "date": alert.starts_on.isoformat(),
            "user_id": alert.user_id or None,
            "app": alert.app or None,
            "tag": {alert.tag_key: alert.tag_value} if alert.tag_key else None,
            **_figures(alert),
        },
    }


def _figures(alert: Alert) -> dict[str, Any]:
    if alert.anomaly:
        return {"cause": alert.anomaly["cause"], **alert.anomaly["figures"]}
    if alert.threshold:
        return {
            "period": alert.period,
            "threshold": alert.threshold,
            "spent_usd": exact(alert.spent_nanos),
            "limit_usd": exact(alert.limit_nanos),
            "block": alert.blocks,
        }
    if alert.last_call_at:
        return {"last_call_at": alert.last_call_at.isoformat()}
    return {"spent_usd": exact(alert.spent_nanos)} if alert.kind == Alert.Kind.DAILY else {}


def _outcome(status: int, retry_after: str) -> Outcome:
    if 200 <= status < 300:
        return Outcome(State.SENT)
    if 300 <= status < 400:
        reason = f"It answered {status}. Redirects are not followed, so give the final URL."
        return Outcome(State.FAILED, reason, is_channel_down=True)
    if status == GONE:
        return Outcome(State.FAILED, "It answered 410, so it wants no more.", is_channel_down=True)
    wait = min(float(retry_after), MAX_RETRY_AFTER_SECONDS) if retry_after.isdecimal() else 0
    return Outcome(State.PENDING, f"It answered {status}.", is_channel_down=status in BUSY, wait_seconds=wait)
