"""What undoing an import has removed, brought back and kept."""

from collections import Counter
from dataclasses import asdict, dataclass

from django.db import transaction

from conversations.models import Upload
from ctxkit import money


@dataclass
class Outcome:
    conversations: int = 0
    messages: int = 0
    calls: int = 0
    charges: int = 0
    cost_nanos: int = 0
    scores: int = 0
    alerts: int = 0
    agents: int = 0
    policies: int = 0
    restored_messages: int = 0
    restored_charges: int = 0
    kept_conversations: int = 0
    kept_messages: int = 0
    kept_calls: int = 0
    kept_charges: int = 0
    still_superseded: int = 0
    still_corrected: int = 0
    still_overwritten: int = 0

    def __str__(self) -> str:
        return (
            f"Removed conversations: {self.conversations:,}. Messages: {self.messages:,}. "
            f"Calls: {self.calls:,}. Charges: {self.charges:,}, costing {money.display(self.cost_nanos)}."
        )

    @property
    def notes(self) -> list[str]:
        relied_on = "a live call, a sync or another import relies on them"
        counted = {
            "Budget alerts that were withdrawn, since spend is below their thresholds again": self.alerts,
            "Agents that were removed": self.agents,
            "Policies that were removed": self.policies,
            "Scores that were taken out of conversations that stay": self.scores,
            "Superseded messages that were brought back": self.restored_messages,
            "Charges that were put back as they were": self.restored_charges,
            "Conversations that were kept, since other routes or imports use them": self.kept_conversations,
            f"Messages that were kept, since {relied_on}": self.kept_messages,
            f"Calls that were kept, since {relied_on}": self.kept_calls,
            f"Charges that were kept, since {relied_on}": self.kept_charges,
            "Messages that stay superseded, since the conversation has moved on": self.still_superseded,
            f"Corrections of charges that were kept, since {relied_on}": self.still_corrected,
            "Conversations that keep the file's prompt, tools or metadata, since the earlier ones were "
            "overwritten": self.still_overwritten,
        }
        return [f"{what}: {count:,}." for what, count in counted.items() if count]

    @transaction.atomic
    def add_to(self, upload: Upload) -> None:
        row = Upload.objects.select_for_update().filter(pk=upload.pk)
        total: Counter[str] = Counter(row.values_list("undo_report", flat=True).first())
        total.update(asdict(self))
        row.update(undo_report=total)
