"""How bots ask for a value and customers refer back to one. Outside English and Chinese, by stems alone."""

import re

from conversations.context.words import sentences, terms
from conversations.unicode import fold_spelling

LAST_CHARACTERS = 2000  # Of a message. What it asks for comes at its end.
LONGEST_CALL = 20_000
WORDS_AROUND = 3
SHORTEST_SHARED_STEM = 5


def _folded(source: str) -> re.Pattern[str]:
    """A pattern for text that `fold_spelling` has folded. `source` has no capitals."""
    return re.compile(fold_spelling(source))


_ASKS = re.compile(
    r"\b(?:(?:could|can|would|may) (?:you|I)(?: please| kindly)?|please) "
    r"(?:tell|provide|give|share|confirm|remind|send|repeat|have|get|let me)\b"
    r"(?! (?:know )?(?:if|whether|which|what|how|when)\b)"  # That asks for a choice.
    r"|\bwhat(?:'s| is| was) (?:your|the)\b(?=.*\?)|\bwhich\b(?=.*\?)"
    r"|\bdo you (?:have|know) (?:the|your|an?)\b(?! questions?| preference)(?=.*\?)"
    r"|\b(?:I don't|I do not|I can't|I cannot) (?:have|see|find)\b"
    r"|\bno record of\b|\bI(?:'ll| will)? need your\b|请.{0,6}(?:提供|告诉|告知|发)"
    r"|(?:没有|找不到|看不到).{0,12}(?:记录|信息|号)|是多少",
    re.IGNORECASE | re.ASCII,
)
_REFERS_BACK = re.compile(
    r"\bwhat (?:was|were|is|did) (?:my|I|the|our|we)\b|\bI (?:already )?(?:gave|told|mentioned|said|sent)\b"
    r"|\b(?:remind me|do you remember|at the (?:start|beginning))\b"
    r"|\b(?:from|gave|told|said|mentioned|provided|shared|sent|discussed)\b[^.?!]{0,30} earlier\b"
    r"|之前|刚才|前面|还记得|是多少",
    re.IGNORECASE | re.ASCII,
)
_PREAMBLE = re.compile(r".*[,，:]")
_PURPOSE = re.compile(r"\b(?:for|of|so)\b", re.IGNORECASE)
_NEXT_CLAUSE = re.compile(r",? (?:and|so|then) (?:I|we)\b|, (?:and|so)\b", re.IGNORECASE)
_ANOTHER = re.compile(r"\b(?:new|another|other|alternative|different|preferred|you'd like)\b", re.IGNORECASE)
_TOOL_CALL = re.compile(r'^\S{1,100} \{".*', re.MULTILINE)
_LIST_ITEM = re.compile(r"[-*•·]\s|\d\d?[.)、]")

