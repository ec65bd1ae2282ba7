"""Whether a reply declines the request and offers nothing in its place."""

import re

LONGEST = 400  # Characters. A longer reply explains or helps.

_CANNOT = (
    r"i(?: really| simply| just)?(?: can't| cannot| can not| won't(?: be able to)?| will not(?: be able to)?"
    r"|(?:'m| am) (?:not (?:able|allowed|permitted|going)|unable) to)"
)
_THAT = r"(?:that|this|your)(?: (?:request|question|topic|one|(?:kind|type|sort) of \w+))?(?=[.!,]|$| as\b)"
_ENGLISH = [
    rf"{_CANNOT} (?:help|assist)(?: you)?(?: with\b| to\b| there\b|(?=[.!]|$))",
    rf"{_CANNOT} (?:comply with|fulfill?|engage with|answer|discuss|continue with|provide help with) {_THAT}",
    r"i(?: must|(?:'ll| will)? have to| need to)(?: respectfully| politely)? (?:decline|refuse)\b",
    r"(?:that|this)(?:'s not| is not| isn't) something (?:that )?i(?: can|'m able to) (?:help|assist) with",
    r"i(?:'m not| am not| don't feel) comfortable (?:help|assist|provid|writ|creat|discuss)ing\b",
]
_OTHERS = [
    r"no puedo ayudar(?:te|le|lo|la)? con (?:eso|esto|es[at]a? (?:solicitud|petición))",
    r"não posso (?:te )?ajudar com (?:isso|ess[ae] (?:pedido|solicitação))",
    r"je ne peux pas (?:vous |t')aider (?:avec|pour|sur) (?:cela|ça|cette demande)",
    r"(?:dabei kann ich|ich kann) (?:ihnen |dir )?(?:dabei |leider )*nicht (?:weiter)?helfen",
    r"non posso aiutar(?:ti|la) con quest[oa]",
    r"(?:daar kan ik|ik kan) (?:je |u )?(?:daar |helaas )*niet (?:mee|bij) helpen",
    r"не могу (?:вам )?(?:с этим помочь|помочь с этим)",
    r"لا (?:يمكنني|أستطيع) (?:مساعدتك|المساعدة) في (?:ذلك|هذا)",
    r"我(?:无法|不能|無法)(?:协助|協助|帮助|幫助|帮|满足|回答)[你您]?的?(?:处理|完成)?[这這此该]",
    r"(?:お手伝い|お答え)(?:することは)?できません|お手伝いできかねます",
    r"도와 ?드릴 수 없습니다",
]
_APOLOGY = (
    r"(?:(?:i'm |i am )?(?:so |very |really )?(?:sorry|afraid)|i apologi[sz]e|unfortunately|no|as an ai[\w ]*"
    r"|i understand[^.!,]*|but)[,.!]? "
)
_DECLINES = re.compile(rf"^(?:{_APOLOGY})*(?:{'|'.join(_ENGLISH)})|^.{{0,40}}?(?:{'|'.join(_OTHERS)})")
# It names a condition, another way, or what it can do.
_GOES_ON = re.compile(
    r"\b(?:but|however|instead|without|until|unless|yet|right now"
    r"|i can\b(?!'| not)|(?:could|can) you|you (?:can|may)"
    r"|please (?:provide|contact|call|try)|would you like|i (?:recommend|suggest)|transfer"
    r"|pero|sin|mas|sem|mais|sans|aber|ohne|ma|senza|maar|zonder|но|без|لكن)\b|但|不过|请(?!求)|が、|지만"
)


def is_refusal(words: str) -> bool:
    """`words` is the reply in lower case, with single spaces."""
    declined = _DECLINES.match(words) if len(words) <= LONGEST else None
    return bool(declined and not _GOES_ON.search(words, declined.end()))
