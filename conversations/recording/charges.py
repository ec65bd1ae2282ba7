"""The charges of a write: new ones, and stored ones that a second report of their call corrects."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from conversations.formats.records import UNKNOWN_USER
from conversations.models import Message
from conversations.recording import journal
from conversations.recording.drafts import Draft
from conversations.recording.match import repeats
from conversations.recording.match.repeats import ROW_KEY, Report
from costs import ledger
from costs.models import Charge
from costs.pricing import PriceList


class Charges:
    """Call `insert` before the conversations are saved, and `amend` after."""

    def __init__(self, stored: Mapping[Report, Charge]) -> None:
        self._by_report = dict(stored)
        self._new: dict[Report, Draft | None] = {}
        self._amended: dict[int, Charge] = {}
        self._recounted: list[Charge] = []
        self._replaced: set[int] = set()

    def of(self, first: Report) -> Charge | None:
        return self._by_report.get(first)

    def report(
        self, first: Report, reported: Charge, draft: Draft | None, *, agent: str, is_filed: bool
    ) -> Charge:
        """The call's one charge. With `is_filed`, this report has decided its conversation and agent."""
        home = draft.conversation.pk if draft else None
        if (charge := self._by_report.get(first)) is None:
            charge = self._by_report[first] = copy(reported)  # The transaction may be tried again.
            charge.conversation_id, charge.agent = home, agent
            self._new[first] = draft
            return charge
        if charge.user_id == UNKNOWN_USER:
            self.change(charge, user_id=reported.user_id)
        if charge.user_id == reported.user_id:
            self.change(charge, tags=reported.tags | charge.tags)
            if is_filed or (draft and not charge.conversation_id):
                self.change(charge, conversation_id=home, agent=agent)
                self._new |= {first: draft} if first in self._new else {}
        self.change(
            charge,
            latency_ms=charge.latency_ms or reported.latency_ms,
            first_token_ms=charge.first_token_ms or reported.first_token_ms,
        )
        if repeats.knows_more(
            reported.usage, reported.is_partial, than=charge.usage, was_partial=charge.is_partial
        ):
            self.reprice(charge, usage=reported.usage, is_partial=False)
        return charge

    def change(self, charge: Charge, **columns: Any) -> bool:
        changed = {name: value for name, value in columns.items() if getattr(charge, name) != value}
        vars(charge).update(changed)
        if changed and charge.pk:
            self._amended[charge.pk] = charge
        return bool(changed)

    def reprice(self, charge: Charge, **columns: Any) -> None:
        if self.change(charge, **columns):
            ledger.price(charge, PriceList.load())
            self._recounted += [charge] if charge.pk else []

    def replace_row(self, charge_id: int) -> None:
        """A reply's recorded call takes the place of the charge that was made from its imported row."""
        self._replaced.add(charge_id)

    def insert(self) -> None:
        journal.note_repeated_charges(charge.pk for charge in self._by_report.values())
        ledger.insert([self._by_report[first] for first in self._new])
        journal.note_charges(self._by_report[first] for first in self._new)
        for first, draft in self._new.items():
            if draft:
                draft.count(self._by_report[first])

    def amend(self) -> bool:
        """Whether there was anything to change."""
        journal.note_amendments(self._amended)
        ledger.amend(list(self._amended.values()))
        for charge in self._recounted:
            counts = {"input_tokens": charge.prompt_tokens, "output_tokens": charge.output_tokens}
            Message.objects.filter(charge=charge).update(model_used=charge.model, **counts)
        if self._replaced:
            ledger.remove(Charge.objects.filter(pk__in=self._replaced, key__startswith=ROW_KEY))
        return bool(self._amended or self._replaced)