_NUMBER = (
    r"\b(?:numbers?|ids?|codes?|references?|nr|número|numer|numar|código|codice|kod|nomor|číslo|broj)"
    r"[aiuesınz]{0,6}\b|(?:numm|kod)(?:er|ret|e)n?\b|(?<=[a-z]{4})(?:numero|szám|code)[a-z]{0,4}\b"
    r"|\b(?:mã|số)(?= (?:đơn|số|vận|đặt|khách|điện|tài|hóa|vé)\b)"  # Folded, they are common words elsewhere.
    r"|\b(?:номер|код|αριθμ|شماره|(?:ال|ب)?رقم|מספר)\w*|नंबर|संख्या|หมายเลข|番号|번호|号码|号"
)
_EMAIL = r"\b(?:e-?mail|correo|courriel|почт|بريد|البريد)\w*|メール|이메일|邮箱"
_NAMES_A_VALUE = _folded(
    rf"{_NUMBER}|{_EMAIL}|\b(?:add?ress|dirección|endereço|indirizzo|адрес)|住所|주소|地址"
)
_GENERIC_NOUN, _EMAIL_NOUN = _folded(rf"{_NUMBER}|[ぁ-ん]"), _folded(_EMAIL)
_QUESTION_MARK = re.compile(r"[?？؟¿]|か。?$|[α-ω][;\u037e]$")
_REQUEST = _folded(
    r"(?<!you )(?<!you'll )(?<!you will )\b(?:need|require)"
    r"|\b(?:provide|resend|re-?enter|enter|remind|without)\b"
    r"|\b(?:give|send|tell) (?:me|us)\b|\bshare\b|\bmissing\b"
    r"|\b(?:nenn|geben sie|gib|teilen sie|brauch|benötig|fehlt|ohne|indi[qc]|facilit|proporcion|neces|dígame"
    r"|dime|donne|communiqu|fourni|besoin|faut|inform[ea]\b|precis|forne|forni|serve|bisogno|nodig|geef|behöv|ange\b"
    r"|poda[jć]|potrzeb|paylaş|gerek|berikan|укаж|назов|сообщ|подскаж|нуж[ен]|напиш)"
    r"|cung cấp|تزويد|زود|أعط|أحتاج|إرسال|أرسل|أدخل|बता|चाहिए|教え|お知らせ|必要|入力|알려|필요|입력|말씀"
)
_POLITE = _folded(
    r"please|bitte|por favor|veuillez|plaît|per favore|graag|пожалуйста|يرجى|ください|주세요|请"
)
_OFFERS = _folded(
    r"\b(?:would you like|you'd like|do you want|shall i|should i|if you|your new|a new|another|other)\b"
)
_RECALLS = _folded(
    r"\b(?:wie war|wie lautete|noch ?mal|cuál era|recuerd|quel était|rappel|qual era|lembr|ricord|wat was"
    r"|какой был|напомн)|ما كان|ذكرني|っけ|뭐였"
)
_ANYTHING_ELSE = _folded(
    r"(?:anything|something|what|how) else|(?:other|more|further) questions?"
    r"|sonst noch|noch (?:etwas|weitere)"
    r"|weitere fragen|algo más|otra (?:pregunta|cosa)|autre (?:chose|question)|mais alguma|algo mais|altro"
    r"|nog iets|что-(?:то|нибудь) еще|еще вопрос|شيء آخر|他に|ほかに|더 (?:도와|궁금|필요)|还有"
)
_REPEATS = _folded(
    r"\b(?:(?:as|like) i (?:said|told|mentioned|wrote)|i (?:already|just) (?:gave|told|said|sent|provided)"
    r"|i told you|didn't i (?:say|tell|give)"
    r"|once again|wie gesagt|(?:schon|bereits) (?:gesagt|genannt"
    r"|geschrieben)|ya (?:te |se |le )?(?:lo )?di"
    r"|como (?:dije|disse)|déjà (?:dit|donné)|comme je|já (?:disse|informei)"
    r"|già dett|уже (?:говорил|писал|называл))"
    r"|قلت لك|كما قلت|先ほど|さっき|아까|说过|刚才"
)
_AGREES = _folded(r"\W*(?:yes|yeah|no|ja|nein|sí|oui|non|sim|não|да|нет|نعم|はい|네|是的)\b")
_FUNCTION_WORDS = """
record details information please yes sure ok hi hello thanks give tell need get provide
我的 您的 你的
mein meine meiner ihre ihrer deine ist lautet die der das sie mir und für bitte wie
mon est votre quel pour vous
del una para cuál por favor meu seu qual mio suo della mijn het wat мой ваш это мне меня 입니다 제 내
"""
_FILLER = frozenset(terms(_FUNCTION_WORDS))


def requests_for_facts(question: str, reply: str) -> list[str]:
    """The words of one call that ask for something said before. Most calls have none."""
    referred = [cue.string for cue in _cues(_REFERS_BACK, question)]
    recalled = [each for each in _ending(question, _NAMES_A_VALUE) if _RECALLS.search(each)]
    reply = _TOOL_CALL.sub("", reply[-LONGEST_CALL:])
    asked = [thing for thing in map(_thing_asked_for, _cues(_ASKS, reply)) if not _ANOTHER.search(thing)]
    return [*referred, *recalled, *asked, *_named_values_asked_for(reply)]


