"""Memory through Claude's structured output."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from conversations import claude
from conversations.context import mask
from conversations.models import Conversation, MemoryItem
from conversations.summaries import prompts
from conversations.summaries.memory.store import MemoryStore
from conversations.summaries.reading import Passage, transcript
from conversations.user_memory.scope import Scope
from conversations.user_memory.statements import Timeline
from costs.models import Purpose
from ctxkit import inputs
from ctxkit.errors import Refused

# The latest items are the ones that new turns repeat and correct. This bounds the prompt.
ITEMS_SHOWN = 200
OTHER_ITEMS_SHOWN = 40
LONGEST_TOPIC = 100


class NewItem(BaseModel):
    kind: Literal["user_profile", "preferences", "decisions", "context", "unresolved"]
    text: str
    message: int = Field(description="The number of the new message that says it.")
    topic: str = Field("", description="What it gives the value of, if a later value would replace it.")


class EndedItem(BaseModel):
    item: int = Field(description="The number of the known item.")
    message: int = Field(description="The number of the new message that corrected or settled it.")


class Changes(BaseModel):
    items: list[NewItem]
    ended: list[EndedItem]


@dataclass(frozen=True)
class ProposedChanges:
    """Claude's answer about some passages, not yet checked."""

    changes: Changes
    passages: dict[int, Passage]

    def apply(self, store: MemoryStore) -> None:
        """Save the changes that cite a new message, so that no item is derived from other items."""
        current = {item.pk: item for item in store.current}
        for ended in self.changes.ended:
            if ended.message in self.passages and ended.item in current:
                store.end(current.pop(ended.item), self.passages[ended.message])
        for new in self.changes.items:
            if new.message in self.passages:
                store.add(new.kind, new.text.strip(), self.passages[new.message], _topic(new.topic))


def ask(store: MemoryStore, passages: list[Passage]) -> ProposedChanges:
    import anthropic

    conversation = store.conversation
    reply = claude.ask(
        conversation,
        Purpose.MEMORY,
        model=conversation.effective_policy.effective_summary_model,
        max_tokens=prompts.REPLY_TOKENS,
        system=prompts.MEMORY,
        messages=[{"role": "user", "content": f"{_known(store)}\n\n{transcript(passages)}"}],
        output_config={"format": {"type": "json_schema", "schema": anthropic.transform_schema(Changes)}},
    )
    text = reply.whole_text()
    try:
        changes = Changes.model_validate(inputs.loads(text))
    except (Refused, ValidationError):
        raise Refused("Claude's answer did not follow the memory schema.") from None
    return ProposedChanges(changes, {passage.position: passage for passage in passages})


def _corrected(item: MemoryItem) -> dict[str, str]:
    return {"corrected_by": "operator"} if item.edited_by else {}


def _topic(given: str) -> str:
    return " ".join(re.findall(r"\w+", mask(given).casefold()))[:LONGEST_TOPIC]


def _from_other_conversations(conversation: Conversation) -> list[str]:
    """With user memory, the topics in use, so that a new value gets the topic of the one that it replaces."""
    if not conversation.context_settings().user_memory:
        return []
    others = Scope.of(conversation).conversations().exclude(pk=conversation.pk)
    current = [each for each in Timeline(others).current() if each.topic][-OTHER_ITEMS_SHOWN:]
    return [prompts.tagged("item_elsewhere", mask(each.text), topic=_topic(each.topic)) for each in current]


def _known(store: MemoryStore) -> str:
    parts = [
        prompts.tagged("item", mask(item.text), number=item.pk, kind=item.kind, **_corrected(item))
        for item in store.current[-ITEMS_SHOWN:]
    ]
    parts += [prompts.tagged("removed_by_operator", mask(item.text)) for item in store.deleted[-ITEMS_SHOWN:]]
    parts += _from_other_conversations(store.conversation)
    return "Known items:\n" + ("\n".join(parts) or "None yet.")
