"""The route that groups conversations by a tag."""

from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from conversations import groups, search
from conversations.api.conversations import ConversationQuery
from ctxkit import inputs, money, paging, tags
from ctxkit.errors import Refused

router = Router(tags=["Conversations"])


class GroupQuery(ConversationQuery):
    group_by: str = Field(description="`tag:KEY`.")


class ConversationGroupOut(Schema):
    key: str = Field(description='The tag\'s value, or "" for the conversations that lack it.')
    conversations: int
    messages: int
    cost_usd: str | None = Field(description="Of the whole conversations. Null when no priced call is known.")
    unpriced_calls: int


@router.get("/conversation-groups", response=paging.PageOut[ConversationGroupOut])
def group_conversations(request: HttpRequest, query: Query[GroupQuery]) -> dict[str, Any]:
    """What `GET /conversations` would list, by a tag's value. One with several values is in each group."""
    if not (key := tags.key_of_group(inputs.clean_text(query.group_by))):
        raise Refused(
            f"group_by takes tag:KEY, with a key of up to {inputs.MAX_ID_LENGTH} characters.", status=422
        )
    matches = search.matching(query.unsearched(), query.q) if query.q else query.unsearched()
    skip = paging.skipped(query.cursor)
    found = groups.by_tag(matches, key, skip, query.limit + 1)
    return {
        "items": [
            group._asdict() | {"cost_usd": money.exact_or_none(group.cost_nanos)}
            for group in found[: query.limit]
        ],
        "next": str(skip + query.limit) if len(found) > query.limit else None,
    }
