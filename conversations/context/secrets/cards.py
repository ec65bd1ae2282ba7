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
_OTHER = (
    r"(?<![a-z])(?:order|tracking|invoice|ticket|booking|reservation|reference|serial|imei|transaction|parcel"
    r"|pedido|commande|ordine|factur[ae]|seguimiento|suivi)"
    r"|bestell|sendung|rechnung|заказ|طلب|注文|追跡|주문|송장|订单|单号|快递|发票|编号|流水"
)
_LABEL = re.compile(f"(?P<card>{_CARD})|{_OTHER}", re.IGNORECASE)
# What may stand between a label and the number that it names.
_NAMES_IT = re.compile(
    r"[a-zа-яي]{0,8}?[ _-]?(?P<noun>(?:number|num|no|nr|id|code|ref|nummer)\.?|#|号码?|番号|번호)?[\"'*]{0,2}"
    r"(?: (?:is|was|es|est|ist|è|é|هو)|[是为は는은])?[\s:：=#\"'*]{0,5}",
    re.IGNORECASE,
)
_PAYING = re.compile(
    r"(?<![a-z])(?:charge|pay|bill|pag[ao]|cobr|carg[au]|paie|débit)|zahl|оплат|دفع|支付|付款|결제",
    re.IGNORECASE,
)


def spans(text: str) -> Iterator[Span]:
    done = 0
    for match in patterns.finditer(_NUMBER, text):
        start, end = match.start(), match.end(1)
        is_in_a_table = start >= done + TWO_GROUPS and _TWO_GROUPS.match(text, start - TWO_GROUPS)
        if start >= done and not is_in_a_table and _is_card(text, start, end):
            details = _DETAILS.match(text, end)
            done = details.end() if details else end
            yield start, done


def _is_card(text: str, start: int, end: int) -> bool:
    """One long number in ten passes the checksum, so a label that names it as something else counts too."""
    before, number = text[max(0, start - NEAR) : start], text[start:end]
    label = [None, *_LABEL.finditer(before)][-1]
    if label and label["card"]:
        return True
    digits = re.sub(r"\D", "", number)
    last_group = re.match(rf"{_GAP}(\d{{3}})\b", text[end : end + 7])  # Of a number with 19 digits.
    if not (_is_issued(digits) or (last_group and _is_issued(digits + last_group[1]))):
        return False
    naming = label and _NAMES_IT.fullmatch(before, label.end())
    if not (label and naming) or _CARD_DETAIL.match(text, end):
        return True
    # "Order" may be the verb, or end another phrase, as in "for my order: 4111 1111 1111 1111".
    is_vague = label[0].lower() == "order" and not number.isdigit()
    return not naming["noun"] and (is_vague or bool(_PAYING.search(before)))


def _is_issued(digits: str) -> bool:
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return bool(_ISSUER.match(digits)) and (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
