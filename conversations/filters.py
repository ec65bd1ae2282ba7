"""The conversation list's filters. The lab chooses its conversations with the same ones."""

from collections.abc import Iterable
from datetime import date, datetime, time
from functools import partial
from typing import Any

import django_filters
from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from conversations import search
from conversations.analysis.flags import checking
from conversations.models import Conversation, ConversationTag, Exchange, Flag, ReviewLabel
from ctxkit import tags

Conversations = QuerySet[Conversation]

MAX_CHOICES = 40
FEW = 500
CATCH_UP_SECONDS = 3.0
FLAGS = {
    "forgot": "Forgot a fact",
    "tool_error": "A tool failed",
    "refusal": "The model refused",
    "cut_off": "A reply was cut off",
    "loop": "Went in a loop",
    "wants_human": "Asked for a person",
    "bad_feedback": "Bad feedback",
    "near_window": "Near the window",
    "failed": "Has failed calls",
    "unpriced": "Has unpriced calls",
    "secret": "Holds a secret",
}
_FLAG_COLUMNS = {  # The writer keeps these, so they are never due.
    "forgot": Q(forgot=True),
    "near_window": Q(near_window=True),
    "failed": Q(failed_calls__gt=0),
    "unpriced": Q(unpriced_calls__gt=0),
    "secret": Q(has_secret=True),
}
USUAL_STOPS = ["end_turn", "tool_use"]
UNUSUAL_STOPS = ["max_tokens", "model_context_window_exceeded", "refusal", "pause_turn", "stop_sequence"]


def values_in_use(column: str) -> list[tuple[str, str]]:
    """Choices for a menu. Each is one hop in the column's index, where DISTINCT would read all of it."""
    values = Conversation.objects.order_by(column).values_list(column, flat=True)
    found = [""]
    while len(found) <= MAX_CHOICES and (value := values.filter(**{f"{column}__gt": found[-1]}).first()):
        found.append(value)
    return [(value, value or "Any") for value in found]


def _by_id_if_few(ids: QuerySet[Any, Any], test: Q | Exists) -> Q | Exists:
    """Testing each row down the list fills a page soon only where many pass. A few are found by index."""
    few = list(ids[:FEW])
    return Q(pk__in=few) if len(few) < FEW else test


def _having(conversations: Conversations, parts: QuerySet[Any]) -> Conversations:
    has_one = Exists(parts.filter(conversation=OuterRef("pk")))
    return conversations.filter(_by_id_if_few(parts.values_list("conversation", flat=True), has_one))


def tagged(conversations: Conversations, filters: Iterable[str]) -> Conversations:
    for text in filters:
        conversations = _having(conversations, ConversationTag.objects.filter(tags.condition(text)))
    return conversations


def flagged(conversations: Conversations, flag: str) -> Conversations:
    """Conversations that have just changed are checked first, for a few seconds at most."""
    if flag in _FLAG_COLUMNS:
        return conversations.filter(_FLAG_COLUMNS[flag])
    checking.catch_up(CATCH_UP_SECONDS, among=conversations)
    return _having(conversations, Flag.objects.filter(kind=flag))


def count_unchecked(flag: str | None) -> int:
    """How many conversations a filter by that flag may have missed."""
    return checking.count_due() if flag and flag not in _FLAG_COLUMNS else 0


class TagFilter(django_filters.Filter):  # type: ignore[misc]
    field_class = tags.FiltersField

    def filter(self, conversations: Conversations, filters: list[str]) -> Conversations:
        return tagged(conversations, filters)


class Menu(forms.Select):
    """Offers the values in use, and keeps showing one from the URL that is not among them."""

    def __init__(self, column: str) -> None:
        super().__init__()
        self.offered = partial(values_in_use, column)

    def optgroups(self, name: str, value: list[str], attrs: dict[str, Any] | None = None) -> Any:
        self.choices = list(({chosen: chosen for chosen in value} | dict(self.offered())).items())
        return super().optgroups(name, value, attrs)


