"""What an operator's edit changed: the values that it replaced, and the sentences that they wrote."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from conversations.context.corrections import REMOVED, Replacement, holds
from conversations.context.values import find_values
from conversations.context.words import UNSPACED, sentences, terms

LONG_SENTENCE = 300  # Characters. Of a longer one, only the part that changed counts as the operator's.
MAX_CONTEXT_WORDS = 3

_WORD = rf"[{UNSPACED}]|[^\W{UNSPACED}]+(?:'[a-z]+)?"
_NAME = re.compile(r"(?<=[\w,] )[A-ZÀ-Þ][a-zß-ɏ]+(?:[ -][A-ZÀ-Þ][a-zß-ɏ]+)*\b")
_WEEKDAY = re.compile(r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day")
_UNSPACED_WORD = re.compile(f"[{UNSPACED}]{{2,}}")
_END_MARKS = ".!。！ "


def replacements(before: str, after: str) -> list[Replacement]:
    """What must change in other text, now that `before` reads `after`.

    A value or a name is replaced wherever it stands. Plain words are replaced only with their neighbours,
    so that "window seats" changes and "the window" does not.
    """
    before, after = before.strip(_END_MARKS), after.strip(_END_MARKS)
    if not before or not after or holds(after, before):
        return []
    found = [Replacement(before, after), *_changes(before, after)]
    if " " in before:  # Memory capitalises what may have been the middle of a sentence.
        found.append(Replacement(before[0].lower() + before[1:], after))
    return list({each.old: each for each in found}.values())


def values_in(text: str) -> dict[str, str]:
    """The identifiers, amounts, dates, addresses and names in `text`, in order, each with its kind."""
    kinds = {found.value: found.kind for found in find_values(text)}
    for name in _NAME.findall(text):
        if not _WEEKDAY.fullmatch(name) and not any(name in value for value in kinds):
            kinds[name] = "name"
    return dict(sorted(kinds.items(), key=lambda pair: text.find(pair[0])))


def _changes(before: str, after: str) -> Iterator[Replacement]:
    old_values, new_values = values_in(before), values_in(after)
    gone = {value: kind for value, kind in old_values.items() if not holds(after, value)}
    added = {value: kind for value, kind in new_values.items() if not holds(before, value)}
    for value, kind in list(gone.items()):
        if match := next((new for new in added if added[new] == kind), None):
            del gone[value], added[match]
            yield Replacement(value, match)

    old, new = _words(before, old_values), _words(after, new_values)
    matcher = SequenceMatcher(None, [word[0] for word in old], [word[0] for word in new], autojunk=False)
    for change, start, stop, new_start, new_stop in matcher.get_opcodes():
        if change != "replace":
            continue
        was = before[old[start].start() : old[stop - 1].end()]
        now = after[new[new_start].start() : new[new_stop - 1].end()]
        if values := [word[0] for word in old[start:stop] if word[0] in old_values]:
            for value in filter(gone.__contains__, values):
                is_swap = value == was and new_stop - new_start == 1
                if is_swap or gone[value] != "name":
                    yield Replacement(value, now if is_swap else REMOVED)
        elif _UNSPACED_WORD.fullmatch(was):
            yield Replacement(was, now)
        else:
            yield from _with_neighbours(before, old, range(start, stop), now)


def _words(text: str, values: dict[str, str]) -> list[re.Match[str]]:
    whole_values = map(re.escape, sorted(values, key=len, reverse=True))
    return list(re.finditer("|".join([*whole_values, _WORD]), text))


def _with_neighbours(
    text: str, words: list[re.Match[str]], changed: range, now: str
) -> Iterator[Replacement]:
    """The changed words, as far as the nearest word of substance on either side."""
    start, end = words[changed.start].start(), words[changed[-1]].end()
    following = words[changed.stop : changed.stop + MAX_CONTEXT_WORDS]
    preceding = reversed(words[max(changed.start - MAX_CONTEXT_WORDS, 0) : changed.start])
    if last := next((word for word in following if terms(word[0])), None):
        yield Replacement(text[start : last.end()], now + text[end : last.end()])
    if first := next((word for word in preceding if terms(word[0])), None):
        yield Replacement(text[first.start() : end], text[first.start() : start] + now)


def operator_sentences(text: str, base: str = "", inherited: Sequence[str] = ()) -> list[str]:
    """The sentences of a summary that operators wrote, those of the newest edit first.

    `text` is an edit of `base`, of which operators had written `inherited`.
    """
    before, after = set(sentences(base)), sentences(text)
    replaced = sorted(sentence for sentence in before - set(after) if len(sentence) > LONG_SENTENCE // 2)
    written = [sentence for sentence in after if sentence not in before]
    # The end is where people add things, so it leads those of one edit.
    parts = [_changed_part(sentence, replaced) for sentence in [*written[-1:], *written[:-1]]]
    return list(dict.fromkeys(filter(None, [*parts, *(each for each in inherited if each in text)])))


def _changed_part(sentence: str, replaced: list[str]) -> str:
    """A long sentence, from the word at which it first differs from one that it replaced."""
    if len(sentence) <= LONG_SENTENCE:
        return sentence
    shared = max((_shared_length(sentence, old) for old in replaced), default=0)
    word_start = sentence.rfind(" ", max(shared - 40, 0), shared + 1) + 1
    return sentence[word_start or shared :].strip()


def _shared_length(one: str, other: str) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def trace_operator_sentences(oldest_first: Sequence[Any]) -> None:
    """Set `operator_sentences` on a conversation's summary rows from release 0.1.0, which had none."""
    by_version = {summary.version: summary for summary in oldest_first}
    for summary in oldest_first:
        base = by_version.get(summary.based_on)
        text, inherited = (base.summary, base.operator_sentences) if base else ("", [])
        if summary.source == "operator":
            summary.operator_sentences = operator_sentences(summary.summary, text, inherited)
        else:
            summary.operator_sentences = [each for each in inherited if each in summary.summary]
