"""A call as the writer reads it, and what it costs."""

import json
from datetime import UTC, datetime

from conversations.formats.records import CallIn
from costs.pricing import PriceList
from ctxkit.money import exact_or_none

WHEN = datetime(2026, 12, 22, 12, tzinfo=UTC)


def read(response=None, request=None, **fields):
    return CallIn.model_validate({"user_id": "u", "request": request, "response": response, **fields})


def cost(call, prices=()):
    """From the model and the usage alone, as they are stored."""
    usage = json.loads(json.dumps(call.billed_usage))
    return exact_or_none(PriceList(prices).cost_of(call.billed_model, usage, WHEN))
