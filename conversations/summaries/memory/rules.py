"""Memory without a model: what each sentence adds, corrects or ends. It would rather miss than invent."""

import re
from collections.abc import Iterable

from django.db.models import QuerySet

from conversations.context import terms
from conversations.models import MemoryItem
from conversations.summaries.memory import assertions, denials, phrases
from conversations.summaries.memory.candidates import Candidate, candidates_in, holds, sentences_in, slots_in
from conversations.summaries.memory.store import MemoryStore
from conversations.summaries.memory.topics import topic_of
from conversations.summaries.reading import Passage
from ctxkit.caches import Cache

Kind = MemoryItem.Kind

# A correction is looked for among this many of the latest items.
ITEMS_SEARCHED = 200
# "Never mind" is about one of this many.
ITEMS_JUST_SAID = 3


def would_change(memory: QuerySet[MemoryItem], passages: Iterable[Passage]) -> bool:
    """Whether the passages seem to add to `memory`, correct it or settle one of its questions."""
    said = [(sentence, passage) for passage in passages for sentence in sentences_in(passage)]
    if any(candidates_in(sentence, passage) or _corrects(sentence, passage) for sentence, passage in said):
        return True
    if any(_takes_back(sentence, passage) for sentence, passage in said) and memory.exists():
        return True
    return (
        any(_settles(sentence, []) for sentence, _ in said) and memory.filter(kind=Kind.UNRESOLVED).exists()
    )


def extract(store: MemoryStore, passages: Iterable[Passage]) -> None:
    for passage in passages:
        is_correction = False
        said = sentences_in(passage)
        for at, sentence in enumerate(said):
            if _takes_back(sentence, passage):
                _take_back(store, said[at:], passage)
            # "I changed my mind. Let's use Redis." is one correction in two sentences.
            is_correction = is_correction or _corrects(sentence, passage)
            _read(store, sentence, passage, is_correction)


def _takes_back(sentence: str, passage: Passage) -> bool:
    if passage.speaker != "user":
        return False
    is_bare = denials.NEVER_MIND.search(sentence) or denials.NOT_TRUE.search(sentence)
    return bool(is_bare or _swaps_wish(sentence) or any(denials.denials_in(sentence)))


def _swaps_wish(sentence: str) -> bool:
    return "instead" in sentence.lower() and bool(phrases.STATEMENTS[Kind.CONTEXT].search(sentence))


def _take_back(store: MemoryStore, rest: list[str], passage: Passage) -> None:
    """End what the first of the remaining sentences denies, or else what was said last."""
    sentence = rest[0]
    found = list(denials.denials_in(sentence))
    denied = [
        item
        for item in store.current[-ITEMS_SEARCHED:]
        if any(denial.takes_back(item.kind, item.topic, item.text) for denial in found)
    ]
    last = store.current[-ITEMS_JUST_SAID:]
    is_vague = any(denial.scope == denials.WISH and not denial.subject for denial in found)
    if not denied and _looks_back(denials.NOT_TRUE, sentence):
        denied = last[-1:]
    elif not denied and (is_vague or _looks_back(denials.NEVER_MIND, sentence) or _swaps_wish(sentence)):
        is_about_a_value = any(any(slots_in(each)) or phrases.VALUE.search(each) for each in rest)
        denied = [] if is_about_a_value else [item for item in last if denials.is_wish(item.text)][-1:]
    for item in denied:
        store.end(item, passage)
    if found and assertions.CUT not in sentence and not candidates_in(sentence, passage):
        store.note_denial(sentence, passage)


def _looks_back(cue: re.Pattern[str], sentence: str) -> bool:
    """In "I want to upgrade, no, never mind", the cue is about its own sentence."""
    found = cue.search(sentence)
    statements = [*phrases.STATEMENTS.values(), *(slot.pattern for slot in phrases.SLOTS)]
    return bool(found and not any(each.search(sentence, 0, found.start()) for each in statements))


def _read(store: MemoryStore, sentence: str, passage: Passage, is_correction: bool) -> None:
    candidates = candidates_in(sentence, passage)
    if _settles(sentence, candidates) and (question := _closest(store, Kind.UNRESOLVED, sentence, share=0.3)):
        store.end(question, passage)
    if is_correction and not candidates:
        _replace_values(store, sentence, passage)
    for candidate in candidates:
        if store.accepts(candidate.text) and not _is_repeat(store, candidate, passage):
            if outdated := _outdated(store, candidate, is_correction):
                store.end(outdated, passage)
            store.add(candidate.kind, candidate.text, passage, candidate.topic)


