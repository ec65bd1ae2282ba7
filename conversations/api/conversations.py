"""Routes for conversations and their messages."""

from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Body, Field, Query, Router, Schema, Status
from pydantic import field_validator

from conversations import search
from conversations.filters import FLAGS, Conversations, count_unchecked, flagged, tagged
from conversations.formats.records import ConversationIn, MessagesIn
from conversations.models import Conversation, Message
from conversations.models.conversation import LARGE_FIELDS, NEWEST_FIRST
from conversations.recording import writer
from conversations.recording.usage_only import NOT_STORED
from ctxkit import inputs, money, tags
from ctxkit.paging import Page, PageOut, PageQuery, page_of

router = Router(tags=["Conversations"])

FlagName = StrEnum("FlagName", list(FLAGS))  # type: ignore[misc]


class ConversationQuery(PageQuery):
    q: str = Field(
        "",
        max_length=search.MAX_QUERY_LENGTH,
        description="Any part of a message, the title, the user id or the session id, in any letter case.",
    )
    user_id: str | None = None
    session_id: str | None = None
    app: str | None = None
    model: str | None = None
    is_archived: bool | None = None
    tag: tags.Filters = Field(default_factory=list)
    flag: FlagName | None = None

    @field_validator("q", "user_id", "session_id", "app", "model")
    @classmethod
    def as_stored(cls, text: str | None) -> str | None:
        return text and inputs.clean_text(text)

    def unsearched(self) -> Conversations:
        """The conversations that pass every filter but `q`."""
        exact = self.model_dump(
            include={"user_id", "session_id", "app", "model", "is_archived"}, exclude_none=True
        )
        conversations = tagged(Conversation.objects.filter(**exact), self.tag)
        return flagged(conversations, self.flag) if self.flag else conversations


class ConversationOut(Schema):
    id: UUID
    user_id: str
    session_id: str | None
    app: str
    title: str
    model: str
    metadata: Any
    created_at: datetime
    last_updated: datetime
    is_archived: bool
    is_sample: bool
    message_count: int
    token_count: int = Field(description="An estimate of the stored messages' size.")
    cost_usd: str | None = Field(description="Null when no priced call is known.")
    unpriced_calls: int
    failed_calls: int
    forgot: bool
    near_window: bool
    has_secret: bool

    @staticmethod
    def resolve_cost_usd(conversation: Conversation) -> str | None:
        return money.exact_or_none(conversation.cost_nanos)


class ConversationsOut(PageOut[ConversationOut]):
    unchecked: int = Field(
        description="With `flag`: how many conversations still wait for their flags, as after an import."
    )


class ConversationDetail(ConversationOut):
    system_prompt: str
    tools: Any
    tags: dict[str, list[str]] = Field(description="Every value that one of its calls had, by key.")

    @staticmethod
    def resolve_tags(conversation: Conversation) -> dict[str, list[str]]:
        return conversation.tags.by_key()


class SavedOut(ConversationOut):
    superseded: int = Field(0, description="Stored messages that this post has replaced. They are kept.")
    warnings: list[str] = Field([], description="What was lost in reading the record.")


class MessageOut(Schema):
    id: UUID
    position: int
    turn: int
    role: str
    content: str | list[Any] = Field(description="As it arrived.")
    created_at: datetime
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    pinned: bool
    metadata: Any

    @staticmethod
    def resolve_content(message: Message) -> str | list[Any]:
        return message.body

    @staticmethod
    def resolve_model(message: Message) -> str | None:
        return message.model_used or None


class AppendedOut(Schema):
    added: int
    message_count: int
    warnings: list[str] = Field([], description="What was not stored. Absent if all was.")


@router.post("/conversations", response={200: SavedOut, 201: SavedOut})
def save_conversation(request: HttpRequest, record: Body[ConversationIn]) -> Status[SavedOut]:
    """Start a conversation (201), or bring the one with that `user_id` and `session_id` up to date (200)."""
    saved = writer.save_conversation(record, recognise=False)
    described = SavedOut.from_orm(saved.conversation)
    described.superseded, described.warnings = saved.superseded, record.warnings
    if not saved.created and not request.auth.may_read:  # type: ignore[attr-defined]
        described.title, described.metadata = record.title, record.metadata
    return Status(201 if saved.created else 200, described)


@router.post("/conversations/{id}/messages", response={201: AppendedOut}, exclude_defaults=True)
def append_messages(request: HttpRequest, id: UUID, record: Body[MessagesIn]) -> Status[AppendedOut]:
    """Add messages at the end."""
    saved = writer.append(id, record.messages)
    warnings = [NOT_STORED] if saved.is_usage_only else []
    count = saved.conversation.message_count
    return Status(201, AppendedOut(added=saved.added, message_count=count, warnings=warnings))


@router.get("/conversations", response=ConversationsOut)
def list_conversations(request: HttpRequest, query: Query[ConversationQuery]) -> dict[str, Any]:
    """Conversations, the most recently active first."""
    conversations = query.unsearched().defer(*LARGE_FIELDS)
    page = search.page(conversations.order_by(*NEWEST_FIRST), query.q, query.cursor, query.limit)
    return {"items": page.items, "next": page.next, "unchecked": count_unchecked(query.flag)}


@router.get("/conversations/{id}", response=ConversationDetail)
def get_conversation(request: HttpRequest, id: UUID) -> Conversation:
    return get_object_or_404(Conversation, pk=id)


@router.get("/conversations/{id}/messages", response=PageOut[MessageOut])
def list_messages(request: HttpRequest, id: UUID, query: Query[PageQuery]) -> Page[Message]:
    """The transcript in order, without messages that a regenerated or edited one replaced."""
    conversation = get_object_or_404(Conversation.objects.only("pk"), pk=id)
    return page_of(conversation.messages.current(), query.cursor, query.limit)
