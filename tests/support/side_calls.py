"""Recording a short sample chat of a bot that makes side calls."""

from datetime import datetime, timedelta

from django.utils import timezone

from conversations.formats.records import CallIn
from conversations.models import Conversation
from conversations.recording.calls import record_calls
from tests.support import agents

PROMPT = (  # Long enough to be stored as a shared part.
    "You are the airline's assistant. Help the customer. Look a booking up before you say anything about it, "
    "and never guess a time of arrival."
)


def said(turns=3, topic="flight"):
    return [
        {"role": role, "content": text}
        for turn in range(1, turns + 1)
        for role, text in [
            ("user", f"This is question {turn} about my {topic}, can you help?"),
            ("assistant", f"Certainly. This is answer {turn} about your {topic}."),
        ]
    ]


def calls_of(*features, style=0, labelled=False, messages=None, **labels):
    """They began an hour ago."""
    labels = {"user_id": "u", "session_id": "s", "app": "shop", **labels}
    bot = agents.Bot(frozenset(features), style)
    traffic = agents.traffic(bot, PROMPT, messages or said(), tools=agents.LOOKUP, **labels)
    shift = timezone.now() - timedelta(hours=1) - agents.START
    return [
        {**call, "created_at": (datetime.fromisoformat(call["created_at"]) + shift).isoformat()}
        for call in (traffic.labelled() if labelled else traffic.calls)
    ]


def record(calls):
    """Returns the last one's conversation."""
    recorded = record_calls([CallIn.model_validate(call) for call in calls])
    return Conversation.objects.filter(pk=recorded[-1].conversation_id).first()


def record_chat(*features, **options):
    return record(calls_of(*features, **options))