class DayFilter(django_filters.DateFilter):  # type: ignore[misc]
    """Compares with an edge of the day, so that the column's index serves it."""

    def __init__(self, edge: time, **kwargs: Any) -> None:
        in_range = [MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(2999, 12, 31))]
        super().__init__(widget=forms.DateInput({"type": "date"}), validators=in_range, **kwargs)
        self.edge = edge

    def filter(self, conversations: Conversations, day: date | None) -> Any:
        moment = day and datetime.combine(day, self.edge, timezone.get_current_timezone())
        return super().filter(conversations, moment)


class ConversationFilter(django_filters.FilterSet):  # type: ignore[misc]
    """`.qs` is every match. The list page takes `.unsearched`, and leaves `q` to `search.page`."""

    q = django_filters.CharFilter(
        label="Search",
        method="holding",
        max_length=search.MAX_QUERY_LENGTH,
        widget=forms.SearchInput({"placeholder": "Any part of a message, title or id"}),
    )
    user = django_filters.CharFilter("user_id", label="User", widget=forms.TextInput({"placeholder": "Any"}))
    app = django_filters.CharFilter(label="App", strip=False, widget=Menu("app"))
    model = django_filters.CharFilter(label="Model", strip=False, widget=Menu("model"))
    tag = TagFilter(label="Tag")
    since = DayFilter(time.min, field_name="last_updated", lookup_expr="gte", label="Last active from")
    until = DayFilter(time.max, field_name="last_updated", lookup_expr="lte", label="Last active to")
    flag = django_filters.ChoiceFilter(
        label="Flag",
        method="flagged",
        empty_label="Any",
        choices=list(FLAGS.items()),
    )
    label = django_filters.CharFilter(label="Review label", method="labelled", max_length=50)
    stop = django_filters.ChoiceFilter(
        label="Stop reason",
        method="stopped_by",
        empty_label="Any",
        choices=[(reason, reason) for reason in UNUSUAL_STOPS + USUAL_STOPS],
    )
    slower = django_filters.NumberFilter(
        label="A call slower than (s)", method="slower_than", min_value=0, max_value=86_400
    )
    archived = django_filters.ChoiceFilter(
        label="Archived", method="by_archive", empty_label="Hide", choices=[("all", "Show"), ("only", "Only")]
    )

    class Meta:
        model = Conversation
        fields: list[str] = []

    def __init__(self, data: Any = None, queryset: Conversations | None = None, **kwargs: Any) -> None:
        super().__init__(data or {}, queryset, **kwargs)  # Always bound: no choice hides the archive too.

    @property
    def unsearched(self) -> Conversations:
        return self.filter_queryset(self.queryset, skip="q")

    def filter_queryset(self, queryset: Conversations, skip: str = "") -> Conversations:
        if not self.is_valid():
            return queryset.none()
        for name, value in self.form.cleaned_data.items():
            if name != skip:
                queryset = self.filters[name].filter(queryset, value)
        return queryset if self.form.cleaned_data["archived"] else queryset.filter(is_archived=False)

    def holding(self, conversations: Conversations, name: str, query: str) -> Conversations:
        return search.matching(conversations, query)

    def flagged(self, conversations: Conversations, name: str, flag: str) -> Conversations:
        return flagged(conversations, flag)

    def labelled(self, conversations: Conversations, name: str, text: str) -> Conversations:
        return _having(conversations, ReviewLabel.objects.filter(text=ReviewLabel.normalised(text)))

    def stopped_by(self, conversations: Conversations, name: str, reason: str) -> Conversations:
        return _having(conversations, Exchange.objects.main().filter(stop_reason=reason))

    def slower_than(self, conversations: Conversations, name: str, seconds: float) -> Conversations:
        is_slow = Q(slowest_ms__gt=int(seconds * 1000))
        ids = Conversation.objects.filter(is_slow).order_by("slowest_ms").values_list("pk", flat=True)
        return conversations.filter(_by_id_if_few(ids, is_slow))

    def by_archive(self, conversations: Conversations, name: str, choice: str) -> Conversations:
        return conversations.filter(is_archived=True) if choice == "only" else conversations
