"""Posts alerts to a Slack incoming webhook, through Apprise."""

import re
from collections.abc import Sequence

from django.conf import settings

from costs.alerts import content
from costs.models import Alert, Delivery, Endpoint
from costs.models.delivery import Outcome

State = Delivery.State

URL = re.compile(r"(https?://[^/?#]+/services)/([A-Za-z0-9]+)/([A-Za-z0-9]+)/([A-Za-z0-9]+)/?")
MAX_ENTRIES = 20  # Of each list.
ZERO_WIDTH_SPACE = "\u200b"

# Slack makes a link or a mention of bare text too: example.com, x://y, @here and #general.
_STARTS_A_LINK = re.compile(r"[@#]|\.(?=[^\W\d])|:(?=[^\s\d])|(?<=[^\W\d]):(?=\d)|(?<=\d\.\d)(?=\d*\.\d)")
# Slack has no way to escape the first three, so they give way to characters that look the same.
_ESCAPES = str.maketrans(
    {"*": "∗", "`": "ˋ", "\\": "⧵", "&": f"&{ZERO_WIDTH_SPACE}", **{mark: f"\\{mark}" for mark in "[]<>"}}
)
_TEXT_DIRECTION = re.compile("[\u202a-\u202e\u2066-\u2069]")
_REFUSALS = {
    400: "it did not accept the message",
    403: "the webhook is no longer allowed to post",
    404: "there is no such webhook or channel",
    410: "the channel is archived",
}


def send(endpoint: Endpoint, alerts: Sequence[Alert]) -> Outcome:
    """Several alerts make one digest."""
    from apprise import Apprise, NotifyFormat, NotifyType
    from apprise.plugins.slack import NotifySlack

    parts = URL.fullmatch(endpoint.url)
    assert parts
    service = NotifySlack(  # type: ignore[no-untyped-call]
        token_a=parts[2],
        token_b=parts[3],
        token_c=parts[4],
        include_image=False,
        include_footer=False,
        redirect=False,
        rto=settings.CHANNEL_TIMEOUT_SECONDS,
    )
    service.webhook_url = parts[1]
    message = content.of_alerts(alerts)
    with Apprise(service).notify(
        title=_inert(message.subject),
        body=_body(message),
        body_format=NotifyFormat.MARKDOWN,
        notify_type=NotifyType.WARNING if any(alert.needs_attention for alert in alerts) else NotifyType.INFO,
        timeout=settings.CHANNEL_TIMEOUT_SECONDS,
    ) as result:
        return Outcome(State.SENT) if result else _failure(" ".join(each.message for each in result.logs()))


def _failure(log: str) -> Outcome:
    """Apprise gives the status of a refusal only in its log."""
    found = re.search(r"error=(\d+)", log)
    if not found:
        return Outcome(State.PENDING, "Slack could not be reached, or did not answer.", is_channel_down=True)
    status = int(found[1])
    if status in (408, 429) or status >= 500:
        return Outcome(State.PENDING, f"Slack answered {status}.", is_channel_down=True)
    reason = _REFUSALS.get(status, "that is not how a Slack webhook answers")
    return Outcome(State.FAILED, f"Slack answered {status}: {reason}.", is_channel_down=status != 400)


def _body(message: content.Content) -> str:
    """Markdown, in which only the links to ctxadmin are markup."""
    blocks = [_plain(paragraph) for paragraph in message.paragraphs]
    for heading, entries in message.lists.items():
        lines = [f"**{heading}**", *map(_line, entries[:MAX_ENTRIES])]
        if len(entries) > MAX_ENTRIES:
            lines.append(f"and {len(entries) - MAX_ENTRIES:,} more")
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, _link("Open in ctxadmin", message.path)])


def _line(entry: content.Entry) -> str:
    text = f"{entry.label}: {entry.amount}" if entry.amount else entry.label
    return f"• {_plain(text)} {_link('open', entry.path)}"


def _link(label: str, path: str) -> str:
    return f"[{label}](<{settings.BASE_URL}{path}>)"


def _plain(text: str) -> str:
    return _inert(text).translate(_ESCAPES)


def _inert(text: str) -> str:
    """The same to the eye, but with nothing that Slack would turn into a link or a mention."""
    return _STARTS_A_LINK.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", _TEXT_DIRECTION.sub("", text))
