"""Routes for what is remembered of a user across conversations."""

from datetime import datetime
from uuid import UUID

from django.http import HttpRequest
from ninja import Field, Path, Query, Router, Schema, Status

from conversations.models import MemoryItem
from conversations.user_memory import listing, unread
from ctxkit.inputs import Identifier
from ctxkit.paging import PageOut, PageQuery, skipped

router = Router(tags=["Summaries and memory"])


class UserMemoryQuery(PageQuery):
    app: str | None = Field(None, description="Without it, every app's items.")


class UserItemOut(Schema):
    id: int = Field(alias="item.pk")
    kind: MemoryItem.Kind = Field(alias="item.kind")
    text: str = Field(alias="statement.text", description="With operators' corrections applied.")
    app: str = Field(alias="item.conversation.app")
    conversation_id: UUID = Field(alias="item.conversation_id")
    message_id: UUID = Field(alias="item.message_id")
    position: int = Field(alias="statement.position", description="Of the message that it came from.")
    said_at: datetime = Field(alias="statement.said_at")
    source: MemoryItem.Source = Field(alias="item.source")
    edited_by: str = Field(alias="item.edited_by")


class UserMemoryOut(PageOut[UserItemOut]):
    unread_conversations: int = Field(description="Those with messages that extraction has yet to read.")


class QueuedOut(Schema):
    queued: int = Field(description=f"Conversations, the latest first, and at most {unread.READ_AT_ONCE}.")


@router.get("/users/{any_text:user_id}/memory", response=UserMemoryOut)
def list_user_memory(
    request: HttpRequest, user_id: Path[Identifier], query: Query[UserMemoryQuery]
) -> dict[str, object]:
    """Current items, newest first: none that was replaced, taken back or removed, in any conversation."""
    app, start = query.app, skipped(query.cursor)
    current = [each for each in listing.statements_of(user_id, app) if each.holds_at(None)]
    stop = start + query.limit
    return {
        "items": listing.rows(current[start:stop]),
        "next": str(stop) if stop < len(current) else None,
        "unread_conversations": unread.of_user(user_id, app).count(),
    }


@router.post("/users/{any_text:user_id}/memory", response={202: QueuedOut})
def extract_user_memory(
    request: HttpRequest, user_id: Path[Identifier], app: str | None = None
) -> Status[QueuedOut]:
    """Queue extraction in the user's conversations that have unread messages."""
    return Status(202, QueuedOut(queued=len(unread.queue(unread.of_user(user_id, app)))))
