"""What an import has added that is still there, counted from its journal."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from django.db.models import Count, Q, Sum

from conversations.models import Exchange, ImportedChange, ImportedCharge, Message
from conversations.recording import lookalikes
from conversations.recording.journal import Change
from conversations.transfer import scratch
from costs.models import Charge

BATCH = 200


@dataclass
class Added:
    new: int = 0
    grown: int = 0
    messages: int = 0
    superseded: int = 0
    calls: int = 0


def to_transcripts(upload_id: int) -> Added:
    notes, added = ImportedChange.objects.filter(upload=upload_id), Added()
    pks = list(notes.order_by().values_list("conversation", flat=True).distinct())
    for some in (pks[start : start + BATCH] for start in range(0, len(pks), BATCH)):
        rows = (
            notes.filter(conversation__in=some)
            .order_by("conversation", "pk")
            .values_list("conversation", "change")
        )
        messages = set(Message.objects.filter(conversation__in=some).values_list("conversation", "serial"))
        calls = set(Exchange.objects.filter(conversation__in=some).values_list("pk", flat=True))
        for pk, own in groupby(rows, itemgetter(0)):
            change = Change.of(stored for _, stored in own)
            count = sum((pk, serial) in messages for serial in set(change.messages))
            added.new += change.created
            added.grown += bool(count) and not change.created
            added.messages += count
            added.superseded += len(
                {each for _, old, _ in change.replacements for each in old} - set(change.messages)
            )
            added.calls += len(calls.intersection(change.calls))
    return added


def to_charges(upload_id: int) -> dict[str, int]:
    is_added = Q(is_added=True)
    return ImportedCharge.objects.filter(upload=upload_id).aggregate(
        charges=Count("pk", filter=is_added),
        cost_nanos=Sum("charge__cost_nanos", filter=is_added, default=0),
        unpriced=Count("pk", filter=is_added & Q(charge__cost_nanos=None)),
        corrected=Count("pk", filter=~is_added & Q(earlier__isnull=False)),
    )


def count_lookalikes(upload_id: int) -> int:
    """How many of its new charges look like one that the file does not account for."""
    notes, total = ImportedCharge.objects.filter(upload=upload_id), 0
    pks = list(notes.filter(is_added=True).order_by("charge__created_at").values_list("charge", flat=True))
    noted = set(notes.values_list("charge", flat=True))
    for start in range(0, len(pks), lookalikes.AT_ONCE):
        some = lookalikes.read(Charge.objects.filter(pk__in=pks[start : start + lookalikes.AT_ONCE]))
        with scratch.real_database():
            total += len(lookalikes.among(some, ignoring=noted))
    return total
