"""Whether a customer asks for a person in place of the bot."""

import re

from conversations.unicode import fold_case

MOST_READ = 1500  # Characters, at each end of a message.

_STAFF = (
    r"(?:human(?: being| agent| support)?|(?:real|live|actual) (?:person|people|human|agent|operator)"
    r"|(?:customer (?:service|support|care) |support )?(?:agent|representative|rep|operator|advisor)"
    r"|supervisor|manager)\b"
)
_ANYONE = rf"(?:(?:an?|your|the|some) )?(?:{_STAFF}|person\b|customer (?:service|support)\b|staff\b)"
_WISH = (
    r"(?:^|\b(?:want|wanna|need|like|love|prefer|rather|demand|insist on|appreciate|let me|just|please"
    r"|possible|way|(?:can|could|may|do) i)\b(?: to| please| just)* )"
)
_ENGLISH = [
    rf"{_WISH}(?:talk|speak|chat)(?:ing)? (?:directly )?(?:to|with) {_ANYONE}",
    r"\b(?:can|could|may|let) (?:i|me) (?:please |just )?(?:talk|speak) (?:to|with) some(?:one|body)\b",
    r"\b(?:talk|speak) (?:to|with) some(?:one|body) (?:real|else|in charge|from your|who (?:can|is))\b",
    rf"\b(?:transfer|connect|put|pass|switch|escalate|forward|hand) (?:me|this|us)(?: through| over| on)? "
    rf"(?:to|with) (?:{_ANYONE}|some(?:one|body)\b)",
    rf"^(?:please )?(?:transfer|connect|escalate) to {_ANYONE}",
    rf"\b(?:get|give|find) me (?:to )?(?:an?|your) {_STAFF}(?! ?\w*'s)(?=$| (?:now|please|right|on|who))",
    rf"\bi(?: just| really)? (?:want|need|demand|'d like|would like|'d prefer) an? {_STAFF}"
    r"(?=$| (?:now|please|right|to help|to talk|to speak|who|not))",
    rf"\bis there (?:an?|any) {_STAFF}(?=$| (?:there|here|available|i c|or ))",
    rf"\b(?:some(?:one|body) else|{_STAFF}) (?:that )?i (?:can|could) (?:talk|speak) (?:to|with)\b",
    rf"^(?:an? )?{_STAFF} (?:please|pls|now)$",
]
_OTHERS = [
    r"\b(?:hablar|comunicarme|p[aá]same|pasarme|falar) (?:con|com) (?:un|una|um|uma|el|o) "
    r"(?:persona|pessoa|humano|ser humano|agente|asesor|operador|atendente|supervisor|representante)",
    r"\b(?:parler|discuter) (?:à|a|avec) (?:un|une) (?:vraie? )?"
    r"(?:humain|être humain|personne|conseill[eè]re?|agent|opérateur|responsable)",
    r"\bmit (?:einem|einer) (?:echten )?(?:menschen|mitarbeiter(?:in)?|person|berater) "
    r"(?:sprechen|reden|verbinden|verbunden)",
    r"\bparlare con (?:un|una) (?:operatore|persona|umano|essere umano|responsabile)",
    r"\b(?:met )?een (?:echte? )?(?:medewerker|mens|persoon) (?:spreken|praten)",
    r"\b(?:соедини\w*|поговорить|свяжи\w*)(?: меня)? с (?:живым )?(?:оператором|человеком)"
    r"|\bпозови\w* (?:оператора|человека)",
    r"转人工|轉人工|转接人工|(?:要|找|接|请|請)(?:人工|真人)(?:客服|服务|服務)|^人工(?:客服|服务)?$",
    r"(?:オペレーター|担当者|人間|スタッフ)(?:の方)?(?:に(?:つな|繋|代わ|かわ)|と話(?:したい|させ|せます))",
    r"(?:상담원|상담사)(?:과|이랑|에게|을|으로)? ?(?:연결|바꿔|통화)|사람(?:과|이랑|하고) (?:통화|상담)",
    r"(?:التحدث|التكلم|أتحدث|اتحدث) (?:مع|إلى|الى) (?:موظف|شخص حقيقي|إنسان|انسان|ممثل)",
]
_REQUEST = re.compile("|".join([*_ENGLISH, *_OTHERS]))
# In ASCII, each of those patterns holds one of these. Looking for them is many times quicker.
_HINTS = [
    *["human", "person", "people", "agent", "operator", "rep", "advisor", "supervisor", "manager"],
    *["customer", "staff", "someone", "somebody"],
    *["hablar", "comunicarme", "pasa", "falar", "parl", "discuter", "eine", "spreken", "praten"],
]
# As a whole message, "agent" or "manager" may answer a question about someone's job.
_WHOLE = re.compile(r"\W*(?:(?:human|(?:real|live) (?:person|human|agent)|human agent|representative)\W*)+")
_WITHDRAWN = re.compile(
    r"(?:\b(?:don't|dont|do not|won't|never|no need|not|without|if|unless|before|no|não|pas|nicht|non|не)"
    r"(?: [\w']+){0,2} ?|不(?:用|想|需)?|别)$"
)
_CLAUSES = re.compile(r"[.!?,;:\n。!?,、]| but | - ")


def asks_for_person(text: str) -> bool:
    ends = text if len(text) <= 2 * MOST_READ else f"{text[:MOST_READ]}\n{text[-MOST_READ:]}"
    folded = fold_case(ends).replace("’", "'").replace("i'd", "i 'd")
    if not _may_ask(folded):
        return False
    if len(folded) <= 100 and _WHOLE.fullmatch(folded):
        return True
    clauses = (" ".join(clause.split()) for clause in _CLAUSES.split(re.sub(r", (?=please\b)", " ", folded)))
    return any(
        not _WITHDRAWN.search(clause[: match.start()]) and "nicht" not in clause.split()
        for clause in clauses
        if _may_ask(clause) and (match := _REQUEST.search(clause))
    )


def _may_ask(text: str) -> bool:
    return not text.isascii() or any(hint in text for hint in _HINTS)
