"""A summary without a model: the sentences that say the most, in the order in which they were said."""

import heapq
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from conversations.context.blocks import block_text, blocks_of, is_call
from conversations.context.dates import dated
from conversations.context.history import History
from conversations.context.masking import known_secrets, masked_text
from conversations.context.secrets import MASK, mask
from conversations.context.tokens import count_text
from conversations.context.words import sentences, terms

LONGEST_SENTENCE = 400  # Characters. A longer one is a pasted log or table.
MOST_PER_MESSAGE = 6
CANDIDATES = 300
REPEATS = 0.7  # A sentence with this share of its terms in those already chosen adds nothing.
PREVIOUS_SHARE = 0.7  # Of the room, for the previous summary when both cannot fit.

_CUES = [
    (
        3.0,
        r"\b(?:decid|decision|agreed|chose|go(?:ing)? with|settled on|we(?:'ll| will) use)"
        r"|决定|选择|同意|就用",
    ),
    (2.5, r"\b(?:because|the reason|so that|due to|that way)\b|因为|原因|所以|为了"),
    (
        2.0,
        r"\b(?:owns?|owner|responsible|deadline|promis|by (?:mon|tues|wednes|thurs|fri)day)|负责|截止|之前",
    ),
    (
        2.0,
        r"\b(?:my \w+(?: \w+)? is|I(?:'m| am) an?|allergic|prefer|I (?:need|want|'d like))\b"
        r"|我叫|我的|喜欢|我想",
    ),
    (2.0, r"\b(?:open question|not (?:yet|sure)|still|actually|instead|correction)\b|还没|待定|其实|改成"),
    (1.5, r"\b(?:ha(?:s|ve) been \w+ed|refund|cancel|booked|failed)|已经|退款|取消"),
    (2.0, r"\d{3}|[$€£¥]\d|\d ?[%元]|@\w"),
    (
        -3.0,
        r"\b(?:thanks?|welcome|anything else|let me know|feel free|could you please)\b|谢谢|不客气|还有什么",
    ),
]
_WEIGHTED_CUES = [(weight, re.compile(pattern, re.IGNORECASE | re.ASCII)) for weight, pattern in _CUES]
_LEADING_MARKUP = re.compile(r"^(?:[-#>*\s]|\d++\.\s){1,400}")


class ScoredSentence(NamedTuple):
    score: float
    order: tuple[int, int]
    text: str
    terms: frozenset[str]


class SentenceIndex:
    """Each message's best sentences. One scores for its cues, and for terms that were rare until then."""

    def __init__(self) -> None:
        self._sentences: list[ScoredSentence] = []
        self._scores = array("d")
        self._before = [0]  # How many sentences come before each message.
        self._seen: Counter[str] = Counter()

    def add(self, history: History, position: int) -> None:
        speaker = history.entries[position].speaker
        lines = []
        for number, sentence in enumerate(_sentences_of(history, position)):
            words = frozenset(terms(sentence) if len(sentence) <= LONGEST_SENTENCE else ())
            if len(words) > 1 or (words and MASK in sentence):  # That the user gave a secret is news too.
                novelty = sum(1 / (1 + self._seen[word]) for word in sorted(words)) / math.sqrt(len(words))
                score = _cue_score(sentence) + min(novelty, 3) + (speaker == "user")
                lines.append(
                    ScoredSentence(score, (position, number), f"- {speaker.capitalize()}: {sentence}", words)
                )
                self._seen.update(words)
        for line in heapq.nlargest(MOST_PER_MESSAGE, lines):
            self._sentences.append(line)
            self._scores.append(line.score)
        self._before.append(len(self._sentences))

    def best(self, start: int, end: int) -> list[ScoredSentence]:
        first, stop = self._before[start], self._before[end]
        scores = np.array(self._scores[first:stop])
        least = np.partition(scores, -CANDIDATES)[-CANDIDATES] if len(scores) > CANDIDATES else -math.inf
        return heapq.nlargest(
            CANDIDATES, (self._sentences[first + at] for at in np.flatnonzero(scores >= least))
        )


def summarise(history: History, start: int, end: int, previous: str = "", tokens: int = 600) -> str:
    """`previous`, carried on through the messages from `start` up to `end`, in about `tokens` tokens."""
    kept = _trimmed(mask(previous), round(tokens * PREVIOUS_SHARE))
    room = max(tokens - count_text(kept), round(tokens * (1 - PREVIOUS_SHARE)))
    chosen = _choose(history, history.index(SentenceIndex, end).best(start, end), room, set(terms(kept)))
    text = "\n".join(filter(None, [kept, *(line.text for line in chosen)]))
    return known_secrets(history, end).mask(text)


def _sentences_of(history: History, position: int) -> Iterator[str]:
    """What a person said. Tools' answers are left to the key facts."""
    entry = history.entries[position]
    if entry.speaker == "tool":
        return
    calls = {block_text(block).partition(" ")[0] for block in blocks_of(entry.content) if is_call(block)}
    for line in masked_text(history, position).splitlines():
        if line.partition(" {")[0] in calls:
            yield f"called {line}"
        else:
            yield from (_LEADING_MARKUP.sub("", each).replace("**", "") for each in sentences(line))


def _cue_score(sentence: str) -> float:
    return sum(weight for weight, cue in _WEIGHTED_CUES if cue.search(sentence, 0, 2 * LONGEST_SENTENCE))


def _choose(
    history: History, candidates: list[ScoredSentence], room: int, covered: set[str]
) -> list[ScoredSentence]:
    chosen = []
    for line in candidates:
        if room < 8:
            break
        if len(line.terms & covered) >= REPEATS * len(line.terms):
            continue
        text = dated(line.text, history.entries[line.order[0]].created_at)
        if (size := count_text(text) + 1) <= room:
            chosen.append(line._replace(text=text))
            covered |= line.terms
            room -= size
    return sorted(chosen, key=lambda line: line.order)


def _trimmed(previous: str, room: int) -> str:
    """The previous summary without its weakest extracts. A line that somebody wrote always stays."""
    lines = previous.splitlines()
    excess = count_text(previous) - room
    extracts = [
        at for at in reversed(range(len(lines))) if lines[at].startswith(("- User: ", "- Assistant: "))
    ]
    dropped = set()
    for at in sorted(extracts, key=lambda at: _cue_score(lines[at])):
        if excess <= 0:
            break
        dropped.add(at)
        excess -= count_text(lines[at]) + 1
    return "\n".join(line for at, line in enumerate(lines) if at not in dropped)
