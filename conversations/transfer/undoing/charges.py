"""Removing the charges that an import added, and putting back those that it corrected."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from conversations.formats.records import UNKNOWN_USER
from conversations.models import Exchange, ImportedCharge, Message, Upload
from conversations.recording import journal
from conversations.recording.charges import Charges
from conversations.signals import import_undone
from conversations.transfer.undoing.outcome import Outcome
from costs import ledger
from costs.models import Charge

AT_ONCE = 300


def undo_some(upload: Upload, actor: str) -> bool:
    """Whether there were any left."""
    ours = ImportedCharge.objects.filter(upload=upload)
    if not (pks := list(ours.order_by("charge").values_list("charge", flat=True)[:AT_ONCE])):
        return False
    with ledger.locked_owners(Charge.objects.filter(pk__in=pks), UNKNOWN_USER):
        notes = list(ours.filter(charge__in=pks).select_related("charge"))
        changed = _undo(upload, notes)
        ours.filter(charge__in=pks).delete()
        subjects = {(charge.user_id, None) for charge in changed}
        import_undone.send(Upload, upload=upload, actor=actor, subjects=subjects)
    return True


def _undo(upload: Upload, notes: Sequence[ImportedCharge]) -> list[Charge]:
    pks = [note.charge_id for note in notes]
    others = defaultdict(list)
    for other in ImportedCharge.objects.filter(charge__in=pks).exclude(upload=upload):
        others[other.charge_id].append(other)
    with_calls = set(Exchange.objects.filter(charge__in=pks).values_list("charge", flat=True))
    outcome, amended, removed, restored, heirs = Outcome(), Charges({}), [], [], []
    for note in notes:
        relying = [other for other in others[note.charge_id] if note.is_added or other.pk > note.pk]
        if note.is_added and not (note.is_shared or relying or note.charge_id in with_calls):
            removed.append(note.charge)
        elif note.is_added or (note.earlier and (note.is_shared or relying)):
            outcome.kept_charges += note.is_added
            outcome.still_corrected += not note.is_added
            for other in [] if note.is_shared else relying:
                other.is_added, other.earlier = note.is_added, note.earlier
                heirs.append(other)
        elif note.earlier:
            _restore(amended, note.charge, note.earlier, has_call=note.charge_id in with_calls)
            restored.append(note.charge)
    ImportedCharge.objects.bulk_update(heirs, ["is_added", "earlier"])
    amended.amend()
    Message.objects.filter(charge__in=removed).update(model_used="", input_tokens=None, output_tokens=None)
    ledger.remove(Charge.objects.filter(pk__in=[charge.pk for charge in removed]))
    outcome.charges, outcome.restored_charges = len(removed), len(restored)
    outcome.cost_nanos = sum(charge.cost_nanos or 0 for charge in removed)
    outcome.add_to(upload)
    return [*removed, *restored]


def _restore(amended: Charges, charge: Charge, earlier: dict[str, Any], *, has_call: bool) -> None:
    priced_by = {name: earlier[name] for name in ("model", "usage", "is_partial")}
    amended.reprice(charge, **priced_by, created_at=datetime.fromisoformat(earlier["created_at"]))
    tags = {key: value for key, value in charge.tags.items() if journal.digest_of(key) in earlier["tag_keys"]}
    amended.change(charge, tags=tags, app=earlier["app"])
    if earlier["key"] != charge.key and not Charge.objects.filter(key=earlier["key"]).exists():
        amended.change(charge, key=earlier["key"], alias=earlier["alias"])
    # A charge stays where its call is, and an erased user's stays anonymous.
    if not has_call and not charge.user_id.startswith(ledger.ANONYMOUS_PREFIX):
        amended.change(
            charge,
            user_id=charge.user_id if earlier["had_user"] else UNKNOWN_USER,
            conversation_id=earlier["conversation_id"] and UUID(earlier["conversation_id"]),
            agent=earlier["agent"],
        )
