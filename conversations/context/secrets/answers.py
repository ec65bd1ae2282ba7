"""A password that nothing names but the message before, which asked for it."""

import re

from conversations.context.secrets.languages import NAME
from conversations.context.secrets.rule import MASK, is_word
from conversations.context.words import sentences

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


def password_in(asked: str, text: str) -> str:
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