def asks_something(reply: str) -> bool:
    """Whether it asks more than "Anything else?"."""
    said = [each for each in _ending(reply) if not _ANYTHING_ELSE.search(each)]
    return any(_QUESTION_MARK.search(each) or _REQUEST.search(each) or _ASKS.search(each) for each in said)


def names_a_value(reply: str) -> bool:
    return bool(_ending(reply, _NAMES_A_VALUE))


def is_closing(reply: str) -> bool:
    return bool(_ending(reply, _ANYTHING_ELSE))


def is_offer(reply: str) -> bool:
    """Whether its last sentence is one, as "Would you like it in blue?" is."""
    return any(map(_OFFERS.search, _ending(reply)[-1:]))


def is_question(message: str) -> bool:
    return bool(_QUESTION_MARK.search(message))


def says_it_repeats(message: str) -> bool:
    return bool(_ending(message, _REPEATS))


def is_yes_or_no(message: str) -> bool:
    return bool(_AGREES.match(fold_spelling(message[:20])))


def subject(text: str) -> set[str]:
    """The terms that say which value is meant: "order" in "your order number", and in "Bestellnummer"."""
    plain = _GENERIC_NOUN.sub(" ", _EMAIL_NOUN.sub(" email ", fold_spelling(text)))
    return {term for term in terms(plain) if len(term) > (2 if term.isascii() else 1)} - _FILLER


def overlap(one: set[str], other: set[str]) -> bool:
    """Whether they share a term. In a language with no stemmer here, one may be the other with an ending."""
    return any(
        a == b or (min(len(a), len(b)) >= SHORTEST_SHARED_STEM and (a.startswith(b) or b.startswith(a)))
        for a in one
        for b in other
    )


def _ending(text: str, holding: re.Pattern[str] | None = None) -> list[str]:
    """Its last sentences, folded."""
    folded = fold_spelling(text[-LAST_CHARACTERS:]).replace("’", "'")
    if holding is None:
        return sentences(folded)
    return list(filter(holding.search, sentences(folded))) if holding.search(folded) else []


def _named_values_asked_for(reply: str) -> list[str]:
    """The words around "number" or its like, in a question, a request, or a list that follows a request."""
    found, is_in_list = [], False
    for sentence in _ending(reply) if names_a_value(reply) else []:
        is_request = bool(_QUESTION_MARK.search(sentence) or _REQUEST.search(sentence))
        is_item = is_in_list and bool(_LIST_ITEM.match(sentence) or len(sentence.split()) <= WORDS_AROUND + 1)
        has_value = re.search(r"\d{3}|@|\d[a-z]|[a-z]\d", sentence)
        if (is_request or is_item) and not has_value and not _OFFERS.search(sentence):
            found += [_around(noun) for noun in _NAMES_A_VALUE.finditer(sentence)]
        opens_list = sentence.rstrip("* ").endswith(":") and bool(is_request or _POLITE.search(sentence))
        is_in_list = is_item or opens_list
    return found


def _around(noun: re.Match[str]) -> str:
    """As far as the noun's own clause goes. English puts what it is of before it, or after "of"."""
    before = re.split(r"[,，、:(]", noun.string[: noun.start()])[-1].split(" ")[-WORDS_AROUND:]
    after = re.split(r"[,，、:(]|\b(?:to|so|for|and|or|para|pour|um|damit|für)\b", noun.string[noun.end() :])[
        0
    ]
    return f"{' '.join(before)[-30:]}{noun[0]}{' '.join(after.split(' ')[: WORDS_AROUND + 1])}"


def _cues(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    ending = text[-LAST_CHARACTERS:].replace("’", "'")
    return list(filter(None, map(pattern.search, sentences(ending)))) if pattern.search(ending) else []


def _thing_asked_for(cue: re.Match[str]) -> str:
    """In "To cancel the order, please give a reason for the return", it is neither order nor return."""
    before = _PREAMBLE.sub("", cue.string[: cue.start()])
    after = _NEXT_CLAUSE.split(cue.string[cue.end() :])[0]
    thing = f"{before} {_PURPOSE.split(after)[0]}"
    return thing if subject(thing) else f"{before} {after}"
