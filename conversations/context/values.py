"""Finds identifiers, amounts, dates and addresses in text, each with the words that say what it is."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from conversations import patterns
from conversations.context.capitals import is_code
from conversations.context.labels import label
from conversations.context.words import UNSPACED
from conversations.unicode import ascii_digits

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|June?|July?|Aug|Sept?|Oct|Nov|Dec)(?:uary|ruary|ch|il|ust|[eo]?m?ber)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NUMBER = r"\d{1,15}(?:[,.]\d{1,3}){0,5}"
_STREET = r"Street|St|Road|Rd|Avenue|Ave|Lane|Drive|Boulevard|Blvd|Way|Court|Place|Square"
_FACT = re.compile(
    rf"""
    (?<![\w@À-ɏ])(?:
        (?P<address>[\w.+-]{{1,64}}@[\w-]{{1,63}}(?:\.[\w-]{{1,63}}){{1,4}}
          | \d{{1,5}}[A-Z]?(?:\ [A-Z][a-z]{{1,20}}){{1,3}}\ (?:{_STREET})\b
          | https?://[\w./?=&%#+~:-]{{3,150}}[\w/])
      | (?P<timestamp>\d{{4}}-\d\d-\d\d(?=T\d)[T\d:.+Z]{{3,22}})
      | (?P<date>(?:\d{{4}}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{{4}}
          | (?:{_MONTH}\.?\ {_DAY}|{_DAY}\ (?:of\ )?{_MONTH})(?:,?\ \d{{4}})?)(?![\w-])
          | (?:\d{{4}}年)?\d\d?月\d\d?[日号])
      | (?P<time>\d\d?(?::\d\d)?\ ?(?:[ap]m|[AP]M)\b | [上下]午\d\d?点半?)
      | (?P<amount>[一二两三四五六七八九十百千万]{{2,9}}[元块] | [$€£¥￥₹]\ ?{_NUMBER}[kKM]?
          | {_NUMBER}\ ?(?:[%٪€円원₽]|ريال|درهم|دينار|جنيه|руб|रुपये
              |[万亿]?[美欧]?元|块|万|(?:dollars|euros|pounds|USD|EUR|GBP|CNY)\b))
      | (?P<identifier>\+\d[\d\ ()-]{{6,18}}\d
          | (?:\d{{3}}|\(\d{{3}}\))\ \d{{3,4}}[ -]\d{{4}}\b
          | (?=[\w./-]{{0,63}}\d)\w[\w./-]{{2,62}}[A-Za-z\d](?!\w) | [A-Z]{{6,8}}(?![\w-]))
    )
    | (?<=[在是到址：:，, ])(?P<place>[{UNSPACED}]{{2,16}}[路街道巷]\d{{1,5}}号(?:[\d号楼栋单元室]{{1,14}})?)
    """,
    re.ASCII | re.VERBOSE,
)
# Too short or too plain to be taken for an identifier, were it not for the noun before it.
_NAMED = re.compile(
    r"""
    (?: \b(?i:order|room|seat|gate|ticket|invoice|case|flight|locker|booking|id|number|code|reference)
        (?:\ is|\ was|:)?\ \#?
      | [号码][是为：:]?\ ? | (?:番号|번호)[はが는가:]?\ ?
      | (?i:nummer|n[uú]m[eé]ro)(?:\ ist|\ es|\ est|:)?[ ]
      | (?:[нН]омер|رقم)(?:\ [^\s\d]{2,12}){0,2}\ )
    (?P<identifier>\d{3,4} | \d{1,3}[A-Z] | [A-Z]\d\d? | [A-Z]{4,5})(?![\w/%元年-]|[.,:]\d)
    """,
    re.ASCII | re.VERBOSE,
)
_MEASURE = re.compile(r"(?:19|20)\d\d|\d{1,3}(?:[-./]\d{1,3})?(?:-?[a-zA-Z]{1,2}|(?:-[a-z]+)+)?|\d+\.\d+")


class FoundValue(NamedTuple):
    value: str
    kind: str
    label: str


def find_values(text: str, asked: str = "") -> Iterator[FoundValue]:
    """`asked` is the message before. It says what a bare answer, such as "48213", is."""
    seen = set()
    plain = text if text.isascii() else ascii_digits(text).replace("٫", ".").replace("٬", ",")
    for match in chain(patterns.finditer(_NAMED, plain), patterns.finditer(_FACT, plain)):
        group = str(match.lastgroup)
        value, (start, end) = match[group], match.span(group)
        is_measure = match.re is _FACT and group == "identifier" and _MEASURE.fullmatch(value)
        if value in seen or is_measure:
            continue
        kind = "address" if group == "place" else group
        words = label(text[max(0, start - 300) : start], text[end : end + 60], asked)
        if kind != "identifier" or not value.isalpha() or is_code(value, words):
            seen.add(value)
            yield FoundValue(text[start:end], kind, words or kind)
