"""Search terms for words that carry their prepositions and case endings with them."""

import re

HANGUL = "\uac00-\ud7a3"
ARABIC = "\u0621-\u064a\u066e-\u06d3"
HEBREW = "\u05d0-\u05ea"

_KOREAN_PARTICLES = """
입니까 입니다 이에요 이었어요 였어요 인가요 인데요 이라고 에게서 한테서 으로
에서 에게 한테 께서 부터 까지 보다 처럼 마다 밖에 조차 하고 이랑 이나 라고 예요 인데
은 는 이 가 을 를 에 의 도 만 로 와 과 랑 께 들 요 야
"""
_KOREAN_ENDING = re.compile(f"(?<=.)(?:{'|'.join(_KOREAN_PARTICLES.split())})$")
MOST_PARTICLES = 3  # As in 친구들에게는.

# As `fold_spelling` writes them: without hamza, and with ه for ة.
_ARABIC_ARTICLE = re.compile("^[وف]?(?:[بك]?ال|لل)(?=..)")
_ARABIC_ENDING = re.compile("(?<=...)(?:[هت]|ات)?(?:هما|ها|هم|هن|كم|نا|ون|ين|ان|[هكيا])?$")
_ARABIC_PREFIXES = "وفبلك"
_HEBREW_PREFIXES = "והבלמשכ"
_HEBREW_ENDING = re.compile("(?<=...)(?:ים|ות|תי|נו|[היותך])$")
SHORTEST_STEM = 3


def korean(word: str) -> list[str]:
    """The word without its particles, and its pairs of syllables, which find a part of a compound."""
    stem = word
    for _ in range(MOST_PARTICLES):
        stem = _KOREAN_ENDING.sub("", stem)
    return list(dict.fromkeys([stem, *(stem[at : at + 2] for at in range(len(stem) - 1))]))


def arabic(word: str) -> list[str]:
    """A first letter may be a preposition or the word's own, so both readings count."""
    bare = _ARABIC_ARTICLE.sub("", word)
    readings = [bare] if bare != word else _without_prefixes(word, _ARABIC_PREFIXES, 2)
    return list(dict.fromkeys(_ARABIC_ENDING.sub("", reading) for reading in readings))


def hebrew(word: str) -> list[str]:
    readings = _without_prefixes(word, _HEBREW_PREFIXES, 3)
    return list(dict.fromkeys(_HEBREW_ENDING.sub("", reading) for reading in readings))


def _without_prefixes(word: str, prefixes: str, most: int) -> list[str]:
    readings = [word]
    while len(readings) <= most and len(readings[-1]) > SHORTEST_STEM and readings[-1][0] in prefixes:
        readings.append(readings[-1][1:])
    return readings
