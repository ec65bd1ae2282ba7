"""Records some spool entries together. Doing so again changes nothing."""

import logging
from collections.abc import Sequence
from dataclasses import fields as fields_in

from django.db import DataError, IntegrityError
from django.db import Error as DatabaseError

from conversations.arrivals import counting
from conversations.models import Arrival
from conversations.recording.calls import RecordedCall, record_calls
from ctxadmin.gateway import admission, batches, faults, reading
from ctxadmin.gateway.calls import Json
from ctxadmin.gateway.entries import Entry
from ctxadmin.gateway.erased import Erasures
from ctxadmin.gateway.faults import Fault
from ctxadmin.gateway.labels import Labels
from ctxadmin.gateway.routes import Route
from ctxadmin.models import ApiKey

logger = logging.getLogger(__name__)

Outcome = tuple[Entry, RecordedCall | None]


def record(entries: Sequence[Entry]) -> None:
    erasures = Erasures()
    erasures.look_up({entry.labels.user_id for entry in entries})
    outcomes: list[Outcome] = []
    for entry in entries:
        if entry.route is Route.NEW_BATCH:
            batches.remember(entry, erasures)
            outcomes.append((erasures.entry(entry), None))
    for is_sample in (False, True):
        messages = [each for each in entries if each.route is Route.MESSAGE and each.is_sample == is_sample]
        outcomes += _record_messages(messages, erasures, is_sample)
    for entry in entries:
        if entry.route is Route.BATCH_RESULTS:
            outcomes += _record_results(entry, erasures)
    erasures.erase_latecomers()
    _announce(outcomes)


def may_pass(error: BaseException) -> bool:
    """Whether it is the database's fault and not the entry's, as in an outage, a failover or an upgrade."""
    is_too_large = str(getattr(error.__cause__, "sqlstate", "")).startswith("54")
    return isinstance(error, DatabaseError) and not (
        isinstance(error, DataError | IntegrityError) or is_too_large
    )


def _record_messages(entries: list[Entry], erasures: Erasures, is_sample: bool) -> list[Outcome]:
    unwanted: list[Outcome] = []
    wanted: dict[Entry, Json] = {}
    for spooled in entries:
        entry = erasures.entry(spooled)
        fields = reading.fields_of(entry)
        if entry is spooled:
            wanted[entry] = fields
        elif charge := _charge_only(fields):
            wanted[entry] = charge
        else:
            unwanted.append((entry, None))
    recorded = _write(list(wanted.values()), is_sample)
    for fields, call in zip(wanted.values(), recorded, strict=True):
        if not (call.charge or call.duplicate) and fields["error"] in (reading.STOPPED, reading.UNREADABLE):
            faults.count(Fault.COST_UNKNOWN)
    return [*zip(wanted, recorded, strict=True), *unwanted]


def _record_results(entry: Entry, erasures: Erasures) -> list[Outcome]:
    """If a result cannot be recorded, the others are, and then its error is raised."""
    recorded: list[RecordedCall] = []
    errors: list[Exception] = []

    def write(results: list[Json]) -> None:
        try:
            wanted = filter(None, (_unless_erased(fields, erasures) for fields in results))
            recorded.extend(_write(list(wanted), entry.is_sample))
        except Exception as error:
            if may_pass(error):
                raise
            if len(results) == 1:
                errors.append(error)
            else:
                for fields in results:
                    write([fields])

    for results, row_ids in batches.results(entry):
        erasures.look_up({fields["user_id"] for fields in results})
        write(results)
        if not errors:
            batches.mark_recorded(row_ids)
    if errors:
        raise errors[0]
    return [(entry, call) for call in recorded]


def _unless_erased(fields: Json, erasures: Erasures) -> Json | None:
    own = Labels(**{each.name: fields[each.name] for each in fields_in(Labels)})
    labels = erasures.labels(own, fields["created_at"])
    if labels is not own or erasures.is_anonymous(labels):
        return _charge_only(fields | vars(labels))
    return fields


def _charge_only(fields: Json) -> Json | None:
    """None for a failed call, of which an erased user leaves nothing."""
    fields = reading.without_text(fields)
    return fields | {"error": None} if reading.validated(fields).response else None


def _write(calls: list[Json], is_sample: bool) -> list[RecordedCall]:
    """A lone call whose text the writer cannot take is still charged. The caller splits several."""
    try:
        return record_calls([reading.validated(fields) for fields in calls], is_sample=is_sample)
    except Exception as error:
        if may_pass(error) or len(calls) > 1:
            raise
        [recorded] = record_calls([reading.validated(reading.without_text(calls[0]))], is_sample=is_sample)
        if recorded.charge:
            faults.count(Fault.TEXT_LEFT_OUT)
        return [recorded]


def _announce(outcomes: list[Outcome]) -> None:
    try:
        admission.recorded(outcomes)
    except DatabaseError:
        raise
    except Exception:
        logger.exception("Admission failed on calls that have been recorded.")
    charges = {entry.key_id: call.charge.pk for entry, call in reversed(outcomes) if call and call.charge}
    for key in ApiKey.objects.filter(pk__in={entry.key_id for entry, _ in outcomes}):
        key.record_use()
        key.record_call(charges.get(key.pk))
    for entry, call in outcomes:
        if call and not entry.is_sample:
            counting.count_call(call, Arrival.Route.GATEWAY)
