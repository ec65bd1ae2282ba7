"""Conversations grouped by one tag's values. One that has several values is in the group of each."""

from typing import Any, NamedTuple

from django.db.models import Count, Exists, OuterRef, QuerySet, Sum

from conversations.models import Conversation, ConversationTag


class Group(NamedTuple):
    """The conversations with one value. Those that lack the tag have the key ""."""

    key: str
    conversations: int
    messages: int
    unpriced_calls: int
    cost_nanos: int | None


def by_tag(
    conversations: QuerySet[Conversation], key: str, skip: int = 0, count: int | None = None
) -> list[Group]:
    """The largest first. The group of those that lack the tag comes before them all."""
    conversations = conversations.order_by()
    tagged = ConversationTag.objects.filter(key=key).exclude(value="")
    sums = {
        "count": Count("pk"),
        "all_messages": Sum("message_count"),
        "unpriced": Sum("unpriced_calls"),
        "cost": Sum("cost_nanos"),
    }
    lacking = conversations.filter(~Exists(tagged.filter(conversation=OuterRef("pk"))))
    untagged = Group("", *lacking.aggregate(**sums).values())
    first = [untagged] if untagged.conversations else []
    start, stop = max(skip - len(first), 0), None if count is None else skip + count - len(first)
    groups: QuerySet[Any, Any] = (
        conversations.filter(tags__key=key, tags__value__gt="").values_list("tags__value").annotate(**sums)
    )
    return [*first[skip:], *map(Group._make, groups.order_by("-count", "tags__value")[start:stop])]
