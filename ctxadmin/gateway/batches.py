"""Message Batches. Their usage comes only with the results, which name neither the user nor the request."""

from collections.abc import Iterator
from dataclasses import asdict

from django.db import transaction

from conversations.models.app import usage_only_apps
from ctxadmin.gateway import replies
from ctxadmin.gateway.calls import Json, parse, without_credentials
from ctxadmin.gateway.entries import Entry
from ctxadmin.gateway.erased import Erasures
from ctxadmin.models import BatchRequest
from ctxkit import locks
from ctxkit.inputs import MAX_ID_LENGTH

AT_ONCE = 200


def remember(entry: Entry, erasures: Erasures) -> None:
    """Store a new batch's requests, so that any gateway can charge their results."""
    batch_id = parse(entry.response).get("id") if entry.is_success else None
    if not isinstance(batch_id, str):
        return
    requests = {
        str(each.get("custom_id"))[:MAX_ID_LENGTH]: each["params"]
        for each in parse(entry.request).get("requests") or []
        if isinstance(each, dict) and isinstance(each.get("params"), dict)
    }
    each_labels = entry.labels.of_requests(requests.values())
    erasures.look_up({labels.user_id for labels in each_labels})
    rows = []
    for (custom_id, params), own in zip(requests.items(), each_labels, strict=True):
        labels = erasures.labels(own, entry.created_at)
        is_kept = labels is own and labels.app not in usage_only_apps
        rows.append(
            BatchRequest(
                batch_id=batch_id,
                custom_id=custom_id,
                user_id=labels.user_id,
                labels={**asdict(labels), "user_id": None, "model": params.get("model")},
                params=without_credentials(params) if is_kept else None,
                created_at=entry.created_at,
            )
        )
    for start in range(0, len(rows), AT_ONCE):
        with transaction.atomic():
            BatchRequest.objects.bulk_create(rows[start : start + AT_ONCE], ignore_conflicts=True)
        locks.pause()


def results(entry: Entry) -> Iterator[tuple[list[Json], list[int]]]:
    """Groups of the results that are not yet recorded, as fields of a `CallIn`, with their rows' ids."""
    batch_id = entry.path.split("/")[-2]
    lines = (replies.read_json(line) for line in entry.response.split(b"\n")) if entry.is_success else ()
    found = {str(line["custom_id"]): line for line in lines if "custom_id" in line}
    custom_ids = list(found)
    for start in range(0, len(custom_ids), AT_ONCE):
        some = custom_ids[start : start + AT_ONCE]
        rows = {
            row.custom_id: row for row in BatchRequest.objects.filter(batch_id=batch_id, custom_id__in=some)
        }
        calls = [
            _labelled(rows.get(custom_id), entry)
            | {"response": found[custom_id], "key": f"{batch_id}:{custom_id}"}
            for custom_id in some
            if not (custom_id in rows and rows[custom_id].is_recorded)
        ]
        yield calls, [row.pk for row in rows.values() if not row.is_recorded]


def mark_recorded(row_ids: list[int]) -> None:
    BatchRequest.objects.filter(pk__in=row_ids).update(user_id="", labels={}, params=None)


def _labelled(row: BatchRequest | None, entry: Entry) -> Json:
    """A batch that was made without the gateway is charged to whoever first reads its results."""
    if row is None:
        return {**asdict(entry.labels), "session_id": "", "created_at": entry.created_at}
    return {**row.labels, "user_id": row.user_id, "request": row.params, "created_at": row.created_at}
