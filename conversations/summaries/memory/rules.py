"""Memory without a model: people's own words, picked out by phrasing. It would rather miss than invent."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from django.db.models import QuerySet

from conversations.context import sentences, terms
from conversations.models import MemoryItem
from conversations.summaries.memory import phrases
from conversations.summaries.memory.notebook import MAX_ITEM_CHARACTERS, Notebook
from conversations.summaries.reading import Passage

Kind = MemoryItem.Kind

# Longer than this, a message is a pasted document, and its "I" is somebody else.
MAX_SPEECH_CHARACTERS = 4000
# A correction is looked for among this many of the latest items.
REACH = 200


@dataclass(frozen=True)
class Note:
    kind: str
    text: str
    topic: str = ""


def would_change(memory: QuerySet[MemoryItem], passages: Iterable[Passage]) -> bool:
    """Whether the passages seem to add to `memory`, correct it or settle one of its questions."""
    said = [(sentence, passage) for passage in passages for sentence in _speech(passage)]
    if any(_notes(sentence, passage) or _corrects(sentence, passage) for sentence, passage in said):
        return True
    return (
        any(_settles(sentence, []) for sentence, _ in said) and memory.filter(kind=Kind.UNRESOLVED).exists()
    )


def extract(notebook: Notebook, passages: Iterable[Passage]) -> None:
    for passage in passages:
        is_correction = False
        for sentence in _speech(passage):
            # "I changed my mind. Let's use Redis." is one correction in two sentences.
            is_correction = is_correction or _corrects(sentence, passage)
            _read(notebook, sentence, passage, is_correction)


def _read(notebook: Notebook, sentence: str, passage: Passage, is_correction: bool) -> None:
    notes = _notes(sentence, passage)
    if _settles(sentence, notes) and (question := _closest(notebook, Kind.UNRESOLVED, sentence, share=0.3)):
        notebook.end(question, passage)
    if is_correction and not notes:
        _replace_values(notebook, sentence, passage)
    for note in notes:
        if notebook.accepts(note.text) and not _is_echo(notebook, note, passage):
            if outdated := _outdated(notebook, note, is_correction):
                notebook.end(outdated, passage)
            notebook.add(note.kind, note.text, passage, note.topic)


def _speech(passage: Passage) -> list[str]:
    """The sentences that a person said, each with the reason that follows it."""
    if passage.speaker not in ("user", "assistant") or len(passage.text) > MAX_SPEECH_CHARACTERS:
        return []
    said: list[str] = []
    for sentence in sentences(passage.text.replace("’", "'")):
        if said and phrases.REASON.match(sentence):
            said[-1] += f" {sentence}"
        elif '{"' not in sentence:  # A tool call's arguments.
            said.append(sentence)
    return [sentence for sentence in said if len(sentence) <= MAX_ITEM_CHARACTERS]


def _notes(sentence: str, passage: Passage) -> list[Note]:
    kind = next((kind for kind, pattern in phrases.STATEMENTS.items() if pattern.search(sentence)), None)
    if phrases.NOT_ASSERTED.search(sentence):
        kind = Kind.UNRESOLVED if phrases.LASTING_QUESTION.search(sentence) else None
    if passage.speaker == "assistant":
        return [Note(kind, f"Assistant: {sentence}")] if kind in (Kind.DECISIONS, Kind.UNRESOLVED) else []
    slots = list(_slots(sentence))
    # The sentence would repeat a slot's value, and go on saying it after a correction.
    if kind is None or (slots and kind in (Kind.CONTEXT, *(slot.kind for slot in slots))):
        return slots
    return [*slots, Note(kind, sentence)]


def _slots(sentence: str) -> Iterator[Note]:
    for slot in phrases.SLOTS:
        for match in slot.pattern.finditer(sentence):
            text = match[0].strip()
            yield Note(slot.kind, text[0].upper() + text[1:], slot.topic.format(**match.groupdict()).lower())
        sentence = slot.pattern.sub(";", sentence)


def _corrects(sentence: str, passage: Passage) -> bool:
    return passage.speaker == "user" and bool(phrases.CORRECTION.search(sentence))


def _settles(sentence: str, notes: list[Note]) -> bool:
    kinds = {note.kind for note in notes}
    if Kind.UNRESOLVED in kinds or phrases.NOT_ASSERTED.search(sentence):
        return False
    if Kind.DECISIONS in kinds or any(note.topic for note in notes):
        return True
    return bool(phrases.SETTLED.search(sentence)) and not phrases.NEGATION.search(sentence)


def _is_echo(notebook: Notebook, note: Note, passage: Passage) -> bool:
    return passage.speaker == "assistant" and bool(_closest(notebook, note.kind, note.text, share=0.5))


def _outdated(notebook: Notebook, note: Note, is_correction: bool) -> MemoryItem | None:
    """The item that `note` replaces."""
    if note.topic:
        return next((item for item in reversed(notebook.current) if item.topic == note.topic), None)
    if note.kind not in (Kind.PREFERENCES, Kind.DECISIONS):
        return None
    if not is_correction:
        return _closest(notebook, note.kind, note.text, share=1)
    alike = [item for item in notebook.current[-REACH:] if item.kind == note.kind and not item.topic]
    was_just_said = bool(alike) and alike[-1] is notebook.current[-1]
    is_the_only_one = len(alike) == 1 and phrases.REVERSAL.search(note.text)
    guess = alike[-1] if was_just_said or is_the_only_one else None
    return _closest(notebook, note.kind, note.text, share=0.2) or guess


def _closest(notebook: Notebook, kind: str, text: str, *, share: float) -> MemoryItem | None:
    """The latest item of that kind whose subject `text` repeats most, and by at least `share`."""
    subject = _subject(text)
    best = None
    for item in notebook.current[-REACH:]:
        words = _subject(item.text) if item.kind == kind else frozenset()
        if words and len(words & subject) / len(words) >= share:
            best, share = item, len(words & subject) / len(words)
    return best


@lru_cache(maxsize=4 * REACH)
def _subject(text: str) -> frozenset[str]:
    """What a sentence is about, without the phrasing that all of its kind share."""
    for pattern in (*phrases.STATEMENTS.values(), phrases.CORRECTION):
        text = pattern.sub(" ", text)
    return frozenset(terms(text.removeprefix("Assistant: ")))


def _replace_values(notebook: Notebook, sentence: str, passage: Passage) -> None:
    """Follow "Sorry, I meant 48214": the old value is the one named too, or the latest that looks alike."""
    values = phrases.VALUE.findall(sentence)
    held = [(value, item) for item in notebook.current[-REACH:] for value in phrases.VALUE.findall(item.text)]
    new = set(values) - {value for value, _ in held}
    if len(new) != 1:
        return
    [value] = new
    candidates = [(old, item) for old, item in held if old in values]
    if not candidates and phrases.SLIP.search(sentence):
        candidates = [(old, item) for old, item in held if _shape(old) == _shape(value)]
    if candidates:
        old, item = candidates[-1]
        notebook.end(item, passage)
        notebook.add(item.kind, item.text.replace(old, value), passage, item.topic)


def _shape(value: str) -> str:
    return re.sub(r"\w", "_", value)
