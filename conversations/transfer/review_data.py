"""Feedback and reviewers' work in an export, and reading them back in. Messages are named by their index."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Model, Q, QuerySet
from pydantic import Field

from conversations.analysis.flags import checking
from conversations.formats.feedback import FeedbackIn
from conversations.formats.records import Count, Record, Time
from conversations.models import Answer, Conversation, Feedback, Flag, Message, Note, Question, ReviewLabel
from conversations.models.flags import FlagKind
from conversations.recording import journal
from conversations.transfer.columns import columns_of
from ctxkit.inputs import Label

Username = Annotated[str, Field(max_length=150)]
Short = Annotated[str, Field(max_length=500)]
Nanos = Annotated[int, Field(ge=0, lt=2**63)]

PARTS: list[QuerySet[Any]] = [
    # The other flags are worked out again.
    Flag.objects.exclude(Q(resolved_at=None, assignee=None)).select_related("assignee").order_by("pk"),
    Answer.objects.exclude(verdict="").select_related("question").order_by("pk"),
    *(model.objects.order_by("pk") for model in (Feedback, Note, ReviewLabel)),
]


class StoredFeedbackIn(FeedbackIn):
    message: Count | None = None
    created_at: Time


class FlagIn(Record):
    kind: FlagKind
    subject: Annotated[str, Field(max_length=100)] = ""
    message: Count | None = None
    created_at: Time
    assigned_to: Username = ""
    resolved_at: Time | None = None
    resolved_by: Username = ""


class NoteIn(Record):
    text: str
    author: Username = ""
    message: Count | None = None
    created_at: Time


class LabelIn(Record):
    text: Annotated[str, Field(min_length=1, max_length=50)]
    author: Username = ""
    created_at: Time


class QuestionIn(Record):
    text: Short
    model: Label
    cap_nanos: Nanos = 0
    estimate_nanos: Nanos = 0
    spent_nanos: Nanos = 0
    author: Username = ""
    created_at: Time


class AnswerIn(Record):
    to: QuestionIn
    verdict: Answer.Verdict
    message: Count | None = None
    reason: Short = ""
    is_shortened: bool = False


class ReviewData(Record):
    feedback: list[StoredFeedbackIn] = Field(default_factory=list)
    reviewed_flags: list[FlagIn] = Field(default_factory=list)
    notes: list[NoteIn] = Field(default_factory=list)
    labels: list[LabelIn] = Field(default_factory=list)
    answers: list[AnswerIn] = Field(default_factory=list)


def export(parts: Mapping[type[Model], list[Any]], indexes: dict[UUID, int]) -> dict[str, Any]:
    return {
        "feedback": [columns_of(each, StoredFeedbackIn, indexes) for each in parts[Feedback]],
        "reviewed_flags": [
            columns_of(each, FlagIn, indexes) | {"assigned_to": each.assignee and each.assignee.username}
            for each in parts[Flag]
        ],
        "notes": [columns_of(each, NoteIn, indexes) for each in parts[Note]],
        "labels": [columns_of(each, LabelIn, indexes) for each in parts[ReviewLabel]],
        "answers": [
            columns_of(each, AnswerIn, indexes) | {"to": columns_of(each.question, QuestionIn, {})}
            for each in parts[Answer]
        ],
    }


def restore(conversation: Conversation, data: ReviewData, messages: Sequence[Message]) -> Iterator[str]:
    """Add what the conversation lacks, and yield warnings. Call it under its user's lock."""

    def columns(row: Record, *left_out: str) -> dict[str, Any]:
        values = {name: value for name, value in row if name not in left_out}
        if (index := values.get("message")) is not None:
            values["message"] = messages[index] if index < len(messages) else None
        return values

    for score in data.feedback:
        stored = conversation.feedback.filter(name=score.name, created_at=score.created_at).first()
        journal.note_feedback(stored or conversation.feedback.create(**columns(score)), is_added=not stored)
    for note in data.notes:
        _add(conversation.notes, columns(note), "author", "created_at")
    for label in data.labels:
        _add(
            conversation.review_labels, columns(label) | {"text": ReviewLabel.normalised(label.text)}, "text"
        )
    for answer in data.answers:
        question = _add(Question.objects, columns(answer.to), "text", "created_at")
        _add(conversation.answers, columns(answer, "to") | {"question": question}, "question")
    for row in data.reviewed_flags:
        assignee = User.objects.filter(username=row.assigned_to).first() if row.assigned_to else None
        if row.assigned_to and not assignee:
            yield f"A flag was assigned to {row.assigned_to}, who has no account here."
        flag = _add(conversation.flags, columns(row, "assigned_to"), "kind", "subject", "message")
        untouched = Flag.objects.filter(pk=flag.pk)
        untouched.filter(assignee=None).update(assignee=assignee)
        untouched.filter(resolved_at=None).update(resolved_at=row.resolved_at, resolved_by=row.resolved_by)
    if data.feedback or data.reviewed_flags:
        checking.mark_due(Conversation.objects.filter(pk=conversation.pk))


def _add(rows: Any, values: dict[str, Any], *identity: str) -> Any:
    return rows.filter(**{name: values[name] for name in identity}).first() or rows.create(**values)
