"""Telling what people say of themselves from what they quote, report, suppose, deny or ask."""

import re

from conversations.summaries.memory.phrases import pattern

CUT = "\ufffc"  # In place of somebody else's words.
LOOK_BACK = 200  # Characters

_QUOTED = re.compile(
    r'```.*?(?:```|\Z)|^[ \t]{0,8}>[^\n]*|"[^"]*"|“[^“”]*”|„[^„“]*“|«[^«»]*»|「[^「」]*」|`[^`\n]*`'
    r"|(?<!\w)['‘](?=\w)(?:[^'\n]|(?<=\w)'(?=\w)){1,500}'(?!\w)",
    re.DOTALL | re.MULTILINE,
)
_SPEAKS = r"(?:sa(?:id|ys)|wr(?:ote|ites)|reads|replied|texted|e?mailed|posted|told (?:me|us)|claim(?:s|ed))"
_SPEAKS_ABROAD = (
    r"(?:[ée]crit|dit|escribió|dijo|dice|schrieb|schreibt|geschrieben|sagte?|escreveu|disse|scritto|detto"
    r"|schreef|zei|(?:напис|сказ)ал[аи]?|пишет|كتب|قال)"
)
_RELAYS = r"(?:saying|stating|claiming|quoting|goes|(?:was|is) like|puts? it|(?:his|her|their|\w's) words)"
_FICTION = r"in (?:my|a|the|this) (?:dream|game|story|novel|imagination)"
_DOCUMENT = r"(?:e?-?mail|message|letter|note|text|review|post|bio|profile|form|sentence|story|script|reply)"
# From here to its end, the message is not the user's own word.
_HANDS_OVER = pattern(
    rf"(?<!\bI )(?<!\bwe )\b{_SPEAKS}(?: (?:this|that|back|to me|me"
    rf"|the following))?(?::|,? [\"“]| ?\n)(?!\s*{CUT})",
    r"(?:^|\n)(?!(?:note|update|correction|edit|ps|fyi|btw|also|actually|hi|hello|important|reminder|me)\b)"
    r"(?-i:[A-Z][a-z]{1,20}(?: [A-Z][a-z]{1,20})?): (?=(?:h\w+\W+)?(?:my name|I live|I'm [A-Z]|I am [A-Z]))",
    rf"\b(?:this|following|his|her|their|\w's|a|an|the) (?:\w+ )?{_DOCUMENT}\b[^.:\n]{{0,60}}:(?!\s*{CUT})",
    rf"\b(?:from|by) (?:my|our|his|her|a|the) \w+:(?!\s*{CUT})",
    rf"\b(?:his|her|their|\w+'s) (?:\w+ )?{_DOCUMENT} (?:was|is|goes),(?!\s*{CUT})",
    rf"\b(?:translate|proofread|rewrite|rephrase|example|template)\b[^.:\n]{{0,60}}:(?!\s*{CUT})",
    rf"(?<![a-z]){_SPEAKS_ABROAD} ?:(?!\s*{CUT})",
    # A sentence that announces somebody else's text, or asks for work on one.
    rf"\b(?:here(?:'s| is)|below is|this is|I(?:'m| am)? (?:past|forward)(?:ed|ing)) "
    rf"(?:what \w+ (?:\w+ )?(?:wrote|sent|said)"
    rf"|(?:the|an?|his|her|their|(?:my )?\w+'s) (?:\w+ )?{_DOCUMENT}\b(?! (?:about|to|for)\b))"
    rf"(?![^.\n]{{0,60}}{CUT}| I (?:use|sent|wrote)\b| address)",
    rf"(?:^|[.!?\n] ?|please |you )(?:translate|proofread|rewrite|rephrase|summari[sz]e|correct|fix|check)"
    rf" (?:the (?:grammar|spelling)|th(?:is|ese|e following)(?: {_DOCUMENT}s?\b|(?= (?:in|into|to) |[.?\n]))"
    rf"(?<!fix this)(?<!check this)(?<!correct this))(?![^.\n]{{0,60}}{CUT})",
    r"\b(?:write|continue|tell me) (?:me )?(?:an?|this|the) (?:\w+ )?(?:story|poem|song|script|dialogue)\b",
    r"\b(?:forwarded|original) message\b|(?:^|\n)from: ",
    r"\b(?:pretend|imagine|suppose(?<!I suppose)|let(?:'s| us) (?:say|assume)|sake of argument"
    r"|role-?play|hypothetically|(?<!I )assume)\b",
    rf"(?:(?<!我)说|写道|翻译[^：:\n]{{0,10}})[:：](?!\s*{CUT})|假装|假设|扮演",
)
_COURTESY = pattern(
    r"\b(?:if|in case) (?:you need|you want|it helps|that helps|needed|possible)\b[^,]{0,30},"
)
_NEW_THOUGHT = pattern(r".*(?:;|\bbut\b|；|但是|不过)")
_NOT_MEANT = pattern(
    r"\b(?:if|unless|assuming|supposing|provided(?= I| we| that)|as long as"
    r"|in case|whether|wish|hope|dreame?[dt]?|maybe|perhaps|for example)\b",
    rf"\b{_RELAYS}\b|\b(?:in theory|as a (?:test|joke)|{_FICTION})\b|(?:\b(?:not|never)|n't),[^,]*, $",
    r"^say\b|\be\.g\.|\b(?:when|once|until|before|had|should|were) $",
    rf"(?<!\bI )(?<!\bwe )(?<!\bI already )(?<!\bI just )\b(?:{_SPEAKS}|thinks?|thought|shows?)\b[^,]*,? ?$",
    r"\b(?:translate|how (?:do|would) (?:I|you) say|according to|I thought)\b",
    r"(?:\b(?:not|never|stop|nobody|no one|no longer|used to|they|people)|n't)(?: (?:ever|you|to|please))? $",
    r"(?:\b(?:not|never)|n't) (?:\w+ )?(?:think|say|said|saying|true|mean|sure|believe|like|that)\b[^,]*$",
    r"如果|假如|要是|万一|比如|也许|(?<!我)(?:说|以为)[^，]*，?$|(?:不是|没说|并非)$",
)
_QUESTION = pattern(r"[?？]\W*$|[吗呢]\W*$")
_ASKING = pattern(
    r"(?:^|, )(?:did|do|does|is|are|was|can|could|would|should|why|what|how|who)\b[^,]*$",
    r"(?:难道|是不是)[^，]*$",
)
_LATER_CONDITION = pattern(rf"^[^,;]{{0,40}}\b(?:only if|if I|if we|{_FICTION})\b")
_OF_ONESELF = pattern(r"(?:I|we|my|our|call me)\b")
_EARLIER_CLAUSES = pattern(
    r".*(?:[,;:(!.…–—]|\s-\s|[^\x00-\x7f]|\b(?:and|but|so|because|since|as|(?:al)?though|which|why)\b)"
)
# All that may stand before a statement in its clause. Other words may deny it, or make it somebody else's.
_LEAD_IN = pattern(
    r"(?:\W|\d|\b(?:hi|hello|hey|there|good \w+|ok(?:ay)?|yes|yeah|yep|no|well|oh|um|sure|sorry|thanks"
    r"|thank you|please|just|also|plus|then|now|today|currently|these days|lately|recently|again"
    r"|(?:last|this|next) \w+|actually|anyway|however|honestly|personally|usually|generally|unfortunately"
    r"|instead|in (?:fact|that case)|btw|fyi|by the way|for (?:now|reference|the record|this \w+)"
    r"|from now on|of course|after all|I(?:'m| am) afraid"
    r"|I (?:think|believe|guess|mean|confirm|(?:already |just )?(?:said|told you|mentioned))"
    r"|(?:to let )?you know|you (?:can|may)|(?:can|could) you|feel free to|note|remember|keep in mind"
    r"|that)\b)*+"
)


