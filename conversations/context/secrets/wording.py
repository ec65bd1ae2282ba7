"""Secrets that are known by their shape, or by English or Chinese wording."""

import re

from conversations.context.secrets.rule import INNER, JOINED, LAST, is_word, rule
from conversations.context.words import terms


def _is_no_word(match: re.Match[str]) -> bool:
    return not is_word(match["value"])


def _is_mixed(match: re.Match[str]) -> bool:
    return _is_no_word(match) and bool(re.search(r"[^\W\d].*\d", match["value"]))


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


def _is_several_words(match: re.Match[str]) -> bool:
    """Tells "my password is blue horse staple" from "my password is what I told you"."""
    return all(terms(word) and not _STATE.fullmatch(word) for word in match["value"].split())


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

_PASSWORD = (
    r"(?:password|passwd|(?<![a-z])(?:pass ?(?:word|code|phrase)|pwd?|pass(?=[\"']?\s?[:=])))(?![a-z])"
)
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
_BARE = rf"[\"'`]?(?P<value>[{INNER}]{{2,500}}[{LAST}])"
_WORDS = r"(?P<value>[a-z]+(?: [a-z]+){2,7})(?=[.,!\n]|$)"
_PARTLY_JOINED = rf"(?P<value>[{INNER}]{{0,40}}[{JOINED}][{INNER}{JOINED}]{{0,40}}[{LAST}{JOINED}])"
# A Chinese value starts like the words that could follow, so it must end in a code, or end the clause.
_ZH_VALUE = (
    r"(?![一-鿿]{0,9}(?:[什啥哪谁错对不没忘的吗呢位个了空]|多少|默认|正确|必))"
    rf"(?P<value>[一-鿿]{{1,10}}[{INNER}]{{1,40}}[{LAST}]|[一-鿿]{{2,10}}(?=[，。！]|$))"
)

RULES = (
    rule(
        "private",
        r"(?P<value>-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
        r"(?:(?>[^-]|-(?!----))*+-----END [A-Z ]{0,40}-----|(?>(?>\s|\\n)*+[A-Z0-9+/=]{16,})*+))",
    ),
    rule(
        "sk- k_live k_test whsec_ akia asia ghp_ gho_ ghs_ ghu_ github_pat glpat xox aiza hf_ npm_ eyj",
        r"(?<![\w-])(?P<value>(?-i:sk-ant-[\w-]{6,}|sk-(?=[a-z-]{0,40}[A-Z\d])[\w-]{16,}"
        r"|[sr]k_(?:live|test)_\w{8,}"
        r"|whsec_\w{16,}|A[KS]IA[A-Z\d]{16}|gh[posu]_\w{20,}|github_pat_\w{20,}"
        r"|glpat-[\w-]{16,}|xox[a-z]-[\w-]{10,}"
        r"|AIza[\w-]{30,}|(?:hf|npm)_[A-Za-z\d]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*))",
    ),
    rule(
        "bearer authorization",
        r"(?:\bbearer|authorization: basic) (?P<value>[\w.~+/=-]{7,}[\w=])",
        _is_random,
    ),
    rule("://", r"://[^\s:/@]{0,100}:(?P<value>[^\s/]{1,200})@(?=\w)"),
    rule("pass pw", _PASSWORD + _OF + _IS + _QUOTED),
    rule("pass pw", _PASSWORD + _OF + _IS + _BARE, _is_password),
    rule("pass pw", _PASSWORD + _OF + r"(?: is|:) " + _PARTLY_JOINED),
    rule("pass pw", rf"\bmy {_PASSWORD} is {_WORDS}", _is_several_words),
    rule("pass pw", _PASSWORD + _OF + r" (?:will|should|would) be " + _BARE, _is_mixed),
    rule("pasw passo", r"\b(?:paswo?rd|passowrd)" + _IS + _BARE, _is_mixed),
    rule("密码 密碼", r"密[码碼][从從] ?" + _BARE, _is_no_word),
    rule("密码 密碼", r"密[码碼][从從]\S{3,100}? ?[改换換][成为為到]了? ?" + _BARE, _is_no_word),
    rule("pass pw", _PASSWORD + _OF + r" from " + _BARE + r"[\"'`]? to ", _is_no_word),
    rule("pass pw", _PASSWORD + _OF + r" from \S{3,200} to " + _BARE, _is_no_word),
    rule("pass pw", _PASSWORD + r",? \(?" + _BARE, lambda match: _is_no_word(match) and _is_password(match)),
    rule(
        "pass", r"(?<![!-~])" + _BARE + r"[\"'`]? (?:is|as) (?:my|the|our) (?:\w+ )?" + _PASSWORD, _is_no_word
    ),
    rule(
        "login credentials",
        r"\b(?:login|credentials)(?: details)?(?: is| are|:) [\w.@+-]{1,100}(?::| ?/ ?)(?!/)"
        r"(?=[^\s/]{0,100}\d)(?=[^\s/]{0,100}[a-z])(?![^\s]{0,100}/)" + _BARE,
        _is_random,
    ),
    rule("phrase", r"(?:pass ?|seed |recovery )phrase" + _IS + r"(?P<value>\w+(?: \w+){2,23})", _is_phrase),
    rule("key token secret", _KEY + _OF + f"(?:{_IS}| )" + _BARE, _is_random),
    rule("pin cv otp code", _CODE + _OF + f"(?:{_IS}| )" + r"[\"']?(?P<value>\d{3,8})\b"),
    rule("是 为 為 成 到 ：", _ZH_PASSWORD + _ZH_IS + _BARE),
    rule(
        _ZH_HINTS,
        r"(?:密[码碼钥鑰]|口令|[秘私]钥|令牌|[验驗][证證][码碼]|安全码)[\s:=]{0,3}" + _BARE,
        _is_no_word,
    ),
    rule(_ZH_HINTS, _ZH_PASSWORD + _ZH_IS + _QUOTED),
    rule("密码 密碼", r"密[码碼](?:是|[改设換换][成为為]了?|：)" + _ZH_VALUE),
    rule(
        "パスワード 비밀번호",
        rf"(?:パスワードは|비밀번호는 ?)"
        rf"(?P<value>[{JOINED}]{{1,10}}[{INNER}]{{1,40}}[{LAST}])(?=です|입|이|예|[.。]|$)",
    ),
    rule("密码", r"(?<![!-~])" + _BARE + r" ?就?是我的[一-鿿]{0,4}密码"),
)
# Hints that ordinary words hold too, as "passenger" and "shipping" do, and how the rules need them to stand.
HINTS_IN_PLACE = {
    "pass": re.compile(r"pass(?: ?(?:word|code|phrase)|wd|[\"']?\s?[:=]| \S{0,100}\d)"),
    "zip": re.compile(r"zip .{0,200}-p"),
    "login": re.compile(r"login(?:.{0,200} -p|.{1,120}[/:])"),
    "http": re.compile(r"https? "),
    "net": re.compile(r"net user "),
    "pw": re.compile(r"pwd?(?![a-z])"),
    "pin": re.compile(r"pin(?<![a-z]pin)"),
    "otp": re.compile(r"otp(?<!\wotp)"),
    "code": re.compile(r"code(?:(?<=security code)|(?<=verification code)|(?<=one-time code)|(?<=2fa code))"),
    "key": re.compile(r"key(?![a-z])"),
    "token": re.compile(r"token(?![a-z])"),
}
