"""Telling a code that is all letters, such as QWKZPL, from a word that somebody wrote in capitals."""

import re

from conversations.context.tokens import count_text

_NOUN = (
    r"code|reference|ref|id|number|no|pnr|locator|confirmation|coupon|voucher|promo|sku"
    r"|c[oó]digo|codice|n[uú]mero|référence|localizador|\w*nummer|\w+code|код|номер"
)
_NAMES_A_CODE = re.compile(rf"(?:\b(?:{_NOUN})s?\b(?:\W+\w+){{0,1}}|[号码]\w?)\W*$", re.IGNORECASE)
# People also say what they think of "the code" or "your number".
_NAMES_NO_KIND = re.compile(r"\b(?:the|your|this|that) (?:code|number)\b(?: is| was)?$", re.IGNORECASE)
_MAY_HAVE_ONE = re.compile(
    r"\b(?:reserv|booking|order|ticket|flight|trip|case|invoice|buchung|pedido|commande)|预订|订单",
    re.IGNORECASE,
)
_SAID_OF_A_CODE = re.compile(
    r"\w{2,}ED|\w{4,}ING|(?:IN)?(?:VALID|CORRECT)|WRONG|BROKEN|USELESS|PLEASE|AGAIN|STILL|NEVER"
    r"|DOES|DOESNT|WONT|ASAP|URGENT|NUMBER|CODE|THAT|THIS|FROM|WITH|HERE|BELOW|ABOVE|WORKS|FAILS"
    r"|GONE|LOST|ALREADY|UNKNOWN|NULL|NONE"
)
# No word of a European language has these.
_UNPRONOUNCEABLE = re.compile(r"[^AEIOUY]{5}|^[^AEIOUY]+$|Q[^U]|[JVXZ][BCDFGHJKMNPQVXZ]|[BCFGHKMPVW][QXZ]")


def is_code(word: str, label: str) -> bool:
    """`label` is what the words around it, or the question before it, say that it is."""
    if (_SAID_OF_A_CODE.fullmatch(word) or _NAMES_NO_KIND.search(label)) and _is_common(word):
        return False
    if _NAMES_A_CODE.search(label) and not (label.isupper() and _is_common(word)):
        return True
    if _is_common(word):
        return False
    pieces = count_text(f" {word.lower()}")
    if _MAY_HAVE_ONE.search(label) and not label.isupper():
        return pieces > 2 or bool(_UNPRONOUNCEABLE.search(word))
    return pieces > 2 and bool(_UNPRONOUNCEABLE.search(word))


def _is_common(word: str) -> bool:
    """The tokenizer's vocabulary serves as a dictionary: a common word is one token."""
    return count_text(f" {word.lower()}") == 1
