"""Routes for feedback and flags."""

from datetime import datetime
from uuid import UUID

from django.db.models import F
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Body, Field, Query, Router, Schema, Status

from conversations.analysis.flags import checking
from conversations.formats.feedback import FeedbackIn
from conversations.models import Conversation, Feedback, Flag
from conversations.models.conversation import LARGE_FIELDS
from conversations.models.flags import FlagKind
from conversations.recording import feedback
from ctxkit.paging import Page, PageOut, PageQuery, page_of

router = Router(tags=["Review"])


class FeedbackOut(Schema):
    id: int
    score: float
    name: str
    comment: str
    response_id: str
    message_id: UUID | None
    created_at: datetime


class SavedFeedbackOut(FeedbackOut):
    warnings: list[str] = []


class FlagOut(Schema):
    id: int
    kind: FlagKind
    subject: str = Field(description="The tool, the kind of error or the score's name, if it has one.")
    message_id: UUID | None
    position: int | None = Field(description="Of that message, from 0.")
    created_at: datetime
    resolved_at: datetime | None


@router.post("/conversations/{id}/feedback", response={201: SavedFeedbackOut})
def add_feedback(request: HttpRequest, id: UUID, given: Body[FeedbackIn]) -> Status[SavedFeedbackOut]:
    """Score a reply. A later score of the same name for the same reply takes its place."""
    stored, warnings = feedback.add(
        get_object_or_404(Conversation.objects.defer(*LARGE_FIELDS), pk=id), given
    )
    described = SavedFeedbackOut.from_orm(stored)
    described.warnings = warnings
    return Status(201, described)


@router.get("/conversations/{id}/feedback", response=PageOut[FeedbackOut])
def list_feedback(request: HttpRequest, id: UUID, query: Query[PageQuery]) -> Page[Feedback]:
    """Every score, the newest first."""
    return page_of(_checked(id).feedback.order_by("-id"), query.cursor, query.limit)


@router.get("/conversations/{id}/flags", response=PageOut[FlagOut])
def list_flags(request: HttpRequest, id: UUID, query: Query[PageQuery]) -> Page[Flag]:
    """Each flag with the message that it points at, the oldest first."""
    flags = _checked(id).flags.annotate(position=F("message__position"))
    return page_of(flags.order_by("created_at", "id"), query.cursor, query.limit)


def _checked(pk: UUID) -> Conversation:
    checking.catch_up(among=Conversation.objects.filter(pk=pk))
    return get_object_or_404(Conversation.objects.only("pk"), pk=pk)
