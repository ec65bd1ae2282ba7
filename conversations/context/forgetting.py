"""Noticing that a bot has forgotten: it asks again for a dropped fact, or the user refers back to one."""

import re

from conversations.context.facts import HIGH_SCORE, KeyFact, key_facts
from conversations.context.history import History
from conversations.context.words import sentences, terms

_ASKS = re.compile(
    r"\b(?:(?:could|can|would|may) (?:you|I)(?: please| kindly)?|please) "
    r"(?:tell|provide|give|share|confirm|remind|send|repeat|have|get|let me)\b"
    r"(?! (?:know )?(?:if|whether|which)\b)"  # That asks for a choice.
    r"|\bwhat(?:'s| is| was) (?:your|the)\b(?=.*\?)|\b(?:which|do you (?:have|know))\b(?=.*\?)"
    r"|\b(?:I don't|I do not|I can't|I cannot) (?:have|see|find)\b"
    r"|\bno record of\b|\bI(?:'ll| will)? need your\b|请.{0,6}(?:提供|告诉|告知|发)"
    r"|(?:没有|找不到|看不到).{0,12}(?:记录|信息|号)|是多少",
    re.IGNORECASE | re.ASCII,
)
_REFERS_BACK = re.compile(
    r"\bwhat (?:was|were|is|did) (?:my|I|the|our|we)\b|\bI (?:already )?(?:gave|told|mentioned|said|sent)\b"
    r"|\b(?:remind me|do you remember|earlier|at the (?:start|beginning))\b|之前|刚才|前面|还记得|是多少",
    re.IGNORECASE | re.ASCII,
)
_PREAMBLE = re.compile(r".*[,，:]")
_PURPOSE = re.compile(r"\b(?:for|of|so)\b", re.IGNORECASE)
_GENERIC = {
    *terms("number id code record details information please yes sure ok hi hello thanks give tell need get"),
    *("号码", "我的"),
}


def requests_for_facts(question: str, reply: str) -> list[str]:
    """The sentences of one call that ask for something said before. Most calls have none."""
    referred = [cue.string for cue in _cues(_REFERS_BACK, question)]
    return referred + [_thing_asked_for(cue) for cue in _cues(_ASKS, reply)]


def forgotten(dropped: History, sent: str, requests: list[str]) -> KeyFact | None:
    """The dropped fact that one of `requests` is about, unless the request's text held it after all."""
    wanted = _subject(" ".join(requests))
    for fact in key_facts(dropped):
        if fact.score >= HIGH_SCORE and fact.speaker != "tool" and _subject(fact.label) & wanted:
            return None if fact.value in sent else fact
    return None


def _cues(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    ending = text[-2000:].replace("’", "'")
    return list(filter(None, map(pattern.search, sentences(ending)))) if pattern.search(ending) else []


def _thing_asked_for(cue: re.Match[str]) -> str:
    """In "To cancel the order, please give a reason for the return", it is neither order nor return."""
    before, after = _PREAMBLE.sub("", cue.string[: cue.start()]), cue.string[cue.end() :]
    thing = f"{before} {_PURPOSE.split(after)[0]}"
    return thing if _subject(thing) else cue.string


def _subject(text: str) -> set[str]:
    return {term for term in terms(text) if len(term) > 1} - _GENERIC
