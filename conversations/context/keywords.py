"""A probe's expected keywords, and whether a text has them."""

import re
from dataclasses import dataclass

from conversations import patterns
from conversations.unicode import fold_case, normalized

_SEPARATOR = re.compile(r"[;、\n]|(?<!\d),|,(?!\d{3}(?!\d))")  # Not the comma in 1,200.
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_ODD_SPACE = re.compile(r"\s\s++|[^\S ]")


@dataclass(frozen=True)
class Score:
    found: list[str]
    missing: list[str]

    @property
    def total(self) -> int:
        return len(self.found) + len(self.missing)


def parse(keywords: str) -> list[str]:
    parts = (part.strip(' \t\r|"“”') for part in _SEPARATOR.split(normalized(keywords)))
    return list(dict.fromkeys(part for part in parts if _wordings(part)))


def score(text: str, keywords: str) -> Score:
    folded, expected = _fold(text), parse(keywords)
    found = [keyword for keyword in expected if any(_has(folded, wording) for wording in _wordings(keyword))]
    return Score(found, [keyword for keyword in expected if keyword not in found])


def _wordings(keyword: str) -> list[str]:
    return [wording for wording in map(_fold, keyword.split("|")) if wording]


def _has(text: str, wording: str) -> bool:
    """A word may run on, so that "transaction" finds "transactions". A number may not: 48 is not in 48213."""
    before = "(?<![a-z0-9])" if re.match("[a-z]", wording) else r"(?<!\d)" if wording[0].isdigit() else ""
    after = r"(?!\d)" if wording[-1].isdigit() else ""
    return any(patterns.finditer(re.compile(before + re.escape(wording) + after), text))


def _fold(text: str) -> str:
    plain = patterns.sub(_THOUSANDS, lambda comma: "", fold_case(text).replace("’", "'"))
    return patterns.sub(_ODD_SPACE, lambda spaces: " ", plain).strip()
