"""Sentences that take something back, and the items that they take back."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from conversations.context import terms
from conversations.summaries.memory.assertions import is_meant
from conversations.summaries.memory.phrases import pattern
from ctxkit.caches import Cache

_WHAT = r"(?P<what>(?:(?! (?:and|but|so|because|since)\b)[^,.;!?，。；！？]){0,80})"
_NOT = r"(?:(?:don't|do not|dont|no longer|won't|never)(?: really| actually| even)?)"
_AM_NOT = r"(?:I'm|I am|we're|we are) (?:not|no longer)"
_WILL = r"(?:I|we)(?:'ll| will|'m|(?: want|'d like| would like|(?:'ve| have)? decided) to|'d rather)"
_UNDONE = "cancel|clos|delet|return|refund|send|ship|book|chang|renew|upgrad|downgrad|order|mov|switch"
_ENDS_SOMETHING = pattern(r"\b(?:cancel|clos|delet|return|refund|terminat|unsubscrib|end\b|stop)|取消|退")
_WHEN = pattern(r" (?:(?:last|this) \w+|\w+ \w+ ago|in \d{4}|recently|yesterday)$")

WISH, KEEP, FACT = "a wish", "a wish to end something", "a fact"

# What each denies: one of the three above, or the topic of a slot.
_DENIALS = [
    (scope, pattern(source))
    for scope, source in [
        (WISH, rf"\b(?:I|we) (?:actually )?{_NOT} (?:want|need|wish|plan|intend|prefer|be needing)\b{_WHAT}"),
        (WISH, rf"\b{_AM_NOT} (?:going|planning|trying|looking|interested)\b{_WHAT}"),
        (WISH, rf"\b(?:no need (?:to|for)|decided (?:not to|against)|I'd rather not|let's not)\b{_WHAT}"),
        (WISH, rf"\b(?:{_NOT}|{_AM_NOT})(?: be)? (?=(?:{_UNDONE})){_WHAT}"),
        (WISH, rf"\b(?:hold off(?: on)?|call off) {_WHAT}"),
        (WISH, r"\b(?:the|my|our) (?P<what>\w+) is (?:off|called off)(?=\W*$)"),
        (WISH, r"\bleave (?P<what>(?:the|my|our) \w+(?: \w+)?) (?:as it is|as is|alone|unchanged)"),
        (
            WISH,
            rf"\b(?:forget|ignore|disregard|never ?mind|withdraw|mind about) (?:about )?(?=the |my ){_WHAT}",
        ),
        (WISH, rf"\bchanged (?:my|our) minds? (?:about|on) {_WHAT}"),
        (
            WISH,
            rf"(?:不想|不打算|不用|不需要|不要|不(?=(?:取消|退|换|买|订)[^，。]{{0,6}}了)|(?<![特分区告级性类个识差])别(?![人的墅处])){_WHAT}",
        ),
        (
            KEEP,
            rf"\b(?:{_WILL}|let's|please) keep(?:ing)? (?!(?:me|us|in mind|your)\b){_WHAT}",
        ),
        (KEEP, rf"\b{_WILL} stay(?:ing)?(?P<what>)(?: subscribed| with you| after all| then)?(?=\W*$)"),
        (
            "home",
            rf"\b(?:I {_NOT} live|{_AM_NOT} (?:living|based)|I (?:have |'ve )?moved (?:out|away))\b{_WHAT}",
        ),
        ("home", rf"我(?:已经|现在)?不再?住在?{_WHAT}"),
        ("work", rf"\b(?:I {_NOT} work|{_AM_NOT} working) (?=at|for|as|there){_WHAT}"),
        ("work", r"\bI(?:'ve| have| just)? (?:quit|left|resigned from) (?P<what>(?-i:[A-Z])[^,.;!?]{1,80})"),
        ("form of address", rf"\b(?:{_NOT}|stop|not to) call(?:ing)? me {_WHAT}"),
        (FACT, rf"\b{_AM_NOT} (?:an? )?{_WHAT}"),
        (FACT, r"\b(?P<what>my (?:\w+ ){1,3}(?:is not|isn't|is no longer) [^\s,;]{1,80}(?: [^\s,.;]+)?)"),
        (FACT, r"(?P<what>[^\s,;]{2,80} (?:is not|isn't|is no longer) my \w+)"),
        ("name", rf"我不叫{_WHAT}"),
    ]
]
# These name nothing, so they take back what was said last.
NEVER_MIND = pattern(
    r"\b(?:never ?mind|nvm|(?:forget|ignore|disregard|scratch|scrap|strike|undo) (?:about )?(?:it|that"
    r"|what I (?:just )?said|(?:my|the) (?:(?:last|previous) \w+|request))"
    r"|don't bother|(?:that|it)(?:'s| is) (?:no longer|not) (?:necessary|needed)(?: any ?more)?"
    r"|changed (?:my|our) minds?|on second thoughts?|reconsidered"
    r"|leave it (?:as it is|as is|running|active|be))"
    r"(?: then| please| lol| sorry| thanks)?(?=\s*(?:[-–—,.;:!]|$)| and\b)",
    r"\b(?:cancel|withdraw) (?:that|my) request\b"
    r"|^(?:(?:actually|wait|oh|no)\W+){1,3}(?:don't|stop|no|keep it)\W*$",
    r"算了|不用了|改主意了",
    r"olv[ií]d[ae]lo|cambi[eé] de (?:idea|opini)|vergiss (?:es|das)|vergessen sie (?:es|das)|anders überlegt"
    r"|laisse[zr]? tomber|changé d'avis|deixa pra lá|mudei de ideia|lascia (?:stare|perdere)|cambiato idea"
    r"|laat maar|передумал|غيرت رأيي|やっぱりやめ|気が変わ|마음이 바뀌",
)
NOT_TRUE = pattern(
    r"\b(?:(?:just|only|was) (?:kidding|joking)|I take (?:that|it) back)\b", r"开玩笑|当我没说"
)
_FILLER = frozenset(
    terms(
        "don isn want need like wish plan try look prefer longer anymore more after actually really please "
        "thanks now today yet right one new going active running 想 要 再"
    )
)


@dataclass(frozen=True)
class Denial:
    scope: str
    subject: frozenset[str]

    def takes_back(self, kind: str, topic: str, text: str) -> bool:
        """Whether it denies an item. Its subject must lie whole in the item's, or the other way round."""
        if self.scope not in (WISH, KEEP, FACT):
            return topic == self.scope and self.subject <= subject_of(text)
        if self.scope == FACT:
            is_fact = kind == "user_profile" or bool(topic)
            return is_fact and bool(self.subject) and self.subject <= subject_of(text)
        if kind == "user_profile" or (topic and kind == "context" and not _WISH.search(text)):
            return False
        if (self.scope == KEEP and not _ENDS_SOMETHING.search(text)) or any(denials_in(text)):
            return False
        subject = subject_of(text)
        if self.scope == KEEP and not self.subject:
            return is_wish(text)
        return bool(self.subject and subject) and (self.subject <= subject or subject <= self.subject)


_WISH = pattern(
    r"\b(?:wants?|needs?|like to|trying|looking|planning|decided|agreed|let's)\b|打算|计划|想|决定"
)


def denials_in(sentence: str) -> Iterator[Denial]:
    for scope, denial in _DENIALS:
        for match in denial.finditer(sentence):
            if is_meant(match):
                what = match["what"] if scope in (WISH, KEEP, FACT) else _WHEN.sub("", match["what"])
                yield Denial(scope, subject_of(what))


def is_wish(text: str) -> bool:
    return bool(_WISH.search(text))


_subjects: Cache[str, frozenset[str]] = Cache(max_bytes=10_000_000)


def subject_of(text: str) -> frozenset[str]:
    """Chinese pairs of characters would straddle the words that differ, so single ones count."""
    return _subjects.get_or_set(text, lambda: frozenset(terms(re.sub("([一-鿿])", r" \1 ", text))) - _FILLER)
