"""A history's text as summarisers and extractors may see it."""

import re

from conversations.context.history import History
from conversations.context.secrets import MASK, mask, secrets_in

SHORTEST_REMEMBERED = 6  # A three-digit security code would also mask prices.
MOST_REMEMBERED = 200

_ASKS = re.compile(
    r"\b(?:what(?:'s| is)|enter|provide|confirm|send|give|tell|share|type)\b[^.?!]{0,30}"
    r"\b(?:password|passcode|pin|api key)\W{0,3}(?:please\W{0,3})?$"
    r"|(?:密码|口令)(?:是什么|是多少)?[吗呢]?\W{0,3}$",
    re.IGNORECASE,
)
_ONE_WORD = re.compile(r"\s*+(?:it(?:'s| is) |是)?(?P<value>[!-~]{4,200}?)[.。]?\s*+", re.IGNORECASE)


class MaskedTexts:
    """Each message's masked text. A secret is also masked where it is repeated without its label."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.first_seen: dict[str, int] = {}

    def add(self, history: History, position: int) -> None:
        text = history.entries[position].text
        found = secrets_in(text)
        if found:
            text = mask(text)
        if (answer := _ONE_WORD.fullmatch(text)) and position and _ASKS.search(self.texts[-1][-200:]):
            found, text = [answer["value"]], MASK
        for secret in found:
            if len(secret) >= SHORTEST_REMEMBERED and len(self.first_seen) < MOST_REMEMBERED:
                self.first_seen.setdefault(secret, position)
        for secret in self.first_seen:
            text = text.replace(secret, MASK)
        self.texts.append(text)


def masked_text(history: History, position: int) -> str:
    return history.index(MaskedTexts, position + 1).texts[position]