def own_words(message: str) -> str:
    """The message without what it quotes. A short quote stays, since it is a name or a title."""
    text = _QUOTED.sub(lambda quote: CUT if _is_speech(quote[0]) else quote[0], message)
    handed_over = _HANDS_OVER.search(text)
    return text[: handed_over.start()] + CUT if handed_over else text


def is_meant(match: re.Match[str]) -> bool:
    """Whether the sentence states what was matched in it, as the speaker's own word."""
    before = _COURTESY.sub("", match.string[max(match.start() - LOOK_BACK, 0) : match.start()])
    if _NOT_MEANT.search(_NEW_THOUGHT.sub("", before)) or _LATER_CONDITION.search(
        match.string[match.end() :]
    ):
        return False
    if not _QUESTION.search(match.string):
        return True
    is_whole_question = not before and not re.search(r"\w", match.string[match.end() :].rstrip("吗呢？?"))
    return not (is_whole_question or _ASKING.search(before) or match[0].endswith(("吗", "呢")))


def is_stated(match: re.Match[str]) -> bool:
    """As `is_meant`, but words about oneself must also open their clause."""
    before = match.string[max(match.start() - LOOK_BACK, 0) : match.start()]
    is_embedded = _OF_ONESELF.match(match[0]) and not _LEAD_IN.fullmatch(_EARLIER_CLAUSES.sub("", before))
    return not is_embedded and is_meant(match) and not re.search(_FICTION, match[0])


def _is_speech(quote: str) -> bool:
    return quote.count(" ") >= 2 or "我" in quote or bool(re.search(r"\bI\b", quote))
