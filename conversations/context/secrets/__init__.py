"""Finding and masking passwords, keys, tokens and card numbers."""

from collections.abc import Iterator

from conversations.context.secrets import cards, commands, languages, wording
from conversations.context.secrets.known import KnownSecrets
from conversations.context.secrets.rule import MASK, Hints, Span, masked, plain

__all__ = ["MASK", "KnownSecrets", "has_secret", "mask", "secrets_in"]

_RULES = (*wording.RULES, *commands.RULES)
_HINTS = Hints([*(hint for rule in _RULES for hint in rule.hints), *languages.HINTS], wording.HINTS_IN_PLACE)


def mask(text: str) -> str:
    """The text with each secret replaced by `[secret]`."""
    return masked(text, _spans(text))


def has_secret(text: str) -> bool:
    return any(_spans(text))


def secrets_in(text: str) -> list[str]:
    return [text[start:end] for start, end in _spans(text)]


def _spans(text: str) -> Iterator[Span]:
    text = plain(text)
    hints = _HINTS.found_in(text)
    for rule in _RULES if hints else ():
        if not hints.isdisjoint(rule.hints):
            yield from rule.spans(text)
    if names := hints & languages.HINTS:
        yield from languages.spans(text, names)
    yield from cards.spans(text)
