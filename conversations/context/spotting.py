"""Spotting identifiers, amounts, dates and addresses in text, each with the words that say what it is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from conversations.context.secrets import MASK
from conversations.context.words import UNSPACED

LABEL_WORDS = 4
LABEL_CHARACTERS = 12  # Of a script without spaces.

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|June?|July?|Aug|Sept?|Oct|Nov|Dec)(?:uary|ruary|ch|il|ust|[eo]?m?ber)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NUMBER = r"\d{1,15}(?:[,.]\d{1,3}){0,5}"
_STREET = r"Street|St|Road|Rd|Avenue|Ave|Lane|Drive|Boulevard|Blvd|Way|Court|Place|Square"
_FACT = re.compile(
    rf"""
    (?<![\w@])(?:
        (?P<address>[\w.+-]{{1,64}}@[\w-]{{1,63}}(?:\.[\w-]{{1,63}}){{1,4}}
          | \d{{1,5}}[A-Z]?(?:\ [A-Z][a-z]{{1,20}}){{1,3}}\ (?:{_STREET})\b
          | https?://[\w./?=&%#+~:-]{{3,150}}[\w/])
      | (?P<timestamp>\d{{4}}-\d\d-\d\d(?=T\d)[T\d:.+Z]{{3,22}})
      | (?P<date>(?:\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{{4}}
          | (?:{_MONTH}\.?\ {_DAY}|{_DAY}\ (?:of\ )?{_MONTH})(?:,?\ \d{{4}})?)(?![\w-])
          | (?:\d{{4}}年)?\d\d?月\d\d?[日号])
      | (?P<amount>[$€£¥￥₹]\ ?{_NUMBER}[kKM]?
          | {_NUMBER}\ ?(?:%|€|[万亿]?[美欧]?元|块|万|(?:dollars|euros|pounds|USD|EUR|GBP|CNY)\b))
      | (?P<identifier>\+\d[\d\ ()-]{{6,18}}\d | \d{{3}}\ \d{{3,4}}\ \d{{4}}\b
          | (?=[\w./-]{{0,63}}\d)\w[\w./-]{{2,62}}[A-Za-z\d](?!\w) | [A-Z]{{6,8}}(?![\w-]))
    )
    | (?<=[在是到址：:，, ])(?P<place>[{UNSPACED}]{{2,16}}[路街道巷]\d{{1,5}}号(?:[\d号楼栋单元室]{{1,14}})?)
    """,
    re.ASCII | re.VERBOSE,
)
_MEASURE = re.compile(r"(?:19|20)\d\d|\d{1,3}(?:[-./]\d{1,3})?(?:-?[a-zA-Z]{1,2}|(?:-[a-z]+)+)?|\d+\.\d+")
_FIELD = re.compile(r'"([A-Za-z_][A-Za-z_ -]{0,39}\d?)"\s*:\s*(?:\[(?:\s*"[^"]*",)*\s*|\{\s*)?"?$')
_CLAUSE_BREAK = re.compile(r"[.!?;,]\s|[\n。！？；，、|{}]")
_MARKUP = re.compile(r'[*`"\[\]()]|^\W+')
_HAS_UNSPACED = re.compile(f"[{UNSPACED}]")


class Spot(NamedTuple):
    value: str
    kind: str
    label: str


def spot(text: str, asked: str = "") -> Iterator[Spot]:
    """`asked` is the message before. It says what a bare answer, such as "48213", is."""
    seen = set()
    for match in _FACT.finditer(text):
        value, kind = match[0], "address" if match.lastgroup == "place" else str(match.lastgroup)
        if value not in seen and not (kind == "identifier" and _MEASURE.fullmatch(value)):
            seen.add(value)
            yield Spot(value, kind, _label(text[max(0, match.start() - 300) : match.start()], asked) or kind)


def _label(before: str, asked: str) -> str:
    if field := _FIELD.search(before):
        return field[1].replace("_", " ")
    if before.rstrip().endswith('"'):  # A key of a JSON object: the words before it belong to another value.
        return ""
    *earlier, clause = _CLAUSE_BREAK.split(before[-120:])
    words = _last_words(clause)
    if len(words) < 6 and earlier:
        words = f"{_last_words(earlier[-1])}, {words}".strip(", ")
    elif len(words) < 6 and len(before) < 20:
        words = _last_words(asked[-120:].rstrip("?？.。 ")) or words
    return words


def _last_words(clause: str) -> str:
    words = _MARKUP.sub("", clause.rpartition(MASK)[2].strip()).split()[-LABEL_WORDS:]
    label = " ".join(words)
    return label[-LABEL_CHARACTERS:] if _HAS_UNSPACED.search(label) else label[-60:]
