"""A history's text as summarisers and extractors may see it."""

from bisect import bisect_left
from itertools import islice

from conversations.context.history import History
from conversations.context.secrets import MASK, KnownSecrets, mask, secrets_in
from conversations.context.secrets.answers import password_in

MOST_REMEMBERED = 200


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
        if position and (answer := password_in(self.texts[-1][-200:], text)):
            found, text = [answer], MASK
        for secret in found:
            if len(self._secrets) < MOST_REMEMBERED:
                self._secrets.add(secret)
        self._found_at += [position] * (len(self._secrets) - len(self._found_at))
        self.texts.append(self._secrets.mask(text))

    def secrets_before(self, end: int) -> KnownSecrets:
        return KnownSecrets(islice(self._secrets, bisect_left(self._found_at, end)))


def masked_text(history: History, position: int) -> str:
    """Without the secrets that were known by then. A later message may show another: see `known_secrets`."""
    return history.index(MaskedTexts, position + 1).texts[position]


def known_secrets(history: History, upto: int | None = None) -> KnownSecrets:
    """Those of the first `upto` messages."""
    end = len(history) if upto is None else upto
    return history.index(MaskedTexts, end).secrets_before(end)