def _corrects(sentence: str, passage: Passage) -> bool:
    return passage.speaker == "user" and bool(phrases.CORRECTION.search(sentence))


def _settles(sentence: str, candidates: list[Candidate]) -> bool:
    kinds = {candidate.kind for candidate in candidates}
    if Kind.UNRESOLVED in kinds or phrases.NOT_ASSERTED.search(sentence):
        return False
    if Kind.DECISIONS in kinds or any(candidate.topic for candidate in candidates):
        return True
    return bool(phrases.SETTLED.search(sentence)) and not phrases.NEGATION.search(sentence)


def _is_repeat(store: MemoryStore, candidate: Candidate, passage: Passage) -> bool:
    return passage.speaker == "assistant" and bool(_closest(store, candidate.kind, candidate.text, share=0.5))


def _outdated(store: MemoryStore, candidate: Candidate, is_correction: bool) -> MemoryItem | None:
    """The item that `candidate` replaces."""
    if topic := topic_of(candidate.kind, candidate.topic, candidate.text):
        items = store.current if candidate.topic else store.current[-ITEMS_SEARCHED:]
        same = (item for item in reversed(items) if topic_of(item.kind, item.topic, item.text) == topic)
        if (latest := next(same, None)) or candidate.topic:
            return latest
    if candidate.kind not in (Kind.PREFERENCES, Kind.DECISIONS):
        return None
    if not is_correction:
        return _closest(store, candidate.kind, candidate.text, share=1)
    alike = [
        item for item in store.current[-ITEMS_SEARCHED:] if item.kind == candidate.kind and not item.topic
    ]
    was_just_said = bool(alike) and alike[-1] is store.current[-1]
    is_the_only_one = len(alike) == 1 and phrases.REVERSAL.search(candidate.text)
    guess = alike[-1] if was_just_said or is_the_only_one else None
    return _closest(store, candidate.kind, candidate.text, share=0.2) or guess


def _closest(store: MemoryStore, kind: str, text: str, *, share: float) -> MemoryItem | None:
    """The latest item of that kind whose subject `text` repeats most, and by at least `share`."""
    subject = _subject(text)
    best = None
    for item in store.current[-ITEMS_SEARCHED:]:
        words = _subject(item.text) if item.kind == kind else frozenset()
        if words and len(words & subject) / len(words) >= share:
            best, share = item, len(words & subject) / len(words)
    return best


_subjects: Cache[str, frozenset[str]] = Cache(max_bytes=2_000_000)


def _subject(text: str) -> frozenset[str]:
    return _subjects.get_or_set(text, lambda: _read_subject(text))


def _read_subject(text: str) -> frozenset[str]:
    """What a sentence is about, without the phrasing that all of its kind share."""
    for pattern in (*phrases.STATEMENTS.values(), phrases.CORRECTION):
        text = pattern.sub(" ", text)
    return frozenset(terms(text.removeprefix("Assistant: ")))


def _replace_values(store: MemoryStore, sentence: str, passage: Passage) -> None:
    """Follow "Sorry, I meant 48214": the old value is the one named too, or the latest that looks alike."""
    values = phrases.VALUE.findall(sentence)
    held = [
        (value, item)
        for item in store.current[-ITEMS_SEARCHED:]
        for value in phrases.VALUE.findall(item.text)
    ]
    new = set(values) - {value for value, _ in held}
    if len(new) != 1:
        return
    [value] = new
    if not any(match[0] == value and holds(match) for match in phrases.VALUE.finditer(sentence)):
        return
    candidates = [(old, item) for old, item in held if old in values]
    if not candidates and phrases.TYPO.search(sentence):
        candidates = [(old, item) for old, item in held if _shape(old) == _shape(value)]
    if candidates:
        old, item = candidates[-1]
        store.end(item, passage)
        store.add(item.kind, item.text.replace(old, value), passage, item.topic)


def _shape(value: str) -> str:
    return re.sub(r"\w", "_", value)
