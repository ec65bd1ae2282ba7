"""How people say things that are worth remembering, in English and Chinese."""

import re
from dataclasses import dataclass

from conversations.models import MemoryItem

Kind = MemoryItem.Kind


def pattern(*alternatives: str) -> re.Pattern[str]:
    # ASCII, so that a word ends where Chinese text begins.
    return re.compile("|".join(alternatives), re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Slot:
    """Something with one value at a time. The match is the item's text."""

    kind: Kind
    topic: str  # May name groups of the pattern, in braces.
    pattern: re.Pattern[str]


_IS = r"(?: is|'s| are| should be| (?:has )?changed to|:)(?: now| actually)?"
_MY = r"\b(?:my|our) (?:new |correct |real |current )?"
_NAME = r"(?-i:[A-ZÀ-Þ][\wÀ-ɏ'-]{1,30}(?: [A-ZÀ-Þ][\wÀ-ɏ'-]{1,30}){0,2})"
_MOOD = (
    r"(?:(?-i:[A-Z]{3,})|not|so|very|sorry|done|fine|good|ok(?:ay)?|back|here|ready|angry|happy|furious|upset"
    r"|tired|confused|annoyed|disappointed|frustrated|interested|waiting|leaving|lost|stuck|new)"
)
_CLAUSE = r"(?:(?! (?:and|but|so|not|now|because|if|any ?more)\b)[^,.;!?()]){2,80}"
# What is said about a value, in place of one: "my address is wrong".
_NO_VALUE = (
    r"(?!(?:not|no|wrong|(?:in)?(?:correct|valid)|(?:mis)?spel\w+"
    r"|missing|different|outdated|out of|still|also"
    r"|the same|unchanged|changing|private|on|in the|hidden|listed|showing|blank|fine|right|old)\b)"
)
_CODE = r"[#$€£¥]?(?=[\w.,:/-]{0,40}\d)\w(?:[\w:/-]|[.,](?=\d)){2,40}"
_LETTER_CODE = r"(?P<letters>(?-i:[A-Z]{5,8}))\b"
_EMAIL = r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,4}"
_PHONE = r"\+?\(?\d[\d ()-]{5,18}\d"
_DAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = rf"(?:(?:next )?{_DAY}|{_MONTH} \d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th)? {_MONTH})(?:,? \d{{4}})?"
_ZH_IS = r"(?:其实|应该|现在)?(?:是|为|改成了?|改为|换成了?|[:：]) ?"
_ZH_MY = r"我们?的?新?的?"
_ZH_CLAUSE = r"(?!什么|哪|多少|谁)[^，。；！？、,;!?]{1,40}"
_ZH_LABEL = r"订单号|单号|编号|会员号|账号|航班号|预订号|预算|截止日期"

