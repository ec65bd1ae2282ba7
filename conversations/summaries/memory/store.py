"""The checks that every extracted item passes, whoever found it."""

from conversations.context import MASK, Corrections, has_secret
from conversations.context.corrections import REMOVED
from conversations.corrections import corrections_of, with_corrected_text
from conversations.models import Conversation, MemoryItem
from conversations.summaries.memory.topics import normalised
from conversations.summaries.reading import Passage

MAX_ITEM_CHARACTERS = 500


class MemoryStore:
    """A conversation's memory, open for extraction. What an operator edited or deleted stays so."""

    corrections = Corrections()

    def __init__(self, conversation: Conversation, source: MemoryItem.Source) -> None:
        self.conversation = conversation
        self.source = source
        self.corrections = corrections_of(conversation)
        items = with_corrected_text(conversation.memory.cited(), self.corrections)
        for item in items:
            item.text = item.corrected_text  # Never saved: new messages are compared with what is sent.
        self._load(items)

    def _load(self, items: list[MemoryItem]) -> None:
        self.current = [item for item in items if item.is_current]
        self.deleted = [item for item in items if item.is_deleted]
        self._rejected = {normalised(item.extracted_text) for item in items}
        self._rejected |= {normalised(item.text) for item in self.deleted}
        self._known = {normalised(item.text): item for item in self.current}

    def find(self, text: str) -> MemoryItem | None:
        """The current item that says this, whatever the case and punctuation."""
        return self._known.get(normalised(text))

    def accepts(self, text: str) -> bool:
        key = normalised(text)
        is_new = bool(key) and key not in self._known and key not in self._rejected
        is_whole = MASK not in text and REMOVED not in text
        return is_new and is_whole and len(text) <= MAX_ITEM_CHARACTERS and not has_secret(text)

    def add(self, kind: str, text: str, passage: Passage, topic: str = "") -> None:
        text = self.corrections.apply(text)
        if self.accepts(text):
            item = self._save_new(kind, text, passage, topic)
            self.current.append(item)
            self._known[normalised(text)] = item

    def end(self, item: MemoryItem, passage: Passage) -> None:
        """Record that `passage` corrected or settled `item`."""
        if self._save_end(item, passage):
            self.current.remove(item)
            self._known.pop(normalised(item.text), None)

    def note_denial(self, sentence: str, passage: Passage) -> None:
        """Keep it as an item that ends at once. It takes back what the user's other conversations hold."""
        if self.accepts(sentence):
            self._save_denial(sentence, passage)

    def _save_denial(self, sentence: str, passage: Passage) -> None:
        self._save_end(self._save_new(MemoryItem.Kind.CONTEXT, sentence, passage, ""), passage)

    def _save_new(self, kind: str, text: str, passage: Passage, topic: str) -> MemoryItem:
        return self.conversation.memory.create(
            kind=kind, text=text, topic=topic, message_id=passage.message_id, source=self.source
        )

    def _save_end(self, item: MemoryItem, passage: Passage) -> bool:
        # The condition also covers an edit that was saved after this store was loaded.
        return bool(
            MemoryItem.objects.filter(pk=item.pk, edited_by="").update(ended_by_id=passage.message_id)
        )
