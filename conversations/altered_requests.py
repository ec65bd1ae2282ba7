"""Finds where a bot's recorded requests stopped being the whole history under its present prompt."""

from django.db.models import F, Min, Q

from conversations.context import text_of
from conversations.context.tools import anthropic_tools
from conversations.models import Conversation
from conversations.models.prompts import PartTexts

PROMPTS_READ = 5  # More than this that say the same differ only in their settings.


def first_altered_reply(conversation: Conversation) -> int | None:
    """Its position. Thinking from there on is bound to a prefix that the history does not show."""
    calls = conversation.exchanges.main().filter(reply__superseded=False)
    lacking = Q(held_count__lt=F("reply__position")) | Q(extra__has_any_keys=["inserted", "altered"])
    found = [calls.filter(lacking).aggregate(first=Min("reply__position"))["first"]]
    prompts = calls.exclude(prompt=None).values_list("prompt").annotate(first=Min("reply__position"))
    parts, present = PartTexts(), (conversation.system_prompt, anthropic_tools(conversation.tools))
    for pieces, first in prompts.order_by("first")[:PROMPTS_READ]:
        head = parts.join(pieces)
        if (text_of(head.get("system") or ""), anthropic_tools(head.get("tools") or [])) != present:
            found.append(first)
            break
    return min((position for position in found if position is not None), default=None)
