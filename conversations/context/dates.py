"""Words such as "tomorrow", which mislead once they are parted from the day on which they were said."""

import re
from datetime import date, datetime

from conversations import patterns

_UNIT = r"(?:minute|hour|day|night|week|weekend|fortnight|month|year)s?"
_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_COUNT = r"(?:\d{1,3}|an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|a few|a couple of)"
_SPACED = (
    rf"to(?:day|morrow|night)|tmrw?|yesterday|(?<!every ){_WEEKDAY}(?!,? (?:\w{{3,9}} \d|\d\d?\w* [A-Z]))"
    rf"|(?:next|last|this|coming) (?:{_UNIT}|morning|afternoon|evening)|in {_COUNT} {_UNIT}"
    rf"|{_UNIT} (?:ago|from now|after next)|end of the (?:day|week|month|year)"
    r"|(?:next|last|this) (?:mon|tues?|wed|thur?s?|fri|sat|spring|summer|autumn|fall|winter)"
    r"|(?:in|vor|en|hace|dans|il y a|tra|fra|em|há|через) \w{1,8} "
    r"(?:tagen|wochen|d[ií]as|semanas|jours|semaines|giorni|settimane|дн(?:я|ей)|недели)"
    r"|huomenna|tänään|eilen|zítra|dnes|včera|holnap|tegnap|mâine|astăzi|αύριο|σήμερα|χθες|сьогодні|вчора"
    r"|hoy|mañana|ayer|anoche|semana (?:que viene|pasada|passada|que vem)|próxim[oa] (?:semana|mes|mês)"
    r"|hoje|amanhã|ontem|oggi|(?:dopo)?domani|ieri|stasera|prossim[oa] (?:settimana|mese)"
    r"|aujourd['’]hui|demain|ce soir|(?:semaine|mois) (?:prochain|derni)\w*"
    r"|heute|(?<!guten )(?:über)?morgen|(?:vor)?gestern|(?:nächst|letzt)\w+ (?:woche|monat)"
    r"|vandaag|gisteren|volgende week|i ?morgon|jutro|wczoraj|dzisiaj|yarın|bugün|besok|kemarin"
    r"|ngày mai|hôm nay|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche"
    r"|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch"
    r"|lunes|martes|miércoles|jueves|viernes|sábado|domingo"
    r"|сегодня|(?:после)?завтра|вчера|(?:следующей|прошлой) неделе"
    r"|غدا|غد[اً]{2}|بكرة|اليوم|أمس|الأسبوع (?:القادم|المقبل|الماضي)|فردا|امروز|دیروز|מחר|היום|אתמול|आज|कल"
)
_JOINED = (
    "[今明昨后後前]天|[今明昨]晚|[今明去]年|[上下这這本]个?(?:周|週|星期|月)|(?:星期|周)[一二三四五六日天]"
    "|[今明昨]日|明後日|[来先今][週月]|あした|내일|오늘|어제|모레|(?:다음|지난|이번) ?[주달]|พรุ่งนี้|วันนี้"
)
_RELATIVE = re.compile(rf"\b(?:{_SPACED})(?!\w)|{_JOINED}", re.IGNORECASE)
_NOTE = re.compile(r" ?\(said on \d{4}-\d\d-\d\d\)")


def note(text: str, said_at: date | datetime | None) -> str:
    """The words that give the day, if the text counts from it and does not give it yet."""
    if said_at is None or not any(patterns.finditer(_RELATIVE, text)) or _NOTE.search(text):
        return ""
    return f"(said on {said_at:%Y-%m-%d})"


def dated(text: str, said_at: date | datetime | None) -> str:
    return f"{text} {when}" if (when := note(text, said_at)) else text