SLOTS = (
    Slot(
        Kind.USER_PROFILE,
        "name",
        pattern(
            rf"{_MY}(?:full )?name{_IS} {_NO_VALUE}(?:{_NAME}|[a-z]{{2,20}}(?=[,.!]|$))",
            rf"(?:我叫(?![了你他她]|外卖|[个辆]|车[，。！]|的)|我的名字(?:叫|{_ZH_IS}))"
            r"(?!什么)[一-鿿\w·]{1,10}(?=[，。！,.! ]|$)",
        ),
    ),
    Slot(
        Kind.USER_PROFILE,
        "form of address",
        pattern(rf"\bcall me (?!{_DAY}|(?:back|asap|now|today|tomorrow|later|at|on|if|when|I)\b){_NAME}"),
    ),
    Slot(
        Kind.USER_PROFILE,
        "home",
        pattern(
            r"\bI(?:'m|'ve| am| have)?(?: now| just)? "
            r"(?:(?:live|living|based) in (?!fear|hope|a world)"
            r"|moved to (?=(?:the )?(?-i:[A-ZÀ-Þ])|a new (?:house|flat)))"
            r"(?![\w ]{0,30}\b(?:plan|tier|package|seat)\b)(?!.{0,80}\b(?:(?:but|then) left|came back)\b)"
            + _CLAUSE,
            rf"我(?:现在|已经|最近|刚)?(?:住在|搬到了?|搬去了?){_ZH_CLAUSE}",
        ),
    ),
    Slot(
        Kind.USER_PROFILE,
        "work",
        pattern(
            rf"\bI(?: now)? work (?:as|at|for) (?!\d|hours|night|home|weekends|no ?(?:one|body)){_CLAUSE}",
            rf"我(?:现在)?是一[名位]{_ZH_CLAUSE}|我的(?:工作|职业){_ZH_IS}{_ZH_CLAUSE}",
        ),
    ),
    Slot(Kind.USER_PROFILE, "age", pattern(r"\bI(?:'m| am) \d\d? years old", r"我?今年\d\d?岁")),
    Slot(
        Kind.USER_PROFILE,
        "email",
        pattern(rf"{_MY}e-?mail(?: address)?{_IS} {_EMAIL}", rf"{_ZH_MY}(?:电子)?邮箱{_ZH_IS}{_EMAIL}"),
    ),
    Slot(
        Kind.USER_PROFILE,
        "phone",
        pattern(
            rf"{_MY}(?:phone|mobile|cell)(?: number)?{_IS} {_PHONE}",
            rf"{_ZH_MY}(?:手机|电话)号?码?(?:{_ZH_IS})?{_PHONE}",
        ),
    ),
    Slot(
        Kind.USER_PROFILE,
        "{label}address",
        pattern(
            rf"{_MY}(?P<label>shipping |delivery |billing |home |)address{_IS} "
            rf"{_NO_VALUE}{_CLAUSE}(?:, {_NAME}){{0,2}}"
        ),
    ),
    Slot(Kind.USER_PROFILE, "address", pattern(rf"(?:{_ZH_MY}|收货)地址{_ZH_IS}{_ZH_CLAUSE}")),
    Slot(
        Kind.PREFERENCES,
        "favourite {label}",
        pattern(rf"{_MY}favou?rite (?P<label>\w+){_IS} {_NO_VALUE}{_CLAUSE}"),
    ),
    Slot(Kind.PREFERENCES, "最喜欢{label}", pattern(rf"我最喜欢(?P<label>[一-鿿]{{2,6}}?)是{_ZH_CLAUSE}")),
    Slot(
        Kind.CONTEXT,
        "{label}",
        pattern(
            r"\b(?:my|our|the) (?:new |correct |real )?"
            r"(?P<label>[a-z]{2,20}(?: (?!my|our|the)[a-z]{2,20}){0,2}?)"
            rf"{_IS} (?:on )?(?:{_DATE}|{_CODE})"
        ),
    ),
    Slot(
        Kind.CONTEXT,
        "{label}",
        pattern(
            rf"\b(?:my|our|the) (?P<label>[a-z]{{2,20}} (?:id|code|number|reference)){_IS} {_LETTER_CODE}"
        ),
    ),
    Slot(Kind.CONTEXT, "{label}", pattern(rf"(?:我们?的)?(?P<label>{_ZH_LABEL}){_ZH_IS}{_ZH_CLAUSE}")),
)

