"""The few words that say what a value is, taken from around it."""

import re

from conversations.context.secrets import MASK
from conversations.context.words import UNSPACED, terms

MOST_WORDS = 4
MOST_CHARACTERS = 12  # Of a script without spaces.
NEAR = 120  # Characters

_FIELD = re.compile(r'"([A-Za-z_][A-Za-z_ -]{0,39}\d?)"\s*:\s*(?:\[(?:\s*"[^"]*",)*\s*|\{\s*)?"?$')
_CLAUSE_BREAK = re.compile(r"[.!?;,]\s|[\n。！？；，、|{}]")
_MARKUP = re.compile(r'[*`"\[\]()]|^\W+')
_HAS_UNSPACED = re.compile(f"[{UNSPACED}]")
_NAMED_AFTER = re.compile(
    rf"\s?(?:(?:is|was) (?:my|our|the|your) (\w+(?: \w+)?)|是我们?的([{UNSPACED}]{{2,6}}))"
)
_ASKED_FOR = re.compile(
    r"\b(?:your|the) ((?:\w+ ){0,2}?(?:id|number|code|reference|address|e-?mail))\b"
    rf"|[您你]的([{UNSPACED}]{{0,4}}?(?:号码?|地址|邮箱))",
    re.IGNORECASE | re.ASCII,
)
_FILLER_TERMS = {*terms("sure yes yeah ok okay hi hello thanks please course here oh right 好的 对 嗯 就是")}


def label(before: str, after: str, asked: str) -> str:
    """From the first that says anything: a JSON key, the value's clause, the clause before, the question."""
    if field := _FIELD.search(before):
        return field[1].replace("_", " ")
    if before.rstrip().endswith('"'):  # A key of a JSON object: the words before it belong to another value.
        return ""
    *earlier, own = map(_last_words, _CLAUSE_BREAK.split(before[-NEAR:])[-2:])
    if _is_informative(own):
        return own
    if named := _NAMED_AFTER.match(after):
        return named[1] or named[2]
    if earlier and _is_informative(earlier[0]):
        return f"{earlier[0]}, {own}".strip(", ")
    return (_subject_of(asked) if len(before) < NEAR else "") or own


def _subject_of(question: str) -> str:
    if wanted := _ASKED_FOR.findall(question[-4 * NEAR :]):
        return " or ".join(dict.fromkeys(english or chinese for english, chinese in wanted[:2]))
    words = _last_words(question[-NEAR:].rstrip("?？.。 "))
    return words if _is_informative(words) else ""


def _is_informative(words: str) -> bool:
    return not _FILLER_TERMS.issuperset(terms(words))


def _last_words(clause: str) -> str:
    words = " ".join(_MARKUP.sub("", clause.rpartition(MASK)[2].strip()).split()[-MOST_WORDS:])
    return words[-MOST_CHARACTERS:] if _HAS_UNSPACED.search(words) else words[-60:]
