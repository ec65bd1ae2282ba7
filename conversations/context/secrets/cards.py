"""Card numbers, however they are grouped, with the expiry date and security code that stand beside them."""

import re
from collections.abc import Iterator

from conversations import patterns
from conversations.context.secrets.rule import Span

NEAR = 40  # Characters
TWO_GROUPS = 10

_GAP = r"(?: ?[-–.] ?|[ \t]{1,3}|\r?\n|_)"
# A lookahead, since a number may begin at any group of a longer row of digits.
_NUMBER = re.compile(
    rf"\d(?<![\w-]\d)(?<!\d\.\d)(?=(\d{{12,18}}|\d{{7}} \d{{8}}|\d{{3}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}"
    rf"|\d{{3}}(?:{_GAP}\d{{4}}){{2}}{_GAP}\d{{3,4}})(?!\w|\.\d|-\d{{4}}|-[A-Za-z]))",
    re.ASCII,
)
_TWO_GROUPS = re.compile(r"\d{4}\s\d{4}\s")
_ISSUER = re.compile(r"4|5[0-8]|2[2-7]|3[04-8]|6")
_EXPIRY = (
    r"(?:(?:exp[a-z]{0,7}\.?|valid (?:thru|until))(?: date)?[ :]{0,2})?"
    r"(?:0?[1-9]|1[0-2]) ?[/|-] ?(?:20)?\d\d"
)
_CODE = r"\d{3,4}(?![.,:/-]\d)"
_BESIDE = r"[ \t\r\n,;|/-]{1,3}"
_DETAILS = re.compile(
    rf"(?:{_BESIDE}{_EXPIRY}(?:{_BESIDE}{_CODE})?|{_BESIDE}{_CODE}(?:{_BESIDE}{_EXPIRY}|{_BESIDE}{_CODE})?)"
    r"(?![\w%])",
    re.ASCII | re.IGNORECASE,
)
_CARD_DETAIL = re.compile(rf".{{0,20}}(?:\bcv[vc]|{_BESIDE}{_EXPIRY}\b(?![/-]))", re.ASCII | re.IGNORECASE)
_CARD = (
    r"(?<![a-z])(?:card|visa|mastercard|amex|cc|tarjeta|cart[ea]|cartão|kart[ayıę]?m?|thẻ|kartu)(?![a-z])"
    r"|karte|kaart|карт[аыуе]|بطاق|کارت|כרטיס|कार्ड|カード|카드|卡号|卡號|银行卡|信用卡|储蓄卡"
)
# These name a number by themselves. An order or an invoice may also be what a card pays for.
_NUMBERED = (
    r"(?<![a-z])(?:tracking|reference|serial|imei|seguimiento|suivi)|sendung|追跡|송장|单号|快递|编号|流水"
)
_PAID_FOR = (
    r"(?<![a-z])(?:order|invoice|ticket|booking|reservation|transaction|parcel|pedido|commande|ordine"
    r"|factur[ae])|bestell|rechnung|заказ|طلب|注文|주문|订单|发票"
)
_LABEL = re.compile(f"(?P<card>{_CARD})|(?P<numbered>{_NUMBERED})|{_PAID_FOR}", re.IGNORECASE)
# What may stand between a label and the number that it names.
_NAMES_IT = re.compile(
    r"[a-zа-яي]{0,8}?[ _-]?(?P<noun>(?:number|num|no|nr|id|code|ref|nummer)\.?|n[°º]|[#№]|号码?|番号|번호)?"
    r"[\"'*]{0,2}(?: (?:is|was|es|est|ist|è|é|هو)|[是为は는은])?[\s:：=#\"'*]{0,5}",
    re.IGNORECASE,
)
_NOUN_FIRST = re.compile(r"(?:n[uú]m[eé]ro|номер|رقم) (?:\S{1,5} ){0,2}(?:d'|ال)?$", re.IGNORECASE)
# The first digits and the lengths of the large card networks.
_OF_A_NETWORK = re.compile(r"(?:4|5[0-8]|2[2-7]|35|6)\d{14,15}(?<=\d{16})(?:\d{3})?|3[47]\d{13}|3[068]\d{12}")


def spans(text: str) -> Iterator[Span]:
    done = 0
    for match in patterns.finditer(_NUMBER, text):
        start, end = match.start(), match.end(1)
        is_in_a_table = start >= done + TWO_GROUPS and _TWO_GROUPS.match(text, start - TWO_GROUPS)
        if start >= done and not is_in_a_table and _is_card(text, start, end):
            details = _DETAILS.match(text, end)
            done = details.end() if details else end
            yield start, done


def number_in(secret: str) -> str:
    """The digits of the card number that a secret starts with, if it does."""
    match = _NUMBER.match(secret)
    return re.sub(r"\D", "", secret[: match.end(1)]) if match else ""


def any_grouping(digits: str) -> re.Pattern[str]:
    return re.compile(f"{_GAP}?".join(digits))


def _is_card(text: str, start: int, end: int) -> bool:
    """One long number in ten passes the checksum, so "order number" before it counts. "Order" does not."""
    before, number = text[max(0, start - NEAR) : start], text[start:end]
    label = [None, *_LABEL.finditer(before)][-1]
    if label and label["card"]:
        return True
    digits = re.sub(r"\D", "", number)
    last_group = re.match(rf"{_GAP}(\d{{3}})\b", text[end : end + 7])  # Of a number with 19 digits.
    whole = [digits, digits + last_group[1]] if last_group else [digits]
    issued = list(filter(_is_issued, whole))
    if not issued:
        return False
    naming = label and _NAMES_IT.fullmatch(before, label.end())
    if not (label and naming) or _CARD_DETAIL.match(text, end):
        return True
    if label["numbered"] or not any(map(_OF_A_NETWORK.fullmatch, issued)):
        return False
    is_named = naming["noun"] or _NOUN_FIRST.search(before, 0, label.start())
    return not (is_named and number.isdigit())


def _is_issued(digits: str) -> bool:
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return bool(_ISSUER.match(digits)) and (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
