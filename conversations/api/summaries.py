"""Routes for a conversation's summaries and memory."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Query, Router, Schema, Status
from pydantic import StringConstraints

from conversations.context import has_secret
from conversations.corrections import corrections_of, with_corrected_text
from conversations.models import Conversation, MemoryItem, Summary
from conversations.recording import usage_only
from conversations.summaries import review, rolling, versions
from conversations.summaries.memory import extraction
from ctxkit import money
from ctxkit.models import Job
from ctxkit.paging import Page, PageOut, PageQuery, page_of

router = Router(tags=["Summaries and memory"])

SummaryText = Annotated[str, StringConstraints(pattern=r"\S", max_length=versions.MAX_CHARACTERS)]


class SummaryIn(Schema):
    summary: SummaryText | None = Field(None, description="Without it, a summary is queued.")
    based_on: int | None = Field(
        None, ge=1, description="The version that you edited. A 409 says that somebody has edited it since."
    )
    covers: int | None = Field(
        None,
        ge=0,
        description="How many leading messages the text stands for. Default: as many as the version that it "
        "edits, or all but the recent turns for a first one.",
    )


class SummaryOut(Schema):
    id: UUID
    version: int
    summary: str
    corrected_summary: str = Field(description="With operators' corrections applied, as contexts send it.")
    source: Summary.Source
    author: str
    based_on: int | None
    covers: int = Field(description="How many leading messages it stands for.")
    covers_up_to_message_id: UUID | None
    created_at: datetime
    tokens: int
    covered_tokens: int
    cost_usd: str | None = Field(description="Null when a call that wrote it has no price.")
    lost_facts: list[str] = Field(description="Key facts of the covered messages that the text lacks.")
    warning: str | None


class JobOut(Schema):
    state: Job.State
    error: str = Field(description="Why it failed, or why it waits to be tried again.")
    created_at: datetime
    finished_at: datetime | None


class SummariesOut(PageOut[SummaryOut]):
    job: JobOut | None = Field(description="The latest job that was to write one.")


class MemoryOut(Schema):
    id: int
    kind: MemoryItem.Kind
    text: str = Field(alias="corrected_text", description="With operators' corrections applied.")
    message_id: UUID
    position: int = Field(alias="message.position", description="Of the message that it came from.")
    source: MemoryItem.Source
    edited_by: str
    created_at: datetime


@router.post("/conversations/{id}/summaries", response={201: SummaryOut, 202: JobOut})
def add_summary(request: HttpRequest, id: UUID, body: SummaryIn) -> Status[SummaryOut] | Status[Job]:
    """`{}` queues a summary of all but the recent turns. `summary` saves that text as the newest version."""
    conversation = get_object_or_404(Conversation, pk=id)
    usage_only.require_content(conversation)
    if body.summary is None:
        return Status(202, rolling.request(conversation))
    base = versions.newest(conversation)
    if body.based_on:
        base = get_object_or_404(conversation.summaries, version=body.based_on)
    author = f"API key {request.auth}"  # type: ignore[attr-defined]
    saved = versions.edit(
        conversation, body.summary, author=author, base=base, seen=body.based_on, covers=body.covers
    )
    return Status(201, _described(*review.reviews(conversation, [saved])))


@router.get("/conversations/{id}/summaries", response=SummariesOut)
def list_summaries(request: HttpRequest, id: UUID, query: Query[PageQuery]) -> dict[str, object]:
    """Versions, newest first."""
    conversation = get_object_or_404(Conversation, pk=id)
    # Read first, so that a job which says "done" has its version in the list.
    job = rolling.roll.latest(id)
    page = page_of(conversation.summaries.newest_first(), query.cursor, query.limit)
    items = [_described(each) for each in review.reviews(conversation, page.items)]
    return {"items": items, "next": page.next, "job": job}


@router.get("/conversations/{id}/memory", response=PageOut[MemoryOut])
def list_memory(request: HttpRequest, id: UUID, query: Query[PageQuery]) -> Page[MemoryItem]:
    """Current items, oldest first: none that was corrected, settled or deleted."""
    conversation = get_object_or_404(Conversation, pk=id)
    page = page_of(conversation.memory.current(), query.cursor, query.limit)
    with_corrected_text(page.items, corrections_of(conversation))
    return page


@router.post("/conversations/{id}/memory", response={202: JobOut})
def extract_memory(request: HttpRequest, id: UUID) -> Status[Job]:
    """Queue extraction from the messages that it has not read yet."""
    return Status(202, extraction.extract.enqueue(get_object_or_404(Conversation, pk=id).pk))


def _described(checked: review.Review) -> SummaryOut:
    summary = checked.summary
    return SummaryOut(
        id=summary.pk,
        version=summary.version,
        summary=summary.summary,
        corrected_summary=checked.text,
        source=Summary.Source(summary.source),
        author=summary.author,
        based_on=summary.based_on,
        covers=summary.covers,
        covers_up_to_message_id=summary.covers_up_to_message_id,
        created_at=summary.created_at,
        tokens=checked.tokens,
        covered_tokens=checked.covered_tokens,
        cost_usd=None if checked.cost_nanos is None else money.exact(checked.cost_nanos),
        lost_facts=[fact.text for fact in checked.lost_facts],
        warning=versions.SECRET_WARNING if has_secret(summary.summary) else None,
    )
