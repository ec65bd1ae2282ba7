"""Noticing that a bot has forgotten a fact that its request had dropped.

The surest sign needs no language: the customer types it again. The others are that the bot asks for it, and
that the customer asks what it was.
"""

import re
from collections.abc import Iterator

from conversations.context import asking
from conversations.context.facts import HIGH_SCORE, KeyFact, key_facts
from conversations.context.history import History
from conversations.context.values import find_values
from conversations.context.words import UNSPACED
from conversations.unicode import fold_spelling

LONGEST_ANSWER = 400  # Characters. A longer message does more than answer.
MOST_WORDS_OF_ANSWER = 20
MOST_WORDS_OF_BARE_ANSWER = 3
LONGEST_FUNCTION_WORD = 4  # Letters. In most languages, "it is" and its like are short.

_NAMED_KINDS = ("identifier", "address")
_CLAUSE_BREAK = re.compile(r"[,.:;!?，。：！？、،؛؟।–—\n]")
_ENDING = re.compile(r"(?<=\d)-[a-z]{1,4}$")  # Of grammar, as in the Hungarian "81207-es".
_WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|[^\s{UNSPACED}]*[^\W{UNSPACED}][^\s{UNSPACED}]*")


def forgotten(dropped: History, sent: str, requests: list[str]) -> KeyFact | None:
    """The dropped fact that one of `requests` is about, unless the request or its reply held it after all."""
    of_any_kind = asking.subject(" ".join(each for each in requests if not asking.names_a_value(each)))
    of_identifiers = asking.subject(" ".join(requests))
    for fact in _facts_of(dropped):
        wanted = of_identifiers if fact.kind in _NAMED_KINDS else of_any_kind
        named = asking.subject(f"{fact.label} email" if "@" in fact.value else fact.label)
        if asking.overlap(named, wanted):
            return None if _holds(sent, fact.value) else fact
    return None


def answered_values(message: str) -> list[str]:
    """The identifiers and addresses in a message that is short enough to be an answer."""
    found = find_values(message) if len(message) <= LONGEST_ANSWER else ()
    return [each.value for each in found if each.kind in _NAMED_KINDS]


def retyped(dropped: History, sent: str, reply: str, answer: str) -> KeyFact | None:
    """The customer's own dropped fact that they had to give again, in `answer` to `reply`."""
    given = [each for value in answered_values(answer) for each in (_ENDING.sub("", value), value)]
    values = {_spelling(value): value for value in given}
    for fact in _facts_of(dropped):
        value = values.get(_spelling(fact.value))
        is_lost = value and fact.speaker == "user" and not _holds(f"{sent}\n{reply}", fact.value)
        if value and is_lost and _was_prompted(fact, reply, answer, value):
            return fact
    return None


def _was_prompted(fact: KeyFact, reply: str, answer: str, value: str) -> bool:
    """People also name their order again of their own accord."""
    rest = answer.replace(value, " ")
    words = len(_WORD.findall(rest))
    if not words or asking.says_it_repeats(rest):
        return True
    if words > MOST_WORDS_OF_ANSWER:
        return False
    if not asking.is_closing(reply) and _only_states(answer, value, fact.label):
        return True
    is_about_it = asking.names_a_value(reply) or asking.overlap(
        asking.subject(fact.label), asking.subject(reply)
    )
    if asking.asks_something(reply):
        is_unasked = asking.is_question(rest) or asking.is_yes_or_no(rest) or asking.is_offer(reply)
        return not is_unasked or words <= 1 or asking.names_a_value(reply)
    if asking.is_question(rest) or asking.is_closing(reply):
        return False
    says_nothing_new = not asking.subject(rest) - asking.subject(fact.label)
    return says_nothing_new or (is_about_it and words <= MOST_WORDS_OF_BARE_ANSWER)


def _only_states(answer: str, value: str, label: str) -> bool:
    """Whether the value's clause is no more than "it is 48213", in any language, and no question follows."""
    before, _, after = answer.partition(value)
    clause = f"{_CLAUSE_BREAK.split(before)[-1]} {_CLAUSE_BREAK.split(after)[0]}"
    words = [word for word in _WORD.findall(clause) if word.casefold() not in label.casefold()]
    are_short = all(len(word) <= LONGEST_FUNCTION_WORD for word in words)
    return len(words) < MOST_WORDS_OF_BARE_ANSWER and are_short and not asking.is_question(after)


def _facts_of(dropped: History) -> Iterator[KeyFact]:
    return (fact for fact in key_facts(dropped) if fact.score >= HIGH_SCORE and fact.speaker != "tool")


def _holds(text: str, value: str) -> bool:
    return value in text or fold_spelling(value) in fold_spelling(text)


def _spelling(value: str) -> str:
    return re.sub(r"[\W_]", "", fold_spelling(value))
