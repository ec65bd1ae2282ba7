"""Finding identifiers, amounts, dates and names in text, so that two spellings of one fact compare equal.

This shares no code with the key facts that `hybrid` carries: a measure built on those would flatter it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from conversations import patterns
from conversations.unicode import normalized

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_MONTH_NUMBERS = {month[:3]: number for number, month in enumerate(_MONTHS, 1)}
_MONTH = "|".join([*_MONTHS, "sept", *_MONTH_NUMBERS]).title()
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"

# \w would run on into the Chinese around a number, so boundaries are spelt out.
_TOKEN = re.compile(
    rf"""
    (?<![A-Za-z0-9])(?:
        (?P<iso_date>\d{{4}}-(?:0[1-9]|1[0-2])-{_DAY})(?:T[\d:.]+Z?)?
      | (?P<named_date>(?:{_MONTH})\.?\ {_DAY}(?:st|nd|rd|th)?|{_DAY}(?:st|nd|rd|th)?\ (?:of\ )?(?:{_MONTH}))
      | (?P<clock>\d\d?:\d\d(?::\d\d)?(?i:[ap]m)?|\d\d?(?i:st|nd|rd|th|[ap]m))
    )(?![A-Za-z0-9]|[-_][A-Za-z0-9]{{3}})
    | (?P<chinese_date>(?:1[0-2]|0?[1-9])月{_DAY}[日号])
    | (?P<sign>[$€£¥₹]\ ?)?
      (?<!\d)(?P<number>(?>\d{{1,3}}(?:,\d{{3}}){{1,33}}(?!\d)|\d+)(?>\.\d+)?+)(?![A-Za-z]|[-_/.@][A-Za-z0-9])
      (?P<unit>\ ?(?:%|€|元|块|美元|(?i:dollars?|euros?|pounds?|yuan|usd|eur|gbp|cny)\b))?
    | (?P<word>[A-Za-z0-9À-ÖØ-öø-ž]+(?>[-_/.@+][A-Za-z0-9]+)*+)
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_YEAR = re.compile(r"(?:19|20)\d\d")
_COUNTED_WORD = re.compile(r"\d{1,3}(?:-\d{1,3})?(?:-[a-z]+)+|\d{1,2}[-/]\d{1,2}")  # "24-hour", "3-5"
_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ž]+(?>[-_.@][A-Za-z0-9]+)*+")
_INSIDE_A_SENTENCE = re.compile(r'(?:(?<=[\w,] )|(?<=": ")|(?<=[一-鿿]))[A-ZÀ-Þ][a-zß-ž][A-Za-zß-ž]*+')
_CHINESE_NAME = re.compile(
    r"(?:我叫|名字[是叫]|(?:姓名|收件人|联系人)[是:] ?)([一-鿿]{2,4})(?![一-鿿])|《([^《》\n]{2,30})》"
)


class Mention(NamedTuple):
    fact: str  # The same for every spelling.
    text: str
    kind: str  # Empty for a small bare number: it may be the source of an amount, but is no fact itself.


class MentionFinder:
    """Reads the texts of one conversation. Its names are those that the user or a tool gave."""

    def __init__(self, given: Iterable[str], everything: Iterable[str]) -> None:
        said = _plain("\n".join(given))
        # A word that the conversation also writes in lower case is an ordinary word.
        words = (match[0] for text in everything for match in patterns.finditer(_WORD, text))
        ordinary = {*_MONTHS, *_WEEKDAYS} | {word for word in words if word.islower()}
        capitalised = (match[0] for match in patterns.finditer(_INSIDE_A_SENTENCE, said))
        self._names = {word for word in capitalised if word.lower() not in ordinary}
        self._chinese_names = {match[1] or match[2] for match in patterns.finditer(_CHINESE_NAME, said)}
        self._lengths_by_start: dict[str, set[int]] = {}
        for name in self._chinese_names:
            self._lengths_by_start.setdefault(name[:2], set()).add(len(name))

    def mentions(self, text: str) -> Iterator[Mention]:
        text = _plain(text)
        for token in patterns.finditer(_TOKEN, text):
            if mention := self._word(token["word"]) if token["word"] else _figure(token):
                yield mention
        if self._chinese_names and not text.isascii():
            yield from (Mention(name, name, "name") for name in sorted(self._chinese_names_in(text)))

    def _chinese_names_in(self, text: str) -> set[str]:
        """Looked up at each place in the text, since there may be as many names as the text has lines."""
        lengths = self._lengths_by_start
        tried = (text[at : at + n] for at in range(len(text)) for n in lengths.get(text[at : at + 2], ()))
        return {name for name in tried if name in self._chinese_names}

    def _word(self, word: str) -> Mention | None:
        if word in self._names:
            return Mention(word, word, "name")
        if _is_identifier(word):
            return Mention(word.lower(), word, "identifier")
        return None


def _plain(text: str) -> str:
    """Undo full-width forms, and the escapes in the JSON that tools return."""
    unescaped = patterns.sub(_ESCAPE, lambda escape: chr(int(escape[1], 16)) if escape[1] else "\n", text)
    return normalized(unescaped)


def _is_identifier(word: str) -> bool:
    if word.isalpha():
        return word.isupper() and 6 <= len(word) <= 12  # A booking code may happen to have no digit.
    if not 3 <= len(word) <= 100 or _COUNTED_WORD.fullmatch(word):
        return False
    return any(character.isdigit() or character == "@" for character in word)


def _figure(token: re.Match[str]) -> Mention | None:
    if token["number"]:
        return _number(token)
    if date := token["iso_date"] or token["chinese_date"]:
        *_, month, day = re.findall(r"\d+", date)
        return Mention(f"{int(month)}/{int(day)}", date, "date")
    if date := token["named_date"]:
        [month], [day] = re.findall("[A-Z][a-z]{2}", date), re.findall(r"\d+", date)
        return Mention(f"{_MONTH_NUMBERS[month.lower()]}/{int(day)}", date, "date")
    return None


def _number(token: re.Match[str]) -> Mention | None:
    written = token["number"]
    value = written.replace(",", "")
    if "." in value:
        value = value.rstrip("0").rstrip(".")
    if not 2 <= len(value) <= 100:  # One digit turns up by chance in any text.
        return None
    if token["sign"] or token["unit"]:
        return Mention(value, token[0], "amount")
    if len(value) == 2 or _YEAR.fullmatch(written):
        return Mention(value, written, "")
    return Mention(value, written, "identifier" if written.isdigit() and len(written) > 3 else "amount")
