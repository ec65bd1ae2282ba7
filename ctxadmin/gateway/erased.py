"""Keeps a call that waited in a spool, on any machine, from bringing back a user who has been erased."""

import secrets
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

from django.db.models import Max

from costs.ledger import ANONYMOUS_PREFIX
from ctxadmin.gateway.entries import Entry
from ctxadmin.gateway.labels import Labels
from ctxadmin.models import AuditEntry
from ctxadmin.models.audit import pseudonym
from ctxadmin.privacy import erasure
from ctxkit.models import Job
from ctxkit.tags import made_anonymous

AT_ONCE = 500

_NOT_YET = datetime.max.replace(tzinfo=UTC)  # When an erasure that is under way ends.


class Erasures:
    """Who has been erased, among the users of some calls that are about to be recorded."""

    def __init__(self) -> None:
        self._users: set[str] = set()
        self._times: dict[str, datetime] = {}
        self._anonymous = ANONYMOUS_PREFIX + secrets.token_hex(6)

    def look_up(self, user_ids: Collection[str]) -> None:
        self._times |= _erased_at(set(user_ids) - self._users)
        self._users.update(user_ids)

    def labels(self, labels: Labels, began: datetime) -> Labels:
        """The same object, unless its user was erased after the call began."""
        if labels.user_id not in self._times or self._times[labels.user_id] < began:
            return labels
        tags = made_anonymous(labels.tags, labels.user_id)
        return Labels(self._anonymous, app=labels.app, agent=labels.agent, tags=tags)

    def is_anonymous(self, labels: Labels) -> bool:
        return labels.user_id.startswith(ANONYMOUS_PREFIX)

    def entry(self, entry: Entry) -> Entry:
        """The same object, or one that is anonymous and has no request."""
        labels = self.labels(entry.labels, entry.created_at)
        if labels is entry.labels:
            return entry
        return replace(entry, labels=labels, request=b"", sent=b"", rejection="")

    def erase_latecomers(self) -> None:
        """Call it after the commit. An erasure on another machine may have run in full since `look_up`."""
        for user_id, at in _finished_at(self._users).items():
            if user_id not in self._times or self._times[user_id] < at:
                erasure.resume.enqueue(user_id, actor="gateway", how="A call that was recorded meanwhile")


def _erased_at(user_ids: set[str]) -> dict[str, datetime]:
    """Those under way are read first, so that one that ends between the two queries is not missed."""
    if not user_ids:
        return {}
    under_way = set(
        Job.objects.filter(kind=erasure.resume.kind, state__in=Job.ACTIVE).values_list("subject", flat=True)
    )
    return _finished_at(user_ids) | dict.fromkeys(under_way & user_ids, _NOT_YET)


def _finished_at(user_ids: set[str]) -> dict[str, datetime]:
    by_code = {pseudonym(user_id): user_id for user_id in user_ids}
    codes, times = list(by_code), dict[str, datetime]()
    for start in range(0, len(codes), AT_ONCE):
        log = AuditEntry.objects.filter(
            action=AuditEntry.Action.ERASED, user_id__in=codes[start : start + AT_ONCE]
        )
        times |= {by_code[code]: at for code, at in log.values_list("user_id").annotate(Max("created_at"))}
    return times
