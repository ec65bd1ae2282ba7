"""The review queue: flags grouped like with like, and the way from one conversation to the next."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib.auth.models import User
from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from conversations.analysis.flags.transcript import SAME_QUESTION, SAME_REPLY
from conversations.filters import Menu
from conversations.models import Flag, ReviewLabel
from conversations.models.flags import FlagKind

DEFAULT_DAYS = "7"
MOST_GROUPS = 100

_HEADLINES = {  # Without a subject, and with one.
    FlagKind.FORGOT: ("The bot forgot a fact", ""),
    FlagKind.TOOL_ERROR: ("A tool failed", "{} failed"),
    FlagKind.REFUSAL: ("The model refused", ""),
    FlagKind.CUT_OFF: ("A reply was cut off at its length limit", "A reply was cut off because {}"),
    FlagKind.LOOP: ("A tool was called in a loop", "{} was called in a loop"),
    FlagKind.WANTS_HUMAN: ("The customer asked for a person", ""),
    FlagKind.BAD_FEEDBACK: ("Feedback was bad", "The “{}” score was bad"),
    FlagKind.FAILED: ("A call failed", "A call failed with {}"),
    FlagKind.NEAR_WINDOW: ("The history came near the model's window", ""),
    FlagKind.SECRET: ("A password, key or card number was typed", ""),
}
_REPEATS = {SAME_REPLY: "The bot repeated its reply", SAME_QUESTION: "The customer had to repeat themselves"}


def headline(kind: str, subject: str) -> str:
    if kind == FlagKind.LOOP and subject in _REPEATS:
        return _REPEATS[subject]
    return _HEADLINES[FlagKind(kind)][bool(subject)].format(subject)


class QueueForm(forms.Form):
    group = forms.CharField(required=False, strip=False, max_length=130, widget=forms.HiddenInput)
    kind = forms.ChoiceField(label="Flag", required=False, choices=[("", "Any"), *FlagKind.choices])
    app = forms.CharField(required=False, strip=False, max_length=255, widget=Menu("app"))
    days = forms.ChoiceField(
        label="Raised in",
        required=False,
        choices=[
            ("", "The last 7 days"),
            ("1", "The last day"),
            ("30", "The last 30 days"),
            ("all", "All time"),
        ],
    )
    state = forms.ChoiceField(
        required=False, choices=[("", "Open"), ("resolved", "Resolved"), ("all", "Any")]
    )
    assigned = forms.ChoiceField(
        label="Assigned to",
        required=False,
        choices=[("", "Anyone"), ("me", "Me"), ("nobody", "Nobody"), ("free", "Me or nobody")],
    )
    label = forms.CharField(required=False, max_length=50, widget=forms.TextInput({"placeholder": "Any"}))

    @property
    def query(self) -> dict[str, str]:
        """The filters that are set, for a link that keeps them."""
        self.is_valid()
        return {name: value for name, value in self.cleaned_data.items() if value}

    @property
    def since(self) -> datetime | None:
        days = self.query.get("days", DEFAULT_DAYS)
        return None if days == "all" else timezone.now() - timedelta(days=int(days))

    def flags(self, reviewer: User, *, of_all_time: bool = False) -> QuerySet[Flag]:
        if not self.is_valid():
            return Flag.objects.none()
        chosen, flags = self.query, Flag.objects.filter(conversation__is_archived=False)
        if "group" in chosen:
            kind, _, subject = chosen["group"].partition(":")
            flags = flags.filter(kind=kind, subject=subject)
        if "kind" in chosen:
            flags = flags.filter(kind=chosen["kind"])
        if "app" in chosen:
            flags = flags.filter(conversation__app=chosen["app"])
        if "label" in chosen:
            flags = flags.filter(conversation__review_labels__text=ReviewLabel.normalised(chosen["label"]))
        if chosen.get("state") != "all":
            flags = flags.filter(resolved_at__isnull="state" not in chosen)
        if (since := self.since) and not of_all_time:
            flags = flags.filter(created_at__gte=since)
        mine, free = Q(assignee=reviewer), Q(assignee=None)
        return flags.filter(
            {"me": mine, "nobody": free, "free": mine | free}.get(chosen.get("assigned", ""), Q())
        )


@dataclass(frozen=True)
class Group:
    kind: str
    subject: str
    chats: int
    assigned: int
    first: datetime
    latest: datetime
    app: str
    apps: int
    newest_flag: int

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.subject}"

    @property
    def headline(self) -> str:
        return headline(self.kind, self.subject)


def groups(flags: QuerySet[Flag]) -> list[Group]:
    """The largest first. There is one more than `MOST_GROUPS` if some are left out."""
    rows = flags.values("kind", "subject").annotate(
        chats=Count("conversation", distinct=True),
        assigned=Count("conversation", distinct=True, filter=Q(assignee__isnull=False)),
        first=Min("created_at"),
        latest=Max("created_at"),
        app=Min("conversation__app"),
        apps=Count("conversation__app", distinct=True),
        newest_flag=Max("pk"),
    )
    return [Group(**row) for row in rows.order_by("-chats", "-latest", "kind", "subject")[: MOST_GROUPS + 1]]


def chats(flags: QuerySet[Flag]) -> QuerySet[Any]:
    """Each conversation once, with when it was first flagged, the newest first."""
    firsts = flags.values("conversation").annotate(first=Min("created_at"), count=Count("pk"))
    return firsts.order_by("-first", "-conversation")


def neighbour(flags: QuerySet[Flag], current: Flag | None, *, backwards: bool = False) -> Flag | None:
    """The first flag of the conversation after the current one, which may itself have left the queue."""
    found = chats(flags)
    if current:
        beyond = "gt" if backwards else "lt"
        is_tie = Q(first=current.created_at) & Q((f"conversation__{beyond}", current.conversation_id))
        found = chats(flags.exclude(conversation=current.conversation_id))
        found = found.filter(Q((f"first__{beyond}", current.created_at)) | is_tie)
    chat = found.last() if backwards else found.first()
    return chat and flags.filter(conversation=chat["conversation"]).order_by("created_at", "pk").first()
