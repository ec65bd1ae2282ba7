"""A pass over all that an application wrote since the last one. One that is cut short goes on later."""

from collections.abc import Iterator
from uuid import UUID

from django.db.models import Max
from django.utils import timezone
from pydantic import ValidationError

from conversations.formats.files.base import explain
from conversations.models import SyncSource
from conversations.recording import billing
from conversations.transfer.importing import Tally
from conversations.transfer.sync import database, storing
from costs.models import Charge
from ctxkit.errors import Refused

IDS_AT_ONCE = 20_000
BATCH = 50


class Sync:
    """Ends any unfinished pass, and makes a new one. Two may run at once: each moves only its own marks."""

    def __init__(self, theirs: database.Database, app: str = "", *, everything: bool = False) -> None:
        self.tally = Tally()
        self._theirs, self._app = theirs, app
        self._source = _source_of(theirs, everything)

    @property
    def problems(self) -> dict[str, str]:
        """Why each refused conversation was refused, by its id."""
        return dict(self._source.problems)

    def run(self) -> Iterator[int]:
        """Yields how many conversations have been stored, after each batch."""
        source = self._source
        row = SyncSource.objects.filter(pk=source.pk)
        for ids in _batches([UUID(pk) for pk in source.problems]):
            self._read(ids)
        if source.pass_below is not None:
            yield from self._finish_pass()
        source.pass_below = self._theirs.mark()
        row.update(read_below=source.read_below, pass_below=source.pass_below, pass_after=None)
        yield from self._finish_pass()
        self._drop_rows_since_recorded_live()
        self.tally.refused = len(source.problems)
        row.update(problems=source.problems, compared_up_to=source.compared_up_to, synced_at=timezone.now())

    def _finish_pass(self) -> Iterator[int]:
        source, tally = self._source, self.tally
        row = SyncSource.objects.filter(pk=source.pk, pass_below=source.pass_below)
        while changed := self._theirs.changed(source.read_below, source.pass_after, IDS_AT_ONCE):
            for ids in _batches(changed):
                self._read(ids)
                source.pass_after = ids[-1]
                row.update(pass_after=source.pass_after, problems=source.problems)
                yield tally.new + tally.grown + tally.unchanged
            if len(changed) < IDS_AT_ONCE:
                break
        source.read_below, source.pass_below, source.pass_after = source.pass_below, None, None
        row.update(read_below=source.read_below, pass_below=None, pass_after=None)

    def _read(self, ids: list[UUID]) -> None:
        problems = self._source.problems
        # While a conversation is refused the mark moves on, so all of its rows count as new.
        retried = [pk for pk in ids if problems.pop(str(pk), None)]
        found = self._theirs.read(retried, None) if retried else []
        found += self._theirs.read([pk for pk in ids if pk not in retried], self._source.read_below)
        for rows in found:
            try:
                self.tally.count(storing.store(rows, self._app))
            except ValidationError as error:
                problems[str(rows.conversation["id"])] = explain(error)
            except Refused as error:
                problems[str(rows.conversation["id"])] = str(error)

    def _drop_rows_since_recorded_live(self) -> None:
        """Done here, so that recording a live call needs no query for it."""
        source, live = self._source, billing.live_charges().defer("usage", "lines").order_by("pk")
        while arrived := list(live.filter(pk__gt=source.compared_up_to)[:500]):
            billing.replace_rows(arrived)
            source.compared_up_to = arrived[-1].pk


def _source_of(theirs: database.Database, everything: bool) -> SyncSource:
    newest = Charge.objects.aggregate(pk=Max("pk", default=0))["pk"]
    source, _ = SyncSource.objects.get_or_create(name=theirs.name, defaults={"compared_up_to": newest})
    marks = [mark for mark in (source.read_below, source.pass_below) if mark is not None]
    if everything or not all(map(theirs.knows, marks)):
        source.read_below = source.pass_below = source.pass_after = None
    return source


def _batches(ids: list[UUID]) -> Iterator[list[UUID]]:
    return (ids[start : start + BATCH] for start in range(0, len(ids), BATCH))
