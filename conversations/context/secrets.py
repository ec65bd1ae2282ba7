"""Finding and masking passwords, keys, tokens and card numbers, in English and Chinese phrasing."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from conversations import patterns

MASK = "[secret]"

Span = tuple[int, int]


def mask(text: str) -> str:
    """The text with each secret replaced by `[secret]`."""
    pieces, done = [], 0
    for start, end in sorted(_spans(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def has_secret(text: str) -> bool:
    return any(_spans(text))


def secrets_in(text: str) -> list[str]:
    return [text[start:end] for start, end in _spans(text)]


@dataclass(frozen=True)
class _Rule:
    """A pattern whose group `value` is a secret. It runs only on text that holds one of its hints."""

    hints: frozenset[str]
    pattern: re.Pattern[str]
    confirm: Callable[[re.Match[str]], bool]


def _rule(hints: str, pattern: str, confirm: Callable[[re.Match[str]], bool] = bool) -> _Rule:
    # ASCII, so that a word ends where Chinese text begins.
    return _Rule(frozenset(hints.split()), re.compile(pattern, re.ASCII | re.IGNORECASE), confirm)


def _spans(text: str) -> Iterator[Span]:
    hints = _hints_in(text)
    for rule in _RULES if hints else ():
        if not hints.isdisjoint(rule.hints):
            for match in patterns.finditer(rule.pattern, text):
                if MASK[:-1] not in match["value"] and rule.confirm(match):
                    yield match.span("value")
    yield from (match.span() for match in patterns.finditer(_LONG_NUMBER, text) if _is_card(match))


def _hints_in(text: str) -> set[str]:
    """Most texts hold none, and finding that out is many times quicker than running the rules."""
    lowered = text.encode("ascii", "replace").lower().decode()
    hints = {hint for hint in _ASCII_HINTS if hint in lowered}
    for hint in hints & _HINTS_IN_PLACE.keys():
        if not any(patterns.finditer(_HINTS_IN_PLACE[hint], lowered)):
            hints.remove(hint)
    if not text.isascii():
        hints.update(hint for hint in _CHINESE_HINTS if hint in text)
    return hints


def _is_card(match: re.Match[str]) -> bool:
    """One long number in ten passes the checksum, so the words before it have the first say."""
    digits = re.sub(r"\D", "", match[0])
    labels = list(_NUMBER_LABEL.finditer(match.string[max(0, match.start() - 32) : match.start()]))
    if labels:
        return bool(labels[-1]["card"])
    return bool(_CARD_ISSUER.match(digits)) and _passes_luhn(digits)


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def _is_no_word(match: re.Match[str]) -> bool:
    return not re.fullmatch(r"[A-Za-z]?[a-z]*(?:[-'/][A-Za-z]?[a-z]*)*|[A-Z]{1,5}|\W+", match["value"])


def _is_password(match: re.Match[str]) -> bool:
    """Tells "my password is swordfish" from "my password is wrong" and "the password is sent by mail"."""
    if _is_no_word(match):
        return not re.fullmatch(r"\d{1,2}(?:-\d\d)?\+?", match["value"])  # "… is 8 characters long"
    return not _STATE.fullmatch(match["value"]) and bool(_CLAUSE_END.match(match.string, match.end()))


def _is_phrase(match: re.Match[str]) -> bool:
    return not _STATE.fullmatch(match["value"].split()[0])


def _is_random(match: re.Match[str]) -> bool:
    value = match["value"]
    return len(value) >= 8 and _is_no_word(match) and not re.fullmatch(r"[\d,.]{1,11}", value)


_LONG_NUMBER = re.compile(
    r"\d(?<![\w.-]\d)(?:\d{12,18}|\d{3}([ -])\d{4}\1\d{4}\1\d{4}(?:\1\d{3})?|\d{3}([ -])\d{6}\2\d{4,5})"
    r"(?!\w|-\d)",
    re.ASCII,
)
_CARD_ISSUER = re.compile(r"4|5[1-5]|2[2-7]|3[04-8]|6[0245]")
_NUMBER_LABEL = re.compile(
    r"(?P<card>\b(?:card|visa|mastercard|amex|cc)(?![a-z])|卡号|银行卡|信用卡|储蓄卡)"
    r"|\b(?:order|tracking|invoice|ticket|booking|reservation|reference|serial|imei|transaction|parcel)"
    r"|订单|单号|快递|发票|编号|流水",
    re.ASCII | re.IGNORECASE,
)
_STATE = re.compile(
    r"\w+(?:ed|ing|ly)|\w+n't|not|no|too|so|very|still|now|also|the|a|an"
    r"|my|your|it|that|this|what|in|on|at|to|for"
    r"|wrong|(?:in)?(?:correct|valid|secure|active)|weak|strong|long"
    r"|short|(?:un)?safe|fine|ok(?:ay)?|good|bad"
    r"|right|same|different|old|new|lost|gone|forgotten|stolen|broken"
    r"|hidden|unknown|reset|set|sent|empty|blank"
    r"|null|none|true|false|string|secret|private|important|optional"
    r"|mandatory|necessary|temporary|simple|easy"
    r"|case-sensitive|something|here|below|above|ready|please|yes",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"[\"'`*]*+(?:[ \t]*+(?:$|[\n.,;!?)}(—–]|[^\x00-\x7f])| (?:and|but|so|if|for|-) )")

_PASSWORD = r"(?<![a-z])(?:pass ?(?:word|code|phrase)|passwd|pwd?|pass(?=[\"']?\s?[:=]))(?![a-z])"
_KEY = r"(?:(?:api|access|secret|private|licen[cs]e|auth|signing|encryption)[ _-]?key|token|secret)(?![a-z])"
_CODE = r"\b(?:pin|cvv2?|cvc|otp|(?:security|verification|one-time|2fa) code)(?: code| number)?"
_OF = r"(?: (?:for|to|of|on|at) (?:[\w@.'-]{1,40} ){0,3}?[\w@.'-]{1,40})?"
_IS = (
    r"[\"'*]{0,2}(?:\s{0,3}(?:[:=：]|=>)|'s|(?: (?:is|was|will be|should be|has been))?"
    r"(?: now| still| just| actually| (?:re)?set| changed)?(?: is| was| to| as):?)[\s*]{0,4}"
)
_ZH_PASSWORD = (
    r"(?:密码|密碼|口令|密钥|秘钥|密鑰|私钥|令牌|验证码|驗證碼|安全码|password|token|api ?key|pin码?)"
)
_ZH_IS = r"(?:[一-鿿]{0,5}?(?:是|为|為|成了?|到)[\s:：]{0,3}|\s{0,2}：\s{0,2})"
_ZH_HINTS = "密码 密碼 口令 密钥 秘钥 密鑰 私钥 令牌 验证码 驗證碼 安全码"
_QUOTED = r"[\"'`“‘「](?P<value>[^\"'`”’」\n]{3,200})[\"'`”’」]"
_BARE = r"[\"'`]?(?P<value>[!#-&(-_a-~]{2,500}[!#-&*+/-9=@-Z^_a-z~])"

_RULES = (
    _rule(
        "private",
        r"(?P<value>-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
        r"(?:(?>[^-]|-(?!----))*+-----END [A-Z ]{0,40}-----|(?>(?>\s|\\n)*+[A-Z0-9+/=]{16,})*+))",
    ),
    _rule(
        "sk- k_live k_test whsec_ akia asia ghp_ gho_ ghs_ ghu_ github_pat glpat xox aiza hf_ npm_ eyj",
        r"(?<![\w-])(?P<value>(?-i:sk-ant-[\w-]{6,}|sk-(?=[a-z-]{0,40}[A-Z\d])[\w-]{16,}"
        r"|[sr]k_(?:live|test)_\w{8,}"
        r"|whsec_\w{16,}|A[KS]IA[A-Z\d]{16}|gh[posu]_\w{20,}|github_pat_\w{20,}"
        r"|glpat-[\w-]{16,}|xox[a-z]-[\w-]{10,}"
        r"|AIza[\w-]{30,}|(?:hf|npm)_[A-Za-z\d]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*))",
    ),
    _rule(
        "bearer authorization",
        r"(?:\bbearer|authorization: basic) (?P<value>[\w.~+/=-]{7,}[\w=])",
        _is_random,
    ),
    _rule("://", r"://[^\s:/@]{0,100}:(?P<value>[^\s/]{1,200})@(?=\w)"),
    _rule("pass pw", _PASSWORD + _OF + _IS + _QUOTED),
    _rule("pass pw", _PASSWORD + _OF + _IS + _BARE, _is_password),
    _rule("pass pw", _PASSWORD + r",? \(?" + _BARE, lambda match: _is_no_word(match) and _is_password(match)),
    _rule(
        "pass", r"(?<![!-~])" + _BARE + r"[\"'`]? (?:is|as) (?:my|the|our) (?:\w+ )?" + _PASSWORD, _is_no_word
    ),
    _rule("phrase", r"(?:pass ?|seed |recovery )phrase" + _IS + r"(?P<value>\w+(?: \w+){2,23})", _is_phrase),
    _rule("key token secret", _KEY + _OF + f"(?:{_IS}| )" + _BARE, _is_random),
    _rule("pin cv otp code", _CODE + _OF + f"(?:{_IS}| )" + r"[\"']?(?P<value>\d{3,8})\b"),
    _rule("是 为 為 成 到 ：", _ZH_PASSWORD + _ZH_IS + _BARE),
    _rule(
        _ZH_HINTS,
        r"(?:密[码碼钥鑰]|口令|[秘私]钥|令牌|[验驗][证證][码碼]|安全码)[\s:=]{0,3}" + _BARE,
        _is_no_word,
    ),
    _rule(_ZH_HINTS, _ZH_PASSWORD + _ZH_IS + _QUOTED),
    _rule("密码", r"(?<![!-~])" + _BARE + r" ?就?是我的[一-鿿]{0,4}密码"),
)
_ASCII_HINTS = [hint for hint in {hint for rule in _RULES for hint in rule.hints} if hint.isascii()]
_CHINESE_HINTS = [hint for hint in {hint for rule in _RULES for hint in rule.hints} if not hint.isascii()]
# Hints that ordinary words hold too, as "passenger" and "shipping" do, and how the rules need them to stand.
_HINTS_IN_PLACE = {
    "pass": re.compile(r"pass(?: ?(?:word|code|phrase)|wd|[\"']?\s?[:=])"),
    "pw": re.compile(r"pwd?(?![a-z])"),
    "pin": re.compile(r"pin(?<!\wpin)"),
    "otp": re.compile(r"otp(?<!\wotp)"),
    "code": re.compile(r"code(?:(?<=security code)|(?<=verification code)|(?<=one-time code)|(?<=2fa code))"),
    "key": re.compile(r"key(?![a-z])"),
    "token": re.compile(r"token(?![a-z])"),
}
