"""Count the times and failures of the calls that are stored already, as `costs.totals` would have."""

import hashlib
import json
import math
from collections import Counter
from itertools import islice
from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Subquery
from django.utils import timezone

LATENCY, FIRST_TOKEN, FAILED, FAILED_CHARGED = 1, 2, 3, 4
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}


def copy_outcomes(apps: Any, schema_editor: Any) -> None:
    exchanges = apps.get_model("conversations", "Exchange").objects
    charges, failed_call = apps.get_model("costs", "Charge").objects, apps.get_model("costs", "FailedCall")
    own = exchanges.filter(charge=OuterRef("pk"))
    timed = exchanges.exclude(latency_ms=None, first_token_ms=None).values("charge")
    charges.filter(pk__in=timed).update(
        latency_ms=Subquery(own.values("latency_ms")), first_token_ms=Subquery(own.values("first_token_ms"))
    )
    failed = exchanges.filter(error__isnull=False)
    for pk, error in list(failed.exclude(charge=None).values_list("charge", "error")):
        charges.filter(pk=pk).update(error_status=_status(error))
    columns = [
        "pk",
        "failure_key",
        "conversation__app",
        "conversation__is_sample",
        "model",
        "error",
        "created_at",
    ]
    calls = (
        failed_call(
            key=hashlib.sha256((key or f"{pk} {at.timestamp()}").encode()).hexdigest(),
            app=app,
            model=model,
            status=_status(error),
            created_at=at,
            day=timezone.localdate(at),
            is_sample=is_sample,
        )
        for pk, key, app, is_sample, model, error, at in failed.filter(charge=None).values_list(*columns)
    )
    while some := list(islice(calls, 500)):
        failed_call.objects.bulk_create(some, ignore_conflicts=True)


def fill_totals(apps: Any, schema_editor: Any) -> None:
    total, columns = apps.get_model("costs", "PerformanceTotal"), ["day", "app", "model", "is_sample"]
    calls, milliseconds = Counter[Any](), Counter[Any]()
    for *labels, status in apps.get_model("costs", "FailedCall").objects.values_list(*columns, "status"):
        calls[FAILED, status, *labels] += 1
    charges = apps.get_model("costs", "Charge").objects.filter(purpose="chat")
    rows = charges.values_list(*columns, "error_status", "latency_ms", "first_token_ms")
    for *labels, status, latency, first_token in rows.iterator():
        if status is not None:
            calls[FAILED_CHARGED, status, *labels] += 1
            continue
        for measure, time in ((LATENCY, latency), (FIRST_TOKEN, first_token)):
            if time:
                key = (measure, int(math.log(time, 1.1)), *labels)
                calls[key] += 1
                milliseconds[key] += time
    total.objects.bulk_create(
        [
            total(
                **dict(zip(["measure", "bucket", *columns], key, strict=True)),
                labels_digest=_digest(key[3:]),
                calls=count,
                milliseconds=milliseconds[key],
            )
            for key, count in calls.items()
        ],
        batch_size=500,
    )


def _status(error: Any) -> int:
    fields = error if isinstance(error, dict) else {}
    status = fields.get("status")
    if isinstance(status, int) and 400 <= status < 600:
        return status
    return STATUS_OF_TYPE.get(str(fields.get("type")), 0)


def _digest(labels: Any) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(labels).encode(), digest_size=8).digest(), signed=True)


class Migration(migrations.Migration):
    dependencies = [("conversations", "0015_policy_settings"), ("costs", "0009_fill_utc_totals")]

    operations = [
        migrations.RunPython(copy_outcomes, migrations.RunPython.noop),
        migrations.RunPython(fill_totals, migrations.RunPython.noop),
    ]
