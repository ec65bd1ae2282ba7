"""A message that has just arrived, and a message that has its place in a transcript."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.utils.functional import cached_property

from conversations.context import Content, count_content, has_secret, text_of
from conversations.formats.records import MessageIn
from conversations.recording import digests


@dataclass(eq=False)
class Incoming:
    """A message of a request, a reply or a file. What only a new message needs is worked out on demand.

    Its cached properties are Django's. Python 3.11's hold one lock for all instances, so that every call
    would wait while one huge message is counted.
    """

    role: str
    content: Content
    digest: int
    form: int
    extra: dict[str, Any] | None = None  # Keys beside the role and the content.
    posted: MessageIn | None = None  # Its record, if it came with a conversation and not with a call.

    @classmethod
    def of(cls, role: str, content: Content, extra: dict[str, Any] | None = None) -> Self:
        return cls(role, content, digests.of_message(role, content), digests.of_form(content, extra), extra)

    @cached_property
    def text(self) -> str:
        return text_of(self.content)

    @cached_property
    def tokens(self) -> int:
        return count_content(self.content)

    @cached_property
    def has_secret(self) -> bool:
        return has_secret(self.text)

    @property
    def given_time(self) -> datetime | None:
        return self.posted.created_at if self.posted else None

    @property
    def is_measured(self) -> bool:
        return "tokens" in vars(self)

    def measure(self) -> tuple[int, bool]:
        """Count and scan it now, so that storing it does not do so under a lock."""
        return self.tokens, self.has_secret


@dataclass(eq=False, slots=True)
class MessageRef:
    """What matching knows of a transcript's message. A stored one comes without its text."""

    id: UUID | None  # None until it is stored.
    serial: int
    role: str
    digest: int
    form: int | None  # None for a message that 0.1.0 stored.
    created_at: datetime
    position: int = -1
    turn: int = 0
    after_gap: bool = False
    superseded: bool = False
    tokens: int = 0
    charge_id: int | None = None
    starts_turn: bool = False
    incoming: Incoming | None = None  # What a new one is made from.
