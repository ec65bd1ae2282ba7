"""A history's text as summarisers and extractors may see it."""

import re
from bisect import bisect_left
from itertools import islice

from conversations.context.history import History
from conversations.context.secrets import MASK, KnownSecrets, mask, secrets_in
from conversations.context.secrets.languages import NAME
from conversations.context.secrets.rule import is_word
from conversations.context.words import sentences

MOST_REMEMBERED = 200

_ASKS = re.compile(
    r"\b(?:what(?:'s| is)|enter|provide|confirm|send|give|tell|share|type)\b[^.?!]{0,30}"
    r"\b(?:password|passcode|pin|api key)\W{0,3}(?:please\W{0,3})?$"
    r"|(?:密码|口令)(?:是什么|是多少)?[吗呢]?\W{0,3}$",
    re.IGNORECASE,
)
_PASSWORD_NAME = re.compile(rf"{NAME.pattern}|密[码碼]", re.IGNORECASE)
_OTHER_ANSWER = re.compile(
    r"order|number|user|\bid\b|mail|n[uú]m[eé]ro|nummer|usuario|номер|号|番号|رقم", re.I
)
_ONE_WORD = re.compile(
    r"(?:(?:\S{1,8} ){1,3}?|是)??(?P<value>\S{3,200}?[^\s.。])(?:です|입니다)?[.。]?", re.IGNORECASE
)
LONGEST_ANSWER = 240


class MaskedTexts:
    """Each message's masked text. A secret is also masked where it is repeated without its label."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._secrets = KnownSecrets()
        self._found_at: list[int] = []  # The position of each secret.

    def add(self, history: History, position: int) -> None:
        text = history.entries[position].text
        found = secrets_in(text)
        if found:
            text = mask(text)
        if position and (answer := _answer(self.texts[-1][-200:], text)):
            found, text = [answer], MASK
        for secret in found:
            if len(self._secrets) < MOST_REMEMBERED:
                self._secrets.add(secret)
        self._found_at += [position] * (len(self._secrets) - len(self._found_at))
        self.texts.append(self._secrets.mask(text))

    def secrets_before(self, end: int) -> KnownSecrets:
        return KnownSecrets(islice(self._secrets, bisect_left(self._found_at, end)))


def _answer(asked: str, text: str) -> str:
    """The password in a short reply to a request for one."""
    reply = _ONE_WORD.fullmatch(text.strip()) if len(text) <= LONGEST_ANSWER else None
    if reply is None or MASK in text:
        return ""
    value = reply["value"]
    if is_word(value) or not re.search("[!-~]", value):
        is_alone = text.strip().lower().removeprefix("it's ").removeprefix("it is ").startswith(value.lower())
        return value if is_alone and value.isascii() and _ASKS.search(asked) else ""
    if _ASKS.search(asked):
        return value
    # In another language, all that is known is that the last sentence names a password and nothing else.
    rest, names = _PASSWORD_NAME.subn("", "".join(sentences(asked)[-1:]))
    return value if names and not _OTHER_ANSWER.search(f"{rest} {text.replace(value, '')}") else ""


def masked_text(history: History, position: int) -> str:
    """Without the secrets that were known by then. A later message may show another: see `known_secrets`."""
    return history.index(MaskedTexts, position + 1).texts[position]


def known_secrets(history: History, upto: int | None = None) -> KnownSecrets:
    """Those of the first `upto` messages."""
    end = len(history) if upto is None else upto
    return history.index(MaskedTexts, end).secrets_before(end)