# What a whole sentence is about. The first that matches decides.
STATEMENTS = {
    Kind.UNRESOLVED: pattern(
        r"\b(?:open (?:question|issue|item)|still (?:open|unclear|waiting|not sure|don't know)"
        r"|undecided|TBD)\b",
        r"\b(?:(?:haven't|have not|hasn't been|not|not yet|to be) (?:decided|settled|confirmed)"
        r"|unresolved)\b",
        r"\b(?:(?:need|have) to (?:decide|figure out|find out)|still need to"
        r"|not sure (?:yet|whether|which))\b",
        r"\b(?:(?:I|we)(?:'ll| will)|let me) (?:\w+ and )?(?:get back to you|find out|follow up)\b",
        r"还没有?(?:决定|确定|想好|定|解决)|尚未|待定|还不确定|还在等|(?:稍后|之后|再)(?:回复|答复)[你您]",
    ),
    Kind.DECISIONS: pattern(
        r"\b(?:I|we)(?:'ve| have)? (?:decided|agreed|chose|chosen|settled on)\b"
        r"|\b(?:decision|agreed|decided):",
        r"\b(?:let's|(?:I|we)(?:'ll| will|'re going to| are going to)) "
        r"(?:go with|use|switch to|stick with)\b",
        r"\bI'll take the\b|\bwe(?:'re| are) going with\b",
        r"(?:我们?|那就|最终|最后)(?:已经|还是)?(?:决定|选定|商定|选择了)|就(?:用|选|定)|改用|决定[:：]",
    ),
    Kind.PREFERENCES: pattern(
        r"\bI(?:'d| would)?(?: really| much| always| now)? (?:prefer|rather)\b"
        r"(?! not(?: to)? (?:say|answer|tell)\b)",
        r"\bI (?:really |also )?(?:(?:don't|do not|no longer) )?(?:like|love|enjoy|hate|dislike) "
        r"(?!(?:how|that|the|it|this|these|those|what|you|your|them)\b)",
        r"\bplease (?:always|never)\b|\bfrom now on\b|\b(?:keep|make) (?:your )?(?:answers|replies) \w",
        r"我(?:现在|其实|平时|也|很|更|最|还是?|比较|特别|非常|不再?|不太){0,3}(?:喜欢|讨厌|偏好|爱吃)"
        r"|以后请|请不要",
    ),
    Kind.USER_PROFILE: pattern(
        r"\bI(?:'m| am) (?:allergic|vegan"
        r"|an? (?:\w+ )?(?:vegan|member|student|nurse|\w+(?:ian|ist|eer|[pghn]er)))\b",
        r"\bI(?:'m| am) vegetarian\b",
        rf"^(?:(?:hi|hello|hey)\W+)?I(?:'m| am) (?!{_MOOD}\b){_NAME}(?=[,.!]| and\b|$)",
        r"我对[^，。]{1,12}过敏|我吃素|我来自",
    ),
    Kind.CONTEXT: pattern(
        r"\b(?:I|we)(?:'m|'re| am| are) (?:trying|looking|planning|working on|building)\b",
        r"\b(?:I|we)(?: need| want|'d like| would like) to (?!know|thank|say|tell|ask|hear|proceed|go ahead)",
        rf"\b(?:order|reservation|booking|ticket|invoice|account|case)(?: (?:number|id|code))? {_CODE}",
        r"我们?(?:打算|计划|正在|想要?(?:退|换|买|订|取消|修改|申请))",
    ),
}

TYPO = pattern(
    r"\b(?:correction|I meant|typo|my mistake|it should be)\b|^(?:sorry|actually)\W+it(?:'s| is| was)\b",
    r"\bmake that\b|更正|[说写记打]错|应该是",
)
CORRECTION = pattern(
    TYPO.pattern,
    r"\b(?:actually|instead|changed? (?:my|our) minds?|no longer|any ?more|switch(?:ed)? to)\b",
    r"\b(?:scratch that|on second thoughts?)\b|, not\b",
    r"其实|改成|改为|改用|换成|不再|不是|改主意",
)
REVERSAL = pattern(r"\b(?:instead|changed? (?:my|our) minds?|scratch that)\b|改用|改主意")
SETTLED = pattern(
    r"\b(?:resolved|settled|sorted|fixed|confirmed|answered|turns out|heard back|(?:has|have) been \w+ed)\b",
    r"解决了|确定了|确认了|搞定|定了|已经?(?:解决|确认|处理|完成|到账)",
)
NOT_ASSERTED = pattern(
    r"[?？]\W*$|^(?:if|unless|once|suppose|what if)\b|^(?:如果|假如|要是)|[吗呢]\W*$",
)
# Most questions are answered in the next message, and so are not worth remembering.
LASTING_QUESTION = pattern(
    r"\bshould we\b.{1,200} or |\bopen (?:question|issue|item)(?::| is)|我们.{1,60}还是"
)
NEGATION = pattern(r"\b(?:not|no longer|never|hate|dislike)\b|n't\b|不|没|讨厌")
REASON = pattern(r"^(?:because|since|that's because|the reason|that way)\b|^(?:因为|原因是|理由是|这样)")
VALUE = pattern(_EMAIL, rf"(?<![\w.]){_CODE}")
