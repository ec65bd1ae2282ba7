"""A conversation that is open for writing: its row, and the session that `match` works on."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self
from uuid import UUID, uuid4

from conversations.context import default_factor
from conversations.formats.records import as_uuid
from conversations.models import Conversation
from conversations.recording.match.messages import MessageRef
from conversations.recording.match.sessions import Session
from conversations.recording.match.transcript import Transcript
from costs.models import Charge
from costs.pricing import context_window

BARE_FAILURES = "Failed calls that came without a request"
NEAR_WINDOW = 0.8

_COLUMNS = [field.attname for field in Conversation._meta.concrete_fields]


@dataclass(eq=False)
class Draft:
    """Whoever changes it holds its user's lock until `store.save`."""

    conversation: Conversation
    session: Session
    is_new: bool = False
    tags: list[dict[str, str]] = field(default_factory=list)
    billed: dict[MessageRef, Charge | None] = field(default_factory=dict)  # Replies whose charge changes.

    def __post_init__(self) -> None:
        self.mark_stored(is_new=self.is_new)

    @classmethod
    def start(cls, session: Session, at: datetime, *, wanted_id: str | UUID | None, is_sample: bool) -> Self:
        """An application's own UUID is kept, so that a sync of its database finds the same conversation."""
        given = as_uuid(wanted_id)
        conversation = Conversation(
            id=given if given and not Conversation.objects.filter(pk=given).exists() else uuid4(),
            user_id=session.user_id,
            session_id=session.session_id or None,
            app=session.app,
            title=BARE_FAILURES if session.holds_bare_failures else "",
            is_model_assumed=True,
            created_at=at,
            last_updated=session.last_updated,
            is_sample=is_sample,
        )
        return cls(conversation, session, is_new=True)

    @property
    def transcript(self) -> Transcript:
        return self.session.transcript

    @property
    def changed_columns(self) -> dict[str, Any]:
        values = vars(self.conversation)
        return {name: values[name] for name, stored in self._stored.items() if values[name] != stored}

    def stored_columns(self, *names: str) -> dict[str, Any]:
        return {name: self._stored[name] for name in names}

    def mark_stored(self, *, is_new: bool = False) -> None:
        self.is_new = is_new
        self._stored = {name: getattr(self.conversation, name) for name in _COLUMNS}

    def name_model(self, model: str) -> None:
        if model:
            self.conversation.model, self.conversation.is_model_assumed = model, False

    def count(self, charge: Charge) -> None:
        if charge.cost_nanos is None:
            self.conversation.unpriced_calls += 1
        else:
            self.conversation.cost_nanos = (self.conversation.cost_nanos or 0) + charge.cost_nanos

    def note_size(self, prompt_tokens: float) -> None:
        window = context_window(self.conversation.model)
        self.conversation.near_window |= window is not None and prompt_tokens >= window * NEAR_WINDOW

    def note_whole_size(self) -> None:
        """For messages that came with no call, whose prompt is not known."""
        added = sum(each.incoming.tokens for each in self.transcript.added if each.incoming)
        self.note_size((self.conversation.token_count + added) * default_factor(self.conversation.model))
